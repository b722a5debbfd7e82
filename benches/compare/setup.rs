//! Where the guests, the workloads and the tools are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub struct Setup {
    guests: PathBuf,
    scratch: TempDir,
}

impl Setup {
    pub fn new() -> Result<Self> {
        let guests = env::var_os("ICOUNT_GUESTS").map(PathBuf::from);
        let guests = guests.or_else(|| Some(env::home_dir()?.join(".cache/icount-guests")));
        Ok(Self { guests: guests.context("set ICOUNT_GUESTS or HOME")?, scratch: TempDir::new()? })
    }

    /// Something that `scripts/install-guests` installed.
    pub fn guest(&self, name: &str) -> String {
        text(&self.guests.join(name))
    }

    /// A file in `benches/workloads`.
    pub fn workload(&self, name: &str) -> String {
        format!("{}/benches/workloads/{name}", env!("CARGO_MANIFEST_DIR"))
    }

    /// A place for a file that lasts as long as the benchmark.
    pub fn scratch(&self, name: &str) -> String {
        text(&self.scratch.path().join(name))
    }

    /// The program that a workload's C source compiles to.
    pub fn compiled(&self, name: &str) -> Result<String> {
        let (source, program) = (self.workload(&format!("{name}.c")), self.scratch(name));
        output_of(&["gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", &source, "-o", &program])?;
        Ok(program)
    }

    /// Valgrind 3.27, or else the system's.
    pub fn valgrind(&self) -> String {
        let recent = self.guest("valgrind/bin/valgrind");
        if Path::new(&recent).exists() { recent } else { "valgrind".to_owned() }
    }
}

/// Runs a tool, and gives the line that it prints.
pub fn output_of(command: &[&str]) -> Result<String> {
    let output = Command::new(command[0]).args(&command[1..]).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", command[0]))?;
    ensure!(output.status.success(), "{} failed", command.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
