//! Opens files, and finds what the paths of other syscalls lead to.

use std::os::fd::AsFd;
use std::rc::Rc;

use emulator::GuestAddr;
use rustix::fs::{FileType, MemfdFlags};

use crate::errno::{EINVAL, EMFILE, ENXIO, RESTART, Result, SysResult, require};
use crate::files::*;
use crate::fs::{Creation, Place, View};
use crate::task::{Task, Waiting};

impl Task<'_> {
    pub(super) fn view(&mut self) -> View<'_> {
        View { kernel: self.kernel, pid: self.pid, tid: self.tid, space: Some(self.space) }
    }

    /// Follows `AT_EMPTY_PATH` and `AT_SYMLINK_NOFOLLOW` in `flags`.
    pub(super) fn place(&mut self, at: i32, path: GuestAddr, flags: u32) -> Result<Place> {
        let may_be_empty = flags & libc::AT_EMPTY_PATH as u32 != 0;
        let path = if may_be_empty && path.is_null() { Vec::new() } else { self.read_path(path)? };
        if may_be_empty && path.is_empty() {
            return self.view().at(at).map(Place::Open);
        }
        let place = self.view().resolve(at, &path, flags & libc::AT_SYMLINK_NOFOLLOW as u32 == 0)?;
        Ok(self.obey_marker(place))
    }

    /// The place for a name that may be about to be made.
    pub(super) fn new_place(
        &mut self,
        at: i32,
        path: GuestAddr,
        follows: bool,
        creation: Creation,
    ) -> Result<Place> {
        let path = self.read_path(path)?;
        let place = self.view().resolve_new(at, &path, follows, creation)?;
        Ok(self.obey_marker(place))
    }

    /// Touching one of two reserved paths starts or stops counting, which any language can do.
    fn obey_marker(&mut self, place: Place) -> Place {
        match &place {
            Place::Virtual(_, path) if path == b"/dev/icount/start" => self.space.set_instrumented(true),
            Place::Virtual(_, path) if path == b"/dev/icount/stop" => self.space.set_instrumented(false),
            _ => {}
        }
        place
    }

    /// Installs two files, or neither, and tells the guest their descriptors.
    pub(super) fn install_pair(&mut self, files: [Rc<OpenFile>; 2], flags: u32, out: GuestAddr) -> SysResult {
        self.space.memory.writable(out, 8)?;
        let [first, second] = files.map(|file| self.install(file, flags & O_CLOEXEC != 0));
        if second.is_err() {
            self.process().descriptors.close(first? as i32)?;
        }
        self.write_numbers(out, 4, [first?, second?]).map(|()| 0)
    }
}

pub fn openat(task: &mut Task, at: i32, path: GuestAddr, flags: u32, mode: u32) -> SysResult {
    let mut flags = task.space.abi.open_flags_from_guest(flags);
    if flags & O_PATH != 0 {
        flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    } else if task.word_size() == 8 {
        flags |= O_LARGEFILE;
    }
    let file = match task.call().held.take() {
        Some(fifo) => fifo,
        None => {
            let opened = open(task, at, path, flags, mode & 0o7777);
            task.note_open(path, opened.as_ref().err().copied());
            opened?
        }
    };
    if let Some(end) =
        file.is::<PipeEnd>().filter(|_| flags & (O_NONBLOCK | O_RDWR) == 0 && file.name.starts_with(b"/"))
    {
        // The other end counts even if it has come and gone while this thread slept.
        let others = if file.can_read() { &end.pipe.writers } else { &end.pipe.readers };
        let call = task.call();
        if others.open.get() == 0 && (!call.is_retry || call.progress == others.ever_opened.get()) {
            call.progress = others.ever_opened.get();
            task.block_on(-1, &file, 0);
            return Err(task.block(Waiting::FifoPeer, RESTART));
        }
    }
    task.install(file, flags & O_CLOEXEC != 0)
}

fn open(task: &mut Task, at: i32, path: GuestAddr, flags: u32, mode: u32) -> Result<Rc<OpenFile>> {
    let process = task.process();
    require(process.descriptors.first_free(0) < process.descriptor_limit(), EMFILE)?;
    let (masked_mode, follows) = (mode & !process.own.umask, flags & O_NOFOLLOW == 0);
    let place = match (flags & O_CREAT != 0, flags & O_EXCL != 0) {
        (true, true) if flags & O_RDWR != 0 => {
            task.new_place(at, path, false, Creation::ExclusiveFile(mode))?
        }
        (true, true) => task.new_place(at, path, false, Creation::Other)?,
        (true, false) => task.new_place(at, path, follows, Creation::Other)?,
        (false, _) => task.place(at, path, if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW as u32 })?,
    };
    let may_wait = flags & (O_NONBLOCK | O_ACCMODE) == O_WRONLY;
    let host_path = may_wait.then(|| place.on_host().ok()).flatten();
    let is_fifo =
        || host_path.and_then(|path| path.stat().ok()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    match task.view().open(place, flags, masked_mode) {
        Err(ENXIO) if is_fifo() == Some(FileType::Fifo) => Err(task.block_on_outsider(Waiting::FifoPeer)),
        result => result,
    }
}

pub fn memfd_create(task: &mut Task, name: GuestAddr, flags: u32) -> SysResult {
    let host_flags = MemfdFlags::from_bits_retain(flags) | MemfdFlags::CLOEXEC;
    let fd = rustix::fs::memfd_create(task.read_path(name)?, host_flags)?;
    let inode = task.kernel.inodes.made(&rustix::fs::fstat(&fd)?, task.kernel.clock.date());
    let name = task.kernel.guest_path_of(fd.as_fd());
    let object = Rc::new(Regular { fd, inode: Rc::clone(&inode), jit_log: None });
    task.install(OpenFile::new(object, inode, O_RDWR | O_LARGEFILE, name), flags & libc::MFD_CLOEXEC != 0)
}

pub fn pipe2(task: &mut Task, out: GuestAddr, flags: u32) -> SysResult {
    require(flags & !(O_CLOEXEC | O_NONBLOCK) == 0, EINVAL)?;
    let (pipe, inode) = (Pipe::new(), task.kernel.inodes.invent(libc::S_IFIFO | 0o600));
    let ends = [O_RDONLY, O_WRONLY].map(|access| {
        let (end, name) =
            (pipe.open(access == O_RDONLY, access == O_WRONLY), format!("pipe:[{}]", inode.number));
        OpenFile::new(end, Rc::clone(&inode), access | flags, name.into())
    });
    task.install_pair(ends, flags, out)
}
