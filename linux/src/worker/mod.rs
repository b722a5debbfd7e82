//! The worker: a copy of the supervisor that holds the kernel and runs the guests.

mod heap;
mod hosts;
mod token;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use recording::Log;
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

pub use heap::Heap;
pub use token::{HostId, KEEPER, Token};

use crate::Tracing;
use crate::kernel::Kernel;
use crate::process::Calls;
use crate::supervisor::{Launch, Outcome, RunError};
use crate::trace::Tracer;

/// What a worker leaves its results in.
pub struct Files {
    pub images: File,
    pub visits: File,
    pub outcome: File,
}

/// Serves the supervisor that has just forked this process, and gives the status to exit with.
pub fn serve(launch: Launch, files: Files, line: UnixStream) -> i32 {
    // A panic may leave the shared kernel half changed. The keeper reports the abort.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let Err(error) = answer(launch, files, line) else { return 0 };
    let _ = writeln!(io::stderr(), "icount: worker: {error}");
    1
}

fn answer(launch: Launch, files: Files, line: UnixStream) -> io::Result<()> {
    let Files { images, visits, outcome: mut outcome_file } = files;
    launch.stdin.map(dup2_stdin).transpose()?;
    launch.stdout.map(dup2_stdout).transpose()?;
    launch.stderr.map(dup2_stderr).transpose()?;
    rustix::thread::set_name(c"icount-worker")?;
    heap::share()?;
    let config = launch.config.clone();
    let tracer = (config.tracing != Tracing::Off).then(|| Tracer::new(config.tracing, launch.trace));

    // The descriptors of all guest processes are in this one table.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);

    let calls = Calls::new(&config, launch.find_functions, Log::new(visits));
    let outcome = run(Box::new(Kernel::new(config, Log::new(images), calls, line.into(), tracer)));
    outcome_file.write_all(&postcard::to_stdvec(&outcome).map_err(io::Error::other)?)
}

fn run(mut kernel: Box<Kernel>) -> Result<Outcome, RunError> {
    kernel.start_first_process()?;
    hosts::run_to_end(kernel).finish()
}
