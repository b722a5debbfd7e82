//! Keeps runs apart that make up the same file names.
//!
//! Every run has the same pids and the same randomness, so runs side by side would meet in `perf-PID.map`
//! or in the names from `mkstemp`, and a later run would find an earlier one's leftovers. Such a name is
//! private in its directory: on the host it carries a suffix of this run's own, until the run ends.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, statat};
use rustix::io::Errno;

use super::random_names::looks_random;
use super::{Creation, components, contains, file_name, jit_logs, parent};
use crate::process::{Executed, Process, Table};
use crate::{Config, host};

const MARK: &[u8] = b".icount-";
const SUFFIX_BYTES: usize = MARK.len() + 16;
const NAME_MAX: usize = 255;
const JVM_STATISTICS: &[u8] = b"hsperfdata_";

/// The host's device and inode.
type Identity = (u64, u64);

pub struct PrivateNames {
    suffix: Vec<u8>,
    /// The directories that have private names.
    directories: BTreeMap<Identity, (OwnedFd, BTreeSet<Vec<u8>>)>,
    /// The names that are private anywhere, which few in a path are.
    names: FxHashSet<Vec<u8>>,
    /// Absolute, each with a final slash.
    temporary_directories: Vec<Vec<u8>>,
    /// A name that the user has mentioned is not made up, whatever it looks like.
    mentioned: Vec<u8>,
    /// Where the run began, and so where earlier ones have left their profiles.
    first_directory: Vec<u8>,
}

impl PrivateNames {
    pub fn new(config: &Config) -> Self {
        let own = config.environment.iter().find_map(|variable| variable.as_bytes().strip_prefix(b"TMPDIR="));
        let directories = [&b"/tmp"[..], b"/var/tmp", b"/dev/shm"].into_iter().chain(own);
        let cwd = std::env::current_dir().unwrap_or_default().into_os_string();
        let mentioned: Vec<_> =
            config.command.iter().chain(&config.environment).chain([&cwd]).cloned().collect();
        Self {
            suffix: [MARK, format!("{:016x}", RandomState::new().hash_one(0)).as_bytes()].concat(),
            directories: BTreeMap::new(),
            names: FxHashSet::default(),
            temporary_directories: directories
                .map(|path| [&super::absolute(b"/", path)[..], b"/"].concat())
                .collect(),
            mentioned: mentioned.join(OsStr::new("\0")).into_encoded_bytes(),
            first_directory: cwd.into_encoded_bytes(),
        }
    }

    /// Makes a name in a temporary directory private as soon as it is looked for, if it holds a pid.
    pub fn consider_lookup(&mut self, absolute: &[u8], processes: &Table<Process>) {
        let found = self.temporary_directories.iter().find_map(|directory| {
            let name = components(absolute.strip_prefix(&directory[..])?).next()?;
            (name.starts_with(JVM_STATISTICS) || holds_pid(name, processes))
                .then_some((directory.len(), name))
        });
        if let Some((len, name)) = found {
            self.claim(CWD, &absolute[..len], name);
        }
    }

    /// Makes the name of a new entry private if it holds a pid or looks random. `path` starts from `base`.
    pub fn consider_creation(
        &mut self,
        (base, path): (BorrowedFd, &[u8]),
        absolute: &[u8],
        creation: Creation,
        processes: &Table<Process>,
        by: &Executed,
    ) {
        let name = file_name(path);
        let in_temporary = self.temporary_directories.iter().any(|directory| directory == parent(absolute));
        let is_taken = || statat(base, self.to_host(base, path), AtFlags::SYMLINK_NOFOLLOW).is_ok();
        let was_told =
            || by.arguments.iter().chain(&by.environment).any(|text| contains(text.as_bytes(), name));
        let is_random = |is_taken| looks_random(name, creation, in_temporary, is_taken);
        if holds_pid(name, processes) && (jit_logs::described_pid(name).is_some() || !is_taken())
            || is_random(false) && is_random(is_taken()) && !was_told()
        {
            self.claim(base, parent(path), name);
        }
    }

    fn claim(&mut self, base: BorrowedFd, directory: &[u8], name: &[u8]) {
        if name.len() + SUFFIX_BYTES > NAME_MAX || contains(&self.mentioned, name) {
            return;
        }
        let path = [&self.to_host(base, directory)[..], b"."].concat();
        // If there is no such directory, the guest's own call is about to fail.
        let Ok(fd) = rustix::fs::openat(base, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
            return;
        };
        let Some(identity) = identity(fd.as_fd(), b"") else { return };
        if !self.directories.contains_key(&identity) && self.directories.len().is_power_of_two() {
            self.directories.retain(|_, (fd, _)| rustix::fs::fstat(fd).is_ok_and(|stat| stat.st_nlink > 0));
        }
        self.directories.entry(identity).or_insert((fd, BTreeSet::new())).1.insert(name.to_vec());
        self.names.insert(name.to_vec());
    }

    /// `directory` is a path on the host, from `base`.
    fn is_private(&self, base: BorrowedFd, directory: &[u8], name: &[u8]) -> bool {
        let names_there = || self.directories.get(&identity(base, directory)?);
        self.names.contains(name) && names_there().is_some_and(|(_, names)| names.contains(name))
    }

    pub fn to_host(&self, base: BorrowedFd, path: &[u8]) -> Vec<u8> {
        self.continue_on_host(base, b"", path)
    }

    /// The same for a path that starts from the host's `directory`, as the target of a link there does.
    pub fn continue_on_host(&self, base: BorrowedFd, directory: &[u8], path: &[u8]) -> Vec<u8> {
        let directory = if path.starts_with(b"/") { b"" } else { directory };
        let mut result = Vec::with_capacity(directory.len() + path.len() + 1);
        result.extend_from_slice(directory);
        for name in path.split(|&byte| byte == b'/') {
            let suffix = if self.is_private(base, &result, name) { &self.suffix[..] } else { b"" };
            result.extend([name, suffix, b"/"].into_iter().flatten());
        }
        result.pop();
        result.drain(..directory.len());
        result
    }

    pub fn to_guest(&self, path: &[u8]) -> Vec<u8> {
        let mut result = path.to_vec();
        while let Some(at) = result.windows(SUFFIX_BYTES).position(|window| window == self.suffix) {
            result.drain(at..at + SUFFIX_BYTES);
        }
        result
    }

    /// What the guest sees of an entry of the directory at `path`: nothing, if it is another run's.
    pub fn listed_as<'a>(&self, directory: BorrowedFd, path: &[u8], name: &'a [u8]) -> Option<&'a [u8]> {
        let is_hidden = || {
            name.starts_with(MARK)
                || name.last_chunk::<SUFFIX_BYTES>().is_some_and(|tail| tail.starts_with(MARK))
                || path == self.first_directory && is_default_profile(name)
                || self.is_private(directory, b"", name)
        };
        name.strip_suffix(&self.suffix[..]).or_else(|| (!is_hidden()).then_some(name))
    }

    /// Gives what is left the names that the guest knew it by. Failures leave an entry under its host name.
    pub fn publish(&self) {
        for (directory, names) in self.directories.values() {
            for name in names {
                let private = [&name[..], &self.suffix].concat();
                if name.starts_with(JVM_STATISTICS) {
                    let path = [host::path_of(directory.as_fd()).as_bytes(), b"/", &private].concat();
                    let _ = std::fs::remove_dir_all(OsStr::from_bytes(&path));
                } else if jit_logs::described_pid(name).is_some() {
                    let _ = rustix::fs::unlinkat(directory, private, AtFlags::empty());
                } else {
                    // An earlier run's leftover keeps its name and its contents.
                    let numbered = (1..).map(|number| [name, format!(".{number}").as_bytes()].concat());
                    let mut candidates = [name.clone()].into_iter().chain(numbered);
                    candidates
                        .find(|public| rename_if_free(directory, &private, public) != Err(Errno::EXIST));
                }
            }
        }
    }
}

fn identity(base: BorrowedFd, directory: &[u8]) -> Option<Identity> {
    statat(base, directory, AtFlags::EMPTY_PATH).ok().map(|stat| (stat.st_dev, stat.st_ino))
}

fn rename_if_free(directory: &OwnedFd, from: &[u8], to: &[u8]) -> Result<(), Errno> {
    match rustix::fs::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE) {
        // Some file systems cannot do that in one step.
        Err(Errno::INVAL) if statat(directory, to, AtFlags::SYMLINK_NOFOLLOW).is_ok() => Err(Errno::EXIST),
        Err(Errno::INVAL) => rustix::fs::renameat(directory, from, directory, to),
        result => result,
    }
}

/// Whether this is what icount calls a profile unless told otherwise.
fn is_default_profile(name: &[u8]) -> bool {
    let pid = name.strip_prefix(b"cachegrind.out.").or_else(|| name.strip_prefix(b"callgrind.out."));
    pid.is_some_and(|pid| pid.iter().all(u8::is_ascii_digit))
}

fn holds_pid(name: &[u8], processes: &Table<Process>) -> bool {
    let mut numbers = name
        .split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok());
    numbers.any(|number| processes.get(number).is_some())
}
