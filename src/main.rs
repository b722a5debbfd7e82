//! The `icount` command. Each subcommand has a file of its own, with an `Args` and a `main`.

mod exit;
mod outputs;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Counts a Linux program's instructions exactly, repeatably and fast
#[derive(Parser)]
#[command(name = "icount", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => match cli.command {},
        Err(error) => exit::usage(&error),
    }
}
