//! Gives counts by address their object, function, file and line.
//!
//! Code gets the right name or none: a symbol covers its own size, and a JIT's entry only the code that it
//! was written for. Whatever is wrong with a file costs names and leaves a warning, but never costs counts.
//! The result must not depend on how an engine cut its stretches, nor on their order.

mod binaries;
mod demangle;
mod dwarf;
mod elf;
mod image;
mod jit;
mod naming;
mod store;
mod tally;
mod trace;

use std::path::PathBuf;

pub use binaries::functions_in;
pub use elf::Name;
pub use jit::{JitSwitch, jit_switch};
pub use naming::{Detail, Named, profile, profiles};
pub use trace::PlaceNames;

/// Where to look for debug information, beside the system's folder and next to each binary.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub debug_dirs: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
}
