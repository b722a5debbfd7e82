//! The `icount` command. Each subcommand has a file of its own, with an `Args` and a `main`.

mod annotate;
mod check;
mod diff;
mod exit;
mod manuals;
mod merge;
mod outputs;
mod report;
mod run;
mod terminal;
mod valgrind;
mod verify;
mod viewing;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

/// Counts a Linux program's instructions exactly, repeatably and fast
#[derive(Parser)]
#[command(name = "icount", version, max_term_width = 110)]
#[command(after_help = "Examples:
  icount run ./program input.txt
  icount run --jit-names --json profile.json node script.js
  icount report profile.json --html profile.html
  icount diff before.json after.json --limit Ir=1%")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program and count what it does
    Run(run::Args),
    /// Show where a profile's cost lies
    Report(report::Args),
    /// Show source lines or instructions with their counts
    Annotate(annotate::Args),
    /// Show what changed between two profiles
    Diff(diff::Args),
    /// Add profiles together
    Merge(merge::Args),
    /// Run a program twice and say whether, and where, the runs differ
    Verify(verify::Args),
    /// Run the benchmarks of icount.toml and compare them with their baselines
    Check(check::Args),
    /// Stand in for Valgrind's Cachegrind or Callgrind, as when this binary is named `valgrind`
    Valgrind(valgrind::Args),
    /// Print a completion script for a shell
    Completions(manuals::CompletionArgs),
    /// Print the manual page
    Man,
}

#[global_allocator]
static HEAP: linux::Heap = linux::Heap;

fn main() -> ExitCode {
    if let Err(error) = linux::limit_stack().context("cannot limit the size of the stack") {
        return exit::fail(&error, exit::OWN_FAILURE);
    }
    if let Some(args) = valgrind::Args::of_alias() {
        return valgrind::main(&args);
    }
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) => return exit::usage(&error),
    };
    let outcome = match command {
        Command::Run(args) => return run::main(&args),
        Command::Valgrind(args) => return valgrind::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Annotate(args) => annotate::main(&args),
        Command::Diff(args) => diff::main(&args),
        Command::Merge(args) => merge::main(&args),
        Command::Verify(args) => verify::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Completions(args) => manuals::completions(&args, Cli::command()),
        Command::Man => manuals::man(Cli::command()),
    };
    outcome.unwrap_or_else(|error| exit::fail(&error, exit::ERROR))
}
