//! Reads the virtual clocks, and sleeps on them.

use emulator::GuestAddr;

use crate::errno::{EINTR, EINVAL, EOPNOTSUPP, Result, SysResult, require};
use crate::machine::{NANOS_PER_TICK, RESIDENT_BYTES, UPTIME_AT_START};
use crate::process::TimerClock;
use crate::sched::Time;
use crate::task::{Task, Waiting};

impl Task<'_> {
    pub(super) fn clock(&self, id: i32) -> Result<TimerClock> {
        Ok(match id {
            libc::CLOCK_REALTIME
            | libc::CLOCK_REALTIME_COARSE
            | libc::CLOCK_REALTIME_ALARM
            | libc::CLOCK_TAI => TimerClock::Date,
            libc::CLOCK_PROCESS_CPUTIME_ID => TimerClock::Process(self.pid),
            libc::CLOCK_THREAD_CPUTIME_ID => TimerClock::Thread(self.tid),
            libc::CLOCK_MONOTONIC..=libc::CLOCK_BOOTTIME_ALARM => TimerClock::Uptime,
            // The CPU time of a process, or with the third bit set a thread, whose inverted id is above that.
            ..0 if id & 3 != 3 => match (!(id >> 3) as u32, id & 4 != 0) {
                (0, false) => TimerClock::Process(self.pid),
                (0, true) => TimerClock::Thread(self.tid),
                (pid, false) => TimerClock::Process(self.kernel.processes.get(pid).ok_or(EINVAL)?.pid),
                (tid, true) => TimerClock::Thread(self.kernel.threads.get(tid).ok_or(EINVAL)?.tid),
            },
            _ => return Err(EINVAL),
        })
    }

    /// What a clock reads when no time has elapsed on it.
    pub(super) fn clock_origin(&self, clock: TimerClock) -> Time {
        match clock {
            TimerClock::Date => self.kernel.clock.epoch,
            TimerClock::Uptime => Time::from_nanos(UPTIME_AT_START),
            TimerClock::Process(_) | TimerClock::Thread(_) => Time::default(),
        }
    }

    /// The elapsed time on `clock` at which `time` is up, which `flags` may say is absolute.
    pub(super) fn deadline_on(&self, clock: TimerClock, time: Time, flags: i32) -> u64 {
        match flags & libc::TIMER_ABSTIME {
            0 => self.kernel.elapsed(clock) + time.as_nanos(),
            _ => time.since(self.clock_origin(clock)),
        }
    }

    /// Writes a `struct rusage`. All time is the user's, and the kernel's own figures are fixed.
    pub(super) fn write_usage(&mut self, out: GuestAddr, cpu_time: u64) -> Result<()> {
        let (time, mut fields) = (Time::from_nanos(cpu_time), [0; 18]);
        fields[..5].copy_from_slice(&[
            time.seconds as u64,
            (time.nanos / 1000).into(),
            0,
            0,
            RESIDENT_BYTES >> 10,
        ]);
        self.write_words(out, fields)
    }
}

pub fn clock_gettime(task: &mut Task, id: i32, out: GuestAddr) -> SysResult {
    let clock = task.clock(id)?;
    task.kernel.jit_logs.note_clock_reading(task.pid, &mut task.space.memory);
    let elapsed = Time::from_nanos(task.kernel.elapsed(clock));
    task.write_timespec(out, Time { seconds: task.clock_origin(clock).seconds + elapsed.seconds, ..elapsed })
        .map(|()| 0)
}

pub fn clock_getres(task: &mut Task, id: i32, out: GuestAddr) -> SysResult {
    task.clock(id)?;
    if out.is_null() { Ok(0) } else { task.write_timespec(out, Time::from_nanos(1)).map(|()| 0) }
}

pub fn gettimeofday(task: &mut Task, out: GuestAddr, zone: GuestAddr) -> SysResult {
    if !out.is_null() {
        task.write_timeval(out, task.kernel.clock.date())?;
    }
    if zone.is_null() { Ok(0) } else { task.write_u64(zone, 0).map(|()| 0) }
}

pub fn time(task: &mut Task, out: GuestAddr) -> SysResult {
    let seconds = task.kernel.clock.date().seconds as u64;
    if out.is_null() { Ok(seconds) } else { task.write_words(out, [seconds]).map(|()| seconds) }
}

pub fn times(task: &mut Task, out: GuestAddr) -> SysResult {
    let (own, children) = (task.process().cpu_time, task.process().children_cpu_time);
    if !out.is_null() {
        task.write_words(out, [own / NANOS_PER_TICK, 0, children / NANOS_PER_TICK, 0])?;
    }
    Ok((UPTIME_AT_START + task.kernel.clock.now) / NANOS_PER_TICK)
}

pub fn getrusage(task: &mut Task, who: i32, out: GuestAddr) -> SysResult {
    let cpu_time = match who {
        libc::RUSAGE_SELF => task.process().cpu_time,
        libc::RUSAGE_CHILDREN => task.process().children_cpu_time,
        libc::RUSAGE_THREAD => task.thread().cpu_time,
        _ => return Err(EINVAL),
    };
    task.write_usage(out, cpu_time).map(|()| 0)
}

pub fn clock_nanosleep(task: &mut Task, id: i32, flags: i32, time: GuestAddr, left: GuestAddr) -> SysResult {
    let clock = task.clock(id)?;
    require(!matches!(clock, TimerClock::Thread(_)), EINVAL)?;
    if let TimerClock::Process(_) = clock {
        return task.unsupported("sleeping on a CPU-time clock", EOPNOTSUPP);
    }
    task.set_deadline(|task| Ok(task.deadline_on(clock, task.read_timespec(time)?, flags)))?;
    let time_left = task.time_left();
    if time_left == 0 {
        return Ok(0);
    }
    let errno = task.block(Waiting::Signal, EINTR);
    if errno == EINTR && !left.is_null() && flags & libc::TIMER_ABSTIME == 0 {
        task.write_timespec(left, Time::from_nanos(time_left))?;
    }
    Err(errno)
}
