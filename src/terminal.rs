//! What stdout and stderr can show, and how to write to them.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use report::views::Style;

pub fn style_of(stream: impl AsFd + IsTerminal) -> Style {
    if !stream.is_terminal() {
        return Style::default();
    }
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let measured = rustix::termios::tcgetwinsize(&stream).ok().map(|size| usize::from(size.ws_col));
    let chosen = variable("COLUMNS").and_then(|columns| columns.parse().ok());
    Style {
        width: chosen.or(measured).filter(|&width| width > 0),
        colour: variable("NO_COLOR").is_none() && variable("TERM").as_deref() != Some("dumb"),
    }
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(Style, &mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(style_of(io::stdout()), &mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Writes to stderr, where a failure has nowhere to be reported.
pub fn remark(write: impl FnOnce(Style, &mut dyn Write) -> io::Result<()>) {
    let mut out = BufWriter::new(io::stderr().lock());
    let _ = write(style_of(io::stderr()), &mut out).and_then(|()| out.flush());
}
