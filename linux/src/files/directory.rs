//! Directories, whose entries come sorted by name.

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use super::{FileObject, seek_in_memory};
use crate::errno::{EISDIR, Result};
use crate::kernel::Kernel;

pub struct Entry {
    pub name: Vec<u8>,
    pub inode: u64,
    /// The type bits of its mode.
    pub kind: u32,
}

pub struct Directory {
    /// `None` for one that the kernel makes up, such as `/proc`.
    fd: Option<OwnedFd>,
    /// As they were when reading last began at the top.
    pub entries: RefCell<Option<Vec<Entry>>>,
    /// An index into `entries`.
    pub position: Cell<u64>,
}

impl Directory {
    pub fn new(fd: Option<OwnedFd>) -> Self {
        Self { fd, entries: RefCell::new(None), position: Cell::new(0) }
    }
}

impl FileObject for Directory {
    fn read(&self, _kernel: &mut Kernel, _buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        Err(EISDIR)
    }

    fn seek(&self, offset: i64, whence: i32) -> Result<u64> {
        seek_in_memory(&self.position, 0, offset, whence)
    }

    fn on_disk(&self) -> Option<BorrowedFd<'_>> {
        self.fd.as_ref().map(OwnedFd::as_fd)
    }
}
