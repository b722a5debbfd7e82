//! `icount verify`: does a command repeat, and how much do its counts depend on the schedule?

mod divergence;
mod spread;

use std::fs::File;
use std::io::{self, BufReader, IsTerminal, Seek};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use linux::{Config, Launch, Tracing};
use recording::Ending;
use report::Profile;
use report::text::grouped;
use report::views::Tone;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::run::{self, GuestArgs};
use crate::{exit, outputs, terminal};

/// A standard input that stays silent for this long is taken to be empty.
const INPUT_PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(after_help = "The program's own output is discarded.

Examples:
  icount verify node script.js
  icount verify --seeds 10 java -jar app.jar")]
pub struct Args {
    /// Also run with N seeds in all, and show how far the counts move
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(2..=10_000))]
    seeds: Option<u64>,
    #[command(flatten)]
    guest: GuestArgs,
}

struct Run {
    profile: Profile,
    ending: Ending,
    trace: File,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let config = args.guest.config(Tracing::Everything)?;
    let input = keep_input().context("cannot keep a copy of standard input")?;
    let (first, second) = (run_once(args, &config, &input)?, run_once(args, &config, &input)?);
    let parting = divergence::find(BufReader::new(&first.trace), BufReader::new(&second.trace))?;
    let is_identical = parting.is_none() && first.profile == second.profile;
    terminal::print(|style, out| {
        let [one, other] = [&first, &second].map(|run| grouped(run.profile.totals()[0]));
        if is_identical {
            writeln!(out, "{}: both runs took {one} instructions", style.paint(Tone::Good, "identical"))?;
        } else {
            let verdict = style.paint(Tone::Bad, "different");
            if first.profile == second.profile {
                writeln!(out, "{verdict}: both runs took {one} instructions, but they did not see the same")?;
            } else {
                writeln!(out, "{verdict}: the runs took {one} and {other} instructions")?;
            }
            divergence::explain(parting.as_ref(), [&first.profile, &second.profile], style, out)?;
        }
        match first.ending {
            Ending::Exited(status @ 1..) => writeln!(out, "The program exited with status {status}.")?,
            Ending::Signalled(signal) => writeln!(out, "The program was ended by signal {signal}.")?,
            _ => {}
        }
        first.profile.run.write_doubts(style, out)
    })?;
    if let Some(seeds) = args.seeds {
        let mut spread = spread::Spread::new(&first.profile);
        for step in 1..seeds {
            let config =
                Config { seed: config.seed.wrapping_add(step), tracing: Tracing::Off, ..config.clone() };
            spread.add(&run_once(args, &config, &input)?.profile);
        }
        terminal::print(|style, out| spread.write(style, out))?;
    }
    Ok(if is_identical { ExitCode::SUCCESS } else { exit::DIFFERS.into() })
}

/// Standard input as a file, which every run can read from its start.
fn keep_input() -> io::Result<File> {
    let (stdin, mut copy) = (io::stdin(), tempfile::tempfile()?);
    if !stdin.is_terminal() && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&INPUT_PATIENCE))? > 0 {
        io::copy(&mut stdin.lock(), &mut copy)?;
    }
    Ok(copy)
}

fn run_once(args: &Args, config: &Config, mut input: &File) -> Result<Run> {
    input.rewind()?;
    let mut trace = tempfile::tempfile().context("cannot make a temporary file")?;
    let discard = || File::options().write(true).open("/dev/null").map(Some);
    let (stdin, stdout, stderr) = (Some(input.try_clone()?), discard()?, discard()?);
    // Ctrl-C is meant for the verification, not for one of its runs.
    let launch = Launch {
        stdin,
        stdout,
        stderr,
        trace: Some(trace.try_clone()?),
        relay_signals: false,
        ..run::launch(config)
    };
    let recording = run::record(launch, true)?;
    let ending = recording.ending.clone();
    if let Ending::Failed(reason) = ending {
        bail!(reason);
    }
    trace.rewind()?;
    Ok(Run { profile: outputs::profile(recording, &args.guest.settings(config))?, ending, trace })
}
