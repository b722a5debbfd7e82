//! Cachegrind's file format.
//!
//! The writer keeps to what every version of Valgrind's tools reads. The reader takes what any of them takes.

use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::lines::{LineReader, MOST_EVENTS, parse_number, unexpected};
use super::{Flaw, Keep, descriptions};
use crate::text::printable;
use crate::{Costs, Function, Line, Profile, Tier, UNKNOWN};

pub fn write_cachegrind(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    for description in descriptions::describe(&profile.run) {
        writeln!(out, "desc: {}", printable(&description))?;
    }
    writeln!(out, "cmd: {}", printable(&profile.run.command))?;
    writeln!(out, "events: {}", printable(&profile.events.join(" ")))?;

    // The files of a profile are in order already, so their indexes sort as their names do.
    let mut groups: Vec<(u32, &str, &[Line])> = Vec::new();
    for function in &profile.functions {
        let by_file = function.lines.chunk_by(|a, b| a.file == b.file);
        groups.extend(by_file.map(|lines| (lines[0].file, function.name.as_str(), lines)));
    }
    // Most are in order already.
    groups.sort_by_key(|&(file, name, _)| (file, name));
    let (mut text, mut lines) = (Vec::new(), Vec::<&Line>::new());
    for in_file in groups.chunk_by(|a, b| a.0 == b.0) {
        writeln!(out, "fl={}", printable(profile.file(in_file[0].0)))?;
        for namesakes in in_file.chunk_by(|a, b| a.1 == b.1) {
            writeln!(out, "fn={}", printable(namesakes[0].1))?;
            lines.clear();
            lines.extend(namesakes.iter().flat_map(|group| group.2));
            lines.sort_by_key(|line| line.line);
            for same in lines.chunk_by(|a, b| a.line == b.line) {
                let costs = match same {
                    [line] => &line.costs,
                    _ => &Costs::sum(profile.events.len(), same.iter().map(|line| &line.costs)),
                };
                write_counts(out, &mut text, itoa::Buffer::new().format(same[0].line), costs)?;
            }
        }
    }
    write_counts(out, &mut text, "summary:", &profile.totals())
}

pub(super) fn write_counts(
    out: &mut dyn Write,
    text: &mut Vec<u8>,
    label: &str,
    costs: &Costs,
) -> io::Result<()> {
    text.clear();
    text.extend_from_slice(label.as_bytes());
    for &count in costs.iter() {
        text.push(b' ');
        // Most counts are of one digit.
        if let 0..=9 = count {
            text.push(b'0' + count as u8);
            continue;
        }
        text.extend((count < 0).then_some(b'-'));
        let size = u64::try_from(count.unsigned_abs())
            .map_err(|_| io::Error::other(format!("the count {count} overflows 64 bits")))?;
        text.extend_from_slice(itoa::Buffer::new().format(size).as_bytes());
    }
    text.push(b'\n');
    out.write_all(text)
}

/// A Cachegrind file does not say which of a function's files defines it, so its name alone identifies it.
pub(super) struct Reader {
    keep: Keep,
    profile: Profile,
    files: IndexSet<String, FxBuildHasher>,
    names: IndexSet<String, FxBuildHasher>,
    /// The lines of each of `names`.
    lines: Vec<Vec<Line>>,
    file: Option<u32>,
    function: Option<usize>,

    has_command: bool,
    counts: Vec<i128>,
    /// With its line number.
    summary: Option<(u64, Costs)>,
}

impl Reader {
    pub fn new(keep: Keep) -> Self {
        Self {
            keep,
            profile: Profile::default(),
            files: IndexSet::default(),
            names: IndexSet::default(),
            lines: Vec::new(),
            file: None,
            function: None,

            has_command: false,
            counts: Vec::new(),
            summary: None,
        }
    }

    fn take_header(&mut self, line: &str) -> Result<(), String> {
        match line.split_once(':').map(|(key, value)| (key, value.trim())) {
            Some(("desc", description)) => descriptions::absorb(&mut self.profile.run, description)?,
            Some(("cmd", command)) => (self.profile.run.command, self.has_command) = (command.into(), true),
            Some(("events", _)) if !self.has_command => {
                return Err("there is no `cmd:` line before this".into());
            }
            Some(("events", events)) => {
                self.profile.events =
                    events.split_whitespace().take(MOST_EVENTS + 1).map(Into::into).collect();
                if !(1..=MOST_EVENTS).contains(&self.profile.events.len()) {
                    return Err(format!("a profile has from 1 to {MOST_EVENTS} events"));
                }
            }
            _ => {
                return Err(unexpected(
                    "not a profile: expected `desc:`, `cmd:` or `events:`",
                    line.as_bytes(),
                ));
            }
        }
        Ok(())
    }

    fn take_body(&mut self, line: &[u8], number: u64) -> Result<(), String> {
        match line {
            [b'0'..=b'9' | b'-', ..] => return self.take_counts(line),
            [b'f', b'n', b'=', name @ ..] => {
                self.function = Some(intern(&mut self.names, name));
                self.lines.resize_with(self.names.len(), Vec::new);
            }
            [b'f', b'l' | b'i' | b'e', b'=', path @ ..] => {
                self.file = Some(intern(&mut self.files, path) as u32)
            }
            _ => {
                let Some(counts) = line.strip_prefix(b"summary:") else {
                    return Err(unexpected("expected `fl=`, `fn=`, `summary:` or counts", line));
                };
                if self.summary.is_some() {
                    return Err("there is a second `summary:` line".into());
                }
                self.parse_counts(counts)?;
                self.summary = Some((number, self.padded_counts()));
            }
        }
        Ok(())
    }

    fn take_counts(&mut self, text: &[u8]) -> Result<(), String> {
        let (number, counts) = parse_number(text)?;
        let line = match self.keep {
            Keep::Functions => 0,
            Keep::Lines => u32::try_from(number).unwrap_or(0),
        };
        self.parse_counts(counts)?;
        let function = self.function.ok_or("there are counts before any `fn=` line")?;
        let file = *self.file.get_or_insert_with(|| intern(&mut self.files, UNKNOWN.as_bytes()) as u32);
        match self.lines[function].last_mut() {
            Some(last) if (last.file, last.line) == (file, line) => last.costs.add_counts(&self.counts),
            _ => {
                let costs = self.padded_counts();
                let lines = &mut self.lines[function];
                if lines.is_empty() {
                    lines.reserve_exact(1);
                }
                lines.push(Line { file, line, costs });
            }
        }
        Ok(())
    }

    fn parse_counts(&mut self, mut text: &[u8]) -> Result<(), String> {
        self.counts.clear();
        loop {
            let count;
            (count, text) = match text.trim_ascii_start() {
                [] => return Ok(()),
                [b'.', rest @ ..] if rest.first().is_none_or(u8::is_ascii_whitespace) => (0, rest),
                number => parse_number(number)?,
            };
            if self.counts.len() == self.profile.events.len() {
                return Err(format!("there are more counts than the {} events", self.counts.len()));
            }
            self.counts.push(count);
        }
    }

    fn padded_counts(&self) -> Costs {
        let mut costs = Costs::zero(self.profile.events.len());
        costs.add_counts(&self.counts);
        costs
    }
}

impl LineReader for Reader {
    fn take(&mut self, line: &[u8], number: u64) -> Result<(), String> {
        if self.profile.events.is_empty() {
            self.take_header(&String::from_utf8_lossy(line))
        } else {
            self.take_body(line, number)
        }
    }

    fn finish(self, lines: u64) -> Result<Profile, Flaw> {
        let mut profile = self.profile;
        let Some((summary_line, summary)) = self.summary else {
            let missing = if profile.events.is_empty() { "an `events:`" } else { "a `summary:`" };
            let cause = format!("the file ends without {missing} line; it is empty or truncated");
            return Err(Flaw { line: Some(lines), cause });
        };
        profile.files = self.files.into_iter().collect();
        let functions = self.names.into_iter().zip(self.lines).filter(|(_, lines)| !lines.is_empty());
        for (name, lines) in functions {
            let (unnamed, tier, file) = (Function::is_placeholder(&name), Tier::of(&name), lines[0].file);
            profile.functions.push(Function { name, file, unnamed, tier, lines, ..Function::default() });
        }
        profile.settle_by_name();
        let totals = profile.totals();
        if let Some(event) = (0..totals.len()).find(|&event| totals[event] != summary[event]) {
            let (name, said, sum) = (&profile.events[event], summary[event], totals[event]);
            let cause = format!("the summary gives {said} for {name}, but the counts add up to {sum}");
            return Err(Flaw { line: Some(summary_line), cause });
        }
        Ok(profile)
    }
}

impl Profile {
    /// Canonicalises a profile that has one function of each name, whose file is where it costs most.
    pub(crate) fn settle_by_name(&mut self) {
        for function in &mut self.functions {
            function.lines.sort_by_key(|line| line.file);
            let weight = |lines: &[Line]| lines.iter().map(|line| line.costs[0]).sum::<i128>().abs();
            let by_file = function.lines.chunk_by(|a, b| a.file == b.file);
            let heaviest = by_file.max_by_key(|lines| (weight(lines), &self.files[lines[0].file as usize]));
            function.file = heaviest.map_or(function.file, |lines| lines[0].file);
        }
        self.canonicalise();
    }
}

fn intern(names: &mut IndexSet<String, FxBuildHasher>, name: &[u8]) -> usize {
    let name = String::from_utf8_lossy(name);
    names.get_index_of(name.as_ref()).unwrap_or_else(|| names.insert_full(name.into()).0)
}
