//! Exit statuses, and the one line that explains a failure.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;

/// Two profiles or runs differ, or a limit is exceeded.
pub const DIFFERS: u8 = 1;
/// A command that runs no guest of its own failed.
pub const ERROR: u8 = 2;
/// The guest was stopped at `--max-instructions`.
pub const INSTRUCTION_LIMIT: u8 = 124;
/// icount itself failed while running a guest, or there was a caveat under `--strict`.
pub const OWN_FAILURE: u8 = 125;
/// The program exists but cannot run.
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// Prints `error` with its causes on one line, and gives `status`.
pub fn fail(error: &anyhow::Error, status: u8) -> ExitCode {
    // There is nowhere left to say that stderr is closed.
    let _ = writeln!(io::stderr(), "icount: {error:#}");
    ExitCode::from(status)
}

/// Prints help, the version or a mistake on the command line.
pub fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    // These pass on the guest's status, which may well be 2.
    let exits_as_guest = std::env::args_os().nth(1).is_some_and(|name| name == "run" || name == "valgrind");
    let status = if exits_as_guest { OWN_FAILURE } else { ERROR };
    if error.kind() == ErrorKind::ValueValidation {
        let message = error.render().to_string();
        let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
        return fail(&anyhow::anyhow!("{cause}"), status);
    }
    let _ = error.print();
    ExitCode::from(status)
}
