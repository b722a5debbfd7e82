//! What happens when no thread can run: the clock jumps, the outside is awaited, or it is a deadlock.

use std::time::{Duration, Instant};

use super::NEVER;
use crate::kernel::Kernel;
use crate::process::{Thread, Tid};
use crate::task::Waiting;

/// How many waiting threads a deadlock report lists.
const THREADS_LISTED: usize = 50;

impl Kernel {
    pub(super) fn idle(&mut self) {
        let next_alarm = self.clock.next_alarm();
        self.expose_listeners(next_alarm.unwrap_or(NEVER));
        match next_alarm {
            _ if self.outside.is_awaited() => self.pass_real_time(next_alarm.unwrap_or(NEVER)),
            Some(time) => self.clock.now = self.clock.now.max(time),
            None if self.first_termination.is_some() => {
                self.caveat("processes that outlived the program were ended when nothing could wake them");
                self.kill_all();
            }
            None if self.all_threads().all(|thread| self.awaits_signal(thread)) => {
                self.wait_outside(Duration::MAX)
            }
            None => {
                let report = self.describe_deadlock();
                self.fail(report);
            }
        }
        self.keep_time();
    }

    /// If nothing happens outside, the clock ends up at `until` exactly, and the run still repeats.
    fn pass_real_time(&mut self, until: u64) {
        let (started, wanted) = (Instant::now(), Duration::from_nanos(until.saturating_sub(self.clock.now)));
        loop {
            self.wait_outside(wanted.saturating_sub(started.elapsed()));
            let elapsed = started.elapsed().min(wanted);
            if elapsed == wanted || !self.run_queue.is_empty() || self.token.is_recalled() {
                self.clock.now += elapsed.as_nanos() as u64;
                return;
            }
        }
    }

    fn all_threads(&self) -> impl Iterator<Item = &Thread> {
        let tids = self.pids.iter().flat_map(|&pid| &self.processes[pid].threads);
        tids.map(|&tid: &Tid| &self.threads[tid])
    }

    /// Whether the thread has asked for just what the user can still send it.
    fn awaits_signal(&self, thread: &Thread) -> bool {
        let has_children = !self.processes[thread.pid].children.is_empty();
        matches!(thread.waiting, Waiting::Signal) || matches!(thread.waiting, Waiting::Child) && has_children
    }

    fn describe_deadlock(&self) -> String {
        let mut report = String::from("deadlock: every thread is waiting, and nothing can wake one");
        for thread in self.all_threads().take(THREADS_LISTED) {
            let (name, call) =
                (thread.name.escape_ascii(), thread.call.as_ref().map(|call| call.syscall.name));
            let place = call.map_or(String::new(), |call| format!(" in {call}"));
            let (pid, tid, waiting) = (thread.pid, thread.tid, &thread.waiting);
            report += &format!("\n  thread {tid} ({name}) of process {pid} waits{place} for {waiting}");
        }
        if self.threads.len() > THREADS_LISTED {
            report += &format!("\n  and {} more", self.threads.len() - THREADS_LISTED);
        }
        report
    }
}
