//! The paths that the kernel answers itself: all of `/proc` and `/sys`, and a few in `/dev` and `/etc`.

use std::rc::Rc;

use super::{View, components};
use crate::errno::{ENOENT, Result};
use crate::files::OpenFile;
use crate::machine::{GROUP_ID, USER_ID};

pub enum Node {
    File(Vec<u8>),
    /// With the names of its entries.
    Directory(Vec<String>),
    Link(Vec<u8>),
    /// A link that leads to an open file, whatever has become of its name.
    Descriptor(Rc<OpenFile>),
}

impl Node {
    pub fn text(text: impl Into<String>) -> Self {
        Self::File(text.into().into_bytes())
    }

    pub fn listing<T: ToString>(names: impl IntoIterator<Item = T>) -> Self {
        Self::Directory(names.into_iter().map(|name| name.to_string()).collect())
    }

    pub fn mode(&self) -> u32 {
        match self {
            Self::File(_) => libc::S_IFREG | 0o444,
            Self::Directory(_) => libc::S_IFDIR | 0o555,
            Self::Link(_) | Self::Descriptor(_) => libc::S_IFLNK | 0o777,
        }
    }
}

impl View<'_> {
    /// The made-up file at or above `path`, with the part of the path that lies beyond it.
    pub(super) fn look_up<'p>(&mut self, path: &'p [u8]) -> Result<Option<(Node, &'p [u8])>> {
        if !matches!(components(path).next(), Some(b"proc" | b"sys" | b"dev" | b"etc")) {
            return Ok(None);
        }
        let names: Vec<_> = components(path).map(|name| str::from_utf8(name).unwrap_or("?")).collect();
        let link = |target: &str, used| Some((Node::Link(target.into()), used));
        let found = match names[..] {
            ["dev", "fd", ..] => link("/proc/self/fd", 2),
            ["dev", "stdin", ..] => link("/proc/self/fd/0", 2),
            ["dev", "stdout", ..] => link("/proc/self/fd/1", 2),
            ["dev", "stderr", ..] => link("/proc/self/fd/2", 2),
            ["dev", "icount"] => Some((Node::listing(["start", "stop"]), 2)),
            ["dev", "icount", "start" | "stop"] => Some((Node::text(""), 3)),
            ["etc", "mtab"] => link("/proc/self/mounts", 2),
            ["etc", "passwd"] => {
                with_own_entry("/etc/passwd", &format!("{USER_ID}:{GROUP_ID}::/tmp:/bin/sh"))
            }
            ["etc", "group"] => with_own_entry("/etc/group", &format!("{GROUP_ID}:")),
            ["dev" | "etc", ..] => return Ok(None),
            ["proc", "self", ..] => link(&self.pid.to_string(), 2),
            ["proc", "thread-self", ..] => link(&format!("{}/task/{}", self.pid, self.tid), 2),
            ["proc", "mounts"] => link("self/mounts", 2),
            ["proc", id, ref rest @ ..] if id.starts_with(|first: char| first.is_ascii_digit()) => id
                .parse()
                .ok()
                .and_then(|id| self.process_file(id, rest))
                .map(|(node, used)| (node, used + 2)),
            _ => self.machine_file(&names).map(|node| (node, names.len())),
        };
        match found {
            Some((node, used)) => {
                let len: usize = components(path).take(used).map(|name| name.len() + 1).sum();
                Ok(Some((node, &path[len..])))
            }
            None if names[0] == "etc" => Ok(None),
            None => Err(ENOENT),
        }
    }
}

/// The host's list of users or groups with the guest's added, if it lacks one with that id.
fn with_own_entry(path: &str, fields: &str) -> Option<(Node, usize)> {
    let mut list = std::fs::read(path).unwrap_or_default();
    let id = fields.split(':').next()?.as_bytes();
    let has_id = |line: &[u8]| line.split(|&byte| byte == b':').nth(2) == Some(id);
    if list.split(|&byte| byte == b'\n').any(has_id) {
        return None;
    }
    if list.last().is_some_and(|&byte| byte != b'\n') {
        list.push(b'\n');
    }
    list.extend(format!("icount:x:{fields}\n").bytes());
    Some((Node::File(list), 2))
}
