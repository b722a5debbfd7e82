//! Finds the files that hold a binary's debug information, and refuses those of another build.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};
use report::text::hex;

use super::Elf;
use crate::Search;
use crate::store::{Store, Warnings};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct DebugFiles<'a> {
    search: &'a Search,
    pub store: &'a Store,
    pub warnings: &'a Warnings,
    /// Every ELF file under the user's folders, by build id.
    index: OnceCell<BTreeMap<Vec<u8>, Vec<PathBuf>>>,
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `path` as seen inside `root`.
fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl<'a> DebugFiles<'a> {
    pub fn new(search: &'a Search, store: &'a Store, warnings: &'a Warnings) -> Self {
        Self { search, store, warnings, index: OnceCell::new() }
    }

    /// The separate debug file or unstripped copy of `binary`.
    pub fn companion(&self, binary: &Elf) -> Option<Elf<'a>> {
        let link = binary.file.gnu_debuglink().ok().flatten();
        let folder = binary.path.parent()?;
        let in_sysroot = self.search.sysroot.as_ref().and_then(|root| folder.strip_prefix(root).ok());
        let mut candidates = binary.build_id().map(|id| self.by_build_id(id)).unwrap_or_default();
        if let Some((name, _)) = link {
            let mirrors = self.folders().map(|root| under(&root, in_sysroot.unwrap_or(folder)));
            let folders = [folder.into(), folder.join(".debug")].into_iter().chain(mirrors);
            candidates
                .extend(folders.chain(self.search.debug_dirs.clone()).map(|dir| dir.join(path_of(name))));
        }
        for dir in &self.search.debug_dirs {
            for copy in [dir.join(binary.path.file_name()?), under(dir, &binary.path)] {
                candidates.extend([with_suffix(&copy, ".debug"), copy]);
            }
        }
        candidates.retain(|candidate| *candidate != binary.path);

        let accept = |candidate: Elf<'a>| {
            let text = |elf: &Elf| Some(crc32fast::hash(elf.file.section_by_name(".text")?.data().ok()?));
            let mismatch = match (binary.build_id(), candidate.build_id()) {
                (Some(wanted), Some(found)) if wanted == found => None,
                (Some(wanted), Some(found)) => {
                    Some(format!("its build id is {}, not {}", hex(found), hex(wanted)))
                }
                _ if link.is_some_and(|(_, checksum)| checksum == crc32fast::hash(candidate.bytes)) => None,
                _ if candidate.has_section(".text") && text(&candidate) == text(binary) => None,
                _ => Some("it is from another build".into()),
            };
            if let Some(mismatch) = mismatch {
                self.warnings
                    .add(&candidate.path, format_args!("not used for {}: {mismatch}", binary.path.display()));
                return None;
            }
            (candidate.has_section(".debug_line") || candidate.has_section(".symtab")).then_some(candidate)
        };
        // Of a copy that keeps only its symbols and one that keeps everything, take the second.
        let mut symbols_only = None;
        for found in candidates.iter().filter_map(|path| self.open(path)).filter_map(accept) {
            if found.has_section(".debug_line") {
                return Some(found);
            }
            symbols_only.get_or_insert(found);
        }
        symbols_only
    }

    /// The file in which `dwz` put what `debug` shares with others.
    pub fn supplement(&self, debug: &Elf) -> Option<Elf<'a>> {
        let (name, id) = debug.file.gnu_debugaltlink().ok().flatten().or_else(|| standard_link(debug))?;
        let name = path_of(name);
        let real_path = debug.path.canonicalize().unwrap_or_else(|_| debug.path.clone());
        let mut candidates = vec![real_path.parent()?.join(name)];
        candidates.extend(self.search.sysroot.iter().map(|root| under(root, name)));
        candidates.extend(self.by_build_id(id));
        for dir in &self.search.debug_dirs {
            candidates.extend([
                under(dir, name.strip_prefix(SYSTEM_FOLDER).unwrap_or(name)),
                dir.join(name.file_name()?),
            ]);
        }
        let matches = |elf: &Elf| elf.build_id().or_else(|| Some(standard_link(elf)?.1)) == Some(id);
        let found = candidates.iter().filter_map(|path| self.open(path)).find(matches);
        if found.is_none() {
            let problem = format!("its supplement {} with build id {} is missing", name.display(), hex(id));
            self.warnings.add(&debug.path, problem);
        }
        found
    }

    /// The files that may be the split DWARF object or package that the compiler called `name`.
    pub fn split_files(&self, binary: &Path, name: &Path) -> impl Iterator<Item = Elf<'a>> {
        let folders = binary.parent().into_iter().chain(self.search.debug_dirs.iter().map(PathBuf::as_path));
        let moved = folders.filter_map(|folder| Some(folder.join(name.file_name()?)));
        let candidates: Vec<PathBuf> = [name.to_owned()].into_iter().chain(moved).collect();
        candidates.into_iter().filter_map(|path| self.open(&path))
    }

    pub fn package(&self, binary: &Path) -> Option<Elf<'a>> {
        self.split_files(binary, &with_suffix(binary, ".dwp")).next()
    }

    fn open(&self, path: &Path) -> Option<Elf<'a>> {
        let parsed = Elf::parse(path, self.store.map(path).ok()?);
        parsed
            .inspect_err(|error| self.warnings.add(path, format_args!("not a usable debug file: {error}")))
            .ok()
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let in_sysroot = self.search.sysroot.iter().map(|root| under(root, SYSTEM_FOLDER.as_ref()));
        self.search.debug_dirs.iter().cloned().chain(in_sysroot).chain([SYSTEM_FOLDER.into()])
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<PathBuf> {
        let (first, rest) = id.split_at(id.len().min(1));
        let name = format!(".build-id/{}/{}.debug", hex(first), hex(rest));
        let index = self.index.get_or_init(|| index_by_build_id(&self.search.debug_dirs));
        index
            .get(id)
            .into_iter()
            .flatten()
            .cloned()
            .chain(self.folders().map(|root| root.join(&name)))
            .collect()
    }
}

/// The name and checksum in DWARF 5's `.debug_sup`, which follow a version and a flag.
fn standard_link<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let fields = elf.file.section_by_name(".debug_sup")?.data().ok()?.get(3..)?;
    let (name, rest) = fields.split_at(memchr::memchr(0, fields)?);
    Some((name, rest.get(2..2 + usize::from(*rest.get(1)?))?))
}

fn index_by_build_id(roots: &[PathBuf]) -> BTreeMap<Vec<u8>, Vec<PathBuf>> {
    let mut index: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let entries = roots.iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name()).flatten();
    for entry in entries {
        let store = Store::default();
        let elf = store.map(entry.path()).ok().and_then(|bytes| Elf::parse(entry.path(), bytes).ok());
        if let Some(id) = elf.and_then(|elf| elf.build_id()) {
            index.entry(id.to_vec()).or_default().push(entry.into_path());
        }
    }
    index
}
