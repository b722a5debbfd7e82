//! The installations of Valgrind that serve as oracles.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// With these, Cachegrind counts the instructions that ran rather than its optimised translation of them.
const ORACLE_FLAGS: [&str; 8] = [
    "--tool=cachegrind",
    "--vex-guest-chase=no",
    "--vex-iropt-level=0",
    "--cache-sim=yes",
    "--branch-sim=yes",
    "--I1=32768,8,64",
    "--D1=32768,8,64",
    "--LL=8388608,16,64",
];

/// Where the scripts install what Debian does not have.
pub fn guests_folder() -> PathBuf {
    env::var_os("ICOUNT_GUESTS")
        .map_or_else(|| env::home_dir().unwrap().join(".cache/icount-guests"), PathBuf::from)
}

#[derive(Clone, Debug)]
pub struct Valgrind {
    folder: PathBuf,
}

impl Valgrind {
    /// The system's, and then 3.27 where `scripts/install-valgrind` could install it.
    pub fn installed() -> Vec<Self> {
        let recent = Some(guests_folder().join("valgrind/bin")).filter(|folder| folder.is_dir());
        [Path::new("/usr/bin").to_owned()].into_iter().chain(recent).map(|folder| Self { folder }).collect()
    }

    pub fn newest() -> Self {
        Self::installed().pop().unwrap()
    }

    /// `valgrind`, `cg_annotate` or another of its programs.
    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.folder.join(name))
    }

    /// Cachegrind with the oracle flags.
    pub fn oracle(&self) -> Command {
        let mut valgrind = self.tool("valgrind");
        valgrind.args(ORACLE_FLAGS);
        valgrind
    }
}
