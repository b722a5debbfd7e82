//! What a run leaves behind before anything has a name.
//!
//! Workers write these types and the supervisor reads them, always within one build of icount, so their
//! encoding has no version and is never stored. Nothing here comes from the host's clock, pids or addresses.

mod calls;
mod code;
mod jit;
mod log;
mod machine;
mod mapping;
mod run;
mod stretch;

pub use calls::{CallGraph, Calls, DEEPEST_STACK, MOST_STACKS, PlaceId, StackNode, Visit, Visits};
pub use code::{CodeLog, LoggedStretch};
pub use jit::{JitLogParser, JitRecord, JitSourceLine};
pub use log::Log;
pub use machine::{CpuModel, EngineKind, Isa, Simulations};
pub use mapping::{Backing, MappedFile, Mapping};
pub use run::{Caveat, CodeSite, Ending, Image, ImageLog, JitLog, JitLogWrite, Recording, Thread};
pub use stretch::{ExecutedInstruction, Runs, Step, Stretch};

/// Raised by every change that alters the counts of an unchanged guest.
pub const MODEL_VERSION: u32 = 1;

/// What `CLOCK_MONOTONIC` reads when a run begins, in nanoseconds.
pub const MONOTONIC_START_NS: u64 = 1_000_000_000_000;
