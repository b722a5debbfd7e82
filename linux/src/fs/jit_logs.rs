//! Keeps what guests write to perf maps and jitdumps, with the time of each write.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use recording::{JitLog, JitLogWrite};

use crate::process::Pid;

#[derive(Clone, Copy, Debug)]
pub struct JitLogId(usize);

#[derive(Default)]
pub struct JitLogs(Vec<JitLog>);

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
        self.0.push(JitLog { pid, path: OsString::from_vec(path.to_vec()), writes: Vec::new() });
        Some(JitLogId(self.0.len() - 1))
    }

    pub fn record(&mut self, log: JitLogId, time: u64, bytes: &[u8]) {
        self.0[log.0].writes.push(JitLogWrite { time, bytes: bytes.to_vec(), code: Vec::new() });
    }

    pub fn into_logs(self) -> Vec<JitLog> {
        self.0
    }
}
