//! Reads a directory whole, so that its entries can be sorted and numbered.

use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, Dir, statat};

use super::{AT_FDCWD, Node, Place, View, absolute};
use crate::errno::{ENOENT, Result};
use crate::files::{Entry, OpenFile};

impl View<'_> {
    pub fn list(&mut self, directory: &OpenFile) -> Result<Vec<Entry>> {
        match directory.object.on_disk() {
            Some(fd) => self.list_on_host(fd, &directory.name),
            None => self.list_virtual(directory),
        }
    }

    fn list_on_host(&mut self, fd: BorrowedFd, path: &[u8]) -> Result<Vec<Entry>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(fd)? {
            let on_host = entry?.file_name().to_bytes().to_vec();
            if let Some(name) = self.kernel.private_names.listed_as(fd, path, &on_host) {
                names.push((name.to_vec(), on_host));
            }
        }
        names.sort_unstable_by(|(a, _), (b, _)| (!is_dots(a), a).cmp(&(!is_dots(b), b)));
        // What the host's entries say of inodes and types depends on its file system.
        let describe =
            |(name, on_host): (Vec<u8>, Vec<u8>)| match statat(fd, on_host, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => Some(Entry {
                    name,
                    inode: self.kernel.inodes.of(&stat).number,
                    kind: stat.st_mode & libc::S_IFMT,
                }),
                Err(rustix::io::Errno::NOENT) => None,
                Err(_) => Some(Entry { name, inode: self.kernel.inodes.next_number(), kind: 0 }),
            };
        Ok(names.into_iter().filter_map(describe).collect())
    }

    fn list_virtual(&mut self, directory: &OpenFile) -> Result<Vec<Entry>> {
        let Place::Virtual(Node::Directory(names), _) = self.resolve(AT_FDCWD, &directory.name, true)? else {
            return Err(ENOENT);
        };
        let describe = |name: String| {
            let place = self.resolve(AT_FDCWD, &absolute(&directory.name, name.as_bytes()), false).ok()?;
            let status = self.kernel.status_of(&place).ok()?;
            Some(Entry { name: name.into_bytes(), inode: status.inode, kind: status.kind() })
        };
        Ok([".", ".."].map(str::to_owned).into_iter().chain(names).filter_map(describe).collect())
    }
}

fn is_dots(name: &[u8]) -> bool {
    matches!(name, b"." | b"..")
}
