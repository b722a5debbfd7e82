//! Finds a command on `PATH`.

use std::env::split_paths;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::LoadError;
use crate::error::Refusal;
use crate::files::check_executable;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The file that a shell would run for `name`. Relative paths are taken from this process's directory.
pub fn find_program(name: &OsStr, search_path: Option<&OsStr>) -> Result<PathBuf, LoadError> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let mut denied = None;
    for folder in split_paths(search_path.unwrap_or(DEFAULT_PATH.as_ref())) {
        let candidate = folder.join(name);
        match check_executable(&candidate) {
            Ok(()) => return Ok(candidate),
            Err(refusal) if candidate.is_file() => denied = denied.or(Some(refusal.of_program(&candidate))),
            Err(_) => {}
        }
    }
    let name = Path::new(name);
    let hint = if name.is_file() { " (put ./ before a program in this directory)" } else { "" };
    Err(denied
        .unwrap_or_else(|| Refusal::new(Errno::NOENT, format!("not found on PATH{hint}")).of_program(name)))
}
