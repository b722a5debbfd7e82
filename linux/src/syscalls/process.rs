//! Starts threads, processes and programs.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use emulator::{GuestAddr, Registers};
use libc::{
    CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID, CLONE_FILES, CLONE_FS, CLONE_PARENT, CLONE_PARENT_SETTID,
};
use libc::{CLONE_PIDFD, CLONE_SETTLS, CLONE_SIGHAND, CLONE_THREAD, CLONE_VFORK, CLONE_VM};
use loaders::{LoadError, Program};

use crate::errno::{BLOCKED, E2BIG, EAGAIN, EINVAL, EPERM, NO_RETURN, Result, SysResult, require};
use crate::fs::AT_FDCWD;
use crate::machine::{MAX_PROCESSES, MAX_THREADS, PID_LIMIT};
use crate::process::{Birth, Host, Process, Thread, Tid};
use crate::sched::Sleeper;
use crate::signals::{AltStack, SIGCHLD, Signal};
use crate::task::{Task, Waiting};
use crate::worker::HostId;

const CLONE_CLEAR_SIGHAND: u64 = 1 << 32;
const NEW_NAMESPACES: u64 = 0x7e02_0080;
const SHARED_BY_THREADS: i32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND;
const LONGEST_ARGUMENT: usize = 128 << 10;

#[derive(Default)]
struct Request {
    flags: u64,
    exit_signal: i32,
    stack: GuestAddr,
    parent_tid: GuestAddr,
    child_tid: GuestAddr,
    pidfd: GuestAddr,
    tls: GuestAddr,
}

impl Request {
    fn has(&self, flags: i32) -> bool {
        self.flags as i32 & flags != 0
    }

    /// `pointer` if `flag` asks for it to be used.
    fn pointer(&self, flag: i32, pointer: GuestAddr) -> GuestAddr {
        if self.has(flag) { pointer } else { GuestAddr::NULL }
    }
}

pub fn fork(task: &mut Task) -> SysResult {
    start(task, &Request { exit_signal: SIGCHLD.0.into(), ..Request::default() })
}

pub fn vfork(task: &mut Task) -> SysResult {
    start(
        task,
        &Request {
            flags: (CLONE_VM | CLONE_VFORK) as u64,
            exit_signal: SIGCHLD.0.into(),
            ..Request::default()
        },
    )
}

pub fn clone(
    task: &mut Task,
    flags: u32,
    stack: GuestAddr,
    parent_tid: GuestAddr,
    tls: GuestAddr,
    child_tid: GuestAddr,
) -> SysResult {
    let (flags, exit_signal) = (u64::from(flags) & !0xff, flags as i32 & 0xff);
    start(task, &Request { flags, exit_signal, stack, parent_tid, child_tid, pidfd: parent_tid, tls })
}

pub fn clone3(task: &mut Task, arguments: GuestAddr, size: usize) -> SysResult {
    require(size >= 64, EINVAL)?;
    let [flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls] =
        task.read_numbers(arguments, 8)?;
    let [pidfd, child_tid, parent_tid, stack, tls] =
        [pidfd, child_tid, parent_tid, stack, tls].map(GuestAddr);
    let (exit_signal, stack) = (exit_signal as i32, stack + stack_size);
    start(task, &Request { flags, exit_signal, stack, parent_tid, child_tid, pidfd, tls })
}

fn start(task: &mut Task, request: &Request) -> SysResult {
    if !task.call().is_retry {
        task.call().progress = make_child(task, request)?.into();
    }
    let child = task.call().progress as Tid;
    if task.kernel.processes.get(child).is_some_and(|child| child.vfork_parent.is_some()) {
        // No signal handler may run, as the child is using this thread's stack.
        task.thread().waiting = Waiting::VforkChild(child);
        return Err(BLOCKED);
    }
    Ok(child.into())
}

fn at_limit<T>(task: &mut Task, limit: usize, what: &str) -> Result<T> {
    task.kernel.caveat(format!("icount's limit of {limit} {what} was reached, and no more were started"));
    Err(EAGAIN)
}

fn reserve_host(task: &mut Task) -> Result<HostId> {
    let seat = (task.kernel.hosts.len() < MAX_PROCESSES).then(|| task.kernel.token.reserve_seat()).flatten();
    seat.map_or_else(|| at_limit(task, MAX_PROCESSES, "processes at once"), Ok)
}

fn make_child(task: &mut Task, request: &Request) -> Result<Tid> {
    require(request.flags & NEW_NAMESPACES == 0, EPERM)?;
    let (is_thread, shared) = (request.has(CLONE_THREAD), request.flags as i32 & SHARED_BY_THREADS);
    require(!is_thread || request.has(CLONE_SIGHAND) && request.has(CLONE_VM), EINVAL)?;
    if if is_thread { shared != SHARED_BY_THREADS } else { shared & !CLONE_VM != 0 } {
        return task.unsupported("a clone that is neither a thread nor a process", EINVAL);
    }
    if task.kernel.threads.len() >= MAX_THREADS {
        return at_limit(task, MAX_THREADS, "threads at once");
    }
    if task.kernel.next_id >= PID_LIMIT {
        return at_limit(task, PID_LIMIT as usize, "thread and process ids");
    }
    let mut registers = task.registers();
    registers.set_syscall_result(0);
    if !request.stack.is_null() {
        registers.set_stack_pointer(request.stack);
    }
    if request.has(CLONE_SETTLS) {
        registers.set_thread_pointer(request.tls);
    }

    let tid = task.kernel.next_id;
    let mut thread = Thread::new(tid, if is_thread { task.pid } else { tid }, &task.kernel.run_queue);
    let parent = task.thread();
    (thread.name, thread.affinity) = (parent.name.clone(), parent.affinity.clone());
    (thread.signals.mask, thread.nice, thread.policy) = (parent.signals.mask, parent.nice, parent.policy);
    if !request.has(CLONE_VM) || request.has(CLONE_VFORK) {
        thread.signals.stack = parent.signals.stack;
    }
    thread.clear_child_tid = request.pointer(CLONE_CHILD_CLEARTID, request.child_tid);
    if is_thread {
        join_space(task, request, &mut thread, &registers)?;
        task.process().threads.insert(tid);
        task.kernel.threads.insert(tid, thread);
        task.kernel.run_queue.push(tid);
    } else {
        make_process(task, request, thread, registers)?;
    }
    task.kernel.next_id += 1;
    // Linux ignores bad pointers here.
    let _ = task.write_u32(request.pointer(CLONE_PARENT_SETTID, request.parent_tid), tid);
    if request.has(CLONE_PIDFD) && !is_thread {
        let fd = super::wait::pidfd_open(task, tid, 0)?;
        task.write_u32(request.pidfd, fd as u32)?;
    }
    Ok(tid)
}

fn join_space(task: &mut Task, request: &Request, thread: &mut Thread, registers: &Registers) -> Result<()> {
    // Linux ignores a bad pointer here.
    let _ = task.write_u32(request.pointer(CLONE_CHILD_SETTID, request.child_tid), thread.tid);
    task.space.add_thread(thread, registers).map_err(|error| {
        task.kernel.fail(error);
        EAGAIN
    })
}

fn make_process(task: &mut Task, request: &Request, mut thread: Thread, registers: Registers) -> Result<()> {
    let (pid, exit_signal) = (thread.pid, Signal::optional(request.exit_signal)?);
    let host = if request.has(CLONE_VM) {
        join_space(task, request, &mut thread, &registers)?;
        let host = task.process().host;
        task.kernel.hosts.entry(host.0).and_modify(|host| host.processes += 1);
        host
    } else {
        let (host, child_tid) = (reserve_host(task)?, request.pointer(CLONE_CHILD_SETTID, request.child_tid));
        let (memory, shape) = (task.space.memory.clone(), task.space.shape.clone());
        let tracker = task.tracker_for_child();
        task.kernel.add_host(host, Birth::Forked { pid, memory, shape, registers, child_tid, tracker });
        host
    };
    let maker = &task.kernel.processes[task.pid];
    let parent = if request.has(CLONE_PARENT) { maker.parent } else { maker.pid };
    let mut process = Process::new(pid, parent, host, maker.own.clone(), task.kernel.clock.now);
    (process.group, process.session, process.exit_signal) = (maker.group, maker.session, exit_signal);
    process.descriptors = maker.descriptors.copy_for(pid);
    process.vfork_parent = request.has(CLONE_VFORK).then_some(task.tid);
    if request.flags & CLONE_CLEAR_SIGHAND != 0 {
        process.own.actions.clear_handlers();
    }
    task.kernel.add_process(process, thread);
    Ok(())
}

fn read_strings(task: &Task, mut list: GuestAddr) -> Result<Vec<OsString>> {
    let mut strings = Vec::new();
    while !list.is_null()
        && let [pointer] = task.read_words(list)?
        && pointer != 0
    {
        let string = task.space.memory.c_string(GuestAddr(pointer), LONGEST_ARGUMENT)?.ok_or(E2BIG)?;
        strings.push(OsString::from_vec(string.to_vec()));
        list += task.word_size() as u64;
    }
    Ok(strings)
}

pub fn execveat(
    task: &mut Task,
    at: i32,
    path: GuestAddr,
    arguments: GuestAddr,
    environment: GuestAddr,
    flags: u32,
) -> SysResult {
    let mut path = task.read_path(path)?;
    if path.is_empty() && flags & libc::AT_EMPTY_PATH as u32 != 0 {
        path = task.any_file(at).map(|_| format!("/dev/fd/{at}").into_bytes())?;
    } else if at != AT_FDCWD && !path.starts_with(b"/") {
        path.splice(..0, format!("/dev/fd/{at}/").into_bytes());
    }
    let (arguments, environment) = (read_strings(task, arguments)?, read_strings(task, environment)?);
    let path = Path::new(OsStr::from_bytes(&path));
    let program = task.kernel.prepare_program(task.pid, path, arguments, environment).map_err(|error| {
        report_foreign_program(task, path, &error);
        error.errno
    })?;
    // After a `vfork` the address space is still the parent's, so the program needs a host of its own.
    let host = task.process().host;
    let is_shared = task.kernel.hosts.get(&host.0).is_some_and(|host| host.processes > 1);
    let new_host = is_shared.then(|| reserve_host(task)).transpose()?;
    become_only_thread(task);
    forget_program(task);
    task.kernel.adopt_program(task.pid, path, &program);
    replace_space(task, program, new_host);
    Err(NO_RETURN)
}

/// The host may be able to run a program that icount cannot, so that refusal must not pass in silence.
fn report_foreign_program(task: &mut Task, path: &Path, error: &LoadError) {
    let mut magic = [0; 4];
    let mut read_magic = || -> Result<()> {
        let place = task.view().resolve(AT_FDCWD, path.as_os_str().as_bytes(), true)?;
        Ok(std::fs::File::open(OsString::from_vec(place.on_host()?.standalone()))?.read_exact(&mut magic)?)
    };
    if error.errno == rustix::io::Errno::NOEXEC && read_magic().is_ok() && magic == *b"\x7fELF" {
        task.kernel.announce(&error.to_string());
        task.kernel.caveat(error.to_string());
    }
}

/// Ends the process's other threads, and gives this one the process's id.
fn become_only_thread(task: &mut Task) {
    let (pid, tid) = (task.pid, task.tid);
    for other in task.process().threads.clone().into_iter().filter(|&other| other != tid) {
        task.retire_thread(other);
    }
    task.leave_space(tid);
    if tid != pid
        && let Some(mut thread) = task.kernel.threads.remove(tid)
    {
        task.kernel.run_queue.remove(pid);
        (thread.tid, thread.sleeper) = (pid, Sleeper::new(pid, &task.kernel.run_queue));
        task.kernel.threads.insert(pid, *thread);
        task.process().threads = [pid].into();
        (task.tid, task.kernel.current) = (pid, Some(pid));
    }
}

fn forget_program(task: &mut Task) {
    task.kernel.delete_timers(task.pid, |id| id >= 0);
    let thread = task.thread();
    (thread.signals.stack, thread.alerted) = (AltStack::default(), true);
    let process = task.process();
    process.descriptors.retain(|_, descriptor| !descriptor.close_on_exec);
    process.own.actions.clear_handlers();
    (process.has_executed, process.exit_signal) = (true, Some(SIGCHLD));
}

fn replace_space(task: &mut Task, program: Program, new_host: Option<HostId>) {
    let (pid, instrumented) = (task.pid, task.space.shape.instrumented);
    let stale = new_host.map(|_| task.space.memory.clone()).unwrap_or_default();
    let birth = Birth::Executed { pid, program, stale, instrumented };
    task.kernel.leave_host(pid);
    match new_host {
        Some(host) => {
            task.process().host = host;
            task.kernel.add_host(host, birth);
        }
        None => {
            let host = task.process().host;
            task.kernel.hosts.insert(host.0, Host { processes: 1, birth: Some(Box::new(birth)) });
        }
    }
}
