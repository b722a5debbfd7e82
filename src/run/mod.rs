//! `icount run`.

mod functions;
mod guest;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use linux::{Config, Launch, RunError, Tracing};
use recording::{Ending, Recording};

pub use guest::GuestArgs;

use crate::exit;
use crate::outputs::OutputArgs;

/// A run shorter than this shows no progress line.
const PROGRESS_AFTER: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(after_help = "Examples:
  icount run ./program input.txt
  icount run --cache-sim --branch-sim -o before.out ./program
  icount run --clean-env --env HOME make -j4")]
pub struct Args {
    #[command(flatten)]
    outputs: OutputArgs,
    /// Exit with 125 if there is any reason to doubt the counts
    #[arg(long)]
    strict: bool,
    /// Log every syscall and signal to standard error
    #[arg(long)]
    trace_syscalls: bool,
    #[command(flatten)]
    guest: GuestArgs,
}

pub fn main(args: &Args) -> ExitCode {
    exit_status(run(args))
}

/// Reports a failure to run, which has a status of its own.
pub fn exit_status(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let status = match error.downcast_ref() {
            Some(RunError::NotFound(_)) => exit::NOT_FOUND,
            Some(RunError::CannotRun(_)) => exit::CANNOT_RUN,
            Some(RunError::Failed(_)) | None => exit::OWN_FAILURE,
        };
        exit::fail(&error, status)
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let started = Instant::now();
    let mut config = args.guest.config(if args.trace_syscalls { Tracing::Syscalls } else { Tracing::Off })?;
    args.outputs.configure(&args.guest, &mut config);
    let outputs = args.outputs.prepare()?;
    let recording = record(launch(&config), !args.outputs.quiet && !args.trace_syscalls)?;
    let ending = recording.ending.clone();
    let profile = outputs.write(recording, &args.guest.settings(&config), started)?;
    let has_finished = matches!(ending, Ending::Exited(_) | Ending::Signalled(_));
    let is_forbidden = args.strict && has_finished && !profile.run.caveats.is_empty();
    // Freeing it piece by piece would only delay the exit.
    std::mem::forget(profile);
    ensure!(!is_forbidden, "the run has caveats, which --strict forbids");
    status_of(ending)
}

pub fn status_of(ending: Ending) -> Result<ExitCode> {
    Ok(match ending {
        Ending::Failed(reason) => return Err(anyhow!(reason)),
        Ending::InstructionLimit => exit::INSTRUCTION_LIMIT.into(),
        Ending::Exited(status) => status.into(),
        Ending::Signalled(signal) => (128 + signal).into(),
    })
}

/// A run with icount's own streams and signals.
pub fn launch(config: &Config) -> Launch<'_> {
    Launch {
        config,
        find_functions: functions::find,
        stdin: None,
        stdout: None,
        stderr: None,
        trace: None,
        relay_signals: true,
    }
}

/// Runs the guest. If that takes a while and standard error is a terminal, it may show how far it has got.
pub fn record(launch: Launch, shows_progress: bool) -> Result<Recording, RunError> {
    let (started, bar) = (Instant::now(), ProgressBar::hidden());
    if let Ok(style) = ProgressStyle::with_template("icount: {human_pos} instructions in {elapsed}") {
        bar.set_style(style);
    }
    let recording = linux::run(launch, &mut |instructions| {
        if shows_progress && bar.is_hidden() && started.elapsed() >= PROGRESS_AFTER {
            bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(4));
        }
        bar.set_position(instructions);
    });
    bar.finish_and_clear();
    recording
}
