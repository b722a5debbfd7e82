//! The options and steps that the commands which read profiles share.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use report::annotate::Sources;
use report::formats::{write_cachegrind, write_json, write_whole};
use report::{Metrics, Profile};

pub const NO_STACKS: &str =
    "there are no stacks here; a profile from `icount run --calls --json FILE` has them";

#[derive(clap::Args)]
pub struct Columns {
    /// The events to show; Cycles is one where caches were simulated [default: all]
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',')]
    show: Vec<String>,
    /// The event to sort by [default: the first shown]
    #[arg(long, value_name = "EVENT")]
    sort: Option<String>,
}

impl Columns {
    pub fn of(&self, profile: &Profile) -> Result<Metrics> {
        Metrics::all(&profile.events).select(&self.show, self.sort.as_deref()).map_err(Error::msg)
    }
}

#[derive(clap::Args)]
pub struct Rows {
    /// List this many, and add up the rest
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// List everything
    #[arg(long, conflicts_with = "top")]
    pub all: bool,
}

impl Rows {
    pub fn most(&self, default: usize) -> usize {
        if self.all { usize::MAX } else { self.top.unwrap_or(default) }
    }
}

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Look for source files here too (repeatable)
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Source lines to show around each that has a cost
    #[arg(long, value_name = "N", default_value_t = 3)]
    context: u32,
}

impl SourceArgs {
    pub fn for_profile(&self, path: &Path) -> Sources {
        Sources::new(path, &self.include, self.context)
    }
}

pub fn save(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match write_whole(path, fill) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Writes JSON if the name ends in `.json`, and otherwise a Cachegrind file.
pub fn save_profile(path: &Path, profile: &Profile) -> Result<()> {
    anyhow::ensure!(profile.totals().fits(), "cannot write {}: a total overflows 64 bits", path.display());
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    save(path, |out| if is_json { write_json(profile, out) } else { write_cachegrind(profile, out) })
}
