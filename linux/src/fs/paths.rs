//! Turns a guest's path into a place on the host, or into a file that the kernel makes up.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::rc::Rc;

use rustix::fs::{AtFlags, CWD, Stat};

use super::{Creation, Node, absolute};
use crate::errno::{EACCES, ELOOP, ENOENT, ENOTDIR, Result, require};
use crate::files::{Directory, OpenFile};
use crate::host;
use crate::kernel::Kernel;
use crate::process::{Pid, Space, Tid};

pub const AT_FDCWD: i32 = -100;
const MAX_LINKS: u32 = 16;

/// The file system as one thread sees it.
pub struct View<'a> {
    pub kernel: &'a mut Kernel,
    pub pid: Pid,
    pub tid: Tid,
    pub space: Option<&'a Space>,
}

pub enum Place {
    Host(HostPath),
    /// With its absolute path.
    Virtual(Node, Vec<u8>),
    /// Reached through a descriptor, as by `/proc/self/fd/1` or an empty path.
    Open(Rc<OpenFile>),
}

/// A path for the host's `*at` calls. Nothing need be there.
#[derive(Clone)]
pub struct HostPath {
    directory: Option<Rc<OpenFile>>,
    pub relative: Vec<u8>,
    /// The guest's name for it.
    pub absolute: Vec<u8>,
    /// Whether a final symbolic link is followed.
    pub follows: bool,
}

fn base_of(directory: Option<&Rc<OpenFile>>) -> BorrowedFd<'_> {
    directory.and_then(|directory| directory.object.on_disk()).unwrap_or(CWD)
}

impl HostPath {
    pub fn base(&self) -> BorrowedFd<'_> {
        base_of(self.directory.as_ref())
    }

    /// The directory that it is in, from the same base.
    pub fn parent(&self) -> &[u8] {
        super::parent(&self.relative)
    }

    pub fn at_flags(&self) -> AtFlags {
        if self.follows { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW }
    }

    pub fn stat(&self) -> Result<Stat> {
        Ok(rustix::fs::statat(self.base(), &self.relative[..], self.at_flags())?)
    }

    /// For host calls that take no directory. It is valid for as long as `self` lives.
    pub fn standalone(&self) -> Vec<u8> {
        match self.directory {
            Some(_) => [host::path_of(self.base()).as_bytes(), b"/", &self.relative].concat(),
            None => self.relative.clone(),
        }
    }
}

impl Place {
    /// What the kernel makes up cannot be changed, and has no place on the host.
    pub fn on_host(&self) -> Result<HostPath> {
        match self {
            Self::Host(path) => Ok(path.clone()),
            Self::Open(file) => {
                let relative = host::path_of(file.object.on_disk().ok_or(EACCES)?).into_bytes();
                Ok(HostPath { directory: None, relative, absolute: file.name.clone(), follows: true })
            }
            Self::Virtual(..) => Err(EACCES),
        }
    }
}

impl View<'_> {
    /// The open file that `fd` stands for in an `*at` call.
    pub fn at(&self, fd: i32) -> Result<Rc<OpenFile>> {
        let process = &self.kernel.processes[self.pid];
        Ok(Rc::clone(if fd == AT_FDCWD { &process.own.cwd } else { &process.descriptors.get(fd)?.file }))
    }

    pub fn resolve(&mut self, at: i32, path: &[u8], follows: bool) -> Result<Place> {
        let directory = self.start_of(at, path)?;
        self.walk(directory, path, follows, MAX_LINKS)
    }

    /// The same, for a name that is about to be made.
    pub fn resolve_new(&mut self, at: i32, path: &[u8], follows: bool, creation: Creation) -> Result<Place> {
        let directory = self.start_of(at, path)?;
        let absolute = absolute(directory.as_ref().map_or(&[], |directory| &directory.name), path);
        let Kernel { private_names, processes, .. } = &mut *self.kernel;
        let start = (base_of(directory.as_ref()), path);
        private_names.consider_creation(
            start,
            &absolute,
            creation,
            processes,
            &processes[self.pid].own.executed,
        );
        self.walk(directory, path, follows, MAX_LINKS)
    }

    fn start_of(&self, at: i32, path: &[u8]) -> Result<Option<Rc<OpenFile>>> {
        require(!path.is_empty(), ENOENT)?;
        (!path.starts_with(b"/")).then(|| self.at(at)).transpose()
    }

    fn walk(
        &mut self,
        directory: Option<Rc<OpenFile>>,
        path: &[u8],
        follows: bool,
        links: u32,
    ) -> Result<Place> {
        require(directory.as_ref().is_none_or(|directory| directory.is::<Directory>().is_some()), ENOTDIR)?;
        let absolute = absolute(directory.as_ref().map_or(&[], |directory| &directory.name), path);
        if let Some((node, rest)) = self.look_up(&absolute)? {
            let goes_through = follows || !rest.is_empty() || path.ends_with(b"/");
            let links = links.checked_sub(1).ok_or(ELOOP)?;
            return match node {
                Node::Link(target) if goes_through => {
                    let link = &absolute[..absolute.len() - rest.len()];
                    let target = super::absolute(super::parent(link), &[&target[..], rest].concat());
                    self.walk(None, &target, follows, links)
                }
                Node::Descriptor(file) if goes_through && rest.is_empty() => Ok(Place::Open(file)),
                Node::Descriptor(file) if goes_through => self.walk(Some(file), &rest[1..], follows, links),
                _ if !rest.is_empty() => Err(ENOTDIR),
                node => Ok(Place::Virtual(node, absolute)),
            };
        }
        self.kernel.private_names.consider_lookup(&absolute, &self.kernel.processes);
        // A path may lead out of a directory that the host does not have.
        let (directory, path) = match directory {
            Some(directory) if directory.object.on_disk().is_none() => (None, &absolute[..]),
            directory => (directory, path),
        };
        let sysroot = self.kernel.processes[self.pid].own.executed.sysroot.as_ref();
        let in_sysroot = sysroot
            .filter(|_| directory.is_none() && absolute != b"/")
            .and_then(|sysroot| sysroot.find(Path::new(OsStr::from_bytes(path)), follows));
        let relative = match in_sysroot {
            Some(found) => found.into_os_string().into_vec(),
            None => self.kernel.private_names.to_host(base_of(directory.as_ref()), path),
        };
        Ok(Place::Host(HostPath { directory, relative, absolute, follows }))
    }
}
