//! Open files of every kind. All but real files and what leads outside the run live in memory.

mod counters;
mod descriptors;
mod directory;
mod epoll;
mod pipe;
mod regular;
pub mod socket;
mod stream;
mod synthetic;

use std::any::Any;
use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

pub use counters::{EventFd, PidFd, SignalFd, TimerFd};
pub use descriptors::Descriptors;
pub use directory::{Directory, Entry};
pub use epoll::{Epoll, Interest};
pub use pipe::{Pipe, PipeEnd};
pub use regular::Regular;
pub use stream::{Stream, inherit};
pub use synthetic::{Device, Generated};

use crate::errno::{EBADF, EINVAL, ESPIPE, Result, require};
use crate::fs::{Inode, LockOwner};
use crate::kernel::Kernel;
use crate::sched::WaitQueue;

/// A set of `poll` events, which `epoll` shares.
pub type Events = u32;

pub const READABLE: Events = (libc::EPOLLIN | libc::EPOLLRDNORM) as Events;
pub const WRITABLE: Events = (libc::EPOLLOUT | libc::EPOLLWRNORM) as Events;
pub const URGENT: Events = libc::EPOLLPRI as Events;
pub const FAILED: Events = libc::EPOLLERR as Events;
pub const HUNG_UP: Events = libc::EPOLLHUP as Events;
pub const PEER_DONE: Events = libc::EPOLLRDHUP as Events;
pub const ALWAYS_REPORTED: Events = FAILED | HUNG_UP;

/// `events` if `condition` holds, and none otherwise.
pub fn events_if(condition: bool, events: Events) -> Events {
    if condition { events } else { 0 }
}

// The flags of `open`, with x86_64's values whatever the guest or host.
pub const O_RDONLY: u32 = 0;
pub const O_WRONLY: u32 = 1;
pub const O_RDWR: u32 = 2;
pub const O_ACCMODE: u32 = 3;
pub const O_CREAT: u32 = 0o100;
pub const O_EXCL: u32 = 0o200;
pub const O_NOCTTY: u32 = 0o400;
pub const O_TRUNC: u32 = 0o1000;
pub const O_APPEND: u32 = 0o2000;
pub const O_NONBLOCK: u32 = 0o4000;
pub const O_DSYNC: u32 = 0o10000;
pub const O_DIRECT: u32 = 0o40000;
pub const O_LARGEFILE: u32 = 0o100000;
pub const O_DIRECTORY: u32 = 0o200000;
pub const O_NOFOLLOW: u32 = 0o400000;
pub const O_NOATIME: u32 = 0o1000000;
pub const O_CLOEXEC: u32 = 0o2000000;
pub const O_PATH: u32 = 0o10000000;
pub const O_TMPFILE: u32 = 0o20000000;

/// What an open file does. An operation that cannot go on yet fails with `EAGAIN`, and never waits.
pub trait FileObject: Any {
    /// Reads at `offset`, or at the file's own position if there is none.
    fn read(&self, _kernel: &mut Kernel, _buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        Err(EINVAL)
    }

    fn write(&self, _kernel: &mut Kernel, _data: &[u8], _offset: Option<u64>) -> Result<usize> {
        Err(EINVAL)
    }

    fn seek(&self, _offset: i64, _whence: i32) -> Result<u64> {
        Err(ESPIPE)
    }

    /// Which events hold. It may leave out any that are not `wanted`.
    fn ready(&self, _kernel: &mut Kernel, _wanted: Events) -> Events {
        READABLE | WRITABLE
    }

    /// Woken when the events may have changed. A file without one is always ready.
    fn queue(&self) -> Option<&WaitQueue> {
        None
    }

    /// How many bytes can be read at once.
    fn unread(&self) -> Option<usize> {
        None
    }

    /// The host's descriptor, for something in the host's file system.
    fn on_disk(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// How long a blocking read or write may wait for `events`, in nanoseconds.
    fn patience(&self, _events: Events) -> Option<u64> {
        None
    }
}

/// What Linux calls an open file description, which `dup` and `fork` share.
pub struct OpenFile {
    pub object: Rc<dyn FileObject>,
    pub inode: Rc<Inode>,
    pub flags: Cell<u32>,
    /// The absolute path that it was opened by, or what `/proc/self/fd` shows in place of one.
    pub name: Vec<u8>,
}

impl OpenFile {
    pub fn new(object: Rc<dyn FileObject>, inode: Rc<Inode>, flags: u32, name: Vec<u8>) -> Rc<Self> {
        let flags = Cell::new(flags & !(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC));
        Rc::new(Self { object, inode, flags, name })
    }

    /// An event counter or the like.
    pub fn anonymous(kernel: &mut Kernel, object: Rc<dyn FileObject>, kind: &str, flags: u32) -> Rc<Self> {
        let inode = kernel.inodes.invent(0o600);
        Self::new(object, inode, O_RDWR | flags & O_NONBLOCK, format!("anon_inode:[{kind}]").into())
    }

    pub fn is<T: FileObject>(&self) -> Option<&T> {
        (&*self.object as &dyn Any).downcast_ref()
    }

    pub fn share<T: FileObject>(&self) -> Option<Rc<T>> {
        (Rc::clone(&self.object) as Rc<dyn Any>).downcast().ok()
    }

    pub fn has(&self, flag: u32) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn can_read(&self) -> bool {
        matches!(self.flags.get() & O_ACCMODE, O_RDONLY | O_RDWR)
    }

    pub fn can_write(&self) -> bool {
        matches!(self.flags.get() & O_ACCMODE, O_WRONLY | O_RDWR)
    }

    /// Refuses a file that was opened only to name its path.
    pub fn usable(self: Rc<Self>) -> Result<Rc<Self>> {
        require(!self.has(O_PATH), EBADF).map(|()| self)
    }

    pub fn lock_owner(&self) -> LockOwner {
        LockOwner::Description(std::ptr::from_ref(self) as usize)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.inode.locks.release(self.lock_owner(), self.object.on_disk());
    }
}

/// Where `lseek` lands in a file of `size` bytes that is read from `position`.
fn seek_in_memory(position: &Cell<u64>, size: u64, offset: i64, whence: i32) -> Result<u64> {
    let base = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => position.get(),
        libc::SEEK_END => size,
        _ => return Err(EINVAL),
    };
    let target = base.checked_add_signed(offset).filter(|&target| target <= i64::MAX as u64).ok_or(EINVAL)?;
    position.set(target);
    Ok(target)
}
