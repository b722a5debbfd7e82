//! `flock`, and the record locks of `fcntl`.

use emulator::GuestAddr;

use super::control::{F_GETLK64, F_SETLKW64};
use crate::errno::{EACCES, EAGAIN, EBADF, EINVAL, RESTART, SysResult, require};
use crate::files::OpenFile;
use crate::fs::{Lock, LockOwner};
use crate::task::{Task, Waiting};

fn take(task: &mut Task, file: &OpenFile, lock: Lock, may_wait: bool) -> SysResult {
    let locks = &file.inode.locks;
    if locks.obstacle(&lock).is_some() {
        require(may_wait, EAGAIN)?;
        task.wait_on(&locks.queue, 0);
        return Err(task.block(Waiting::Lock, RESTART));
    }
    match locks.take(lock, file.object.on_disk()) {
        Err(EAGAIN | EACCES) if may_wait => Err(task.block_on_outsider(Waiting::Lock)),
        Err(EAGAIN | EACCES) => {
            task.kernel.caveat("a process outside the run held a file lock that the guest wanted");
            Err(EAGAIN)
        }
        result => result.map(|()| 0),
    }
}

pub fn flock(task: &mut Task, fd: i32, operation: i32) -> SysResult {
    let (file, kind) = (task.file(fd)?, operation & !libc::LOCK_NB);
    let lock = Lock {
        owner: file.lock_owner(),
        is_flock: true,
        range: 0..u64::MAX,
        is_exclusive: kind == libc::LOCK_EX,
    };
    require(matches!(kind, libc::LOCK_SH | libc::LOCK_EX | libc::LOCK_UN), EINVAL)?;
    // Linux changes a lock by dropping it first, so two holders that both upgrade do not deadlock.
    if kind == libc::LOCK_UN || file.inode.locks.obstacle(&lock).is_some() {
        file.inode.locks.unlock(&lock, file.object.on_disk())?;
    }
    if kind == libc::LOCK_UN { Ok(0) } else { take(task, &file, lock, operation & libc::LOCK_NB == 0) }
}

pub fn record_lock(task: &mut Task, file: &OpenFile, command: i32, structure: GuestAddr) -> SysResult {
    let size = if command >= F_GETLK64 { 8 } else { task.word_size() };
    let [kind, whence] = task.read_numbers(structure, 2)?.map(|field| field as i32);
    let signed = |field: u64| if size == 8 { field as i64 } else { task.signed(field) };
    let [start, len] = task.read_numbers(structure + size as u64, size)?.map(signed);
    let base = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => file.object.seek(0, libc::SEEK_CUR)?,
        libc::SEEK_END => task.kernel.status_of_file(file)?.size,
        _ => return Err(EINVAL),
    };
    let start = base.checked_add_signed(start).ok_or(EINVAL)?;
    let end = if len == 0 { u64::MAX } else { start.checked_add_signed(len).ok_or(EINVAL)? };
    let owner = if command >= libc::F_OFD_GETLK { file.lock_owner() } else { LockOwner::Process(task.pid) };
    let lock = Lock {
        owner,
        is_flock: false,
        range: start.min(end)..start.max(end),
        is_exclusive: kind == libc::F_WRLCK,
    };
    require(matches!(kind, libc::F_RDLCK | libc::F_WRLCK | libc::F_UNLCK), EINVAL)?;

    if matches!(command, libc::F_GETLK | F_GETLK64 | libc::F_OFD_GETLK) {
        let Some(obstacle) = file.inode.locks.obstacle(&lock) else {
            return task.write_numbers(structure, 2, [libc::F_UNLCK as u64]).map(|()| 0);
        };
        let kind = if obstacle.is_exclusive { libc::F_WRLCK } else { libc::F_RDLCK };
        task.write_numbers(structure, 2, [kind as u64, 0])?;
        task.write_numbers(structure + size as u64, size, [obstacle.range.start, obstacle.extent()])?;
        let pid = if let LockOwner::Process(pid) = obstacle.owner { pid } else { u32::MAX };
        return task.write_u32(structure + 3 * size as u64, pid).map(|()| 0);
    }
    if kind == libc::F_UNLCK {
        return file.inode.locks.unlock(&lock, file.object.on_disk()).map(|()| 0);
    }
    require(if lock.is_exclusive { file.can_write() } else { file.can_read() }, EBADF)?;
    take(task, file, lock, matches!(command, libc::F_SETLKW | F_SETLKW64 | libc::F_OFD_SETLKW))
}
