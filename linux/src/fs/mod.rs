//! The guest's view of the file system: the host's files, less all that differs from host to host or from
//! run to run, and a made-up `/proc` and `/sys`.

mod inodes;
mod jit_logs;
mod libraries;
mod listing;
mod locks;
mod machine_files;
mod open;
mod paths;
mod private;
mod process_files;
mod random_names;
mod tree;

pub use inodes::{BLOCK_BYTES, Inode, Inodes, Status};
pub use jit_logs::{JitLogId, JitLogs};
pub use locks::{Lock, LockOwner, Locks};
pub use machine_files::MachineFiles;
pub use open::initial_directory;
pub use paths::{AT_FDCWD, HostPath, Place, View};
pub use private::PrivateNames;
pub use random_names::Creation;
pub use tree::Node;

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

fn file_name(path: &[u8]) -> &[u8] {
    components(path).next_back().unwrap_or_default()
}

/// All before the last name, with its slash.
fn parent(path: &[u8]) -> &[u8] {
    let end = path.iter().rposition(|&byte| byte != b'/').unwrap_or(0);
    &path[..path[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)]
}

/// `path` as an absolute path without `.` or `..`, taking no account of symbolic links.
fn absolute(base: &[u8], path: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(base.len() + path.len() + 1);
    for name in components(if path.starts_with(b"/") { b"" } else { base }).chain(components(path)) {
        match name {
            b"." => {}
            b".." => result.truncate(parent(&result).len().saturating_sub(1)),
            _ => result.extend([b"/", name].into_iter().flatten()),
        }
    }
    if result.is_empty() { b"/".to_vec() } else { result }
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len().max(1)).any(|window| window == part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_made_absolute_by_their_text() {
        for (base, path, expected) in
            [("/a/b", "c", "/a/b/c"), ("/a", "../../b/./c//", "/b/c"), ("/a", "/", "/"), ("/", "x/..", "/")]
        {
            assert_eq!(absolute(base.as_bytes(), path.as_bytes()), expected.as_bytes(), "{base} {path}");
        }
    }

    #[test]
    fn a_parent_keeps_its_slash() {
        for (path, expected) in [("/a/b", "/a/"), ("a/b//", "a/"), ("a", ""), ("/a", "/"), ("", "")] {
            assert_eq!(parent(path.as_bytes()), expected.as_bytes(), "{path}");
        }
    }
}
