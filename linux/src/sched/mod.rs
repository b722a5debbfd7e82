//! Decides who runs: one thread at a time, round robin, on a virtual clock.

mod clock;
mod futexes;
mod idle;
mod outside;
mod turn;
mod wait;

pub use clock::{Alarm, AlarmKey, Clock, NEVER, Time};
pub use futexes::{ANY_WAITER, FutexKey, Futexes};
pub use outside::{Outside, OutsideFd};
pub use wait::{RunQueue, Sleeper, WaitQueue};

use crate::kernel::Kernel;
use crate::process::{Space, Tid};
use crate::task::Task;
use crate::worker::{HostId, KEEPER};

/// Slices of one length may stop a loop at the same point every time, and if it holds a lock there, no other
/// thread ever gets that lock. So after this many in a row, each is one instruction longer than the last.
const EXACT_SLICES: u64 = 16;
/// Where that lengthening starts over.
const MOST_EXTRA: u64 = 1021;

/// What a host process must do before the kernel can go on.
pub enum Step {
    Pass(HostId),
    /// Fork the process for this host, and carry on.
    Start(HostId),
    /// Pass the token on for good, and exit.
    Retire(HostId),
}

impl Kernel {
    /// Runs threads for as long as they are those of host `me`, whose address space is `space`.
    pub fn run_host(&mut self, me: HostId, space: &mut Option<Space>) -> Step {
        loop {
            if let Some(host) = self.unstarted_hosts.pop() {
                return Step::Start(host);
            }
            let Some(host) = self.hosts.get_mut(&me.0) else { return Step::Retire(self.any_host()) };
            if let Some(birth) = host.birth.take() {
                *space = self.give_birth(me, space.take(), *birth);
                continue;
            }
            let Some(own_space) = space.as_mut().filter(|_| host.processes > 0) else {
                self.hosts.remove(&me.0);
                space.take().map(|space| self.record(space));
                return Step::Retire(self.next_host());
            };
            let Some(tid) = self.choose_thread() else { return Step::Pass(KEEPER) };
            let pid = self.threads[tid].pid;
            if self.processes[pid].host != me {
                return Step::Pass(self.processes[pid].host);
            }
            Task { kernel: self, space: own_space, tid, pid }.take_turn();
        }
    }

    /// Any host can work out whose turn it is.
    pub fn any_host(&self) -> HostId {
        self.hosts.keys().next().map_or(KEEPER, |&id| HostId(id))
    }

    fn next_host(&mut self) -> HostId {
        if self.threads.is_empty() {
            return self.any_host();
        }
        self.choose_thread().map_or(KEEPER, |tid| self.processes[self.threads[tid].pid].host)
    }

    /// The thread whose turn it is, after any wait for one. `None` if the keeper needs the token.
    fn choose_thread(&mut self) -> Option<Tid> {
        while !self.token.is_recalled() {
            if self.current.is_some() {
                return self.current;
            }
            match self.run_queue.pop() {
                Some(tid) if self.threads.get(tid).is_some() => {
                    self.current = Some(tid);
                    let slice = self.random.slice(self.config.slice);
                    let extra = self.threads[tid].streak.saturating_sub(EXACT_SLICES) % MOST_EXTRA;
                    self.budget = (slice + extra) as i64;
                }
                Some(_) => {}
                None => self.idle(),
            }
        }
        None
    }

    /// Does what is due now that the clock has moved.
    #[inline]
    fn keep_time(&mut self) {
        if self.clock.is_alarm_due() {
            self.ring_alarms();
        }
        if self.clock.now >= self.outside.next_check {
            self.check_outside();
        }
    }

    fn ring_alarms(&mut self) {
        while let Some(alarm) = self.clock.take_due_alarm() {
            match alarm {
                Alarm::Thread(tid) => {
                    self.threads.get(tid).into_iter().for_each(|thread| thread.sleeper.wake())
                }
                Alarm::Timer(pid, id) => self.expire_timer(pid, id),
                Alarm::Readable(queue) => queue.wake(crate::files::READABLE),
            }
        }
    }
}
