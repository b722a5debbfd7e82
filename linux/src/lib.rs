//! The deterministic Linux kernel that guests run on.
//!
//! A supervisor ([`run`]) forks a worker, which has one host process for each guest address
//! space. All of them share one Rust heap and one descriptor table, and only the holder of the run token
//! ever runs, so the rest of this crate reads like a single-threaded program. `docs/processes.md` says more.
//!
//! Nothing of the host (time, pids, addresses, hash order) may reach a guest without leaving a caveat.

mod abi;
mod config;
mod errno;
mod files;
mod fs;
mod host;
mod kernel;
mod machine;
mod process;
mod sched;
mod signals;
mod supervisor;
mod syscalls;
mod task;
mod trace;
mod worker;

pub use config::{CallConfig, Config, DEFAULT_EPOCH, DEFAULT_SLICE, Tracing};
pub use machine::MAX_CPUS;
pub use process::FindFunctions;
pub use supervisor::{Launch, RunError, limit_stack, run};
pub use syscalls::support_table;
pub use worker::Heap;
