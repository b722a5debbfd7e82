//! Everything that decides how a run goes, apart from the files it reads.

use std::ffi::OsString;
use std::path::PathBuf;

use emulator::EngineConfig;
use emulator::calls::CallOptions;

/// 2037-01-01: later than real files, and before 32-bit time overflows.
pub const DEFAULT_EPOCH: i64 = 2_114_380_800;
pub const DEFAULT_SLICE: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Config {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// As `NAME=VALUE`.
    pub environment: Vec<OsString>,
    pub engine: EngineConfig,
    pub seed: u64,
    /// How many instructions a thread runs before the next has its turn.
    pub slice: u64,
    /// The date at which the run begins, in seconds since 1970.
    pub epoch: i64,
    /// Where absolute paths are looked for first.
    pub sysroot: Option<PathBuf>,
    pub instrumented_at_start: bool,
    pub max_instructions: Option<u64>,
    pub tracing: Tracing,
    /// Present if calls are to be followed.
    pub calls: Option<CallConfig>,
}

#[derive(Clone, Debug)]
pub struct CallConfig {
    pub options: CallOptions,
    /// Collection is switched while a function is on the stack whose name matches, with `*` and `?`.
    pub toggle_patterns: Vec<String>,
    pub debug_dirs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tracing {
    #[default]
    Off,
    /// Syscalls and signals, each as it happens.
    Syscalls,
    /// Also the end of each slice, and a digest of all that each syscall told the guest.
    Everything,
}
