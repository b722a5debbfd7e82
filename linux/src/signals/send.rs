//! Makes signals pending, and picks the thread that will take them.

use super::{SIGCONT, SIGKILL, STOPPING, SigInfo, SigSet, Signal, Termination};
use crate::kernel::Kernel;
use crate::process::{Change, Pid, Process, Thread, Tid};

impl Process {
    /// Whether `signal` would have no effect if it were delivered now.
    pub fn discards(&self, signal: Signal) -> bool {
        self.has_ended() || self.own.actions.get(signal).ignores(signal)
    }
}

impl Thread {
    fn accepts(&self, set: SigSet) -> bool {
        (!self.signals.mask | self.signals.awaited) & set != 0
    }
}

impl Kernel {
    pub fn signal_process(&mut self, pid: Pid, info: SigInfo) {
        let Some(&first) = self.processes[pid].threads.first() else { return };
        if self.admit(first, info.signal) {
            self.processes[pid].pending.push(info);
            self.alert_one(pid, info.signal.bit());
            self.signal_arrivals.wake_all();
        }
    }

    pub fn signal_thread(&mut self, tid: Tid, info: SigInfo) {
        if self.admit(tid, info.signal) {
            let thread = &mut self.threads[tid];
            thread.signals.pending.push(info);
            if thread.accepts(info.signal.bit()) {
                thread.alert();
            }
            self.signal_arrivals.wake_all();
        }
    }

    /// Does what a signal does by being sent at all, and says whether it must also become pending.
    fn admit(&mut self, tid: Tid, signal: Signal) -> bool {
        let pid = self.threads[tid].pid;
        if signal == SIGKILL {
            self.doom(pid, Termination::Signalled(signal));
            return false;
        }
        if signal == SIGCONT {
            self.discard_signals(pid, STOPPING);
            self.resume(pid);
        } else if signal.bit() & STOPPING != 0 {
            self.discard_signals(pid, SIGCONT.bit());
        }
        // The action may have changed by the time that a blocked signal is let through.
        self.threads[tid].signals.mask & signal.bit() != 0 || !self.processes[pid].discards(signal)
    }

    /// Like Linux, prefers the first thread: many programs count on that.
    fn alert_one(&mut self, pid: Pid, set: SigSet) {
        let mut tids = self.processes[pid].threads.iter();
        if let Some(&tid) = tids.find(|&&tid| self.threads[tid].accepts(set)) {
            self.threads[tid].alert();
        }
    }

    /// Finds other threads for the process's pending signals, after one has blocked them or exited.
    pub fn retarget_signals(&mut self, pid: Pid) {
        let mut rest = self.processes[pid].pending.set();
        while rest != 0 {
            self.alert_one(pid, rest & rest.wrapping_neg());
            rest &= rest - 1;
        }
    }

    pub fn discard_signals(&mut self, pid: Pid, set: SigSet) {
        let process = &mut self.processes[pid];
        process.pending.discard(set);
        for &tid in &process.threads {
            self.threads[tid].signals.pending.discard(set);
        }
    }

    pub(super) fn stop(&mut self, pid: Pid, signal: Signal) {
        let process = &mut self.processes[pid];
        process.stopped = true;
        for &tid in &process.threads {
            self.threads[tid].alerted = true;
        }
        self.report_change(pid, Change::Stopped(signal));
    }

    fn resume(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        if std::mem::take(&mut process.stopped) {
            for &tid in &process.threads {
                self.threads[tid].alert();
            }
            self.report_change(pid, Change::Continued);
        }
    }

    pub fn pending_signals(&self, tid: Tid) -> SigSet {
        let thread = &self.threads[tid];
        thread.signals.pending.set() | self.processes[thread.pid].pending.set()
    }

    /// Takes one of the `wanted` signals, the thread's own before its process's.
    pub fn take_signal(&mut self, tid: Tid, wanted: SigSet) -> Option<SigInfo> {
        let thread = &mut self.threads[tid];
        thread.signals.pending.take(wanted).or_else(|| self.processes[thread.pid].pending.take(wanted))
    }
}
