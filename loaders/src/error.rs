//! Why a program cannot run.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// One line that names the file and the cause, and the errno that Linux would give.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot run {}: {cause}", one_line(program))]
pub struct LoadError {
    pub errno: Errno,
    /// The program itself does not exist, rather than something that it needs.
    pub not_found: bool,
    program: PathBuf,
    cause: String,
}

/// What is wrong with one file.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub errno: Errno,
    pub cause: String,
    about_interpreter: bool,
}

impl Refusal {
    pub fn new(errno: Errno, cause: impl Into<String>) -> Self {
        Self { errno, cause: cause.into(), about_interpreter: false }
    }

    pub fn format(cause: impl Into<String>) -> Self {
        Self::new(Errno::NOEXEC, cause)
    }

    /// Turns a fault of `interpreter` into one of the program that names it.
    pub fn of_interpreter(self, interpreter: &Path) -> Self {
        let cause = format!("its interpreter {}: {}", one_line(interpreter), self.cause);
        Self { errno: self.errno, cause, about_interpreter: true }
    }

    pub fn of_program(self, program: &Path) -> LoadError {
        let not_found = self.errno == Errno::NOENT && !self.about_interpreter;
        LoadError { errno: self.errno, not_found, program: program.to_owned(), cause: self.cause }
    }
}

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT => Self::new(errno, "no such file"),
            Errno::ACCESS => Self::new(errno, "permission denied"),
            _ => Self::new(errno, errno.to_string()),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::format("the file is truncated"),
            _ => Errno::from_io_error(&error).unwrap_or(Errno::IO).into(),
        }
    }
}

pub(crate) fn one_line(path: &Path) -> String {
    path.to_string_lossy().replace('\n', "\\n").replace('\r', "\\r")
}
