//! `epoll` and `eventfd`.

use std::rc::Rc;

use emulator::GuestAddr;

use crate::errno::{EINTR, EINVAL, SysResult, require};
use crate::files::{Epoll, EventFd, FileObject, O_CLOEXEC, O_NONBLOCK, OpenFile, READABLE};
use crate::task::{Task, Waiting};

impl Task<'_> {
    /// `flags` may hold `O_CLOEXEC` and `O_NONBLOCK`.
    pub(super) fn install_anonymous(&mut self, object: impl FileObject, kind: &str, flags: u32) -> SysResult {
        require(flags & !(O_CLOEXEC | O_NONBLOCK) == 0, EINVAL)?;
        let file = OpenFile::anonymous(self.kernel, Rc::new(object), kind, flags);
        self.install(file, flags & O_CLOEXEC != 0)
    }
}

pub fn eventfd(task: &mut Task, count: u32, flags: u32) -> SysResult {
    let semaphore = libc::EFD_SEMAPHORE as u32;
    task.install_anonymous(EventFd::new(count.into(), flags & semaphore != 0), "eventfd", flags & !semaphore)
}

pub fn epoll_create(task: &mut Task, size: i32) -> SysResult {
    require(size > 0, EINVAL)?;
    epoll_create1(task, 0)
}

pub fn epoll_create1(task: &mut Task, flags: u32) -> SysResult {
    require(flags & O_NONBLOCK == 0, EINVAL)?;
    task.install_anonymous(Epoll::default(), "eventpoll", flags)
}

pub fn epoll_ctl(task: &mut Task, epoll_fd: i32, operation: i32, fd: i32, event: GuestAddr) -> SysResult {
    let (owner, file) = (task.file(epoll_fd)?, task.file(fd)?);
    let epoll = owner.share::<Epoll>().filter(|_| !Rc::ptr_eq(&owner, &file)).ok_or(EINVAL)?;
    if operation == libc::EPOLL_CTL_DEL {
        return epoll.remove(fd, &file).map(|()| 0);
    }
    let (events, data) = (task.read_u32(event)?, task.read_u64(event + task.space.abi.epoll_data_offset())?);
    match operation {
        libc::EPOLL_CTL_ADD => epoll.add(task.kernel, fd, &file, events, data).map(|()| 0),
        libc::EPOLL_CTL_MOD => epoll.modify(task.kernel, fd, &file, events, data).map(|()| 0),
        _ => Err(EINVAL),
    }
}

fn wait(task: &mut Task, fd: i32, out: GuestAddr, most: i32, mask: GuestAddr) -> SysResult {
    let file = task.held_file(fd)?;
    let epoll = file.is::<Epoll>().filter(|_| most > 0).ok_or(EINVAL)?;
    task.use_mask(mask)?;
    let (found, data_offset) =
        (epoll.collect(task.kernel, most as usize), task.space.abi.epoll_data_offset());
    if found.is_empty() && task.time_left() > 0 {
        task.block_on(fd, &file, READABLE);
        return Err(task.block(Waiting::Descriptors, EINTR));
    }
    for (index, &(events, data)) in (0..).zip(&found) {
        let event = out + index * (data_offset + 8);
        task.write_u32(event, events)?;
        task.write_u64(event + data_offset, data)?;
    }
    Ok(found.len() as u64)
}

pub fn epoll_pwait(
    task: &mut Task,
    fd: i32,
    out: GuestAddr,
    most: i32,
    millis: i32,
    mask: GuestAddr,
) -> SysResult {
    task.set_timeout_in_millis(millis)?;
    wait(task, fd, out, most, mask)
}

pub fn epoll_pwait2(
    task: &mut Task,
    fd: i32,
    out: GuestAddr,
    most: i32,
    timeout: GuestAddr,
    mask: GuestAddr,
) -> SysResult {
    task.set_timeout(timeout)?;
    wait(task, fd, out, most, mask)
}
