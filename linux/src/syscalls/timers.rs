//! Interval timers, POSIX timers and `timerfd`.

use emulator::GuestAddr;

use crate::errno::{EINVAL, Result, SysResult, require};
use crate::files::TimerFd;
use crate::machine::NANOS_PER_SECOND;
use crate::process::{Notify, Timer, TimerClock};
use crate::sched::Time;
use crate::signals::{SIGALRM, SIGPROF, SIGVTALRM, Signal};
use crate::task::Task;

/// The time left and the interval, in nanoseconds.
type Setting = (u64, u64);

/// The id of one of the three interval timers, which is made when it is first named.
fn interval_timer(task: &mut Task, which: i32) -> Result<(i32, TimerClock)> {
    let (clock, signal) = match which {
        libc::ITIMER_REAL => (TimerClock::Uptime, SIGALRM),
        libc::ITIMER_VIRTUAL => (TimerClock::Process(task.pid), SIGVTALRM),
        libc::ITIMER_PROF => (TimerClock::Process(task.pid), SIGPROF),
        _ => return Err(EINVAL),
    };
    let timer = || Timer::new(clock, Some(Notify { signal, value: 0, thread: None }));
    task.process().timers.by_id.entry(!which).or_insert_with(timer);
    Ok((!which, clock))
}

fn deadline(task: &Task, clock: TimerClock, time: Time, flags: i32) -> Option<u64> {
    (time != Time::default()).then(|| task.deadline_on(clock, time, flags))
}

/// Gives the old setting.
fn set_interval_timer(task: &mut Task, which: i32, time: Time, interval: Time) -> Result<Setting> {
    let (id, clock) = interval_timer(task, which)?;
    let old = task.kernel.timer_setting(task.pid, id).ok_or(EINVAL)?;
    let deadline = deadline(task, clock, time, 0);
    task.kernel.set_timer(task.pid, id, deadline, deadline.map_or(0, |_| interval.as_nanos()));
    Ok(old)
}

fn write_itimerval(task: &mut Task, out: GuestAddr, (left, interval): Setting) -> SysResult {
    task.write_timeval(out, Time::from_nanos(interval))?;
    task.write_timeval(out + 2 * task.word_size() as u64, Time::from_nanos(left.next_multiple_of(1000)))
        .map(|()| 0)
}

fn write_itimerspec(task: &mut Task, out: GuestAddr, (left, interval): Setting) -> SysResult {
    task.write_timespec(out, Time::from_nanos(interval))?;
    task.write_timespec(out + 2 * task.time_size() as u64, Time::from_nanos(left)).map(|()| 0)
}

/// Gives the deadline and the interval.
fn read_itimerspec(
    task: &Task,
    setting: GuestAddr,
    clock: TimerClock,
    flags: i32,
) -> Result<(Option<u64>, u64)> {
    let (interval, time) =
        (task.read_timespec(setting)?, task.read_timespec(setting + 2 * task.time_size() as u64)?);
    Ok((deadline(task, clock, time, flags), interval.as_nanos()))
}

pub fn alarm(task: &mut Task, seconds: u32) -> SysResult {
    let (left, _) = set_interval_timer(
        task,
        libc::ITIMER_REAL,
        Time { seconds: seconds.into(), nanos: 0 },
        Time::default(),
    )?;
    Ok(((left + NANOS_PER_SECOND / 2) / NANOS_PER_SECOND).max((left > 0).into()))
}

pub fn setitimer(task: &mut Task, which: i32, new: GuestAddr, old: GuestAddr) -> SysResult {
    let read = |offset| if new.is_null() { Ok(Time::default()) } else { task.read_timeval(new + offset) };
    let (interval, time) = (read(0)?, read(2 * task.word_size() as u64)?);
    require(interval.seconds >= 0 && time.seconds >= 0, EINVAL)?;
    let previous = set_interval_timer(task, which, time, interval)?;
    if old.is_null() { Ok(0) } else { write_itimerval(task, old, previous) }
}

pub fn getitimer(task: &mut Task, which: i32, out: GuestAddr) -> SysResult {
    let (id, _) = interval_timer(task, which)?;
    write_itimerval(task, out, task.kernel.timer_setting(task.pid, id).ok_or(EINVAL)?)
}

fn read_sigevent(task: &mut Task, event: GuestAddr) -> Result<Option<Notify>> {
    let ([value], [number, how, tid]) =
        (task.read_words(event)?, task.read_numbers(event + task.word_size() as u64, 4)?);
    let thread = match how as i32 {
        libc::SIGEV_NONE => return Ok(None),
        libc::SIGEV_SIGNAL | libc::SIGEV_THREAD => None,
        libc::SIGEV_THREAD_ID if task.process().threads.contains(&(tid as u32)) => Some(tid as u32),
        _ => return Err(EINVAL),
    };
    Ok(Some(Notify { signal: Signal::new(number as i32)?, value, thread }))
}

pub fn timer_create(task: &mut Task, clock: i32, event: GuestAddr, out: GuestAddr) -> SysResult {
    let (clock, id) = (task.clock(clock)?, task.process().timers.next_id);
    let default = Notify { signal: SIGALRM, value: id as u64, thread: None };
    let notify = if event.is_null() { Some(default) } else { read_sigevent(task, event)? };
    task.write_u32(out, id as u32)?;
    let timers = &mut task.process().timers;
    timers.by_id.insert(id, Timer::new(clock, notify));
    timers.next_id = id.wrapping_add(1) & i32::MAX;
    Ok(0)
}

fn posix_timer<'t>(task: &'t Task, id: i32) -> Result<&'t Timer> {
    task.kernel.processes[task.pid].timers.by_id.get(&id).filter(|_| id >= 0).ok_or(EINVAL)
}

pub fn timer_settime(task: &mut Task, id: i32, flags: i32, new: GuestAddr, old: GuestAddr) -> SysResult {
    let (deadline, interval) = read_itimerspec(task, new, posix_timer(task, id)?.clock, flags)?;
    if !old.is_null() {
        timer_gettime(task, id, old)?;
    }
    task.kernel.set_timer(task.pid, id, deadline, interval);
    Ok(0)
}

pub fn timer_gettime(task: &mut Task, id: i32, out: GuestAddr) -> SysResult {
    write_itimerspec(task, out, task.kernel.timer_setting(task.pid, id).filter(|_| id >= 0).ok_or(EINVAL)?)
}

pub fn timer_getoverrun(task: &mut Task, id: i32) -> SysResult {
    posix_timer(task, id).map(|timer| timer.overrun.into())
}

pub fn timer_delete(task: &mut Task, id: i32) -> SysResult {
    posix_timer(task, id)?;
    task.kernel.delete_timers(task.pid, |other| other == id);
    Ok(0)
}

pub fn timerfd_create(task: &mut Task, clock: i32, flags: u32) -> SysResult {
    let clock = task.clock(clock)?;
    require(matches!(clock, TimerClock::Date | TimerClock::Uptime), EINVAL)?;
    task.install_anonymous(TimerFd::new(clock), "timerfd", flags)
}

pub fn timerfd_settime(task: &mut Task, fd: i32, flags: i32, new: GuestAddr, old: GuestAddr) -> SysResult {
    let file = task.file(fd)?;
    let timer = file.is::<TimerFd>().ok_or(EINVAL)?;
    let (deadline, interval) = read_itimerspec(task, new, timer.clock, flags)?;
    if !old.is_null() {
        timerfd_gettime(task, fd, old)?;
    }
    timer.set(task.kernel, deadline, interval);
    Ok(0)
}

pub fn timerfd_gettime(task: &mut Task, fd: i32, out: GuestAddr) -> SysResult {
    write_itimerspec(task, out, task.file(fd)?.is::<TimerFd>().ok_or(EINVAL)?.setting(task.kernel.clock.now))
}
