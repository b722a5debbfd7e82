//! Makes the worker's first process. Executing icount anew for it would take a tenth of a short run.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::{env, io, mem, ptr};

use libc::c_int;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};

/// The engine's faults, and job control, which stops the worker along with the supervisor.
const LEFT_UNBLOCKED: [c_int; 8] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

const STACK_BYTES: u64 = 8 << 20;
/// Linux loads libraries below the stack's limit. With a larger one they might lie among the guest's addresses.
const LARGEST_STACK: u64 = 1 << 40;

fn set_stack_limit() -> io::Result<()> {
    let maximum = getrlimit(Resource::Stack).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(STACK_BYTES));
    Ok(setrlimit(Resource::Stack, Rlimit { current, maximum })?)
}

/// If the stack has no sensible limit, sets one and starts this process's program again.
pub fn limit_stack() -> io::Result<()> {
    if getrlimit(Resource::Stack).current.is_some_and(|limit| limit <= LARGEST_STACK) {
        return Ok(());
    }
    set_stack_limit()?;
    let mut arguments = env::args_os();
    Err(Command::new("/proc/self/exe").arg0(arguments.next().unwrap_or_default()).args(arguments).exec())
}

/// Forks a process that has its signals blocked and lacks `own_line`, and exits with what `serve` gives.
pub fn start_worker(own_line: BorrowedFd, serve: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: the process has one thread. The child never returns, so nothing there uses or drops `own_line`.
    unsafe {
        match libc::fork() {
            0 => (),
            pid => return Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
        }
        let mut blocked = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for signal in LEFT_UNBLOCKED {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &blocked, ptr::null_mut());
        // If it were ignored, the worker could not learn how its processes end.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::close(own_line.as_raw_fd());
    }
    let status = set_stack_limit().map_or(1, |()| serve());
    // SAFETY: ending at once is always sound. The exit handlers are the supervisor's.
    unsafe { libc::_exit(status) }
}

pub fn wait_for(worker: Pid) -> io::Result<ExitStatus> {
    let reaped = rustix::io::retry_on_intr(|| waitpid(Some(worker), WaitOptions::empty()))?;
    Ok(ExitStatus::from_raw(reaped.ok_or(io::ErrorKind::WouldBlock)?.1.as_raw()))
}
