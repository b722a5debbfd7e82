//! Asks about files and file systems.

use emulator::GuestAddr;
use rustix::fs::{Access, major, minor};

use crate::errno::{EACCES, EINVAL, Result, SysResult, require};
use crate::fs::{AT_FDCWD, BLOCK_BYTES, Place, Status};
use crate::task::{Record, Task};

const KNOWN_FLAGS: u32 =
    (libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH | libc::AT_NO_AUTOMOUNT) as u32 | 0x6000;
const STATX_BASIC_STATS: u32 = 0x7ff;
/// Every file system has this many blocks and inodes, and half of them are free.
const DISK_BLOCKS: u64 = 1 << 26;

fn status_at(task: &mut Task, at: i32, path: GuestAddr, flags: u32) -> Result<Status> {
    require(flags & !KNOWN_FLAGS == 0, EINVAL)?;
    let place = task.place(at, path, flags)?;
    task.kernel.status_of(&place)
}

pub fn fstatat(task: &mut Task, at: i32, path: GuestAddr, out: GuestAddr, flags: u32) -> SysResult {
    let status = status_at(task, at, path, flags)?;
    task.write(out, &task.space.abi.encode_stat(&status)).map(|()| 0)
}

pub fn fstat(task: &mut Task, fd: i32, out: GuestAddr) -> SysResult {
    let status = task.kernel.status_of_file(&*task.any_file(fd)?)?;
    task.write(out, &task.space.abi.encode_stat(&status)).map(|()| 0)
}

pub fn statx(
    task: &mut Task,
    at: i32,
    path: GuestAddr,
    flags: u32,
    _wanted: u32,
    out: GuestAddr,
) -> SysResult {
    let status = status_at(task, at, path, flags)?;
    let mut record = Record::new(8).u32(STATX_BASIC_STATS).u32(BLOCK_BYTES).u64(0);
    record = record.u32(status.links).u32(status.owner).u32(status.group).u16(status.mode as u16);
    record = record.words([status.inode, status.size, status.sectors(), 0]);
    for time in [status.accessed, Default::default(), status.changed, status.modified] {
        record = record.words([time.seconds as u64, time.nanos.into()]);
    }
    for device in [status.special_device, status.device] {
        record = record.u32(major(device)).u32(minor(device));
    }
    task.write(out, &record.pad_to(256).bytes).map(|()| 0)
}

pub fn faccessat(task: &mut Task, at: i32, path: GuestAddr, mode: u32, flags: u32) -> SysResult {
    require(mode < 8, EINVAL)?;
    let place = task.place(at, path, flags)?;
    match place.on_host() {
        Ok(path) => rustix::fs::accessat(
            path.base(),
            &path.relative[..],
            Access::from_bits_retain(mode),
            path.at_flags(),
        )?,
        Err(_) => require((task.kernel.status_of(&place)?.mode >> 6) & mode == mode, EACCES)?,
    }
    Ok(0)
}

fn describe_file_system(task: &mut Task, place: &Place, out: GuestAddr) -> SysResult {
    task.kernel.status_of(place)?;
    let path = match place {
        Place::Host(path) => &path.absolute,
        Place::Virtual(_, path) => path,
        Place::Open(file) => &file.name,
    };
    let kinds = [
        ("/proc", libc::PROC_SUPER_MAGIC),
        ("/sys", libc::SYSFS_MAGIC),
        ("/dev/pts", libc::DEVPTS_SUPER_MAGIC),
        ("/dev", libc::TMPFS_MAGIC),
    ];
    let kind = kinds
        .iter()
        .find(|(mount, _)| path.starts_with(mount.as_bytes()))
        .map_or(libc::EXT4_SUPER_MAGIC, |kind| kind.1);
    let (block, free) = (BLOCK_BYTES.into(), DISK_BLOCKS / 2);
    // `statfs64` has wide counts on a 32-bit guest.
    let count = if task.call().syscall.name.ends_with("64") { Record::u64 } else { Record::word };
    let counts = [DISK_BLOCKS, free, free, DISK_BLOCKS, free]
        .into_iter()
        .fold(task.record().words([kind as u64, block]), count);
    const FLAGS_ARE_VALID: u64 = 0x20;
    let record = counts.u32(1).u32(0).words([255, block, FLAGS_ARE_VALID, 0, 0, 0, 0]);
    task.write(out, &record.bytes).map(|()| 0)
}

pub fn statfs(task: &mut Task, path: GuestAddr, out: GuestAddr) -> SysResult {
    let place = task.place(AT_FDCWD, path, 0)?;
    describe_file_system(task, &place, out)
}

pub fn fstatfs(task: &mut Task, fd: i32, out: GuestAddr) -> SysResult {
    describe_file_system(task, &Place::Open(task.any_file(fd)?), out)
}
