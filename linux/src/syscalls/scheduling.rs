//! Limits, priorities and affinities. They are remembered, but the schedule is always round robin.

use emulator::GuestAddr;

use crate::errno::{EACCES, EINVAL, EPERM, Result, SysResult, require};
use crate::machine::{LIMIT_STACK, Limit, SUPERVISOR_PID, UNLIMITED};
use crate::process::{Pid, Thread, Tid};
use crate::sched::Time;
use crate::task::Task;

/// Reads or changes a limit whose two fields have `size` bytes each.
fn exchange_limit(
    task: &mut Task,
    pid: Pid,
    resource: u32,
    new: GuestAddr,
    old: GuestAddr,
    size: usize,
) -> SysResult {
    let (resource, largest) = (resource as usize, u64::MAX >> (64 - 8 * size));
    let previous = *task.process_by_id(pid)?.own.limits.get(resource).ok_or(EINVAL)?;
    if !new.is_null() {
        let [soft, hard] =
            task.read_numbers(new, size)?.map(|value| if value == largest { UNLIMITED } else { value });
        require(soft <= hard, EINVAL)?;
        require(hard <= previous.hard, EPERM)?;
        let process = task.process_by_id(pid)?;
        process.own.limits[resource] = Limit { soft, hard };
        if resource == LIMIT_STACK && process.pid == task.pid {
            task.grow_stack(soft)?;
        }
    }
    if !old.is_null() {
        task.write_numbers(old, size, [previous.soft, previous.hard].map(|value| value.min(largest)))?;
    }
    Ok(0)
}

pub fn prlimit(task: &mut Task, pid: Pid, resource: u32, new: GuestAddr, old: GuestAddr) -> SysResult {
    exchange_limit(task, pid, resource, new, old, 8)
}

pub fn getrlimit(task: &mut Task, resource: u32, out: GuestAddr) -> SysResult {
    exchange_limit(task, 0, resource, GuestAddr::NULL, out, task.word_size())
}

pub fn setrlimit(task: &mut Task, resource: u32, new: GuestAddr) -> SysResult {
    exchange_limit(task, 0, resource, new, GuestAddr::NULL, task.word_size())
}

pub fn sched_yield(task: &mut Task) -> SysResult {
    task.kernel.budget = 0;
    Ok(0)
}

/// The mask of all CPUs, in whole words.
fn all_cpus(task: &Task) -> Vec<u8> {
    let cpus = task.kernel.config.engine.cpus as usize;
    let bytes = 0..cpus.div_ceil(8).next_multiple_of(task.word_size());
    bytes.map(|byte| ((1_u16 << cpus.saturating_sub(8 * byte).min(8)) - 1) as u8).collect()
}

fn affinity(task: &mut Task, tid: Tid) -> Result<Vec<u8>> {
    let chosen = task.thread_by_id(tid)?.affinity.clone();
    Ok(chosen.map_or_else(|| all_cpus(task), |mask| mask.to_vec()))
}

pub fn getcpu(task: &mut Task, cpu: GuestAddr, node: GuestAddr) -> SysResult {
    let mask = task.thread().affinity.as_deref().unwrap_or_default();
    let first = (0..)
        .zip(mask)
        .find(|(_, byte)| **byte != 0)
        .map_or(0, |(index, byte)| 8 * index + byte.trailing_zeros());
    let mut answers = [(cpu, first), (node, 0)].into_iter().filter(|(place, _)| !place.is_null());
    answers.try_for_each(|(place, value)| task.write_u32(place, value)).map(|()| 0)
}

pub fn sched_getaffinity(task: &mut Task, tid: Tid, room: u32, out: GuestAddr) -> SysResult {
    let mask = affinity(task, tid)?;
    require(room as usize >= mask.len() && (room as usize).is_multiple_of(task.word_size()), EINVAL)?;
    task.write(out, &mask).map(|()| mask.len() as u64)
}

pub fn sched_setaffinity(task: &mut Task, tid: Tid, len: u32, wanted: GuestAddr) -> SysResult {
    let mut mask = all_cpus(task);
    let wanted = task.bytes(wanted, mask.len().min(len as usize))?.iter().chain(std::iter::repeat(&0));
    mask.iter_mut().zip(wanted).for_each(|(byte, wanted)| *byte &= wanted);
    let thread = task.thread_by_id(tid)?;
    require(mask.iter().any(|&byte| byte != 0), EINVAL)?;
    thread.affinity = Some(mask.into());
    Ok(0)
}

/// `realtime` for a real-time policy, and zero for any other.
pub fn priority_bound(policy: i32, realtime: u64) -> SysResult {
    match policy {
        libc::SCHED_FIFO | libc::SCHED_RR => Ok(realtime),
        libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE => Ok(0),
        _ => Err(EINVAL),
    }
}

pub fn sched_getscheduler(task: &mut Task, tid: Tid) -> SysResult {
    require(tid as i32 >= 0, EINVAL)?;
    Ok(if tid == SUPERVISOR_PID { libc::SCHED_OTHER } else { task.thread_by_id(tid)?.policy } as u64)
}

pub fn sched_setscheduler(task: &mut Task, tid: Tid, policy: i32, parameters: GuestAddr) -> SysResult {
    let (policy, priority) = (policy & !libc::SCHED_RESET_ON_FORK, task.read_u32(parameters)?);
    require((priority_bound(policy, 1)?..=priority_bound(policy, 99)?).contains(&priority.into()), EINVAL)?;
    require(priority == 0, EPERM)?;
    task.thread_by_id(tid)?.policy = policy;
    Ok(0)
}

pub fn sched_getparam(task: &mut Task, tid: Tid, out: GuestAddr) -> SysResult {
    task.thread_by_id(tid)?;
    task.write_u32(out, 0).map(|()| 0)
}

pub fn sched_setparam(task: &mut Task, tid: Tid, parameters: GuestAddr) -> SysResult {
    let policy = task.thread_by_id(tid)?.policy;
    sched_setscheduler(task, tid, policy, parameters)
}

pub fn sched_rr_get_interval(task: &mut Task, tid: Tid, out: GuestAddr) -> SysResult {
    task.thread_by_id(tid)?;
    task.write_timespec(out, Time::from_nanos(task.kernel.config.slice)).map(|()| 0)
}

/// The caller stands for its whole group or user.
fn prioritised<'t>(task: &'t mut Task, which: u32, who: u32) -> Result<&'t mut Thread> {
    require(which <= libc::PRIO_USER, EINVAL)?;
    task.thread_by_id(if which == libc::PRIO_PROCESS { who } else { 0 })
}

pub fn getpriority(task: &mut Task, which: u32, who: u32) -> SysResult {
    Ok((20 - prioritised(task, which, who)?.nice) as u64)
}

pub fn setpriority(task: &mut Task, which: u32, who: u32, nice: i32) -> SysResult {
    let thread = prioritised(task, which, who)?;
    require(nice >= thread.nice, EACCES)?;
    thread.nice = nice.min(19);
    Ok(0)
}
