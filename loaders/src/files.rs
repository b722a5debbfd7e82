//! Opens the files of a program.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use recording::Backing;
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::error::Refusal;

/// The guest's view of the file system, which only its kernel knows.
pub trait Files {
    /// A path by which this host process reaches what the guest calls `path`.
    fn host_path(&mut self, path: &Path) -> Result<PathBuf, Errno>;

    /// What a mapping of `file`, opened as `host_path`, is recorded as.
    fn backing(&mut self, file: &File, host_path: &Path) -> Backing;
}

/// How much of a file Linux looks at to tell its format.
pub(crate) const HEAD_BYTES: usize = 256;

/// A regular file that the user may execute.
pub(crate) struct Executable {
    pub file: File,
    pub host_path: PathBuf,
    pub head: Vec<u8>,
}

impl Executable {
    pub fn open(host_path: PathBuf) -> Result<Self, Refusal> {
        check_executable(&host_path)?;
        let file = File::open(&host_path)?;
        let mut head = Vec::with_capacity(HEAD_BYTES);
        (&file).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(Self { file, host_path, head })
    }
}

pub(crate) fn check_executable(host_path: &Path) -> Result<(), Refusal> {
    let metadata = host_path.metadata()?;
    if metadata.is_dir() {
        return Err(Refusal::new(Errno::ACCESS, "it is a directory"));
    }
    if !metadata.is_file() {
        return Err(Refusal::new(Errno::ACCESS, "it is not a regular file"));
    }
    access(host_path, Access::EXEC_OK).map_err(|errno| Refusal::new(errno, "it is not executable"))
}
