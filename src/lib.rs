//! Runs a program under icount, reads profiles and compares them.
//!
//! ```no_run
//! # fn main() -> Result<(), icount::Error> {
//! let old = icount::Profile::read("before.json")?;
//! let new = icount::Run::new("./parse").arg("big.json").option("--clean-env").finish()?.profile;
//! println!("{:?} instructions", new.total("Ir"));
//!
//! for function in old.diff(&new)?.functions() {
//!     println!("{:+} {}", function.change("Ir").unwrap_or(0), function.name());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Events go by their Cachegrind names, such as `Ir` and `D1mr`; `Cycles` is one where caches were simulated.
//! Counts are `i128` because a difference of two 64-bit counts needs more than 64 bits.
#![deny(missing_docs)]

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use report::compare::{self, Presence};
use report::{Costs, Metrics, formats};

/// Why a profile could not be made, read or compared. Its text names the cause.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A command to count. It runs under the `icount` executable, so the calling process is never forked.
#[derive(Clone, Debug)]
pub struct Run {
    icount: PathBuf,
    options: Vec<OsString>,
    command: Vec<OsString>,
    folder: Option<PathBuf>,
}

/// A run that left a profile, whatever the program's exit status.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The program's exit status and what it printed.
    pub output: Output,
    /// What it cost.
    pub profile: Profile,
}

impl Run {
    /// Prepares to run `program`, with no input.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            icount: "icount".into(),
            options: Vec::new(),
            command: vec![program.as_ref().into()],
            folder: None,
        }
    }

    /// Adds an argument for the program.
    #[must_use]
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.push(argument.as_ref().into());
        self
    }

    /// Adds an option of `icount run`, such as `--cache-sim` or `--env=NAME=VALUE`.
    #[must_use]
    pub fn option(mut self, option: impl AsRef<OsStr>) -> Self {
        self.options.push(option.as_ref().into());
        self
    }

    /// Sets the program's working directory.
    #[must_use]
    pub fn current_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Uses this `icount` executable, instead of the one on `PATH`.
    #[must_use]
    pub fn icount(self, executable: impl Into<PathBuf>) -> Self {
        Self { icount: executable.into(), ..self }
    }

    /// Runs the program to its end.
    pub fn finish(&self) -> Result<Finished, Error> {
        let scratch =
            tempfile::tempdir().map_err(|error| Error(format!("cannot make a temporary folder: {error}")))?;
        let file = scratch.path().join("profile");
        let mut icount = Command::new(&self.icount);
        icount.args(["run", "--quiet", "--out"]).arg(file.to_string_lossy().replace('%', "%%"));
        icount.args(&self.options).arg("--").args(&self.command);
        if let Some(folder) = &self.folder {
            icount.current_dir(folder);
        }
        let output = icount
            .output()
            .map_err(|error| Error(format!("cannot start {}: {error}", self.icount.display())))?;
        if !file.exists() {
            return Err(Error(String::from_utf8_lossy(&output.stderr).trim_end().into()));
        }
        Ok(Finished { output, profile: Profile::read(file)? })
    }
}

fn count(events: &[String], costs: &Costs, event: &str) -> Option<i128> {
    Some(Metrics::all(events).named(event).ok()?.of(costs))
}

/// What a run cost.
#[derive(Clone, Debug)]
pub struct Profile(report::Profile);

/// One function of a [`Profile`].
#[derive(Clone, Copy, Debug)]
pub struct Function<'a>(&'a report::Profile, &'a report::Function);

impl Profile {
    /// Reads icount's JSON or any Cachegrind or Callgrind file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        formats::read(path.as_ref(), formats::Keep::Functions)
            .map(Self)
            .map_err(|error| Error(error.to_string()))
    }

    /// The events that were counted.
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.0.events.iter().map(String::as_str)
    }

    /// The whole run's count, or `None` if `event` was not counted.
    pub fn total(&self, event: &str) -> Option<i128> {
        count(&self.0.events, &self.0.totals(), event)
    }

    /// The reasons to doubt that the counts are exact or will repeat.
    pub fn caveats(&self) -> impl Iterator<Item = &str> {
        self.0.run.caveats.iter().map(String::as_str)
    }

    /// The functions that ran, costliest first.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        let sorted = report::annotate::find_functions(&self.0, None, Metrics::all(&self.0.events).leading());
        sorted.into_iter().map(|index| Function(&self.0, &self.0.functions[index]))
    }

    /// What changed from this profile to `new`. Fails if their model versions, CPUs, caches or events differ.
    pub fn diff(&self, new: &Profile) -> Result<Diff, Error> {
        match compare::conflict(&self.0, &new.0) {
            Some(conflict) => Err(Error(conflict)),
            None => Ok(Diff(compare::Diff::new(&self.0, &new.0))),
        }
    }
}

impl<'a> Function<'a> {
    /// Its demangled name.
    pub fn name(&self) -> &'a str {
        &self.1.name
    }

    /// Its source file, if that is known.
    pub fn file(&self) -> Option<&'a str> {
        Some(self.0.file(self.1.file)).filter(|&file| file != report::UNKNOWN && file != report::JIT)
    }

    /// Its own count, without that of the functions it calls.
    pub fn count(&self, event: &str) -> Option<i128> {
        count(&self.0.events, &self.0.costs_of(self.1), event)
    }
}

/// What changed between two profiles, with functions matched across builds as `icount diff` does it.
#[derive(Clone, Debug)]
pub struct Diff(compare::Diff);

/// One function of a [`Diff`].
#[derive(Clone, Copy, Debug)]
pub struct FunctionChange<'a>(&'a [String], &'a compare::Change);

impl Diff {
    /// The new total minus the old, or `None` if `event` was not counted.
    pub fn change(&self, event: &str) -> Option<i128> {
        Some(count(&self.0.events, &self.0.new, event)? - count(&self.0.events, &self.0.old, event)?)
    }

    /// The functions whose counts changed, by size of change.
    pub fn functions(&self) -> impl Iterator<Item = FunctionChange<'_>> {
        self.0.changed_functions().map(|change| FunctionChange(&self.0.events, change))
    }

    /// A sentence for each kind of input that differed: command, options, environment or binaries.
    pub fn differing_inputs(&self) -> impl Iterator<Item = &str> {
        self.0.differing_inputs.iter().map(String::as_str)
    }
}

impl<'a> FunctionChange<'a> {
    /// Its demangled name.
    pub fn name(&self) -> &'a str {
        &self.1.name
    }

    /// The new count minus the old.
    pub fn change(&self, event: &str) -> Option<i128> {
        Some(count(self.0, &self.1.new, event)? - count(self.0, &self.1.old, event)?)
    }

    /// Whether it ran only in the new profile.
    pub fn is_new(&self) -> bool {
        self.1.presence == Presence::New
    }

    /// Whether it ran only in the old profile.
    pub fn has_vanished(&self) -> bool {
        self.1.presence == Presence::Vanished
    }
}
