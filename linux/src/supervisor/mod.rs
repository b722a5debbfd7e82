//! Starts a worker, relays signals and progress, and collects what the run leaves. It runs no guest.

mod fork;
mod relay;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use recording::{Caveat, Ending, JitLog, Log, Recording};
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

pub use fork::limit_stack;

use crate::worker::{self, Files};
use crate::{Config, FindFunctions};

/// How to start a run. A stream that is `None` is the caller's own.
pub struct Launch<'a> {
    pub config: &'a Config,
    pub find_functions: FindFunctions,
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
///
/// The process must have one thread and [`Heap`](crate::Heap) as its global allocator, and have called
/// [`limit_stack`].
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
    let mut outcome = memory_file("icount-outcome")?;
    let files =
        Files { images: images.try_clone()?, visits: visits.try_clone()?, outcome: outcome.try_clone()? };
    let (line, workers_line) = UnixStream::pair()?;
    let relay = launch.relay_signals.then(|| relay::Relay::install(line.as_fd()));
    let worker = fork::start_worker(line.as_fd(), || worker::serve(launch, files, workers_line))?;
    let mut instructions = [0; 8];
    while (&line).read_exact(&mut instructions).is_ok() {
        progress(u64::from_le_bytes(instructions));
    }
    let status = fork::wait_for(worker)?;
    drop(relay);

    if !status.success() {
        let ending = Ending::Failed(format!("the worker process ended unexpectedly ({status})"));
        return Ok(Ok(Outcome { ending, caveats: Vec::new(), jit_logs: Vec::new() }));
    }
    let mut encoded = Vec::new();
    outcome.rewind()?;
    outcome.read_to_end(&mut encoded)?;
    postcard::from_bytes(&encoded).map_err(io::Error::other)
}
