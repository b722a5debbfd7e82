//! Directories, and the names in them.

use std::rc::Rc;

use emulator::GuestAddr;
use rustix::fs::{Access, AtFlags, FileType, Mode, RenameFlags};

use crate::errno::{EEXIST, EINVAL, ENOENT, ENOTDIR, EPERM, ERANGE, EXDEV, Result, SysResult, require};
use crate::files::{Directory, Entry, O_DIRECTORY, O_PATH, OpenFile};
use crate::fs::{AT_FDCWD, Creation, HostPath, Node, Place};
use crate::task::{Record, Task};

const NO_FOLLOW: u32 = libc::AT_SYMLINK_NOFOLLOW as u32;

impl Task<'_> {
    fn new_name(&mut self, at: i32, path: GuestAddr, creation: Creation) -> Result<HostPath> {
        self.new_place(at, path, false, creation)?.on_host().map_err(|_| EEXIST)
    }

    pub(super) fn masked(&mut self, mode: u32) -> Mode {
        Mode::from_raw_mode(mode & !self.process().own.umask)
    }

    /// What `/proc/self/fd` shows for a file.
    fn current_name(&self, file: &OpenFile) -> Vec<u8> {
        file.object.on_disk().map_or_else(|| file.name.clone(), |fd| self.kernel.guest_path_of(fd))
    }
}

pub fn getcwd(task: &mut Task, out: GuestAddr, room: usize) -> SysResult {
    let cwd = Rc::clone(&task.process().own.cwd);
    require(
        cwd.object.on_disk().is_none_or(|fd| rustix::fs::fstat(fd).is_ok_and(|stat| stat.st_nlink > 0)),
        ENOENT,
    )?;
    let mut path = task.current_name(&cwd);
    path.push(0);
    require(path.len() <= room, ERANGE)?;
    task.write(out, &path).map(|()| path.len() as u64)
}

fn enter(task: &mut Task, place: Place) -> SysResult {
    let mut directory = task.view().open(place, O_PATH | O_DIRECTORY, 0)?;
    if let Some(fd) = directory.object.on_disk() {
        rustix::fs::accessat(fd, ".", Access::EXEC_OK, AtFlags::empty())?;
        // Relative paths are judged by this name, so it must be free of symbolic links.
        let name = task.kernel.guest_path_of(fd);
        directory = OpenFile::new(Rc::clone(&directory.object), Rc::clone(&directory.inode), O_PATH, name);
    }
    task.process().own.cwd = directory;
    Ok(0)
}

pub fn chdir(task: &mut Task, path: GuestAddr) -> SysResult {
    let place = task.place(AT_FDCWD, path, 0)?;
    enter(task, place)
}

pub fn fchdir(task: &mut Task, fd: i32) -> SysResult {
    enter(task, Place::Open(task.any_file(fd)?))
}

pub fn umask(task: &mut Task, mask: u32) -> SysResult {
    Ok(std::mem::replace(&mut task.process().own.umask, mask & 0o777).into())
}

/// `encode` is given an entry and the position after it, and leaves the record's length zero.
fn read_directory(
    task: &mut Task,
    fd: i32,
    out: GuestAddr,
    room: u32,
    word_size: usize,
    encode: fn(Record, &Entry) -> Record,
) -> SysResult {
    let file = task.file(fd)?;
    let directory = file.is::<Directory>().ok_or(ENOTDIR)?;
    let mut entries = directory.entries.borrow_mut();
    if directory.position.get() == 0 || entries.is_none() {
        *entries = Some(task.view().list(&file)?);
    }
    let (mut bytes, mut position) = (Vec::new(), directory.position.get());
    for entry in entries.as_deref().unwrap_or_default().iter().skip(position as usize) {
        let mut record =
            encode(Record::new(word_size).words([entry.inode, position + 1]).u16(0), entry).bytes;
        if bytes.len() + record.len() > room as usize {
            require(!bytes.is_empty(), EINVAL)?;
            break;
        }
        let len = record.len() as u16;
        record[2 * word_size..][..2].copy_from_slice(&len.to_le_bytes());
        bytes.extend(record);
        position += 1;
    }
    task.write(out, &bytes)?;
    directory.position.set(position);
    Ok(bytes.len() as u64)
}

fn type_byte(entry: &Entry) -> [u8; 1] {
    [(entry.kind >> 12) as u8]
}

pub fn getdents64(task: &mut Task, fd: i32, out: GuestAddr, room: u32) -> SysResult {
    read_directory(task, fd, out, room, 8, |head, entry| {
        head.raw(&type_byte(entry)).raw(&entry.name).raw(&[0]).align(8)
    })
}

pub fn getdents(task: &mut Task, fd: i32, out: GuestAddr, room: u32) -> SysResult {
    read_directory(task, fd, out, room, task.word_size(), |head, entry| {
        let mut record = head.raw(&entry.name).raw(&[0, 0]).align(8);
        record.bytes.pop();
        record.raw(&type_byte(entry))
    })
}

pub fn mkdirat(task: &mut Task, at: i32, path: GuestAddr, mode: u32) -> SysResult {
    let path = task.new_name(at, path, Creation::Directory(mode))?;
    rustix::fs::mkdirat(path.base(), &path.relative[..], task.masked(mode))?;
    task.kernel.note_made(&path).map(|_| 0)
}

pub fn mknodat(task: &mut Task, at: i32, path: GuestAddr, mode: u32) -> SysResult {
    let kind = match mode & libc::S_IFMT {
        0 | libc::S_IFREG => FileType::RegularFile,
        libc::S_IFIFO | libc::S_IFSOCK => FileType::from_raw_mode(mode),
        libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(EPERM),
        _ => return Err(EINVAL),
    };
    let path = task.new_name(at, path, Creation::Other)?;
    rustix::fs::mknodat(path.base(), &path.relative[..], kind, task.masked(mode), 0)?;
    task.kernel.note_made(&path).map(|_| 0)
}

pub fn unlinkat(task: &mut Task, at: i32, path: GuestAddr, flags: u32) -> SysResult {
    let path = task.place(at, path, NO_FOLLOW)?.on_host()?;
    rustix::fs::unlinkat(path.base(), &path.relative[..], AtFlags::from_bits_retain(flags))?;
    task.kernel.touch_parent(&path);
    Ok(0)
}

pub fn renameat2(
    task: &mut Task,
    old_at: i32,
    old: GuestAddr,
    new_at: i32,
    new: GuestAddr,
    flags: u32,
) -> SysResult {
    let old = task.place(old_at, old, NO_FOLLOW)?.on_host()?;
    let new = task.new_place(new_at, new, false, Creation::Other)?.on_host()?;
    let flags = RenameFlags::from_bits_retain(flags);
    rustix::fs::renameat_with(old.base(), &old.relative[..], new.base(), &new.relative[..], flags)?;
    task.kernel.touch_parent(&old);
    task.kernel.touch_parent(&new);
    Ok(0)
}

pub fn linkat(
    task: &mut Task,
    old_at: i32,
    old: GuestAddr,
    new_at: i32,
    new: GuestAddr,
    flags: u32,
) -> SysResult {
    let no_follow = if flags & libc::AT_SYMLINK_FOLLOW as u32 == 0 { NO_FOLLOW } else { 0 };
    let place = task.place(old_at, old, flags | no_follow)?;
    let (old, new) = (place.on_host().map_err(|_| EXDEV)?, task.new_name(new_at, new, Creation::Other)?);
    let flags = if old.follows { AtFlags::SYMLINK_FOLLOW } else { AtFlags::empty() };
    rustix::fs::linkat(old.base(), &old.relative[..], new.base(), &new.relative[..], flags)?;
    task.kernel.touch_parent(&new);
    Ok(0)
}

pub fn symlinkat(task: &mut Task, target: GuestAddr, at: i32, path: GuestAddr) -> SysResult {
    let (target, path) = (task.read_path(target)?, task.new_name(at, path, Creation::Other)?);
    let target = task.kernel.private_names.continue_on_host(path.base(), path.parent(), &target);
    rustix::fs::symlinkat(target, path.base(), &path.relative[..])?;
    task.kernel.note_made(&path).map(|_| 0)
}

pub fn readlinkat(task: &mut Task, at: i32, path: GuestAddr, out: GuestAddr, room: i32) -> SysResult {
    require(room > 0, EINVAL)?;
    let from_host = |task: &Task, base, path: &[u8]| -> Result<Vec<u8>> {
        Ok(task.kernel.private_names.to_guest(rustix::fs::readlinkat(base, path, Vec::new())?.as_bytes()))
    };
    let place = task.place(at, path, NO_FOLLOW | libc::AT_EMPTY_PATH as u32)?;
    let target = match &place {
        Place::Host(path) => from_host(task, path.base(), &path.relative)?,
        Place::Open(file) => from_host(task, file.object.on_disk().ok_or(ENOENT)?, b"")?,
        Place::Virtual(Node::Link(target), _) => target.clone(),
        Place::Virtual(Node::Descriptor(file), _) => task.current_name(file),
        Place::Virtual(..) => return Err(EINVAL),
    };
    let len = target.len().min(room as usize);
    task.write(out, &target[..len]).map(|()| len as u64)
}
