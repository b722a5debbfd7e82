//! Puts a program into guest memory, as Linux's `execve` does.
//!
//! [`prepare`] finds every reason to refuse the program and touches no memory, so that a failed `execve`
//! can return. [`Program::load`] then maps it, always at the same addresses. Only headers are ever read.

mod auxv;
mod elf;
mod error;
mod files;
mod foreign;
mod layout;
mod program;
mod script;
mod search;
mod stack;
mod sysroot;
#[cfg(test)]
mod tests;

pub use auxv::arm_features;
pub use error::LoadError;
pub use files::Files;
pub use layout::Layout;
pub use program::{Command, Loaded, Program, Startup, prepare};
pub use search::find_program;
pub use sysroot::{Sysroot, SysrootChoice, missing_library};
