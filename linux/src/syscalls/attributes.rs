//! Changes the attributes of files.

use emulator::GuestAddr;
use rustix::fs::{AtFlags, FallocateFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::fs::{UTIME_NOW, UTIME_OMIT};

use super::{Argument, Arguments, Wide};
use crate::errno::{E2BIG, EBADF, EINVAL, ENODATA, EOPNOTSUPP, EPERM, ESPIPE, Result, SysResult, require};
use crate::fs::{AT_FDCWD, Place};
use crate::machine::{GROUP_ID, NANOS_PER_SECOND};
use crate::sched::Time;
use crate::task::Task;

const LARGEST_ATTRIBUTE: usize = 64 << 10;

fn change_mode(place: &Place, mode: u32) -> SysResult {
    let path = match place {
        Place::Open(file) if file.object.on_disk().is_none() => return Ok(0),
        place => place.on_host()?,
    };
    require(path.follows || path.stat()?.st_mode & libc::S_IFMT != libc::S_IFLNK, EOPNOTSUPP)?;
    rustix::fs::chmodat(path.base(), &path.relative[..], Mode::from_raw_mode(mode), AtFlags::empty())?;
    Ok(0)
}

pub fn fchmodat(task: &mut Task, at: i32, path: GuestAddr, mode: u32, flags: u32) -> SysResult {
    change_mode(&task.place(at, path, flags)?, mode)
}

pub fn fchmod(task: &mut Task, fd: i32, mode: u32) -> SysResult {
    change_mode(&Place::Open(task.file(fd)?), mode)
}

fn change_owner(task: &mut Task, place: &Place, user: u32, group: u32) -> SysResult {
    let path = match place {
        Place::Open(file) if file.object.on_disk().is_none() => return Ok(0),
        place => place.on_host()?,
    };
    // The guest is an ordinary user, even if icount's is root.
    let status = task.kernel.status_of(place)?;
    let keeps_group = [u32::MAX, GROUP_ID, status.group].contains(&group);
    require(keeps_group && (user == u32::MAX || user == status.owner), EPERM)?;
    let (user, group) = task.kernel.inodes.host_owner(user, group);
    let (user, group) =
        ((user != u32::MAX).then(|| Uid::from_raw(user)), (group != u32::MAX).then(|| Gid::from_raw(group)));
    rustix::fs::chownat(path.base(), &path.relative[..], user, group, path.at_flags())?;
    Ok(0)
}

pub fn fchownat(task: &mut Task, at: i32, path: GuestAddr, user: u32, group: u32, flags: u32) -> SysResult {
    let place = task.place(at, path, flags)?;
    change_owner(task, &place, user, group)
}

pub fn fchown(task: &mut Task, fd: i32, user: u32, group: u32) -> SysResult {
    change_owner(task, &Place::Open(task.file(fd)?), user, group)
}

/// `times` are for access and modification, with `None` for one that stays.
fn change_times(
    task: &mut Task,
    at: i32,
    path: GuestAddr,
    flags: u32,
    times: [Option<Time>; 2],
) -> SysResult {
    let place = if path.is_null() { Place::Open(task.file(at)?) } else { task.place(at, path, flags)? };
    let path = match &place {
        Place::Open(file) if file.object.on_disk().is_none() => return Ok(0),
        place => place.on_host()?,
    };
    // A time that has passed in this run means the present on the disk.
    let run = task.kernel.clock.epoch..=task.kernel.clock.date();
    let [last_access, last_modification] = times.map(|time| match time {
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        Some(time) if run.contains(&time) => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        Some(time) => Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() },
    });
    let on_disk = Timestamps { last_access, last_modification };
    rustix::fs::utimensat(path.base(), &path.relative[..], &on_disk, path.at_flags())?;
    let inode = task.kernel.inodes.of(&path.stat()?);
    inode.accessed.update(|old| times[0].or(old));
    inode.modified.update(|old| times[1].or(old));
    Ok(0)
}

/// Reads two times that are `stride` bytes apart, or takes the present for both.
fn read_times(
    task: &Task,
    times: GuestAddr,
    stride: usize,
    read: impl Fn(GuestAddr) -> Result<Option<Time>>,
) -> Result<[Option<Time>; 2]> {
    if times.is_null() {
        Ok([Some(task.kernel.clock.date()); 2])
    } else {
        Ok([read(times)?, read(times + stride as u64)?])
    }
}

pub fn utimensat(task: &mut Task, at: i32, path: GuestAddr, times: GuestAddr, flags: u32) -> SysResult {
    let times =
        read_times(task, times, 2 * task.time_size(), |time| match task.read_raw_timespec(time)? {
            (_, UTIME_OMIT) => Ok(None),
            (_, UTIME_NOW) => Ok(Some(task.kernel.clock.date())),
            (seconds, nanos) if (nanos as u64) < NANOS_PER_SECOND => {
                Ok(Some(Time { seconds, nanos: nanos as u32 }))
            }
            _ => Err(EINVAL),
        })?;
    change_times(task, at, path, flags, times)
}

pub fn futimesat(task: &mut Task, at: i32, path: GuestAddr, times: GuestAddr) -> SysResult {
    let times = read_times(task, times, 2 * task.word_size(), |time| task.read_timeval(time).map(Some))?;
    change_times(task, at, path, 0, times)
}

pub fn utime(task: &mut Task, path: GuestAddr, times: GuestAddr) -> SysResult {
    let read =
        |time| task.read_words(time).map(|[seconds]| Some(Time { seconds: task.signed(seconds), nanos: 0 }));
    change_times(task, AT_FDCWD, path, 0, read_times(task, times, task.word_size(), read)?)
}

pub fn truncate(task: &mut Task, path: GuestAddr, len: i64) -> SysResult {
    let place = task.place(AT_FDCWD, path, 0)?;
    let (path, flags) = (place.on_host()?, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC);
    rustix::fs::ftruncate(
        rustix::fs::openat(path.base(), &path.relative[..], flags, Mode::empty())?,
        len as u64,
    )?;
    task.kernel.inodes.of(&path.stat()?).touch(task.kernel.clock.date());
    Ok(0)
}

pub fn ftruncate(task: &mut Task, fd: i32, len: i64) -> SysResult {
    let file = task.file(fd)?;
    rustix::fs::ftruncate(file.object.on_disk().ok_or(EINVAL)?, len as u64)?;
    file.inode.touch(task.kernel.clock.date());
    Ok(0)
}

pub fn fallocate(task: &mut Task, fd: i32, mode: u32, offset: Wide, len: Wide) -> SysResult {
    let file = task.file(fd)?;
    require(file.can_write(), EBADF)?;
    let on_disk = file.object.on_disk().ok_or(ESPIPE)?;
    rustix::fs::fallocate(on_disk, FallocateFlags::from_bits_retain(mode), offset.0 as u64, len.0 as u64)?;
    file.inode.touch(task.kernel.clock.date());
    Ok(0)
}

/// The first argument of the calls on extended attributes, each of which has three forms.
pub trait Subject {
    fn place(self, task: &mut Task) -> Result<Place>;
}

pub struct Named<const FLAGS: i32>(GuestAddr);
pub type Followed = Named<0>;
pub type Unfollowed = Named<{ libc::AT_SYMLINK_NOFOLLOW }>;

impl<const FLAGS: i32> Argument for Named<FLAGS> {
    fn take_from(arguments: &mut Arguments) -> Self {
        Self(arguments.take())
    }
}

impl<const FLAGS: i32> Subject for Named<FLAGS> {
    fn place(self, task: &mut Task) -> Result<Place> {
        task.place(AT_FDCWD, self.0, FLAGS as u32)
    }
}

impl Subject for i32 {
    fn place(self, task: &mut Task) -> Result<Place> {
        task.file(self).map(Place::Open)
    }
}

/// Calls `access` with the subject's path on the host, and whether a final link is followed.
fn with_path<T>(
    task: &mut Task,
    subject: impl Subject,
    access: impl FnOnce(Vec<u8>, bool) -> rustix::io::Result<T>,
) -> Result<T> {
    let place = subject.place(task)?;
    let path = place.on_host().map_err(|_| EOPNOTSUPP)?;
    Ok(access(path.standalone(), path.follows)?)
}

pub fn getxattr<S: Subject>(
    task: &mut Task,
    subject: S,
    name: GuestAddr,
    out: GuestAddr,
    room: usize,
) -> SysResult {
    let (name, mut value) = (task.read_path(name)?, vec![0; room.min(LARGEST_ATTRIBUTE)]);
    // Labels say more of the host than of the file.
    require(name != b"security.selinux", ENODATA)?;
    let len = with_path(task, subject, |path, follows| match follows {
        true => rustix::fs::getxattr(path, name, &mut value[..]),
        false => rustix::fs::lgetxattr(path, name, &mut value[..]),
    })?;
    task.write(out, &value[..len.min(room)]).map(|()| len as u64)
}

pub fn listxattr<S: Subject>(task: &mut Task, subject: S, out: GuestAddr, room: usize) -> SysResult {
    let mut names = vec![0; room.min(LARGEST_ATTRIBUTE)];
    let len = with_path(task, subject, |path, follows| match follows {
        true => rustix::fs::listxattr(path, &mut names[..]),
        false => rustix::fs::llistxattr(path, &mut names[..]),
    })?;
    let mut sorted: Vec<_> = names[..len.min(room)].split_inclusive(|&byte| byte == 0).collect();
    sorted.sort_unstable();
    task.write(out, &sorted.concat()).map(|()| len as u64)
}

pub fn setxattr<S: Subject>(
    task: &mut Task,
    subject: S,
    name: GuestAddr,
    value: GuestAddr,
    len: usize,
    flags: u32,
) -> SysResult {
    require(len <= LARGEST_ATTRIBUTE, E2BIG)?;
    let (name, value, flags) =
        (task.read_path(name)?, task.bytes(value, len)?.to_vec(), XattrFlags::from_bits_retain(flags));
    with_path(task, subject, |path, follows| match follows {
        true => rustix::fs::setxattr(path, name, &value, flags).map(|()| 0),
        false => rustix::fs::lsetxattr(path, name, &value, flags).map(|()| 0),
    })
}

pub fn removexattr<S: Subject>(task: &mut Task, subject: S, name: GuestAddr) -> SysResult {
    let name = task.read_path(name)?;
    with_path(task, subject, |path, follows| match follows {
        true => rustix::fs::removexattr(path, name).map(|()| 0),
        false => rustix::fs::lremovexattr(path, name).map(|()| 0),
    })
}
