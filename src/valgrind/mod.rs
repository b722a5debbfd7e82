//! `icount valgrind`: stands in for Cachegrind and Callgrind, for harnesses that call them.

mod log;
mod options;
mod processes;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use cachesim::{Counts, Event};
use clap::Parser;
use linux::{CallConfig, Tracing};
use recording::{Image, Recording, Simulations};
use report::Profile;
use report::formats::{CallgrindHeader, write_cachegrind, write_callgrind, write_whole};
use symbols::{Detail, Search};

use crate::outputs::{self, RunSettings};
use crate::run::{self, GuestArgs};
use options::{LogTarget, Options, Request, Tool};
use processes::Process;

/// The release whose options and files are followed.
const VERSION: &str = "valgrind-3.27.1.icount";
const HELP: &str = "usage: valgrind --tool=cachegrind|callgrind [OPTIONS] PROGRAM [ARGS...]

This is icount, standing in for Valgrind. It takes these options:
  --cachegrind-out-file=FILE  --callgrind-out-file=FILE  --log-file=FILE  --log-fd=N  -q
  --cache-sim=yes|no  --branch-sim=yes|no  --I1=S,A,L  --D1=S,A,L  --LL=S,A,L
  --instr-at-start=yes|no  --instr-atstart=yes|no  --collect-atstart=yes|no  --toggle-collect=PATTERN
  --trace-children=yes|no  --separate-threads=yes|no  --extra-debuginfo-path=DIR
It ignores those that mean nothing here, and refuses any that would change the numbers.";

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Translated {
    #[command(flatten)]
    guest: GuestArgs,
}

/// What one output file holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    pid: u32,
    /// From zero, one more after each dump.
    part: usize,
    thread: Option<u32>,
}

impl Args {
    /// The arguments of a binary that is named `valgrind`.
    pub fn of_alias() -> Option<Self> {
        let mut arguments = std::env::args_os();
        let name = PathBuf::from(arguments.next()?);
        (name.file_name()? == "valgrind").then(|| Self { arguments: arguments.collect() })
    }
}

pub fn main(args: &Args) -> ExitCode {
    let defaults = std::env::var_os("VALGRIND_OPTS").unwrap_or_default();
    let print = |text: &str| Ok(writeln!(std::io::stdout(), "{text}").map(|()| ExitCode::SUCCESS)?);
    run::exit_status(options::parse(&defaults, &args.arguments).and_then(|request| match request {
        Request::Help => print(HELP),
        Request::Version => print(VERSION),
        Request::Run(options) => profile(&options),
    }))
}

fn profile(options: &Options) -> Result<ExitCode> {
    let first_line = |error: clap::Error| {
        anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    };
    let guest = Translated::try_parse_from(&options.guest).map_err(first_line)?.guest;
    let mut config = guest.config(Tracing::Off)?;
    if options.tool == Tool::Callgrind {
        config.calls = Some(CallConfig { debug_dirs: options.debug_dirs.clone(), ..guest.call_config() });
    }
    let (settings, own) = (guest.settings(&config), std::process::id());
    outputs::writable(&options.out_file)?;
    match &options.log {
        LogTarget::File(pattern) => drop(outputs::writable(pattern)?),
        LogTarget::Descriptor(_) if options.quiet => {}
        LogTarget::Descriptor(_) => {
            let command = settings.command.join(" ".as_ref());
            write_log(options, own, &log::header(options.tool, &command.to_string_lossy(), None))?;
        }
    }
    let recording = run::record(run::launch(&config), false)?;
    let ending = recording.ending.clone();
    write_files(options, recording, &settings)?;
    run::status_of(ending)
}

/// The columns that the tool writes.
fn events(tool: Tool, simulations: &Simulations) -> Vec<Event> {
    use Event::*;
    let caches = match tool {
        Tool::Cachegrind => [I1mr, ILmr, Dr, D1mr, DLmr, Dw, D1mw, DLmw],
        Tool::Callgrind => [Dr, Dw, I1mr, D1mr, D1mw, ILmr, DLmr, DLmw],
    };
    let caches = caches.into_iter().filter(|_| simulations.caches.is_some());
    [Ir].into_iter()
        .chain(caches)
        .chain([Bc, Bcm, Bi, Bim].into_iter().filter(|_| simulations.branches))
        .collect()
}

fn write_files(options: &Options, mut recording: Recording, settings: &RunSettings) -> Result<()> {
    let processes = processes::profiled(&recording, options.traces_children);
    let (events, mut dumps_so_far, mut part) =
        (events(options.tool, &settings.simulations), BTreeMap::new(), 0);
    let piece_of = |image: &Image, thread: usize| {
        processes.get(&image.pid).filter(|process| process.started == image.started)?;
        if thread == 0 {
            let dumps = dumps_so_far.entry(image.pid).or_insert(0);
            part = *dumps;
            *dumps += usize::from(image.dump.is_some());
        }
        Some(Piece { pid: image.pid, part, thread: options.separates_threads.then_some(thread as u32 + 1) })
    };
    let search = Search { debug_dirs: options.debug_dirs.clone(), sysroot: None };
    let mut reports: BTreeMap<u32, (Counts, Vec<String>)> = BTreeMap::new();
    for (piece, mut profile) in
        symbols::profiles(&mut recording, &events, &search, Detail::Lines, piece_of).profiles
    {
        let Some(piece) = piece else { continue };
        let process = &processes[&piece.pid];
        outputs::describe(&mut profile, settings);
        profile.run.command.clone_from(&process.command);
        write_piece(options, piece, process, &profile)?;
        let (totals, doubts) = reports.entry(piece.pid).or_default();
        events.iter().zip(profile.totals().iter()).for_each(|(&event, &count)| totals[event] += count as u64);
        *doubts = profile
            .run
            .caveats
            .iter()
            .chain(&profile.run.warnings)
            .map(|doubt| format!("Warning: {doubt}"))
            .collect();
    }
    for (pid, (totals, doubts)) in reports {
        let process = &processes[&pid];
        let is_file = matches!(options.log, LogTarget::File(_));
        let mut lines = Vec::new();
        if !options.quiet && (is_file || process.number != std::process::id()) {
            lines = log::header(options.tool, &process.command, is_file.then_some(process.parent_number));
        }
        lines.extend(doubts);
        if !options.quiet {
            lines.extend(log::summary(options.tool, &events, &totals));
        }
        write_log(options, process.number, &lines)?;
    }
    Ok(())
}

fn write_piece(options: &Options, piece: Piece, process: &Process, profile: &Profile) -> Result<()> {
    let (mut name, dump) =
        (outputs::expand(&options.out_file, process.number)?.into_os_string(), process.dumps.get(piece.part));
    // Without %p all processes have one name, and the first is the one that was asked for.
    if process.number != std::process::id() && name == outputs::expand(&options.out_file, std::process::id())?
    {
        return Ok(());
    }
    let part = piece.part as u32 + 1;
    name.extend(dump.map(|_| OsString::from(format!(".{part}"))));
    name.extend(piece.thread.map(|thread| OsString::from(format!("-{thread:02}"))));
    let trigger = match dump.map(String::as_str) {
        None => "Program termination".into(),
        Some("") => "Client Request".into(),
        Some(label) => format!("Client Request: {label}"),
    };
    let header = CallgrindHeader {
        pid: Some(process.number),
        part: Some(part),
        thread: piece.thread,
        trigger: Some(trigger),
    };
    let written = write_whole(name.as_ref(), |out| match options.tool {
        Tool::Cachegrind => write_cachegrind(profile, out),
        Tool::Callgrind => write_callgrind(profile, &header, out),
    });
    written.with_context(|| format!("cannot write {}", name.display()))
}

fn write_log(options: &Options, pid: u32, lines: &[String]) -> Result<()> {
    let text = log::prefixed(pid, lines);
    let (path, appends) = match &options.log {
        LogTarget::Descriptor(1) => return Ok(std::io::stdout().write_all(text.as_bytes())?),
        LogTarget::Descriptor(2) => return Ok(std::io::stderr().write_all(text.as_bytes())?),
        LogTarget::Descriptor(number) => (format!("/dev/fd/{number}").into(), true),
        LogTarget::File(pattern) => {
            let (path, own) = (outputs::expand(pattern, pid)?, std::process::id());
            let is_shared = pid != own && path == outputs::expand(pattern, own)?;
            (path, is_shared)
        }
    };
    let file = File::options().create(true).write(true).append(appends).truncate(!appends).open(&path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
