//! Who the guest is, and what machine it is on. The answers are the same on every host.

use emulator::GuestAddr;

use crate::errno::{EACCES, EINVAL, EPERM, ESRCH, Result, SysResult, require};
use crate::machine::{FREE_MEMORY_BYTES, GROUP_ID, HOST_NAME, KERNEL_RELEASE, KERNEL_VERSION, MEMORY_BYTES};
use crate::machine::{NANOS_PER_SECOND, SUPERVISOR_PID, UPTIME_AT_START};
use crate::process::{NAME_BYTES, Pid, Process, Thread, Tid};
use crate::signals::Signal;
use crate::task::Task;

const UTSNAME_FIELD_BYTES: usize = 65;
const CAPABILITY_VERSION: u32 = 0x2008_0522;

impl Task<'_> {
    /// Zero is the caller.
    pub(super) fn thread_by_id(&mut self, tid: Tid) -> Result<&mut Thread> {
        self.kernel.threads.get_mut(if tid == 0 { self.tid } else { tid }).ok_or(ESRCH)
    }

    /// Zero is the caller.
    pub(super) fn process_by_id(&mut self, pid: Pid) -> Result<&mut Process> {
        let pid = self.thread_by_id(pid).map_or(pid, |thread| thread.pid);
        self.kernel.processes.get_mut(pid).ok_or(ESRCH)
    }
}

pub fn getpid(task: &mut Task) -> SysResult {
    Ok(task.pid.into())
}

pub fn gettid(task: &mut Task) -> SysResult {
    Ok(task.tid.into())
}

pub fn getppid(task: &mut Task) -> SysResult {
    Ok(task.process().parent.into())
}

pub fn set_tid_address(task: &mut Task, word: GuestAddr) -> SysResult {
    task.thread().clear_child_tid = word;
    gettid(task)
}

pub fn getpgid(task: &mut Task, pid: Pid) -> SysResult {
    Ok(if pid == SUPERVISOR_PID { pid } else { task.process_by_id(pid)?.group }.into())
}

pub fn getsid(task: &mut Task, pid: Pid) -> SysResult {
    Ok(if pid == SUPERVISOR_PID { pid } else { task.process_by_id(pid)?.session }.into())
}

fn group_exists(task: &Task, group: Pid, is_in: impl Fn(Pid) -> bool) -> bool {
    let mut processes = task.kernel.pids.iter().map(|&pid| &task.kernel.processes[pid]);
    group == SUPERVISOR_PID && is_in(group)
        || processes.any(|process| process.group == group && is_in(process.session))
}

pub fn setpgid(task: &mut Task, pid: Pid, group: Pid) -> SysResult {
    require(group as i32 >= 0, EINVAL)?;
    let (caller, session) = (task.pid, task.process().session);
    let target = task.process_by_id(pid)?;
    let (pid, group) = (target.pid, if group == 0 { target.pid } else { group });
    require(pid == caller || target.parent == caller, ESRCH)?;
    require(target.session == session && session != pid, EPERM)?;
    require(pid == caller || !target.has_executed, EACCES)?;
    require(group == pid || group_exists(task, group, |other| other == session), EPERM)?;
    task.kernel.processes[pid].group = group;
    Ok(0)
}

pub fn setsid(task: &mut Task) -> SysResult {
    require(!group_exists(task, task.pid, |_| true), EPERM)?;
    let process = task.process();
    (process.group, process.session) = (process.pid, process.pid);
    getpid(task)
}

pub fn prctl(task: &mut Task, option: i32, argument: GuestAddr) -> SysResult {
    match option {
        libc::PR_SET_NAME => {
            let name = task
                .space
                .memory
                .c_string(argument, NAME_BYTES)?
                .map_or_else(|| task.bytes(argument, NAME_BYTES), Ok)?;
            task.thread().name = name.to_vec();
        }
        libc::PR_GET_NAME => {
            let name = task.record().raw(&task.thread().name).pad_to(NAME_BYTES + 1);
            task.write(argument, &name.bytes)?;
        }
        libc::PR_SET_PDEATHSIG => task.process().parent_death_signal = Signal::optional(argument.0 as i32)?,
        libc::PR_GET_PDEATHSIG => {
            let number = task.process().parent_death_signal.map_or(0, |signal| signal.0);
            task.write_u32(argument, number.into())?;
        }
        libc::PR_SET_CHILD_SUBREAPER => task.process().is_subreaper = !argument.is_null(),
        libc::PR_GET_CHILD_SUBREAPER => {
            let is_subreaper = task.process().is_subreaper;
            task.write_u32(argument, is_subreaper.into())?;
        }
        libc::PR_SET_NO_NEW_PRIVS => task.process().own.no_new_privileges = true,
        libc::PR_GET_NO_NEW_PRIVS => return Ok(task.process().own.no_new_privileges.into()),
        libc::PR_GET_DUMPABLE => return Ok(1),
        libc::PR_GET_TIMERSLACK => return Ok(50_000),
        libc::PR_CAPBSET_READ => require(argument.0 <= 40, EINVAL)?,
        libc::PR_SET_DUMPABLE | libc::PR_SET_TIMERSLACK | libc::PR_SET_PTRACER | libc::PR_GET_SECCOMP => {}
        libc::PR_SET_THP_DISABLE
        | libc::PR_GET_THP_DISABLE
        | libc::PR_GET_KEEPCAPS
        | libc::PR_GET_SECUREBITS => {}
        // As from a kernel that was built without the feature.
        _ => return Err(EINVAL),
    }
    Ok(0)
}

pub fn uname(task: &mut Task, out: GuestAddr) -> SysResult {
    let fields = ["Linux", HOST_NAME, KERNEL_RELEASE, KERNEL_VERSION, task.space.abi.machine(), "(none)"];
    task.write(out, fields.map(|field| format!("{field:\0<UTSNAME_FIELD_BYTES$}")).concat().as_bytes())
        .map(|()| 0)
}

pub fn sysinfo(task: &mut Task, out: GuestAddr) -> SysResult {
    let uptime = (UPTIME_AT_START + task.kernel.clock.now) / NANOS_PER_SECOND;
    let (unit, size) = if task.word_size() == 8 { (1, 112) } else { (4096, 64) };
    let record =
        task.record().words([uptime, 0, 0, 0, MEMORY_BYTES / unit, FREE_MEMORY_BYTES / unit, 0, 0, 0, 0]);
    let record = record.u16(task.kernel.threads.len() as u16).words([0, 0]).u32(unit as u32).pad_to(size);
    task.write(out, &record.bytes).map(|()| 0)
}

pub fn getrandom(task: &mut Task, out: GuestAddr, len: usize, flags: u32) -> SysResult {
    require(flags < 8, EINVAL)?;
    let filled = task.scatter(&[(out, len)], 0, |kernel, buffer| {
        kernel.random.fill(buffer);
        Ok(buffer.len())
    });
    filled.map(|len| len as u64)
}

pub fn report_ids(task: &mut Task, id: u32, places: [GuestAddr; 3]) -> SysResult {
    places.into_iter().try_for_each(|place| task.write_u32(place, id)).map(|()| 0)
}

/// An ordinary user may only set its ids to what they are, or leave them with -1.
pub fn keep_ids(own: u32, wanted: &[u32]) -> SysResult {
    require(wanted.iter().all(|&id| id == own || id == u32::MAX), EPERM).map(|()| 0)
}

pub fn getgroups(task: &mut Task, room: i32, out: GuestAddr) -> SysResult {
    require(room >= 0, EINVAL)?;
    if room == 0 { Ok(1) } else { task.write_u32(out, GROUP_ID).map(|()| 1) }
}

pub fn capget(task: &mut Task, header: GuestAddr, out: GuestAddr) -> SysResult {
    let is_known = task.read_u32(header)? == CAPABILITY_VERSION;
    task.write_u32(header, CAPABILITY_VERSION)?;
    if out.is_null() {
        return Ok(0);
    }
    require(is_known, EINVAL)?;
    task.write(out, &[0; 24]).map(|()| 0)
}
