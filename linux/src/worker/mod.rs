//! The worker: a freshly executed icount that holds the kernel and runs the guests.

mod heap;
mod hosts;
mod token;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::process::ExitCode;

use recording::Log;
use rustix::process::{Resource, getrlimit, setrlimit};

pub use heap::Heap;
pub use token::{HostId, KEEPER, Token};

use crate::kernel::Kernel;
use crate::process::{Calls, FindFunctions};
use crate::supervisor::{Outcome, RunError};
use crate::trace::Tracer;
use crate::{Config, Tracing, host};

/// The first argument that makes icount a worker.
pub const WORKER_ARGUMENT: &str = "__worker";

/// Serves the supervisor that started this process with these `arguments` after [`WORKER_ARGUMENT`].
///
/// The process must have one thread, and [`Heap`] as its global allocator.
pub fn serve(arguments: impl Iterator<Item = OsString>, find_functions: FindFunctions) -> ExitCode {
    // A panic may leave the shared kernel half changed. The keeper reports the abort.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let passed = arguments.filter_map(|number| host::adopt(number.to_str()?.parse().ok()?)).collect();
    match answer(passed, find_functions) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "icount: worker: {error}");
            ExitCode::FAILURE
        }
    }
}

fn answer(passed: Vec<OwnedFd>, find_functions: FindFunctions) -> io::Result<()> {
    let mut passed = passed.into_iter().map(File::from);
    let [Some(mut exchange), Some(images), Some(visits), Some(line)] = [(); 4].map(|()| passed.next()) else {
        return Err(io::Error::other("not started by a supervisor"));
    };
    heap::share()?;
    let mut encoded = Vec::new();
    exchange.rewind()?;
    exchange.read_to_end(&mut encoded)?;
    let config: Config = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
    let tracer = (config.tracing != Tracing::Off).then(|| Tracer::new(config.tracing, passed.next()));

    // The descriptors of all guest processes are in this one table.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);

    let calls = Calls::new(&config, find_functions, Log::new(visits));
    let outcome = run(Box::new(Kernel::new(config, Log::new(images), calls, line.into(), tracer)));
    exchange.set_len(0)?;
    exchange.rewind()?;
    exchange.write_all(&postcard::to_stdvec(&outcome).map_err(io::Error::other)?)
}

fn run(mut kernel: Box<Kernel>) -> Result<Outcome, RunError> {
    kernel.start_first_process()?;
    hosts::run_to_end(kernel).finish()
}
