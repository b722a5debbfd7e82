//! Turns a run's perf maps and jitdumps into dated entries.

use std::collections::BTreeMap;
use std::ops::Range;

use recording::{Image, JitLog, JitLogParser, JitRecord, JitSourceLine, MONOTONIC_START_NS};
use rustc_hash::FxHashMap;

use crate::store::Warnings;

/// V8 adds the size of the ELF header that `perf inject` once put before the code.
const V8_LINE_OFFSET: u64 = 0x40;

/// A runtime's word that some code has a name.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// Virtual nanoseconds since the run began.
    pub time: u64,
    pub range: Range<u64>,
    pub name: String,
    /// What was in `range` at that time. Empty if that is not known.
    pub code: Vec<u8>,
    /// By address.
    pub lines: Vec<JitSourceLine>,
    /// Whether a buffer held it back together with an earlier entry for the same code.
    pub is_contested: bool,
    /// An index into [`Entries::paths`].
    pub log: usize,
}

impl Entry {
    pub fn line_at(&self, address: u64) -> Option<&JitSourceLine> {
        self.lines[..self.lines.partition_point(|row| row.address <= address)].last()
    }

    /// Whether the instruction `bytes` at `address` is part of this entry's code.
    pub fn shows(&self, address: u64, bytes: &[u8]) -> bool {
        self.code.get((address - self.range.start) as usize..).is_some_and(|code| code.starts_with(bytes))
    }
}

#[derive(Default)]
pub struct Entries {
    pub paths: Vec<String>,
    /// In order of time.
    by_pid: BTreeMap<u32, Vec<Entry>>,
}

impl Entries {
    pub fn read(logs: Vec<JitLog>, warnings: &Warnings) -> Self {
        let mut entries = Self::default();
        for log in logs {
            let (pid, path) = (log.pid, log.path.clone());
            let mut reader = LogReader { log: entries.paths.len(), ..LogReader::default() };
            reader.read(log);
            if reader.junk > 0 {
                warnings.add(&path, format_args!("{} of its entries are broken or cut short", reader.junk));
            }
            entries.paths.push(path.to_string_lossy().into());
            entries.by_pid.entry(pid).or_default().extend(reader.entries);
        }
        entries.by_pid.values_mut().for_each(|entries| entries.sort_by_key(|entry| entry.time));
        entries
    }

    /// Those that may be about `image`'s code, in order of time. A forked child runs code that its parent named.
    pub fn for_image(&self, image: &Image) -> Vec<&Entry> {
        let of = |pid| self.by_pid.get(&pid).into_iter().flatten();
        let inherited = of(image.parent_pid).filter(|entry| image.is_forked && entry.time < image.started);
        inherited.chain(of(image.pid).filter(|entry| entry.time >= image.started)).collect()
    }
}

#[derive(Default)]
struct LogReader {
    log: usize,
    entries: Vec<Entry>,
    junk: usize,
    is_from_v8: bool,
    /// Source lines that wait for their code.
    lines: FxHashMap<u64, Vec<JitSourceLine>>,
    /// The latest of `entries` at each address.
    latest: FxHashMap<u64, usize>,
}

impl LogReader {
    fn read(&mut self, log: JitLog) {
        let mut parser = JitLogParser::new(log.path.as_encoded_bytes());
        let mut time = 0;
        for write in log.writes {
            time = write.time;
            let mut code = write.code.into_iter();
            for record in parser.feed(&write.bytes) {
                self.take(record, time, &mut code);
            }
        }
        if let Some(record) = parser.finish() {
            self.take(record, time, &mut std::iter::empty());
        }
        let starts_late = |entry: &Entry| {
            entry
                .lines
                .first()
                .is_none_or(|row| row.address.wrapping_sub(entry.range.start) >= V8_LINE_OFFSET)
        };
        if self.is_from_v8 && self.entries.iter().all(starts_late) {
            let rows = self.entries.iter_mut().flat_map(|entry| &mut entry.lines);
            rows.for_each(|row| row.address = row.address.saturating_sub(V8_LINE_OFFSET));
        }
    }

    fn take(&mut self, record: JitRecord, written: u64, snapshots: &mut dyn Iterator<Item = Vec<u8>>) {
        // A record cannot be younger than its write. One that seems so was dated by another clock.
        let date = |timestamp: u64| timestamp.checked_sub(MONOTONIC_START_NS).filter(|&time| time > 0);
        let date = |timestamp| date(timestamp).map_or(written, |time| time.min(written));
        let entry = match record {
            JitRecord::Line { range, name } => {
                let code = snapshots.next().unwrap_or_default();
                let mut entry = Entry { time: written, range, name, code, ..Entry::default() };
                if let Some(&index) = self.latest.get(&entry.range.start)
                    && self.entries[index].time == written
                {
                    entry.is_contested =
                        self.entries[index].is_contested || self.entries[index].name != entry.name;
                    self.entries[index].range = 0..0;
                }
                entry
            }
            JitRecord::Load { timestamp, range, name, code } => {
                let mut lines = self.lines.remove(&range.start).unwrap_or_default();
                lines.sort_by_key(|row| row.address);
                Entry { time: date(timestamp), range, name, code, lines, ..Entry::default() }
            }
            JitRecord::Move { timestamp, from, range } => {
                let Some(&index) = self.latest.get(&from) else { return self.junk += 1 };
                let mut entry = self.entries[index].clone();
                let distance = range.start.wrapping_sub(from);
                entry.lines.iter_mut().for_each(|row| row.address = row.address.wrapping_add(distance));
                Entry { time: date(timestamp), range, ..entry }
            }
            JitRecord::SourceLines { start, rows } => return drop(self.lines.insert(start, rows)),
            JitRecord::Header { is_from_v8 } => return self.is_from_v8 = is_from_v8,
            JitRecord::Junk => return self.junk += 1,
        };
        self.latest.insert(entry.range.start, self.entries.len());
        self.entries.push(Entry { log: self.log, ..entry });
    }
}
