//! Pipes, terminals and devices that lead outside the run, and the descriptors that the guest inherits.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::fs::{FileType, OFlags};

use super::{
    Device, Directory, Events, FileObject, HUNG_UP, OpenFile, READABLE, Regular, WRITABLE, events_if,
};
use super::{O_ACCMODE, O_APPEND, O_LARGEFILE, O_RDONLY, O_WRONLY};
use crate::errno::{EAGAIN, Result, require};
use crate::kernel::Kernel;
use crate::sched::{OutsideFd, WaitQueue};

/// How long an inherited pipe's writer may be silent before it counts as stalled.
const PATIENCE: Duration = Duration::from_secs(2);
/// What a pipe that polls writable is sure to take without blocking.
const WRITE_BYTES: usize = 4096;
const READ_AHEAD_BYTES: usize = 64 << 10;

pub struct Stream {
    outside: Rc<OutsideFd>,
    /// An inherited descriptor may block on the host, and its writes complete with the clock stopped.
    is_inherited: bool,
    pub is_terminal: bool,
    can_read: bool,
    /// Reads are filled with the clock stopped, which hides the writer's timing, until it stalls.
    is_steady: Cell<bool>,
    /// What a steady stream has taken from the host and not yet handed on.
    taken: RefCell<VecDeque<u8>>,
    at_end: Cell<bool>,
}

impl Stream {
    /// `fd` does not block unless it `is_inherited`, which includes icount's terminal opened anew.
    pub fn new(kernel: &mut Kernel, fd: OwnedFd, can_read: bool, is_inherited: bool) -> Self {
        let is_terminal = rustix::termios::isatty(&fd);
        Self {
            outside: kernel.outside.register(fd, Rc::default()),
            is_inherited,
            is_terminal,
            can_read,
            is_steady: Cell::new(is_inherited && !is_terminal),
            taken: RefCell::default(),
            at_end: Cell::new(false),
        }
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.outside.fd()
    }

    /// Takes input until there are `wanted` bytes, or it ends or stalls. It takes no more than that, because
    /// whoever shares the pipe may want the rest.
    fn fill(&self, kernel: &mut Kernel, wanted: usize) -> Result<()> {
        let mut taken = self.taken.borrow_mut();
        while self.is_steady.get() && !self.at_end.get() && taken.len() < wanted {
            if !kernel.wait_frozen(self.fd(), PollFlags::IN, Some(PATIENCE)) {
                self.is_steady.set(false);
                kernel.caveat("an input pipe stalled, so its timing reached the guest");
                break;
            }
            let mut chunk = vec![0; (wanted - taken.len()).min(READ_AHEAD_BYTES)];
            match rustix::io::read(self.fd(), &mut chunk[..]) {
                Ok(0) => self.at_end.set(true),
                Ok(len) => taken.extend(&chunk[..len]),
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Waits for a slow first byte for as long as it takes, if no guest could do anything meanwhile.
    pub fn await_input(&self, kernel: &mut Kernel) {
        let is_all_there_is = kernel.run_queue.is_empty() && kernel.clock.next_alarm().is_none();
        let is_empty = self.taken.borrow().is_empty() && !self.at_end.get();
        if self.is_steady.get() && is_empty && is_all_there_is && !kernel.outside.is_awaited() {
            self.is_steady.set(kernel.wait_frozen(self.fd(), PollFlags::IN, None));
        }
    }

    fn ready_on_host(&self, kernel: &mut Kernel, wanted: Events) -> Events {
        if wanted & READABLE != 0 {
            let source = if self.is_terminal { "a terminal" } else { "a pipe or device outside the run" };
            kernel.caveat(format!("the guest waited for input from {source}"));
        }
        self.outside.ready(wanted)
    }
}

impl FileObject for Stream {
    fn read(&self, kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        self.fill(kernel, buffer.len())?;
        let len = buffer.len().min(self.taken.borrow().len());
        if len > 0 || buffer.is_empty() || self.at_end.get() {
            self.taken.borrow_mut().read_exact(&mut buffer[..len])?;
            // To an edge-triggered epoll, whatever comes after this is news.
            self.outside.queue.wake(READABLE | HUNG_UP);
            return Ok(len);
        }
        require(self.ready_on_host(kernel, READABLE) != 0, EAGAIN)?;
        self.outside.expect(READABLE);
        Ok(rustix::io::read(self.fd(), buffer)?)
    }

    fn write(&self, kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        let mut written = 0;
        while written < data.len() && self.is_inherited && kernel.wait_frozen(self.fd(), PollFlags::OUT, None)
        {
            match rustix::io::write(self.fd(), &data[written..data.len().min(written + WRITE_BYTES)]) {
                Ok(len) => written += len,
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
                Err(rustix::io::Errno::PIPE) => {
                    kernel.caveat("the reader of an output pipe closed it, at a moment that will not repeat");
                    return Err(rustix::io::Errno::PIPE.into());
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        if written > 0 || data.is_empty() {
            return Ok(written);
        }
        self.outside.expect(WRITABLE);
        require(!self.is_inherited, EAGAIN)?;
        let result = rustix::io::write(self.fd(), data);
        if result != Ok(data.len()) {
            kernel.caveat("a pipe or device outside the run did not take all that was written");
        }
        Ok(result?)
    }

    fn ready(&self, kernel: &mut Kernel, wanted: Events) -> Events {
        if !self.is_inherited {
            return self.ready_on_host(kernel, wanted);
        }
        if !self.can_read || wanted & READABLE == 0 {
            return WRITABLE;
        }
        // An error shows when the guest goes on to read.
        let has_input = self.fill(kernel, 1).is_err() || !self.taken.borrow().is_empty();
        WRITABLE
            | match (has_input, self.at_end.get()) {
                (false, false) => self.ready_on_host(kernel, READABLE),
                _ => events_if(has_input, READABLE) | events_if(!has_input, HUNG_UP),
            }
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.outside.queue)
    }

    fn unread(&self) -> Option<usize> {
        let on_host = if self.is_steady.get() { 0 } else { rustix::io::ioctl_fionread(self.fd()).ok()? };
        Some(self.taken.borrow().len() + on_host as usize)
    }
}

/// Makes an open file of a descriptor that icount was started with. Only its kind shows in the guest.
pub fn inherit(kernel: &mut Kernel, fd: OwnedFd) -> Result<Rc<OpenFile>> {
    let (status, host_flags) = (rustix::fs::fstat(&fd)?, rustix::fs::fcntl_getfl(&fd)?);
    let access = host_flags.bits() & O_ACCMODE;
    let flags = access | if host_flags.contains(OFlags::APPEND) { O_APPEND } else { 0 };
    let kind = FileType::from_raw_mode(status.st_mode);
    if matches!(kind, FileType::RegularFile | FileType::Directory) {
        let (inode, name) = (kernel.inodes.inherit(&status), kernel.guest_path_of(fd.as_fd()));
        if access != O_RDONLY {
            inode.touch(kernel.clock.date());
        }
        let object: Rc<dyn FileObject> = match kind {
            FileType::Directory => Rc::new(Directory::new(Some(fd))),
            _ => Rc::new(Regular { fd, inode: Rc::clone(&inode), jit_log: None }),
        };
        return Ok(OpenFile::new(object, inode, flags | O_LARGEFILE, name));
    }
    if kind == FileType::CharacterDevice {
        let (inode, name) = (kernel.inodes.inherit(&status), kernel.guest_path_of(fd.as_fd()));
        let object: Rc<dyn FileObject> = match Device::with_number(status.st_rdev) {
            Some(device) => Rc::new(device),
            None => Rc::new(Stream::new(kernel, fd, access != O_WRONLY, true)),
        };
        return Ok(OpenFile::new(object, inode, flags, name));
    }
    // A socket looks like a pipe too, which is all that a parent who passes one as a stream means by it.
    let inode = kernel.inodes.invent(libc::S_IFIFO | 0o600);
    let name = format!("pipe:[{}]", inode.number).into();
    Ok(OpenFile::new(Rc::new(Stream::new(kernel, fd, access != O_WRONLY, true)), inode, flags, name))
}
