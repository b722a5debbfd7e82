//! Builds guests, runs them under icount and under the oracles, and reads what they leave.
#![allow(dead_code, unused_imports, reason = "which helpers are in use depends on the cargo features")]

mod fixture;
mod guest;
mod process;
mod profile;
mod valgrind;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use fixture::{Fixture, Target, fixture_path};
pub use guest::{Counted, Guest};
pub use process::{Output, Running, run};
pub use profile::{Costs, Place, Profile};
pub use tempfile::TempDir;
pub use valgrind::{Valgrind, guests_folder};

pub const ICOUNT: &str = env!("CARGO_BIN_EXE_icount");

/// The options of `icount run` that collect all 13 events.
pub const SIMULATIONS: [&str; 2] = ["--cache-sim=yes", "--branch-sim=yes"];

/// Runs `icount` with these arguments in `folder`.
pub fn icount(folder: impl AsRef<Path>, arguments: &[&str]) -> Output {
    run(Command::new(ICOUNT).args(arguments).current_dir(folder))
}

/// An empty folder that goes when it is dropped.
pub fn scratch() -> TempDir {
    TempDir::with_prefix("icount-test-").expect("a temporary folder can be made")
}

/// A file of the project, by its path from the root.
pub fn project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
