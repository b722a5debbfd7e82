//! The few host calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::Timespec;

use crate::errno::Result;

/// The size of the largest argument of an `ioctl` that reaches the host.
pub const IOCTL_BYTES: usize = 64;

fn checked(result: libc::c_int) -> Result<i32> {
    if result < 0 { Err(io::Error::last_os_error().into()) } else { Ok(result) }
}

/// A path that opens the same file as `fd`.
pub fn path_of(fd: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

pub fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs() as i64, tv_nsec: duration.subsec_nanos().into() }
}

/// Takes over descriptor `number` if it is open and was inherited, and marks it as taken.
pub fn adopt(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: Rust opens all of its own descriptors close-on-exec, and so are those adopted before, so one
    // without that flag has no owner. Adopting the standard streams is harmless, as they are never closed.
    unsafe {
        (libc::fcntl(number, libc::F_GETFD) == 0).then(|| {
            libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
            OwnedFd::from_raw_fd(if number <= 2 {
                libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3)
            } else {
                number
            })
        })
    }
}

/// A terminal request whose argument is a structure without pointers, of at most `IOCTL_BYTES`.
pub fn terminal_request(fd: BorrowedFd, request: u32, argument: &mut [u8; IOCTL_BYTES]) -> Result<i32> {
    // SAFETY: the kernel touches no more than the argument's size.
    checked(unsafe { libc::ioctl(fd.as_raw_fd(), request as _, argument.as_mut_ptr()) })
}

/// A terminal request whose argument is a number.
pub fn terminal_command(fd: BorrowedFd, request: u32, argument: u32) -> Result<i32> {
    // SAFETY: no memory of ours lies below 4 GiB, so even a misread argument cannot point at it.
    checked(unsafe { libc::ioctl(fd.as_raw_fd(), request as _, libc::c_ulong::from(argument)) })
}

/// Opens the other side of a pseudo-terminal.
pub fn terminal_peer(master: BorrowedFd) -> Result<OwnedFd> {
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC | libc::O_NONBLOCK;
    let number = terminal_command(master, libc::TIOCGPTPEER as u32, flags as u32)?;
    // SAFETY: the request returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

pub fn set_socket_option(fd: BorrowedFd, level: i32, name: i32, value: i32) -> Result<()> {
    // SAFETY: the pointer and length describe `value`.
    checked(unsafe { libc::setsockopt(fd.as_raw_fd(), level, name, (&raw const value).cast(), 4) }).map(drop)
}

/// Takes or drops a POSIX record lock without waiting. A `len` of zero reaches to the end of any file.
pub fn lock_range(fd: BorrowedFd, kind: i16, start: i64, len: i64) -> Result<()> {
    let lock = libc::flock { l_type: kind, l_whence: 0, l_start: start, l_len: len, l_pid: 0 };
    // SAFETY: `F_SETLK` reads one `flock`.
    checked(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_SETLK, &raw const lock) }).map(drop)
}
