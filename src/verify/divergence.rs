//! Finds where the traces of two runs part, and says what probably parted them.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, Write};

use report::Profile;
use report::compare::Diff;
use report::text::{printable, signed};
use report::views::{Style, Tone};

const CONTEXT_LINES: usize = 4;
const FUNCTIONS_SHOWN: usize = 5;

pub struct Parting {
    /// The last events that the runs share.
    before: VecDeque<String>,
    /// `None` for a run that had ended.
    lines: [Option<String>; 2],
    /// The file that the first run's event is about, if that is known.
    path: Option<String>,
}

/// A line of a trace: `TIME [THREAD] CALL(ARGUMENTS) = RESULT`, or something between dashes.
struct Event<'a> {
    time: &'a str,
    thread: &'a str,
    call: &'a str,
    result: &'a str,
}

impl<'a> Event<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (time, rest) = line.split_once(' ')?;
        let (thread, rest) = rest.split_once(' ')?;
        let (call, result) = rest.split_once(") = ").unwrap_or((rest, ""));
        Some(Self { time, thread, call, result })
    }

    fn name(&self) -> &'a str {
        self.call.split('(').next().unwrap_or_default()
    }

    fn path(&self) -> Option<&'a str> {
        self.call.split('"').nth(1).filter(|path| !path.is_empty() && !self.name().contains("write"))
    }

    fn descriptor(&self) -> Option<&'a str> {
        self.call.split_once('(')?.1.split(", ").nth(if self.name() == "mmap" { 4 } else { 0 })
    }
}

pub fn find(first: impl BufRead, second: impl BufRead) -> io::Result<Option<Parting>> {
    let (mut first, mut second) = (first.lines(), second.lines());
    // What each descriptor was last opened as, by any process: good enough for a hint.
    let (mut before, mut opened) = (VecDeque::new(), HashMap::<String, String>::new());
    loop {
        let line = match [first.next().transpose()?, second.next().transpose()?] {
            [None, None] => return Ok(None),
            [Some(line), Some(other)] if line == other => line,
            lines => {
                let event = lines[0].as_deref().and_then(Event::parse);
                let path = event.and_then(|event| {
                    event.path().or_else(|| opened.get(event.descriptor()?).map(String::as_str))
                });
                return Ok(Some(Parting { before, path: path.map(str::to_owned), lines }));
            }
        };
        if let Some(event) = Event::parse(&line) {
            match (event.name(), event.path(), event.descriptor()) {
                ("open" | "openat", Some(path), _) => drop(opened.insert(event.result.into(), path.into())),
                ("close", _, Some(fd)) => drop(opened.remove(fd)),
                _ => {}
            }
        }
        before.push_back(line);
        before.drain(..before.len().saturating_sub(CONTEXT_LINES));
    }
}

impl Parting {
    fn cause(&self, has_caveats: bool) -> String {
        let events = self.lines.each_ref().map(|line| line.as_deref().and_then(Event::parse));
        let subject = self.path.as_ref().map_or("a file or peer".into(), |path| format!("\"{path}\""));
        match events {
            [Some(a), Some(b)]
                if (a.time, a.thread, a.call) == (b.time, b.thread, b.call) && !a.result.is_empty() =>
            {
                let what = match a.name() {
                    name if name.starts_with("getdents") => "the entries of",
                    name if name.contains("stat") || name == "mmap" => {
                        "the size, modification time or existence of"
                    }
                    name if name.contains("read") || name.starts_with("recv") => "the contents of",
                    _ => "the state of",
                };
                format!("{what} {subject} changed between the runs. The program may change it itself")
            }
            _ if has_caveats => "something outside the run, which the caveats name".into(),
            _ => {
                "the program got different data without a syscall, as from a mapped file that changed".into()
            }
        }
    }
}

pub fn explain(
    parting: Option<&Parting>,
    profiles: [&Profile; 2],
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(parting) = parting {
        writeln!(out, "\nThey part here:")?;
        for line in &parting.before {
            writeln!(out, "         {}", style.paint(Tone::Faint, line))?;
        }
        for (run, line) in (1..).zip(&parting.lines) {
            writeln!(out, "  run {run}: {}", printable(line.as_deref().unwrap_or("(has ended)")))?;
        }
        let has_caveats = profiles.iter().any(|profile| !profile.run.caveats.is_empty());
        writeln!(out, "\nLikely cause: {}.", printable(&parting.cause(has_caveats)))?;
    } else {
        writeln!(
            out,
            "\nTheir syscalls and slices are the same. Likely cause: a program or debug file changed."
        )?;
    }
    for (index, change) in
        Diff::new(profiles[0], profiles[1]).changed_functions().take(FUNCTIONS_SHOWN).enumerate()
    {
        let heading = if index == 0 { "\nThe largest changes in Ir:\n" } else { "" };
        writeln!(out, "{heading}{:>14}  {}", signed(change.new[0] - change.old[0]), printable(&change.name))?;
    }
    Ok(())
}
