//! Opens whatever a path leads to.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use rustix::fs::{FileType, Mode, OFlags, PROC_SUPER_MAGIC, Stat};

use super::{AT_FDCWD, HostPath, Inode, Node, Place, View, file_name};
use crate::errno::{EACCES, EEXIST, EISDIR, ELOOP, ENOENT, ENOTDIR, ENXIO, Result, require};
use crate::files::*;
use crate::kernel::Kernel;

const SYSFS_MAGIC: u64 = 0x6265_6572;

/// Each of the guest's flags that the host must act on, with the host's own value for it.
const HOST_FLAGS: [(u32, OFlags); 9] = [
    (O_WRONLY, OFlags::WRONLY),
    (O_RDWR, OFlags::RDWR),
    (O_TRUNC, OFlags::TRUNC),
    (O_APPEND, OFlags::APPEND),
    (O_DSYNC, OFlags::DSYNC),
    (O_DIRECTORY, OFlags::DIRECTORY),
    (O_PATH, OFlags::PATH),
    (O_EXCL, OFlags::EXCL),
    (O_TMPFILE, OFlags::TMPFILE),
];

pub fn initial_directory(kernel: &mut Kernel) -> Result<Rc<OpenFile>> {
    let fd = rustix::fs::open(".", OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let (inode, name) = (kernel.inodes.of(&rustix::fs::fstat(&fd)?), kernel.guest_path_of(fd.as_fd()));
    // Every run that writes its profile here changes the directory's time.
    inode.touch(kernel.clock.epoch);
    Ok(OpenFile::new(Rc::new(Directory::new(Some(fd))), inode, O_PATH, name))
}

impl View<'_> {
    /// Never waits: a FIFO is open at once, and its caller waits for the other end.
    pub fn open(&mut self, place: Place, flags: u32, mode: u32) -> Result<Rc<OpenFile>> {
        match place {
            Place::Virtual(node, path) => self.open_virtual(node, path, flags),
            Place::Open(file) if file.object.on_disk().is_none() => reopen(&file, flags),
            place => self.open_on_host(&place.on_host()?, flags, mode),
        }
    }

    fn open_virtual(&mut self, node: Node, path: Vec<u8>, flags: u32) -> Result<Rc<OpenFile>> {
        require(flags & (O_CREAT | O_EXCL) != O_CREAT | O_EXCL, EEXIST)?;
        let (inode, writes) = (self.kernel.inodes.at_path(&path, node.mode()), flags & O_ACCMODE != O_RDONLY);
        let is_setting =
            matches!(file_name(&path), b"start" | b"stop" | b"comm" | b"coredump_filter" | b"oom_score_adj");
        let object: Rc<dyn FileObject> = match node {
            Node::Directory(_) if writes => return Err(EISDIR),
            Node::Directory(_) => Rc::new(Directory::new(None)),
            Node::File(_) if flags & O_DIRECTORY != 0 => return Err(ENOTDIR),
            Node::File(_) if writes && !is_setting => return Err(EACCES),
            Node::File(contents) => Rc::new(Generated::new(contents)),
            Node::Link(_) | Node::Descriptor(_) if flags & O_PATH != 0 => Rc::new(Generated::new(Vec::new())),
            Node::Link(_) | Node::Descriptor(_) => return Err(ELOOP),
        };
        Ok(OpenFile::new(object, inode, flags, path))
    }

    fn open_on_host(&mut self, path: &HostPath, flags: u32, mode: u32) -> Result<Rc<OpenFile>> {
        let (fd, is_new) = match open_host_file(path, flags, mode) {
            Err(ENXIO) if let Some(fifo) = path.stat().ok().and_then(|stat| self.own_fifo(&stat)) => {
                return open_fifo(fifo, flags, path);
            }
            opened => opened?,
        };
        let (stat, now) = (rustix::fs::fstat(&fd)?, self.kernel.clock.date());
        if let Some(leak) = self.in_hosts_own_tree(&fd, &stat, path) {
            let place = self.resolve(AT_FDCWD, &leak, true)?;
            return self.open(place, flags, mode);
        }
        let inode = if is_new { self.kernel.inodes.made(&stat, now) } else { self.kernel.inodes.of(&stat) };
        if is_new && flags & O_TMPFILE == 0 {
            self.kernel.touch_parent(path);
        }
        let writes = flags & O_ACCMODE != O_RDONLY;
        let object: Rc<dyn FileObject> = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory if flags & O_CREAT != 0 => return Err(EISDIR),
            FileType::Directory => Rc::new(Directory::new(Some(fd))),
            kind if flags & O_PATH != 0 || matches!(kind, FileType::RegularFile | FileType::BlockDevice) => {
                if flags & O_TRUNC != 0 {
                    inode.touch(now);
                }
                let jit_log = writes.then(|| self.kernel.jit_logs.open(&path.absolute)).flatten();
                Rc::new(Regular { fd, inode: Rc::clone(&inode), jit_log })
            }
            FileType::Fifo if inode.is_made_in_run => return open_fifo(inode, flags, path),
            _ => match Device::with_number(stat.st_rdev) {
                Some(device) => Rc::new(device),
                None => {
                    let is_ours = inode.is_inherited.get() || path.absolute == b"/dev/tty";
                    Rc::new(Stream::new(self.kernel, fd, flags & O_ACCMODE != O_WRONLY, is_ours))
                }
            },
        };
        Ok(OpenFile::new(object, inode, flags, path.absolute.clone()))
    }

    fn own_fifo(&self, stat: &Stat) -> Option<Rc<Inode>> {
        let is_fifo = FileType::from_raw_mode(stat.st_mode) == FileType::Fifo;
        self.kernel.inodes.known(stat).filter(|inode| is_fifo && inode.is_made_in_run)
    }

    /// The guest's own path for a file in the host's `/proc` or `/sys`, where a symbolic link has led.
    fn in_hosts_own_tree(&self, fd: &OwnedFd, stat: &Stat, path: &HostPath) -> Option<Vec<u8>> {
        let kind = (stat.st_blocks == 0 && path.follows).then(|| rustix::fs::fstatfs(fd).ok())??.f_type;
        if kind != PROC_SUPER_MAGIC && kind as u64 != SYSFS_MAGIC {
            return None;
        }
        let real = String::from_utf8(self.kernel.guest_path_of(fd.as_fd())).ok()?;
        let own = real.replacen(&format!("/proc/{}", std::process::id()), "/proc/self", 1);
        (own.starts_with("/proc") || own.starts_with("/sys")).then(|| own.into_bytes())
    }
}

/// Also says whether the file is new.
fn open_host_file(path: &HostPath, flags: u32, mode: u32) -> Result<(OwnedFd, bool)> {
    let wanted = HOST_FLAGS.iter().filter(|(flag, _)| flags & flag != 0);
    let mut host_flags =
        wanted.fold(OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK, |all, (_, flag)| all | *flag);
    host_flags.set(OFlags::NOFOLLOW, !path.follows);
    let open =
        |flags| Ok(rustix::fs::openat(path.base(), &path.relative[..], flags, Mode::from_raw_mode(mode))?);
    let creates = flags & O_CREAT != 0;
    match if creates && flags & O_EXCL != 0 { Err(ENOENT) } else { open(host_flags) } {
        Err(ENOENT) if creates => Ok((open(host_flags | OFlags::CREATE)?, true)),
        opened => Ok((opened?, flags & O_TMPFILE != 0)),
    }
}

fn pipe_end(pipe: &Rc<Pipe>, flags: u32) -> Rc<PipeEnd> {
    pipe.open(flags & O_ACCMODE != O_WRONLY, flags & O_ACCMODE != O_RDONLY)
}

fn open_fifo(inode: Rc<Inode>, flags: u32, path: &HostPath) -> Result<Rc<OpenFile>> {
    let pipe = inode.pipe.borrow().upgrade().unwrap_or_else(Pipe::new);
    require(flags & (O_ACCMODE | O_NONBLOCK) != O_WRONLY | O_NONBLOCK || pipe.readers.open.get() > 0, ENXIO)?;
    inode.pipe.replace(Rc::downgrade(&pipe));
    Ok(OpenFile::new(pipe_end(&pipe, flags), inode, flags, path.absolute.clone()))
}

fn reopen(file: &OpenFile, flags: u32) -> Result<Rc<OpenFile>> {
    require(!file.name.starts_with(b"socket:") && !file.name.starts_with(b"anon_inode:"), ENXIO)?;
    require(flags & O_DIRECTORY == 0 || file.is::<Directory>().is_some(), ENOTDIR)?;
    let object =
        file.is::<PipeEnd>().map_or_else(|| Rc::clone(&file.object), |end| pipe_end(&end.pipe, flags));
    Ok(OpenFile::new(object, Rc::clone(&file.inode), flags, file.name.clone()))
}
