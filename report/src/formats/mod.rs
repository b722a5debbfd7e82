//! Profiles as files.

mod cachegrind;
mod callgrind;
mod callgrind_reader;
mod descriptions;
mod json;
mod lines;
mod output;
mod trace;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

pub use cachegrind::write_cachegrind;
pub use callgrind::{CallgrindHeader, write_callgrind};
pub(crate) use json::newer_version;
pub use json::write_json;
pub(crate) use lines::MOST_EVENTS;
pub use output::{PendingFile, check_writable, write_whole};
pub use trace::{TraceName, TraceWriter};

use crate::Profile;
use crate::text::printable;

/// How much of a Cachegrind or Callgrind file to keep in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// One cost for each function in each file, at line 0.
    Functions,
    Lines,
}

/// What is wrong with a profile, and where.
#[derive(Debug, PartialEq, Eq)]
pub struct Flaw {
    pub line: Option<u64>,
    pub cause: String,
}

impl From<io::Error> for Flaw {
    fn from(error: io::Error) -> Self {
        Self { line: None, cause: error.to_string() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}{}: {}", path.display(), flaw.line.map(|line| format!(":{line}")).unwrap_or_default(), printable(&flaw.cause))]
pub struct ReadError {
    pub path: PathBuf,
    pub flaw: Flaw,
}

/// Reads icount's JSON, a Cachegrind file or a Callgrind file, whichever `path` holds.
pub fn read(path: &Path, keep: Keep) -> Result<Profile, ReadError> {
    File::open(path)
        .map_err(Flaw::from)
        .and_then(|file| parse(BufReader::with_capacity(1 << 16, file), keep))
        .map_err(|flaw| ReadError { path: path.into(), flaw })
}

pub fn parse(mut input: impl BufRead, keep: Keep) -> Result<Profile, Flaw> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        input.consume(BYTE_ORDER_MARK.len());
    }
    match input.fill_buf()?.trim_ascii_start() {
        [b'{', ..] => json::parse(input),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(Flaw { line: Some(1), cause: "the file is in UTF-16; save it as UTF-8".into() })
        }
        start if callgrind_reader::is_callgrind(start) => {
            lines::read_lines(input, callgrind_reader::Reader::new(keep))
        }
        _ => lines::read_lines(input, cachegrind::Reader::new(keep)),
    }
}
