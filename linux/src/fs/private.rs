//! Keeps runs apart that make up the same file names.
//!
//! Every run has the same pids and the same randomness, so runs side by side would meet in `perf-PID.map`
//! or in the names from `mkstemp`, and a later run would find an earlier one's leftovers. Such a name is
//! private: on the host it carries a suffix of this run's own, until the run ends.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{components, contains, file_name, jit_logs, parent};
use crate::Config;
use crate::process::{Executed, Process, Table};

const MARK: &[u8] = b".icount-";
const SUFFIX_BYTES: usize = MARK.len() + 16;
const NAME_MAX: usize = 255;
const JVM_STATISTICS: &[u8] = b"hsperfdata_";
/// How many random characters a temporary name has at least.
const RANDOM_BYTES: usize = 6;

/// How a new name is made.
#[derive(Clone, Copy, Debug)]
pub enum Creation {
    /// By `O_EXCL`, with this mode.
    ExclusiveFile(u32),
    Directory(u32),
    Other,
}

pub struct PrivateNames {
    suffix: Vec<u8>,
    /// Each is private in every directory.
    names: BTreeSet<Vec<u8>>,
    /// The entries with private names that have been made, as the guest's absolute paths.
    entries: BTreeSet<Vec<u8>>,
    /// Absolute, each with a final slash.
    temporary_directories: Vec<Vec<u8>>,
    /// A name that the user has mentioned is not made up, whatever it looks like.
    mentioned: Vec<u8>,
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
            names: BTreeSet::new(),
            entries: BTreeSet::new(),
            temporary_directories: directories
                .map(|path| [&super::absolute(b"/", path)[..], b"/"].concat())
                .collect(),
            mentioned: mentioned.join(OsStr::new("\0")).into_encoded_bytes(),
        }
    }

    /// Makes a name in a temporary directory private as soon as it is looked for, if it holds a pid.
    pub fn consider_lookup(&mut self, absolute: &[u8], processes: &Table<Process>) {
        let rests =
            self.temporary_directories.iter().filter_map(|directory| absolute.strip_prefix(&directory[..]));
        let mut names = rests.filter_map(|rest| components(rest).next());
        if let Some(name) = names.find(|name| name.starts_with(JVM_STATISTICS) || holds_pid(name, processes))
        {
            self.claim(name);
        }
    }

    /// Makes the name of a new entry private if it holds a pid or looks random.
    pub fn consider_creation(
        &mut self,
        absolute: &[u8],
        creation: Creation,
        processes: &Table<Process>,
        by: &Executed,
    ) {
        let name = file_name(absolute);
        let in_temporary = self.temporary_directories.iter().any(|directory| directory == parent(absolute));
        let was_told =
            || by.arguments.iter().chain(&by.environment).any(|text| contains(text.as_bytes(), name));
        if (holds_pid(name, processes) || looks_random(name, creation, in_temporary)) && !was_told() {
            self.claim(name);
        }
    }

    fn claim(&mut self, name: &[u8]) {
        if !self.names.contains(name)
            && name.len() + SUFFIX_BYTES <= NAME_MAX
            && !contains(&self.mentioned, name)
        {
            self.names.insert(name.to_vec());
        }
    }

    pub fn note_entry(&mut self, absolute: &[u8]) {
        if self.names.contains(file_name(absolute)) {
            self.entries.insert(absolute.to_vec());
        }
    }

    /// Follows the entries below a directory that has been renamed.
    pub fn note_rename(&mut self, from: &[u8], to: &[u8]) {
        let below = [from, b"/"].concat()..[from, b"0"].concat();
        let moved: Vec<_> = self.entries.extract_if(below, |_| true).collect();
        self.entries.extend(moved.into_iter().map(|path| [to, &path[from.len()..]].concat()));
    }

    pub fn to_host(&self, path: &[u8]) -> Vec<u8> {
        let mut result = Vec::with_capacity(path.len() + 1);
        for name in path.split(|&byte| byte == b'/') {
            result.extend_from_slice(name);
            if self.names.contains(name) {
                result.extend_from_slice(&self.suffix);
            }
            result.push(b'/');
        }
        result.pop();
        result
    }

    pub fn to_guest(&self, path: &[u8]) -> Vec<u8> {
        let mut result = path.to_vec();
        while let Some(at) = result.windows(SUFFIX_BYTES).position(|window| window == self.suffix) {
            result.drain(at..at + SUFFIX_BYTES);
        }
        result
    }

    /// What the guest sees of a directory entry: nothing, if it is another run's.
    pub fn listed_as<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        let is_foreign = name.last_chunk::<SUFFIX_BYTES>().is_some_and(|tail| tail.starts_with(MARK));
        name.strip_suffix(&self.suffix[..]).or((!is_foreign && !self.names.contains(name)).then_some(name))
    }

    /// Gives what is left the names that the guest knew it by. Failures leave an entry under its host name.
    pub fn publish(&self) {
        // In reverse, what is inside a directory comes before it.
        for path in self.entries.iter().rev() {
            let (name, private) = (file_name(path), self.to_host(path));
            let public = &private[..private.len() - SUFFIX_BYTES];
            if name.starts_with(JVM_STATISTICS) {
                let _ = std::fs::remove_dir_all(OsStr::from_bytes(&private));
            } else if jit_logs::described_pid(name).is_some() {
                let _ = rustix::fs::unlink(&private[..]);
            } else {
                // An earlier run's leftover keeps its name and its contents.
                let numbered = (1..).map(|number| [public, format!(".{number}").as_bytes()].concat());
                let rename = |to: Vec<u8>| match renameat_with(
                    CWD,
                    &private[..],
                    CWD,
                    &to[..],
                    RenameFlags::NOREPLACE,
                ) {
                    Err(rustix::io::Errno::INVAL) if rustix::fs::lstat(&to[..]).is_ok() => {
                        Err(rustix::io::Errno::EXIST)
                    }
                    Err(rustix::io::Errno::INVAL) => rustix::fs::rename(&private[..], &to[..]),
                    result => result,
                };
                [public.to_vec()]
                    .into_iter()
                    .chain(numbered)
                    .map(rename)
                    .find(|&result| result != Err(rustix::io::Errno::EXIST));
            }
        }
    }
}

fn holds_pid(name: &[u8], processes: &Table<Process>) -> bool {
    let mut numbers = name
        .split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok());
    numbers.any(|number| processes.get(number).is_some())
}

/// Whether this is how `mkstemp`, `mkdtemp` or one of their kind makes a file.
fn looks_random(name: &[u8], creation: Creation, in_temporary: bool) -> bool {
    let words = || {
        name.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
            .filter(|word| word.len() >= RANDOM_BYTES)
    };
    let is_scrambled =
        words().any(|word| word[1..].iter().any(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()));
    let has_long_number =
        name.split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() > 2 * RANDOM_BYTES + 2);
    let starts = |prefixes: &[&str]| {
        let is_followed =
            |rest: &[u8]| rest.len() >= RANDOM_BYTES && rest[..RANDOM_BYTES].iter().all(|&byte| byte != b'-');
        prefixes.iter().any(|prefix| name.strip_prefix(prefix.as_bytes()).is_some_and(is_followed))
    };
    match creation {
        _ if name.to_ascii_lowercase().ends_with(b"lock") || name.ends_with(b".pid") => false,
        Creation::ExclusiveFile(0o600) => words().next().is_some(),
        Creation::Directory(0o700) => starts(&["tmp", ".tmp"]) || in_temporary && is_scrambled,
        Creation::ExclusiveFile(_) => in_temporary && is_scrambled || starts(&[".tmp"]) || has_long_number,
        Creation::Directory(_) => starts(&[".tmp", "rustc", "rmeta"]) && name.len() <= 5 + RANDOM_BYTES,
        Creation::Other => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Creation::{Directory, ExclusiveFile};
    use super::looks_random;

    #[test]
    fn the_names_of_temporary_files_look_random() {
        for (name, creation, in_temporary) in [
            ("ccqwerty.s", ExclusiveFile(0o600), true),
            ("sedAb3xYz", ExclusiveFile(0o600), false),
            ("tmpabcdefgh", Directory(0o700), false),
            ("go-build1234567", Directory(0o700), true),
            ("rustcAb3xYz", Directory(0o777), false),
            ("data8203948571029384756.tmp", ExclusiveFile(0o666), true),
        ] {
            assert!(looks_random(name.as_bytes(), creation, in_temporary), "{name}");
        }
    }

    #[test]
    fn chosen_names_do_not() {
        for (name, creation, in_temporary) in [
            (".config", Directory(0o700), false),
            ("JetBrains", Directory(0o700), false),
            ("results2024", Directory(0o777), true),
            ("database.lock", ExclusiveFile(0o600), true),
            ("output.txt", ExclusiveFile(0o666), true),
            ("rustc-perf", Directory(0o777), false),
        ] {
            assert!(!looks_random(name.as_bytes(), creation, in_temporary), "{name}");
        }
    }
}
