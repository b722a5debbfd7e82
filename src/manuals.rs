//! `icount completions` and `icount man`: the command line, described for shells and for `man`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap_mangen::Man;

use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:
  icount completions bash > ~/.local/share/bash-completion/completions/icount")]
pub struct CompletionArgs {
    shell: clap_complete::Shell,
}

pub fn completions(args: &CompletionArgs, mut command: clap::Command) -> Result<ExitCode> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "icount", &mut script);
    terminal::print(|_, out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

const EXIT_STATUS: &str = r".SH EXIT STATUS
\fBrun\fR exits as the program did, with 128 + N for signal N. Otherwise it exits with 124 at
\fB\-\-max\-instructions\fR, 125 for its own failure, 126 for a program that cannot run and 127 for one not found.
The other commands exit with 0, with 1 for a difference or a limit exceeded, and with 2 for an error.
";

/// One page, with a section for each subcommand.
pub fn man(command: clap::Command) -> Result<ExitCode> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    terminal::print(|_, out| {
        let page = Man::new(command.clone());
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
            write_section(subcommand, out)?;
        }
        out.write_all(EXIT_STATUS.as_bytes())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_section(subcommand: &clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let (page, mut roff) = (Man::new(subcommand.clone()), Vec::new());
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    writeln!(out, ".SH \"ICOUNT {}\"", subcommand.get_name().to_uppercase())?;
    out.write_all(String::from_utf8_lossy(&roff).replace("\n.SH ", "\n.SS ").as_bytes())?;
    match subcommand.get_after_help() {
        Some(examples) => {
            writeln!(out, ".PP\n.nf\n{}\n.fi", examples.to_string().replace('\\', r"\e").replace('-', r"\-"))
        }
        None => Ok(()),
    }
}
