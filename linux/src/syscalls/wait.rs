//! Ends threads and processes, and waits for children to.

use std::rc::Rc;

use emulator::GuestAddr;
use libc::{__WALL, __WCLONE, __WNOTHREAD, WCONTINUED, WEXITED, WNOHANG, WNOWAIT, WSTOPPED};

use crate::errno::{EAGAIN, EBADF, ECHILD, EINVAL, ESRCH, NO_RETURN, RESTART, Result, SysResult, require};
use crate::files::{O_CLOEXEC, O_NONBLOCK, PidFd};
use crate::process::{Change, Pid, Process};
use crate::signals::{SIGCHLD, SIGINFO_BYTES, SigInfo, Termination};
use crate::task::{Task, Waiting};

const COMMON_OPTIONS: i32 = WNOHANG | WSTOPPED | WCONTINUED | __WALL | __WCLONE | __WNOTHREAD;

#[derive(Clone, Copy)]
enum Children {
    All,
    One(Pid),
    Group(Pid),
}

pub fn exit(task: &mut Task, status: u32) -> SysResult {
    task.exit_thread(status as u8);
    Err(NO_RETURN)
}

pub fn exit_group(task: &mut Task, status: u32) -> SysResult {
    task.explain_exit(status);
    task.exit_process(Termination::Exited(status as u8));
    Err(NO_RETURN)
}

fn wait(task: &mut Task, chosen: Children, options: i32, usage: GuestAddr) -> Result<Option<(Pid, Change)>> {
    let processes = &task.kernel.processes;
    let is_chosen = |child: &&Process| {
        let is_right_kind =
            options & __WALL != 0 || (child.exit_signal != Some(SIGCHLD)) == (options & __WCLONE != 0);
        is_right_kind && !matches!(chosen, Children::Group(group) if child.group != group)
    };
    let pids = if let Children::One(pid) = chosen { pid..=pid } else { 0..=Pid::MAX };
    let mut children =
        processes[task.pid].children.range(pids).map(|&pid| &processes[pid]).filter(is_chosen).peekable();
    require(children.peek().is_some(), ECHILD)?;
    let is_wanted = |change: &Change| match change {
        Change::Ended(_) => options & WEXITED != 0,
        Change::Stopped(_) => options & WSTOPPED != 0,
        Change::Continued => options & WCONTINUED != 0,
    };
    let Some((child, change)) = children.find_map(|child| Some((child, child.change.filter(is_wanted)?)))
    else {
        if options & WNOHANG != 0 {
            return Ok(None);
        }
        let changes = Rc::clone(&task.process().child_changes);
        task.wait_on(&changes, 0);
        return Err(task.block(Waiting::Child, RESTART));
    };
    let pid = child.pid;
    if !usage.is_null() {
        task.write_usage(usage, child.cpu_time + child.children_cpu_time)?;
    }
    match change {
        _ if options & WNOWAIT != 0 => {}
        Change::Ended(_) => task.kernel.reap(pid),
        Change::Stopped(_) | Change::Continued => task.kernel.processes[pid].change = None,
    }
    Ok(Some((pid, change)))
}

pub fn wait4(task: &mut Task, pid: i32, status: GuestAddr, options: i32, usage: GuestAddr) -> SysResult {
    require(options & !COMMON_OPTIONS == 0, EINVAL)?;
    let chosen = match pid {
        -1 => Children::All,
        0 => Children::Group(task.process().group),
        1.. => Children::One(pid as Pid),
        _ => Children::Group(pid.unsigned_abs()),
    };
    let Some((pid, change)) = wait(task, chosen, options | WEXITED, usage)? else { return Ok(0) };
    let encoded = match change {
        Change::Ended(Termination::Exited(code)) => u32::from(code) << 8,
        Change::Ended(Termination::Signalled(signal)) => signal.0.into(),
        Change::Stopped(signal) => u32::from(signal.0) << 8 | 0x7f,
        Change::Continued => 0xffff,
    };
    if !status.is_null() {
        task.write_u32(status, encoded)?;
    }
    Ok(pid.into())
}

pub fn waitid(
    task: &mut Task,
    kind: u32,
    id: u32,
    info: GuestAddr,
    options: i32,
    usage: GuestAddr,
) -> SysResult {
    let is_valid = options & !(COMMON_OPTIONS | WEXITED | WNOWAIT) == 0;
    require(is_valid && options & (WEXITED | WSTOPPED | WCONTINUED) != 0, EINVAL)?;
    let mut never_waits = false;
    let chosen = match kind {
        libc::P_ALL => Children::All,
        libc::P_PID => Children::One(id),
        libc::P_PGID => Children::Group(if id == 0 { task.process().group } else { id }),
        libc::P_PIDFD => {
            let file = task.file(id as i32)?;
            never_waits = file.has(O_NONBLOCK);
            Children::One(file.is::<PidFd>().ok_or(EBADF)?.pid)
        }
        _ => return Err(EINVAL),
    };
    let encoded = match wait(task, chosen, options | if never_waits { WNOHANG } else { 0 }, usage)? {
        Some((pid, change)) => SigInfo::of_child(SIGCHLD, pid, change).encode(task.word_size()),
        None if options & WNOHANG == 0 => return Err(EAGAIN),
        None => vec![0; SIGINFO_BYTES],
    };
    if info.is_null() { Ok(0) } else { task.write(info, &encoded).map(|()| 0) }
}

pub fn pidfd_open(task: &mut Task, pid: Pid, flags: u32) -> SysResult {
    require(pid as i32 > 0, EINVAL)?;
    let queue = Rc::clone(&task.kernel.processes.get(pid).ok_or(ESRCH)?.ending);
    task.install_anonymous(PidFd { pid, queue }, "pidfd", flags | O_CLOEXEC)
}
