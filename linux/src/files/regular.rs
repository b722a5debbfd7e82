//! Real files, read and written through the host.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::SeekFrom;

use super::FileObject;
use crate::errno::{EINVAL, ENXIO, Result, require};
use crate::fs::{Inode, JitLogId};
use crate::kernel::Kernel;

pub struct Regular {
    pub fd: OwnedFd,
    pub inode: Rc<Inode>,
    /// Where what is written is also recorded, if this is a perf map or a jitdump.
    pub jit_log: Option<JitLogId>,
}

impl FileObject for Regular {
    fn read(&self, _kernel: &mut Kernel, buffer: &mut [u8], offset: Option<u64>) -> Result<usize> {
        Ok(match offset {
            Some(offset) => rustix::io::pread(&self.fd, buffer, offset),
            None => rustix::io::read(&self.fd, buffer),
        }?)
    }

    fn write(&self, kernel: &mut Kernel, data: &[u8], offset: Option<u64>) -> Result<usize> {
        let len = match offset {
            Some(offset) => rustix::io::pwrite(&self.fd, data, offset),
            None => rustix::io::write(&self.fd, data),
        }?;
        if len > 0 {
            self.inode.touch(kernel.clock.date());
        }
        if let Some(log) = self.jit_log {
            kernel.jit_logs.record(log, kernel.clock.now, &data[..len]);
        }
        Ok(len)
    }

    fn seek(&self, offset: i64, whence: i32) -> Result<u64> {
        let target = match whence {
            libc::SEEK_SET => SeekFrom::Start(offset as u64),
            libc::SEEK_CUR => SeekFrom::Current(offset),
            libc::SEEK_END => SeekFrom::End(offset),
            // Where the holes are depends on the host's file system, so a file has none but its end.
            libc::SEEK_DATA | libc::SEEK_HOLE => {
                let size = rustix::fs::fstat(&self.fd)?.st_size;
                require((0..size).contains(&offset), ENXIO)?;
                SeekFrom::Start(if whence == libc::SEEK_DATA { offset } else { size } as u64)
            }
            _ => return Err(EINVAL),
        };
        Ok(rustix::fs::seek(&self.fd, target)?)
    }

    fn unread(&self) -> Option<usize> {
        rustix::io::ioctl_fionread(&self.fd).ok().map(|len| len as usize)
    }

    fn on_disk(&self) -> Option<BorrowedFd<'_>> {
        Some(self.fd.as_fd())
    }
}
