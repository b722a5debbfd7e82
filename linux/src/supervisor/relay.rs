//! Passes the supervisor's signals on to the guest.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

use libc::c_int;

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
