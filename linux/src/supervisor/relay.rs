//! Passes the supervisor's signals on to the guest, and keeps them away from the worker itself.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

use libc::c_int;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::FROM_TERMINAL;

const RELAYED: [c_int; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGTERM,
    libc::SIGWINCH,
];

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

/// With no limit, Linux would load the worker's own libraries among the guest's addresses.
const WORKER_STACK_BYTES: u64 = 8 << 20;

static LINE: AtomicI32 = AtomicI32::new(-1);

/// Relays signals until it is dropped.
pub struct Relay(Vec<(c_int, libc::sigaction)>);

impl Relay {
    pub fn install(line: BorrowedFd) -> Self {
        LINE.store(line.as_raw_fd(), Ordering::Relaxed);
        let replace = |signal| {
            // SAFETY: zeros are a valid `sigaction`, and the handler makes only async-signal-safe calls.
            unsafe {
                let (mut old, mut new): (libc::sigaction, libc::sigaction) = (mem::zeroed(), mem::zeroed());
                libc::sigaction(signal, ptr::null(), &mut old);
                // What `nohup` ignores stays ignored.
                if old.sa_sigaction != libc::SIG_IGN {
                    new.sa_sigaction = pass_on as *const () as usize;
                    new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                    libc::sigaction(signal, &new, ptr::null_mut());
                }
                (signal, old)
            }
        };
        Self(RELAYED.into_iter().map(replace).collect())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            // SAFETY: this is the action that was there before.
            unsafe { libc::sigaction(*signal, action, ptr::null_mut()) };
        }
    }
}

extern "C" fn pass_on(signal: c_int, info: &libc::siginfo_t, _context: *mut libc::c_void) {
    let byte = signal as u8 | if info.si_code == libc::SI_KERNEL { FROM_TERMINAL } else { 0 };
    let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    // SAFETY: the pointer and length describe `byte`, and `errno` is this thread's own.
    unsafe {
        let errno = *libc::__errno_location();
        libc::send(LINE.load(Ordering::Relaxed), (&raw const byte).cast(), 1, flags);
        *libc::__errno_location() = errno;
    }
}

/// Makes the worker inherit `passed`, and start with a finite stack limit and its signals blocked.
pub fn prepare_worker(command: &mut Command, passed: Vec<RawFd>) {
    let mut stack = getrlimit(Resource::Stack);
    stack.current = Some(stack.maximum.unwrap_or(u64::MAX).min(WORKER_STACK_BYTES));
    // SAFETY: the closure allocates nothing, and makes only async-signal-safe calls on its own data.
    unsafe {
        command.pre_exec(move || {
            for &fd in &passed {
                libc::fcntl(fd, libc::F_SETFD, 0);
            }
            let mut blocked = mem::zeroed();
            libc::sigfillset(&mut blocked);
            for signal in LEFT_UNBLOCKED {
                libc::sigdelset(&mut blocked, signal);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &blocked, ptr::null_mut());
            // If it were ignored, the worker could not learn how its processes end.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            Ok(setrlimit(Resource::Stack, stack)?)
        });
    }
}
