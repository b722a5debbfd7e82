//! Names for generated code, from the perf maps and jitdumps that runtimes write.

mod copies;
mod dating;
mod entries;
mod switch;

pub use copies::{BUILTIN_SYMBOL, find_copies, is_builtin};
pub use dating::{Dating, Neighbours};
pub use entries::{Entries, Entry};
pub use switch::{JitSwitch, jit_switch};
