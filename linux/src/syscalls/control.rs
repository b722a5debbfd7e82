//! Closes, duplicates and adjusts descriptors.

use emulator::{GuestAddr, PAGE_SIZE};
use rustix::fs::{OFlags, SealFlags};

use super::{locks, terminal};
use crate::errno::{EBADF, EINVAL, ENOTTY, EOPNOTSUPP, EPERM, SysResult, require};
use crate::files::{O_APPEND, O_CLOEXEC, O_DIRECT, O_NOATIME, O_NONBLOCK, OpenFile, PipeEnd, Stream};
use crate::task::Task;

const LARGEST_PIPE: u64 = 1 << 20;
const O_ASYNC: u32 = 0o20000;
const CHANGEABLE_FLAGS: u32 = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME;
/// The record locks with 64-bit offsets, on a 32-bit guest.
pub const F_GETLK64: i32 = 12;
pub const F_SETLKW64: i32 = 14;

const FIONREAD: u32 = 0x541b;
const FIONBIO: u32 = 0x5421;
const FIONCLEX: u32 = 0x5450;
const FIOCLEX: u32 = 0x5451;
const FICLONE: u32 = 0x4004_9409;

pub fn close(task: &mut Task, fd: i32) -> SysResult {
    task.process().descriptors.close(fd).map(|()| 0)
}

pub fn close_range(task: &mut Task, first: u32, last: u32, flags: u32) -> SysResult {
    require(first <= last && flags & !(libc::CLOSE_RANGE_CLOEXEC | libc::CLOSE_RANGE_UNSHARE) == 0, EINVAL)?;
    let only_marks = flags & libc::CLOSE_RANGE_CLOEXEC != 0;
    task.process().descriptors.retain(|fd, descriptor| {
        let is_chosen = (first..=last).contains(&(fd as u32));
        descriptor.close_on_exec |= is_chosen;
        !is_chosen || only_marks
    });
    Ok(0)
}

pub fn dup(task: &mut Task, fd: i32) -> SysResult {
    task.install(task.any_file(fd)?, false)
}

pub fn dup2(task: &mut Task, fd: i32, new: i32) -> SysResult {
    if fd == new { task.any_file(fd).map(|_| fd as u64) } else { dup3(task, fd, new, 0) }
}

pub fn dup3(task: &mut Task, fd: i32, new: i32, flags: u32) -> SysResult {
    require(fd != new && flags & !O_CLOEXEC == 0, EINVAL)?;
    let file = task.any_file(fd)?;
    require((new as usize) < task.process().descriptor_limit(), EBADF)?;
    task.process().descriptors.set(new as usize, file, flags != 0);
    Ok(new as u64)
}

fn set_close_on_exec(task: &mut Task, fd: i32, on: bool) -> SysResult {
    task.process().descriptors.get_mut(fd)?.close_on_exec = on;
    Ok(0)
}

fn set_flags(file: &OpenFile, flags: u32) -> SysResult {
    if let Some(fd) = file.object.on_disk().filter(|_| (file.flags.get() ^ flags) & O_APPEND != 0) {
        rustix::fs::fcntl_setfl(fd, if flags & O_APPEND != 0 { OFlags::APPEND } else { OFlags::empty() })?;
    }
    file.flags.update(|old| old & !CHANGEABLE_FLAGS | flags & CHANGEABLE_FLAGS);
    Ok(0)
}

pub fn fcntl(task: &mut Task, fd: i32, command: i32, argument: u64) -> SysResult {
    let file = task.any_file(fd)?;
    match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => {
            let lowest = argument as u32 as usize;
            require(lowest < task.process().descriptor_limit(), EINVAL)?;
            task.process().install(lowest, file, command == libc::F_DUPFD_CLOEXEC).map(|fd| fd as u64)
        }
        libc::F_GETFD => Ok(task.process().descriptors.get(fd)?.close_on_exec.into()),
        libc::F_SETFD => set_close_on_exec(task, fd, argument & 1 != 0),
        libc::F_GETFL => Ok(task.space.abi.open_flags_to_guest(file.flags.get()).into()),
        libc::F_SETFL if argument as u32 & O_ASYNC != 0 => task.unsupported("O_ASYNC", EINVAL),
        libc::F_SETFL => set_flags(&*file.usable()?, task.space.abi.open_flags_from_guest(argument as u32)),
        libc::F_GETLK..=libc::F_SETLKW | F_GETLK64..=F_SETLKW64 | libc::F_OFD_GETLK..=libc::F_OFD_SETLKW => {
            locks::record_lock(task, &*file.usable()?, command, GuestAddr(argument))
        }
        libc::F_SETOWN | libc::F_GETOWN => Ok(0),
        libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => {
            let capacity = &file.is::<PipeEnd>().ok_or(EBADF)?.pipe.capacity;
            if command == libc::F_SETPIPE_SZ {
                require(argument <= LARGEST_PIPE, EPERM)?;
                capacity.set(argument.max(PAGE_SIZE).next_power_of_two() as usize);
            }
            Ok(capacity.get() as u64)
        }
        libc::F_GET_SEALS => {
            Ok(rustix::fs::fcntl_get_seals(file.object.on_disk().ok_or(EINVAL)?)?.bits().into())
        }
        libc::F_ADD_SEALS => {
            let seals = SealFlags::from_bits_retain(argument as u32);
            rustix::fs::fcntl_add_seals(file.object.on_disk().ok_or(EINVAL)?, seals)?;
            Ok(0)
        }
        libc::F_SETLEASE | libc::F_NOTIFY => task.unsupported("a file lease or notification", EINVAL),
        _ => Err(EINVAL),
    }
}

pub fn ioctl(task: &mut Task, fd: i32, request: u32, argument: GuestAddr) -> SysResult {
    let file = task.file(fd)?;
    match request {
        FIOCLEX | FIONCLEX => set_close_on_exec(task, fd, request == FIOCLEX),
        FIONBIO => {
            let flag = if task.read_u32(argument)? == 0 { 0 } else { O_NONBLOCK };
            set_flags(&file, file.flags.get() & !O_NONBLOCK | flag)
        }
        FIONREAD => task.write_u32(argument, file.object.unread().ok_or(ENOTTY)? as u32).map(|()| 0),
        // Whether files can share their blocks depends on the host's file system.
        FICLONE => Err(EOPNOTSUPP),
        _ => match file.is::<Stream>() {
            Some(stream) if stream.is_terminal => terminal::ioctl(task, stream, request, argument),
            Some(_) if file.name.starts_with(b"/dev/") && !terminal::is_request(request) => {
                task.unsupported(format_args!("the ioctl {request:#x} on a device"), ENOTTY)
            }
            _ => Err(ENOTTY),
        },
    }
}
