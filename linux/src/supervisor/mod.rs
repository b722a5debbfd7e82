//! Starts a worker, relays signals and progress, and collects what the run leaves. It runs no guest.

mod relay;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use recording::{Caveat, Ending, JitLog, Log, Recording};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::{Config, WORKER_ARGUMENT};

/// How to start a run. A stream that is `None` is the caller's own.
pub struct Launch<'a> {
    /// An executable that calls [`serve`](crate::serve) when its first argument is [`WORKER_ARGUMENT`].
    pub worker: &'a Path,
    pub config: &'a Config,
    pub stdin: Option<File>,
    pub stdout: Option<File>,
    pub stderr: Option<File>,
    /// Where [`Config::tracing`] writes. The default is the guest's standard error.
    pub trace: Option<File>,
    /// Whether Ctrl-C and its like go to the guest while it runs, instead of ending the caller.
    pub relay_signals: bool,
}

/// Why there is no recording at all.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum RunError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    CannotRun(String),
    /// icount's own failure.
    #[error("{0}")]
    Failed(String),
}

/// What a worker says when the last process has ended.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    pub caveats: Vec<Caveat>,
    pub jit_logs: Vec<JitLog>,
}

/// Set in a relayed signal's byte if a terminal sent it, which means it for a whole process group.
pub const FROM_TERMINAL: u8 = 0x80;

/// Runs a guest to its end. `progress` hears now and then how many instructions have run.
pub fn run(launch: Launch, progress: &mut dyn FnMut(u64)) -> Result<Recording, RunError> {
    let environment = launch.config.environment.clone();
    let failed = |error: io::Error| RunError::Failed(format!("cannot run a worker process: {error}"));
    let images = tempfile::tempfile().or_else(|_| memory_file("icount-images")).map_err(failed)?;
    let visits = tempfile::tempfile().or_else(|_| memory_file("icount-visits")).map_err(failed)?;
    let Outcome { ending, caveats, jit_logs } =
        supervise(launch, [&images, &visits], progress).map_err(failed)??;
    Ok(Recording {
        ending,
        caveats,
        environment,
        images: Log::new(images),
        jit_logs,
        visits: Log::new(visits),
    })
}

fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC)?.into())
}

fn supervise(
    launch: Launch,
    [images, visits]: [&File; 2],
    progress: &mut dyn FnMut(u64),
) -> io::Result<Result<Outcome, RunError>> {
    // Holds the configuration on the way in, and the outcome on the way out.
    let mut exchange = memory_file("icount-exchange")?;
    exchange.write_all(&postcard::to_stdvec(launch.config).map_err(io::Error::other)?)?;
    let (line, workers_line) = UnixStream::pair()?;

    let mut passed =
        vec![exchange.as_raw_fd(), images.as_raw_fd(), visits.as_raw_fd(), workers_line.as_raw_fd()];
    passed.extend(launch.trace.as_ref().map(File::as_raw_fd));
    let mut command = Command::new(launch.worker);
    command.arg(WORKER_ARGUMENT).args(passed.iter().map(|fd| OsString::from(fd.to_string())));
    launch.stdin.map(|file| command.stdin(file));
    launch.stdout.map(|file| command.stdout(file));
    launch.stderr.map(|file| command.stderr(file));
    relay::prepare_worker(&mut command, passed);

    let relay = launch.relay_signals.then(|| relay::Relay::install(line.as_fd()));
    let mut worker = command.spawn()?;
    drop(workers_line);
    let mut instructions = [0; 8];
    while (&line).read_exact(&mut instructions).is_ok() {
        progress(u64::from_le_bytes(instructions));
    }
    let status = worker.wait()?;
    drop(relay);

    if !status.success() {
        let ending = Ending::Failed(format!("the worker process ended unexpectedly ({status})"));
        return Ok(Ok(Outcome { ending, caveats: Vec::new(), jit_logs: Vec::new() }));
    }
    let mut encoded = Vec::new();
    exchange.rewind()?;
    exchange.read_to_end(&mut encoded)?;
    postcard::from_bytes(&encoded).map_err(io::Error::other)
}
