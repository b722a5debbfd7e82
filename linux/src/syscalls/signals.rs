//! Sends signals, waits for them, and says what is to be done about them.

use std::cell::Cell;
use std::rc::Rc;

use emulator::GuestAddr;

use crate::errno::{EAGAIN, EBADF, EINTR, EINVAL, EPERM, ESRCH, NO_RETURN, Result, SysResult, require};
use crate::files::{PidFd, SignalFd};
use crate::machine::{INIT_PID, LIMIT_SIGNALS, SUPERVISOR_PID};
use crate::process::{Pid, Tid};
use crate::signals::{Action, Detail, SIGSEGV, SigInfo, Signal, UNBLOCKABLE};
use crate::task::{Task, Waiting};

const SIGSET_BYTES: usize = 8;

pub fn sigaction(task: &mut Task, number: i32, new: GuestAddr, old: GuestAddr, set_size: usize) -> SysResult {
    require(set_size == SIGSET_BYTES, EINVAL)?;
    let (signal, mask_offset) = (Signal::new(number)?, 3 * task.word_size() as u64);
    let previous = task.process().own.actions.get(signal);
    if !new.is_null() {
        require(signal.bit() & UNBLOCKABLE == 0, EINVAL)?;
        let ([handler, flags, restorer], mask) = (task.read_words(new)?, task.read_u64(new + mask_offset)?);
        let (handler, restorer) = (GuestAddr(handler), GuestAddr(restorer));
        let action = Action { handler, flags: flags as u32, restorer, mask: mask & !UNBLOCKABLE };
        task.process().own.actions.set(signal, action);
        if action.ignores(signal) {
            task.kernel.discard_signals(task.pid, signal.bit());
        }
    }
    if !old.is_null() {
        task.write_words(old, [previous.handler.0, previous.flags.into(), previous.restorer.0])?;
        task.write_u64(old + mask_offset, previous.mask)?;
    }
    Ok(0)
}

pub fn sigprocmask(task: &mut Task, how: i32, new: GuestAddr, old: GuestAddr, set_size: usize) -> SysResult {
    require(set_size == SIGSET_BYTES, EINVAL)?;
    let previous = task.thread().signals.mask;
    if !new.is_null() {
        let set = task.read_u64(new)?;
        task.set_mask(match how {
            libc::SIG_BLOCK => previous | set,
            libc::SIG_UNBLOCK => previous & !set,
            libc::SIG_SETMASK => set,
            _ => return Err(EINVAL),
        });
    }
    if old.is_null() { Ok(0) } else { task.write_u64(old, previous).map(|()| 0) }
}

pub fn sigpending(task: &mut Task, out: GuestAddr) -> SysResult {
    let pending = task.kernel.pending_signals(task.tid) & task.thread().signals.mask;
    task.write_u64(out, pending).map(|()| 0)
}

pub fn sigsuspend(task: &mut Task, mask: GuestAddr) -> SysResult {
    task.use_mask(mask)?;
    Err(task.block(Waiting::Signal, EINTR))
}

pub fn sigtimedwait(task: &mut Task, set: GuestAddr, out: GuestAddr, timeout: GuestAddr) -> SysResult {
    task.thread().signals.awaited = 0;
    let wanted = task.read_u64(set)? & !UNBLOCKABLE;
    task.set_timeout(timeout)?;
    if let Some(info) = task.kernel.take_signal(task.tid, wanted) {
        task.kernel.retarget_signals(task.pid);
        if !out.is_null() {
            task.write(out, &info.encode(task.word_size()))?;
        }
        return Ok(info.signal.0.into());
    }
    require(task.time_left() > 0, EAGAIN)?;
    let errno = task.block(Waiting::Signal, EINTR);
    task.thread().signals.awaited = if errno == EINTR { 0 } else { wanted };
    Err(errno)
}

pub fn sigreturn(task: &mut Task) -> SysResult {
    let mut registers = task.registers();
    match crate::abi::pop_signal_frame(&task.space.memory, &mut registers) {
        Ok(resumed) => {
            task.set_registers(&registers);
            task.note_handler_return();
            task.set_mask(resumed.mask);
            // As in Linux, a stack that is in use or makes no sense leaves the setting as it is.
            let _ = task.thread().signals.stack.change(resumed.stack, registers.stack_pointer());
        }
        Err(_) => task.force_signal(SigInfo::from_kernel(SIGSEGV)),
    }
    Err(NO_RETURN)
}

pub fn sigaltstack(task: &mut Task, new: GuestAddr, old: GuestAddr) -> SysResult {
    let pointer = task.registers().stack_pointer();
    let previous = task.thread().signals.stack.describe(pointer);
    if !new.is_null() {
        let setting = task.read_words(new)?;
        task.thread().signals.stack.change(setting, pointer)?;
    }
    if old.is_null() { Ok(0) } else { task.write_words(old, previous).map(|()| 0) }
}

/// What a signal from this process carries: the code and value at `given`, unless that is null.
fn describe(task: &Task, number: i32, given: GuestAddr, code: i32) -> Result<Option<SigInfo>> {
    let Some(signal) = Signal::optional(number)? else { return Ok(None) };
    if given.is_null() {
        return Ok(Some(SigInfo { code, ..SigInfo::sent_by(signal, task.pid) }));
    }
    let fields = given + 12_u64.next_multiple_of(task.word_size() as u64);
    let (code, pid, [value]) =
        (task.read_u32(given + 8)? as i32, task.read_u32(fields)?, task.read_words(fields + 8)?);
    Ok(Some(SigInfo { signal, code, detail: Detail::Sender { pid, value } }))
}

fn signal_process(task: &mut Task, pid: Pid, info: Option<SigInfo>) -> SysResult {
    if matches!(pid, SUPERVISOR_PID | INIT_PID) {
        return require(info.is_none(), EPERM).map(|()| 0);
    }
    // A thread's id stands for its process.
    let pid = task.kernel.threads.get(pid).map_or(pid, |thread| thread.pid);
    let process = task.kernel.processes.get(pid).ok_or(ESRCH)?;
    if let Some(info) = info {
        require(
            (process.pending.count() as u64) < process.own.limits[LIMIT_SIGNALS].soft
                || !info.signal.is_realtime(),
            EAGAIN,
        )?;
        task.kernel.signal_process(pid, info);
    }
    Ok(0)
}

pub fn kill(task: &mut Task, target: i32, number: i32) -> SysResult {
    let info = describe(task, number, GuestAddr::NULL, libc::SI_USER)?;
    let group = match target {
        1.. => return signal_process(task, target as Pid, info),
        0 => Some(task.process().group),
        -1 => None,
        _ => Some(target.unsigned_abs()),
    };
    let is_target =
        |&pid: &Pid| group.map_or(pid != task.pid, |group| task.kernel.processes[pid].group == group);
    let targets: Vec<_> = task.kernel.pids.iter().copied().filter(is_target).collect();
    require(!targets.is_empty(), ESRCH)?;
    targets.into_iter().try_fold(0, |_, pid| signal_process(task, pid, info))
}

pub fn sigqueueinfo(task: &mut Task, pid: Pid, number: i32, given: GuestAddr) -> SysResult {
    signal_process(task, pid, describe(task, number, given, libc::SI_USER)?)
}

pub fn pidfd_send_signal(task: &mut Task, fd: i32, number: i32, given: GuestAddr) -> SysResult {
    let file = task.file(fd)?;
    let by_directory = || str::from_utf8(file.name.strip_prefix(b"/proc/")?).ok()?.parse().ok();
    let pid = file.is::<PidFd>().map(|pidfd| pidfd.pid).or_else(by_directory).ok_or(EBADF)?;
    sigqueueinfo(task, pid, number, given)
}

pub fn signal_thread(
    task: &mut Task,
    pid: Option<Pid>,
    tid: Tid,
    number: i32,
    given: GuestAddr,
) -> SysResult {
    require(tid as i32 > 0 && pid.is_none_or(|pid| pid as i32 > 0), EINVAL)?;
    let info = describe(task, number, given, libc::SI_TKILL)?;
    let thread =
        task.kernel.threads.get(tid).filter(|thread| pid.is_none_or(|pid| pid == thread.pid)).ok_or(ESRCH)?;
    if let Some(info) = info {
        let limit = task.kernel.processes[thread.pid].own.limits[LIMIT_SIGNALS].soft;
        require((thread.signals.pending.count() as u64) < limit || !info.signal.is_realtime(), EAGAIN)?;
        task.kernel.signal_thread(tid, info);
    }
    Ok(0)
}

pub fn signalfd(task: &mut Task, fd: i32, set: GuestAddr, set_size: usize, flags: u32) -> SysResult {
    require(set_size == SIGSET_BYTES, EINVAL)?;
    let signals = task.read_u64(set)? & !UNBLOCKABLE;
    if fd == -1 {
        let queue = Rc::clone(&task.kernel.signal_arrivals);
        return task.install_anonymous(SignalFd { signals: Cell::new(signals), queue }, "signalfd", flags);
    }
    task.file(fd)?.is::<SignalFd>().ok_or(EINVAL)?.signals.set(signals);
    task.kernel.signal_arrivals.wake_all();
    Ok(fd as u64)
}
