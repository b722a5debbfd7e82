//! Keeps what guests write to perf maps and jitdumps, with the time of each write.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use emulator::{GuestAddr, Memory};
use recording::{JitLog, JitLogParser, JitLogWrite, JitRecord};

use crate::process::{Pid, Space};

/// A larger entry is dated by its time alone.
const LARGEST_COPY: usize = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct JitLogId(usize);

#[derive(Default)]
pub struct JitLogs {
    logs: Vec<(JitLog, JitLogParser)>,
    /// The writes that have not been parsed yet, by log and place in it.
    unread: Vec<(usize, usize)>,
}

/// The process whose code a file of this name describes: `perf-PID.map` or `jit-PID.dump`.
pub fn described_pid(name: &[u8]) -> Option<Pid> {
    let name = str::from_utf8(name).ok()?;
    let between = |prefix, suffix| name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok();
    between("perf-", ".map").or_else(|| between("jit-", ".dump"))
}

impl JitLogs {
    /// Starts a log for a file that is opened for writing, if its name says that it is one.
    pub fn open(&mut self, path: &[u8]) -> Option<JitLogId> {
        let pid = described_pid(super::file_name(path))?;
        let log = JitLog { pid, path: OsString::from_vec(path.to_vec()), writes: Vec::new() };
        self.logs.push((log, JitLogParser::new(path)));
        Some(JitLogId(self.logs.len() - 1))
    }

    pub fn record(&mut self, JitLogId(log): JitLogId, time: u64, bytes: &[u8]) {
        let writes = &mut self.logs[log].0.writes;
        self.unread.push((log, writes.len()));
        writes.push(JitLogWrite { time, bytes: bytes.to_vec(), code: Vec::new() });
    }

    /// Acts on the entries that `writer` has just written, before its code can change.
    ///
    /// Each starts a new generation of the code that it names, so that the same bytes under a new name are
    /// counted apart. A perf map holds no code, so that is copied here, to tell later which code a line meant.
    pub fn follow_entries(&mut self, writer: Pid, space: &mut Space) {
        let Space { memory, engine, .. } = space;
        for (log, write) in self.unread.drain(..) {
            let (log, parser) = &mut self.logs[log];
            let write = &mut log.writes[write];
            for record in parser.feed(&write.bytes) {
                let (JitRecord::Line { range, .. }
                | JitRecord::Load { range, .. }
                | JitRecord::Move { range, .. }) = &record
                else {
                    continue;
                };
                let (start, len) = (GuestAddr(range.start), (range.end - range.start) as usize);
                let code = (log.pid == writer).then(|| memory.readable(start, len).ok()).flatten();
                if matches!(record, JitRecord::Line { .. }) {
                    write.code.push(code.filter(|_| len <= LARGEST_COPY).unwrap_or_default().to_vec());
                }
                if code.is_some() {
                    memory.replace_code(start..GuestAddr(range.end));
                    let name = match &record {
                        JitRecord::Line { name, .. } | JitRecord::Load { name, .. } => name,
                        _ => "",
                    };
                    if let Some(tracker) = engine.calls() {
                        tracker.name_code(start..GuestAddr(range.end), name);
                    }
                }
            }
        }
    }

    /// A jitdump's records may stay in a buffer until long after their code ran, but each is dated by the clock
    /// as soon as its code is written. That is the only moment to part the new code from the old.
    pub fn note_clock_reading(&self, reader: Pid, memory: &mut Memory) {
        if self
            .logs
            .iter()
            .any(|(log, _)| log.pid == reader && log.path.as_encoded_bytes().ends_with(b".dump"))
        {
            memory.replace_written_code();
        }
    }

    pub fn into_logs(self) -> Vec<JitLog> {
        self.logs.into_iter().map(|(log, _)| log).collect()
    }
}
