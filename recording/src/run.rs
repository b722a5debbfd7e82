//! A whole run: its programs, their threads, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::{CodeLog, Isa, Log, Mapping, Visits};

/// Everything that the supervisor learns from its workers.
#[derive(Debug)]
pub struct Recording {
    pub ending: Ending,
    /// In the order they arose, each once.
    pub caveats: Vec<Caveat>,
    /// The environment that the first program started with, as `NAME=VALUE`.
    pub environment: Vec<OsString>,
    pub images: ImageLog,
    pub jit_logs: Vec<JitLog>,
    /// Empty unless a trace was asked for.
    pub visits: Log<Visits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The first process exited with this status.
    Exited(u8),
    /// The first process was ended by this signal.
    Signalled(u8),
    InstructionLimit,
    /// icount could not go on, for this reason. The counts so far are good.
    Failed(String),
}

/// A reason to doubt that the counts are exact or will repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caveat {
    pub message: String,
    /// The instruction that it is about, which the profile names with its address and function.
    pub site: Option<CodeSite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeSite {
    pub address: u64,
    pub mapping: Mapping,
}

/// One address space, from the `fork` or `execve` that made it until its next `execve` or its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub pid: u32,
    pub parent_pid: u32,
    /// The virtual time at which it began, in nanoseconds since the run began.
    pub started: u64,
    /// Whether it began as a copy of its parent, rather than with `execve`.
    pub is_forked: bool,
    /// A request to dump or zero the counts cuts an address space's life into several images, which have the
    /// same `pid` and `started`. This is the label of the dump that ended this one.
    pub dump: Option<String>,
    pub command: Vec<OsString>,
    /// The ELF file that it runs, on the host.
    pub executable: OsString,
    pub isa: Isa,
    /// In the order they were added to the engine.
    pub threads: Vec<Thread>,
    /// How often each syscall was made, by name.
    pub syscalls: BTreeMap<String, u64>,
    pub code: CodeLog,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// Differs from the image's pid for a `vfork` child.
    pub pid: u32,
    pub tid: u32,
    pub name: OsString,
}

/// A perf map or jitdump that a guest wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitLog {
    pub pid: u32,
    /// The name that the guest gave it.
    pub path: OsString,
    pub writes: Vec<JitLogWrite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JitLogWrite {
    /// Virtual nanoseconds since the run began.
    pub time: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// For each perf map line that this write completes, the code that it described then, or nothing.
    pub code: Vec<Vec<u8>>,
}

/// A run may start thousands of programs, so they are read one at a time, in the order they ended.
pub type ImageLog = Log<Image>;
