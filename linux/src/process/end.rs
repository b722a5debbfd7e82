//! How threads and processes end, and who hears of it.

use std::io;

use emulator::GuestAddr;
use libc::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};

use super::{Change, Pid, Tid};
use crate::errno::Result;
use crate::files::Descriptors;
use crate::kernel::Kernel;
use crate::machine::{FIRST_PID, INIT_PID};
use crate::sched::ANY_WAITER;
use crate::signals::{SIGCHLD, SIGKILL, SigInfo, Signal, Termination};
use crate::task::Task;
use crate::worker::HostId;

/// Linux gives up on a robust list after this many entries, in case it is a loop.
const ROBUST_LIST_LIMIT: usize = 2048;

impl Task<'_> {
    pub fn exit_thread(&mut self, status: u8) {
        if self.process().threads.len() == 1 {
            return self.exit_process(Termination::Exited(status));
        }
        self.retire_thread(self.tid);
        self.kernel.retarget_signals(self.pid);
    }

    pub fn exit_process(&mut self, termination: Termination) {
        match termination {
            Termination::Exited(status) => self.trace_event(format_args!("+++ exited with {status} +++")),
            Termination::Signalled(signal) => self.trace_event(format_args!("+++ killed by {signal} +++")),
        }
        for tid in self.process().threads.clone() {
            self.retire_thread(tid);
        }
        self.kernel.end_process(self.pid, termination);
    }

    /// Ends a thread of this process.
    pub fn retire_thread(&mut self, tid: Tid) {
        self.leave_space(tid);
        self.kernel.remove_thread(tid);
    }

    /// Takes a thread out of this address space, and tells those who wait for that.
    pub fn leave_space(&mut self, tid: Tid) {
        self.kernel.leave_futex(tid);
        let thread = &mut self.kernel.threads[tid];
        self.space.remove_thread(thread);
        let (robust_list, word) =
            (std::mem::take(&mut thread.robust_list), std::mem::take(&mut thread.clear_child_tid));
        // Linux ignores bad pointers here, null among them.
        let _ = self.release_robust_locks(tid, robust_list);
        let _ = self.write_u32(word, 0).and_then(|()| self.wake_one(word));
    }

    fn wake_one(&mut self, word: GuestAddr) -> Result<()> {
        let key = self.futex_key(word, false)?;
        self.kernel.wake_futex(key, 1, ANY_WAITER);
        Ok(())
    }

    fn release_robust_locks(&mut self, tid: Tid, head: GuestAddr) -> Result<()> {
        let [mut entry, offset, pending] = self.read_words(head)?;
        let offset = self.signed(offset) as u64;
        // The lowest bit of a link marks a lock with priority inheritance.
        for _ in 0..ROBUST_LIST_LIMIT {
            if entry == head.0 {
                break;
            }
            let [next] = self.read_words(GuestAddr(entry & !1))?;
            self.release_robust_lock(tid, GuestAddr(entry & !1) + offset)?;
            entry = next;
        }
        self.release_robust_lock(tid, GuestAddr(pending & !1) + offset)
    }

    fn release_robust_lock(&mut self, tid: Tid, word: GuestAddr) -> Result<()> {
        let value = self.read_u32(word)?;
        if value & FUTEX_TID_MASK != tid {
            return Ok(());
        }
        self.write_u32(word, value & FUTEX_WAITERS | FUTEX_OWNER_DIED)?;
        self.wake_one(word)
    }
}

impl Kernel {
    /// Makes a process end the next time that any of its threads has a turn.
    pub fn doom(&mut self, pid: Pid, termination: Termination) {
        let process = &mut self.processes[pid];
        process.doomed.get_or_insert(termination);
        for &tid in &process.threads {
            self.threads[tid].alert();
        }
    }

    fn remove_thread(&mut self, tid: Tid) {
        self.end_call(tid);
        if let Some(thread) = self.threads.remove(tid) {
            self.processes[thread.pid].threads.remove(&tid);
        }
        self.current = self.current.filter(|&current| current != tid);
    }

    /// Does all that is left once a process has no threads.
    fn end_process(&mut self, pid: Pid, termination: Termination) {
        self.delete_timers(pid, |_| true);
        self.leave_host(pid);
        let process = &mut self.processes[pid];
        process.descriptors = Descriptors::new(pid);
        process.ending.wake_all();
        for child in std::mem::take(&mut process.children) {
            self.reparent(child, pid);
        }
        self.report_change(pid, Change::Ended(termination));
        if pid == FIRST_PID {
            self.first_termination = Some(termination);
            if self.outside.interrupted {
                self.kill_all();
            }
        }
    }

    /// A process gives up its address space, which releases the thread that made it with `vfork`.
    pub fn leave_host(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        if let Some(host) = self.hosts.get_mut(&process.host.0) {
            host.processes -= 1;
        }
        if let Some(parent) = process.vfork_parent.take().and_then(|tid| self.threads.get(tid)) {
            parent.sleeper.wake();
        }
    }

    fn reparent(&mut self, orphan: Pid, old_parent: Pid) {
        let parent_of = |pid: Pid| self.processes.get(self.processes[pid].parent);
        let mut ancestors = std::iter::successors(parent_of(old_parent), |process| parent_of(process.pid));
        let reaper = ancestors.find(|process| process.is_subreaper).map_or(INIT_PID, |process| process.pid);
        if let Some(reaper) = self.processes.get_mut(reaper) {
            reaper.children.insert(orphan);
        }
        let process = &mut self.processes[orphan];
        (process.parent, process.exit_signal) = (reaper, Some(SIGCHLD));
        match (process.change, process.parent_death_signal) {
            (Some(ended @ Change::Ended(_)), _) => self.report_change(orphan, ended),
            (_, Some(signal)) => self.signal_process(orphan, SigInfo::sent_by(signal, old_parent)),
            _ => {}
        }
    }

    /// Tells a process's parent what has become of it.
    pub fn report_change(&mut self, pid: Pid, change: Change) {
        let process = &mut self.processes[pid];
        process.change = Some(change);
        let has_ended = matches!(change, Change::Ended(_));
        let (parent, signal) = (process.parent, if has_ended { process.exit_signal } else { Some(SIGCHLD) });
        let mut is_awaited = false;
        if let Some(process) = self.processes.get(parent) {
            let action = process.own.actions.get(SIGCHLD);
            is_awaited = !action.leaves_no_zombies();
            process.child_changes.wake_all();
            if let Some(signal) = signal.filter(|_| has_ended || action.hears_of_stops()) {
                self.signal_process(parent, SigInfo::of_child(signal, pid, change));
            }
        }
        if has_ended && !is_awaited {
            self.reap(pid);
        }
    }

    /// Forgets a process that has ended.
    pub fn reap(&mut self, pid: Pid) {
        self.pids.remove(&pid);
        let Some(process) = self.processes.remove(pid) else { return };
        if let Some(parent) = self.processes.get_mut(process.parent) {
            parent.children.remove(&pid);
            parent.children_cpu_time += process.cpu_time + process.children_cpu_time;
        }
    }

    /// Ends the processes of a host whose address space is out of reach.
    pub(super) fn end_processes_of(&mut self, host: HostId, termination: Termination) {
        for pid in self.living_in(host) {
            for tid in self.processes[pid].threads.clone() {
                self.remove_thread(tid);
            }
            self.end_process(pid, termination);
        }
        self.hosts.remove(&host.0);
    }

    fn living_in(&self, host: HostId) -> Vec<Pid> {
        let lives_there = |pid: &Pid| self.processes[*pid].host == host && !self.processes[*pid].has_ended();
        self.pids.iter().copied().filter(lives_there).collect()
    }

    /// A host process has died, of `host_signal` if any, and its counts with it.
    pub fn lose_host(&mut self, host: HostId, host_signal: Option<i32>) {
        for pid in self.living_in(host) {
            let executable =
                String::from_utf8_lossy(&self.processes[pid].own.executed.executable).into_owned();
            self.caveat(format!(
                "the counts of process {pid} ({executable}) are lost: it was killed from outside"
            ));
        }
        match host_signal.map(|number| Signal(number as u8)) {
            Some(SIGKILL) => {}
            Some(signal) => self.fail(format!("a worker process crashed with {signal}")),
            None => self.fail("a worker process exited unexpectedly"),
        }
        self.end_processes_of(host, Termination::Signalled(SIGKILL));
    }

    pub fn fail_to_start_host(&mut self, host: HostId, error: &io::Error) {
        self.fail(format!("cannot start another worker process: {error}"));
        self.end_processes_of(host, Termination::Signalled(SIGKILL));
    }
}
