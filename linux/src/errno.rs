//! Error numbers, which are the same for every guest and host.

use std::{fmt, io};

use emulator::BadAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

pub type Result<T> = std::result::Result<T, Errno>;
pub type SysResult = Result<u64>;

/// Never seen by a guest: the thread sleeps, and its syscall is tried again when it wakes.
pub const BLOCKED: Errno = Errno(-1);
/// Never seen by a guest: a handler interrupts the syscall, which starts over under `SA_RESTART`.
pub const RESTART: Errno = Errno(-2);
/// Never seen by a guest: the syscall does not return to where it was made.
pub const NO_RETURN: Errno = Errno(-3);

macro_rules! from_libc {
    ($($name:ident)*) => { $(pub const $name: Errno = Errno(libc::$name);)* };
}

from_libc! {
    E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EAGAIN EALREADY EBADF ECHILD ECONNREFUSED ECONNRESET
    EDEADLK EDESTADDRREQ EEXIST EFAULT EINPROGRESS EINTR EINVAL EIO EISCONN EISDIR ELOOP EMFILE EMSGSIZE
    ENAMETOOLONG ENODATA ENODEV ENOENT ENOMEM ENOPROTOOPT ENOSPC ENOSYS ENOTCONN ENOTDIR ENOTSOCK ENOTTY ENXIO
    EOPNOTSUPP EPERM EPIPE EPROTONOSUPPORT EPROTOTYPE ERANGE ESPIPE ESRCH ETIMEDOUT EXDEV
}

/// Fails with `errno` unless `condition` holds.
pub fn require(condition: bool, errno: Errno) -> Result<()> {
    if condition { Ok(()) } else { Err(errno) }
}

impl From<rustix::io::Errno> for Errno {
    fn from(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(EIO, Self)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

impl From<BadAddress> for Errno {
    fn from(_: BadAddress) -> Self {
        EFAULT
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ::syscalls::Errno::new(self.0).name() {
            Some(name) => out.write_str(name),
            None => write!(out, "errno {}", self.0),
        }
    }
}
