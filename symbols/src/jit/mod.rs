//! Names for generated code, from the perf maps and jitdumps that runtimes write.

mod dating;
mod entries;
mod switch;

pub use dating::{Dating, Neighbours};
pub use entries::{Entries, Entry};
pub use switch::{JitSwitch, jit_switch};
