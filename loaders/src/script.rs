//! `#!` lines.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::error::Refusal;
use crate::files::HEAD_BYTES;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Shebang {
    pub interpreter: PathBuf,
    /// The rest of the line, which Linux does not split.
    pub argument: Option<OsString>,
}

impl Shebang {
    /// `None` if the file that starts with `head` is no script.
    pub fn parse(head: &[u8]) -> Result<Option<Self>, Refusal> {
        let Some(rest) = head.strip_prefix(b"#!") else { return Ok(None) };
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
        let end = rest.iter().position(|byte| matches!(byte, b'\n' | 0));
        let is_cut = end.is_none() && head.len() == HEAD_BYTES;
        let line = &rest[..end.unwrap_or(rest.len() - usize::from(is_cut))];
        let line = &line[line.iter().take_while(|byte| is_blank(byte)).count()..];
        let (name, argument) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
        if name.is_empty() {
            return Err(Refusal::format("its #! line names no interpreter"));
        }
        if is_cut && argument.is_empty() {
            return Err(Refusal::format("its #! line is too long"));
        }
        let argument = argument.iter().position(|byte| !is_blank(byte)).map(|first| {
            let blanks = argument.iter().rev().take_while(|byte| is_blank(byte)).count();
            OsStr::from_bytes(&argument[first..argument.len() - blanks]).to_owned()
        });
        Ok(Some(Self { interpreter: OsStr::from_bytes(name).into(), argument }))
    }

    /// Explains why the interpreter could not be run.
    pub fn blame(&self, mut refusal: Refusal) -> Refusal {
        if self.interpreter.as_os_str().as_bytes().ends_with(b"\r") {
            refusal.cause.push_str(" (the script has Windows line endings)");
        }
        refusal.of_interpreter(&self.interpreter)
    }
}
