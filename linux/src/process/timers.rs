//! A process's interval timers and POSIX timers.

use std::collections::BTreeMap;

use super::{Pid, Tid};
use crate::kernel::Kernel;
use crate::sched::{Alarm, AlarmKey, NEVER};
use crate::signals::{SigInfo, Signal};

#[derive(Default)]
pub struct Timers {
    /// POSIX timers count up from zero. The three interval timers have negative ids.
    pub by_id: BTreeMap<i32, Timer>,
    pub next_id: i32,
    pub any_on_cpu_time: bool,
}

/// What a clock measures. Each reads zero when that began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerClock {
    Date,
    Uptime,
    Process(Pid),
    Thread(Tid),
}

#[derive(Clone, Copy)]
pub struct Notify {
    pub signal: Signal,
    pub value: u64,
    pub thread: Option<Tid>,
}

pub struct Timer {
    pub clock: TimerClock,
    notify: Option<Notify>,
    pub deadline: Option<u64>,
    pub interval: u64,
    pub overrun: u32,
    alarm: Option<AlarmKey>,
}

impl Timer {
    pub fn new(clock: TimerClock, notify: Option<Notify>) -> Self {
        Self { clock, notify, deadline: None, interval: 0, overrun: 0, alarm: None }
    }
}

impl Kernel {
    pub fn elapsed(&self, clock: TimerClock) -> u64 {
        match clock {
            TimerClock::Date | TimerClock::Uptime => self.clock.now,
            TimerClock::Process(pid) => self.processes.get(pid).map_or(0, |process| process.cpu_time),
            TimerClock::Thread(tid) => self.threads.get(tid).map_or(0, |thread| thread.cpu_time),
        }
    }

    /// The time until a timer next expires, which is zero only if it is off, and its interval.
    pub fn timer_setting(&self, pid: Pid, id: i32) -> Option<(u64, u64)> {
        let timer = self.processes[pid].timers.by_id.get(&id)?;
        let left = |deadline: u64| deadline.saturating_sub(self.elapsed(timer.clock)).max(1);
        Some((timer.deadline.map_or(0, left), timer.interval))
    }

    pub fn set_timer(&mut self, pid: Pid, id: i32, deadline: Option<u64>, interval: u64) {
        let timers = &mut self.processes[pid].timers;
        let Some(timer) = timers.by_id.get_mut(&id) else { return };
        self.clock.cancel(timer.alarm.take());
        (timer.deadline, timer.interval) = (deadline, interval);
        match (deadline, timer.clock) {
            (None, _) => {}
            (Some(time), TimerClock::Date | TimerClock::Uptime) => {
                timer.alarm = self.clock.set_alarm(time, Alarm::Timer(pid, id));
            }
            (Some(_), _) => timers.any_on_cpu_time = true,
        }
    }

    pub fn delete_timers(&mut self, pid: Pid, doomed: impl Fn(i32) -> bool) {
        for (_, timer) in self.processes[pid].timers.by_id.extract_if(.., |&id, _| doomed(id)) {
            self.clock.cancel(timer.alarm);
        }
    }

    pub fn expire_cpu_timers(&mut self, pid: Pid) {
        let on_cpu_time =
            |timer: &Timer| matches!(timer.clock, TimerClock::Process(_) | TimerClock::Thread(_));
        let is_due =
            |timer: &Timer| timer.deadline.is_some_and(|deadline| deadline <= self.elapsed(timer.clock));
        let timers = self.processes[pid].timers.by_id.iter();
        let due: Vec<_> =
            timers.filter(|(_, timer)| on_cpu_time(timer) && is_due(timer)).map(|(&id, _)| id).collect();
        for id in due {
            self.expire_timer(pid, id);
        }
    }

    pub fn expire_timer(&mut self, pid: Pid, id: i32) {
        let Some(timer) = self.processes[pid].timers.by_id.get(&id) else { return };
        let (Some(deadline), interval, notify) = (timer.deadline, timer.interval, timer.notify) else {
            return;
        };
        let missed = self.elapsed(timer.clock).saturating_sub(deadline).checked_div(interval);
        let next =
            missed.map(|missed| deadline.saturating_add((missed + 1).saturating_mul(interval)).min(NEVER));
        self.set_timer(pid, id, next, interval);

        let Some(Notify { signal, value, thread }) = notify else { return };
        let missed = missed.unwrap_or(0).min(i32::MAX as u64) as u32;
        let thread = thread.filter(|&tid| self.threads.get(tid).is_some());
        let pending = match thread {
            Some(tid) => &mut self.threads[tid].signals.pending,
            None => &mut self.processes[pid].pending,
        };
        let queued_overrun = pending.add_overrun(id, missed + 1);
        if let Some(timer) = self.processes[pid].timers.by_id.get_mut(&id) {
            timer.overrun = queued_overrun.unwrap_or(missed);
        }
        let info =
            if id < 0 { SigInfo::from_kernel(signal) } else { SigInfo::of_timer(signal, id, missed, value) };
        match thread {
            _ if queued_overrun.is_some() => {}
            Some(tid) => self.signal_thread(tid, info),
            None => self.signal_process(pid, info),
        }
    }
}
