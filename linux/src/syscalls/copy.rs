//! Copies from one descriptor to another.

use std::rc::Rc;

use emulator::GuestAddr;

use crate::errno::{EAGAIN, EBADF, EINVAL, EISDIR, ESPIPE, Result, SysResult, require};
use crate::files::socket::Socket;
use crate::files::{Directory, O_APPEND, OpenFile, PipeEnd, READABLE, Regular, WRITABLE};
use crate::kernel::Kernel;
use crate::task::Task;

const CHUNK_BYTES: usize = 256 << 10;
const SPLICE_F_NONBLOCK: u32 = 2;

/// One side of a copy.
struct End {
    fd: i32,
    file: Rc<OpenFile>,
    /// Where the guest keeps the offset, if it is not the file's own position that moves.
    pointer: GuestAddr,
    offset: Option<u64>,
}

impl End {
    fn new(task: &Task, fd: i32, pointer: GuestAddr, size: usize) -> Result<Self> {
        let file = task.file(fd)?;
        let offset = (!pointer.is_null())
            .then(|| task.read_numbers(pointer, size))
            .transpose()?
            .map(|[offset]| offset);
        require(offset.is_none() || file.object.queue().is_none(), ESPIPE)?;
        require(offset.is_none_or(|offset| offset as i64 >= 0), EINVAL)?;
        Ok(Self { fd, file, pointer, offset })
    }

    /// Reads without using anything up, as it is not known yet how much the other side will take.
    fn peek(&self, kernel: &mut Kernel, buffer: &mut [u8]) -> Result<usize> {
        if let Some(end) = self.file.is::<PipeEnd>() {
            end.pipe.peek(buffer)
        } else if let Some(socket) = self.file.is::<Socket>() {
            socket.receive(kernel, buffer, true).map(|received| received.len.min(buffer.len()))
        } else {
            let position = self.offset.map_or_else(|| self.file.object.seek(0, libc::SEEK_CUR), Ok);
            self.file.object.read(kernel, buffer, Some(position.map_err(|_| EINVAL)?))
        }
    }

    fn consume(&mut self, kernel: &mut Kernel, buffer: &mut [u8]) -> Result<()> {
        match &mut self.offset {
            Some(offset) => *offset += buffer.len() as u64,
            None if self.file.object.queue().is_some() => drop(self.file.object.read(kernel, buffer, None)?),
            None => drop(self.file.object.seek(buffer.len() as i64, libc::SEEK_CUR)?),
        }
        Ok(())
    }
}

fn copy(
    task: &mut Task,
    mut from: End,
    mut to: End,
    len: usize,
    offset_size: usize,
    may_wait: bool,
) -> SysResult {
    require(from.file.can_read() && to.file.can_write(), EBADF)?;
    require(!to.file.has(O_APPEND), EINVAL)?;
    let (mut buffer, mut done) = (vec![0; len.min(CHUNK_BYTES)], 0);
    while done < len {
        let wanted = (len - done).min(CHUNK_BYTES);
        let (end, events, result) = match from.peek(task.kernel, &mut buffer[..wanted]) {
            Ok(0) => break,
            Ok(read) => (&to, WRITABLE, to.file.object.write(task.kernel, &buffer[..read], to.offset)),
            Err(errno) => (&from, READABLE, Err(errno)),
        };
        let written = match result {
            Ok(written) => written,
            Err(_) if done > 0 => break,
            Err(EAGAIN) => return Err(task.wait_for(end.fd, &end.file, events, may_wait)),
            Err(errno) => return task.signal_broken_pipe(Err(errno)),
        };
        from.consume(task.kernel, &mut buffer[..written])?;
        to.offset = to.offset.map(|offset| offset + written as u64);
        done += written;
    }
    for end in [from, to] {
        end.offset.map(|offset| task.write_numbers(end.pointer, offset_size, [offset])).transpose()?;
    }
    Ok(done as u64)
}

pub fn sendfile(task: &mut Task, to: i32, from: i32, offset: GuestAddr, len: usize) -> SysResult {
    let size = if task.call().syscall.name.ends_with("64") { 8 } else { task.word_size() };
    let (from, to) = (End::new(task, from, offset, size)?, End::new(task, to, GuestAddr::NULL, size)?);
    require(from.file.object.queue().is_none() && from.file.is::<Directory>().is_none(), EINVAL)?;
    copy(task, from, to, len, size, true)
}

pub fn copy_file_range(
    task: &mut Task,
    from: i32,
    from_offset: GuestAddr,
    to: i32,
    to_offset: GuestAddr,
    len: usize,
    flags: u32,
) -> SysResult {
    let (from, to) = (End::new(task, from, from_offset, 8)?, End::new(task, to, to_offset, 8)?);
    require(from.file.is::<Directory>().is_none(), EISDIR)?;
    require(flags == 0 && from.file.is::<Regular>().is_some() && to.file.is::<Regular>().is_some(), EINVAL)?;
    require(!to.file.has(O_APPEND), EBADF)?;
    copy(task, from, to, len, 8, true)
}

pub fn splice(
    task: &mut Task,
    from: i32,
    from_offset: GuestAddr,
    to: i32,
    to_offset: GuestAddr,
    len: usize,
    flags: u32,
) -> SysResult {
    let (from, to) = (End::new(task, from, from_offset, 8)?, End::new(task, to, to_offset, 8)?);
    let has_pipe = from.file.is::<PipeEnd>().is_some() || to.file.is::<PipeEnd>().is_some();
    require(has_pipe && !Rc::ptr_eq(&from.file.inode, &to.file.inode), EINVAL)?;
    copy(task, from, to, len, 8, flags & SPLICE_F_NONBLOCK == 0)
}
