//! Files that appear whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A finished file that does not have its name yet. Dropping it leaves nothing behind.
pub struct PendingFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl PendingFile {
    pub fn new(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        // Renaming onto a symbolic link would replace the link.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if target.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let folder = target.parent().ok_or(io::ErrorKind::NotFound)?;
        let file = tempfile::Builder::new()
            .prefix(".icount-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            // The temporary name would only confuse.
            .map_err(|error| io::Error::from(error.kind()))?;
        fill_file(file.as_file(), fill)?;
        Ok(Self { file, target })
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.persist(self.target).map(drop).map_err(|error| error.error)
    }
}

fn fill_file(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 16, file);
    fill(&mut buffered)?;
    buffered.flush()
}

/// A device, a pipe or one of our own descriptors cannot be replaced, only written to.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

pub fn write_whole(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if is_stream(path) {
        return fill_file(&File::options().append(true).open(path)?, fill);
    }
    PendingFile::new(path, fill)?.publish()
}

/// Finds out early whether [`write_whole`] would be refused.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if is_stream(path) {
        return path.metadata().map(drop);
    }
    // An unnamed file leaves the folder's modification time alone, which a guest could see.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if target.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match target.symlink_metadata() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => tempfile::tempfile_in(target.parent().unwrap_or(&target)).map(drop),
    }
}
