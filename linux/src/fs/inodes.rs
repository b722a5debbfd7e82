//! What the guest learns of a file from `stat`. Inodes are numbered by first sight, and files that change
//! during the run carry virtual times, which are kept here and never reach the disk.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::rc::{Rc, Weak};

use recording::{Backing, MappedFile};
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, Stat};

use super::{HostPath, Locks, Place};
use crate::errno::Result;
use crate::files::{OpenFile, Pipe};
use crate::host;
use crate::kernel::Kernel;
use crate::machine::{GROUP_ID, NANOS_PER_SECOND, USER_ID};
use crate::sched::Time;

pub const BLOCK_BYTES: u32 = 4096;
const DISK_DEVICE: u64 = 0x801;
const MEMORY_DEVICE: u64 = 0x10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    pub device: u64,
    pub inode: u64,
    pub links: u32,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    pub special_device: u64,
    pub size: u64,
    pub accessed: Time,
    pub modified: Time,
    pub changed: Time,
}

impl Status {
    /// How many blocks of 512 bytes it takes up.
    pub fn sectors(&self) -> u64 {
        self.size.next_multiple_of(BLOCK_BYTES.into()) / 512
    }

    pub fn kind(&self) -> u32 {
        self.mode & libc::S_IFMT
    }
}

#[derive(Default)]
pub struct Inode {
    pub number: u64,
    /// As it was when first seen. The host has the last word for its own files.
    mode: u32,
    special_device: u64,
    pub is_made_in_run: bool,
    pub is_inherited: Cell<bool>,
    pub accessed: Cell<Option<Time>>,
    pub modified: Cell<Option<Time>>,
    pub locks: Locks,
    /// For a FIFO that is open.
    pub pipe: RefCell<Weak<Pipe>>,
}

impl Inode {
    pub fn touch(&self, now: Time) {
        self.modified.set(Some(now));
    }
}

pub struct Inodes {
    on_host: FxHashMap<(u64, u64), Rc<Inode>>,
    by_path: FxHashMap<Vec<u8>, Rc<Inode>>,
    last_number: u64,
    host_user: (u32, u32),
}

impl Default for Inodes {
    fn default() -> Self {
        let host_user = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self { on_host: FxHashMap::default(), by_path: FxHashMap::default(), last_number: 1000, host_user }
    }
}

impl Inodes {
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// For something that is in no file system.
    pub fn invent(&mut self, mode: u32) -> Rc<Inode> {
        Rc::new(Inode { number: self.next_number(), mode, ..Inode::default() })
    }

    /// For a file that the kernel makes up.
    pub fn at_path(&mut self, path: &[u8], mode: u32) -> Rc<Inode> {
        if !self.by_path.contains_key(path) {
            let inode = self.invent(mode);
            self.by_path.insert(path.to_vec(), inode);
        }
        Rc::clone(&self.by_path[path])
    }

    fn enter(&mut self, stat: &Stat, is_made_in_run: bool) -> Rc<Inode> {
        let (number, mode, special_device) = (self.next_number(), stat.st_mode, stat.st_rdev);
        let inode = Rc::new(Inode { number, mode, special_device, is_made_in_run, ..Inode::default() });
        self.on_host.insert((stat.st_dev, stat.st_ino), Rc::clone(&inode));
        inode
    }

    pub fn known(&self, stat: &Stat) -> Option<Rc<Inode>> {
        self.on_host.get(&(stat.st_dev, stat.st_ino)).cloned()
    }

    pub fn of(&mut self, stat: &Stat) -> Rc<Inode> {
        self.known(stat).unwrap_or_else(|| self.enter(stat, false))
    }

    /// Uses up a number either way, so that it does not show whether two streams go to the same place.
    pub fn inherit(&mut self, stat: &Stat) -> Rc<Inode> {
        let inode =
            self.known(stat).inspect(|_| self.last_number += 1).unwrap_or_else(|| self.enter(stat, false));
        inode.is_inherited.set(true);
        inode
    }

    /// A new file always gets a new number: whether the host uses an old one again is up to chance.
    pub fn made(&mut self, stat: &Stat, now: Time) -> Rc<Inode> {
        let inode = self.enter(stat, true);
        inode.touch(now);
        inode
    }

    /// The host's ids for what the guest calls this user and group.
    pub fn host_owner(&self, user: u32, group: u32) -> (u32, u32) {
        (swap(user, USER_ID, self.host_user.0), swap(group, GROUP_ID, self.host_user.1))
    }
}

fn swap(id: u32, from: u32, to: u32) -> u32 {
    if id == from { to } else { id }
}

impl Kernel {
    fn status_from_host(&mut self, stat: &Stat) -> Status {
        let inode = self.inodes.of(stat);
        let kind = stat.st_mode & libc::S_IFMT;
        // Devices, and directories such as `/tmp` where anyone makes files, change all the time.
        let is_busy = kind == libc::S_IFCHR || kind == libc::S_IFDIR && stat.st_mode & libc::S_ISVTX != 0;
        let on_disk = Time { seconds: stat.st_mtime, nanos: stat.st_mtime_nsec as u32 };
        let modified = inode.modified.get().unwrap_or(if is_busy { self.clock.epoch } else { on_disk });
        Status {
            device: DISK_DEVICE,
            inode: inode.number,
            links: if is_busy { 1 } else { stat.st_nlink as u32 },
            mode: stat.st_mode,
            owner: swap(stat.st_uid, self.inodes.host_user.0, USER_ID),
            group: swap(stat.st_gid, self.inodes.host_user.1, GROUP_ID),
            special_device: stat.st_rdev,
            size: if kind == libc::S_IFDIR { BLOCK_BYTES.into() } else { stat.st_size as u64 },
            accessed: inode.accessed.get().unwrap_or(modified),
            modified,
            changed: modified,
        }
    }

    fn status_in_memory(&self, inode: &Inode) -> Status {
        let time = self.clock.epoch;
        Status {
            device: if inode.special_device == 0 { MEMORY_DEVICE } else { DISK_DEVICE },
            inode: inode.number,
            links: 1,
            mode: inode.mode,
            owner: USER_ID,
            group: GROUP_ID,
            special_device: inode.special_device,
            size: 0,
            accessed: time,
            modified: time,
            changed: time,
        }
    }

    pub fn status_of_file(&mut self, file: &OpenFile) -> Result<Status> {
        match file.object.on_disk() {
            Some(fd) => Ok(self.status_from_host(&rustix::fs::fstat(fd)?)),
            None if file.name.starts_with(b"/") && file.inode.is_made_in_run => {
                Ok(Status { device: DISK_DEVICE, ..self.status_in_memory(&file.inode) })
            }
            None => Ok(self.status_in_memory(&file.inode)),
        }
    }

    pub fn status_of(&mut self, place: &Place) -> Result<Status> {
        match place {
            Place::Host(path) => Ok(self.status_from_host(&path.stat()?)),
            Place::Open(file) => self.status_of_file(file),
            Place::Virtual(node, path) => {
                let inode = self.inodes.at_path(path, node.mode());
                Ok(self.status_in_memory(&inode))
            }
        }
    }

    /// Notes that a file or directory has just been made at `path`.
    pub fn note_made(&mut self, path: &HostPath) -> Result<Rc<Inode>> {
        self.touch_parent(path);
        let stat = rustix::fs::statat(path.base(), &path.relative[..], AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(self.inodes.made(&stat, self.clock.date()))
    }

    pub fn touch_parent(&mut self, path: &HostPath) {
        if let Ok(stat) = rustix::fs::statat(path.base(), path.parent(), AtFlags::EMPTY_PATH) {
            self.inodes.of(&stat).touch(self.clock.date());
        }
    }

    /// The path, free of symbolic links, that a host descriptor has in the guest.
    pub fn guest_path_of(&self, fd: BorrowedFd) -> Vec<u8> {
        let path = rustix::fs::readlink(host::path_of(fd), Vec::new()).unwrap_or_default();
        self.private_names.to_guest(path.as_bytes())
    }

    /// What a mapping of a host file is recorded as.
    pub fn backing_of(&mut self, fd: BorrowedFd) -> Backing {
        let Ok(stat) = rustix::fs::fstat(fd) else { return Backing::Anonymous };
        let (inode, path) = (self.inodes.of(&stat).number, OsString::from_vec(self.guest_path_of(fd)));
        let modified_ns =
            stat.st_mtime.saturating_mul(NANOS_PER_SECOND as i64).saturating_add(stat.st_mtime_nsec as i64);
        let status = self.status_from_host(&stat);
        if let Some(tracer) = &mut self.tracer {
            tracer.digest(&[status.size, status.modified.as_nanos()].map(u64::to_le_bytes).concat());
        }
        match stat.st_nlink {
            0 => Backing::Unlinked { name: path, inode },
            _ => Backing::File(MappedFile { path, inode, size: status.size, modified_ns }),
        }
    }
}
