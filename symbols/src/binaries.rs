//! The ELF objects behind a run's mappings. Each is opened once, however many processes map it.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::{Object, ObjectSegment};
use recording::{Backing, MappedFile, Mapping};
use report::text::hex;
use rustc_hash::FxHashMap;

use crate::Search;
use crate::dwarf::{LineTable, Source};
use crate::elf::{DebugFiles, Elf, Functions, Name, Span, mini_debug_info};
use crate::jit::BUILTIN_SYMBOL;
use crate::store::{Store, Warnings};

pub struct Binary<'a> {
    pub elf: Elf<'a>,
    separate_debug: Option<Elf<'a>>,
    has_separate_lines: bool,
    /// The executable segments: their link-time addresses, and where they start in the file.
    segments: Vec<(Range<u64>, u64)>,
    functions: Functions<'a>,
    /// These two are read when first needed.
    lines: Option<LineTable<'a>>,
    builtins: OnceCell<Option<Range<u64>>>,
}

impl<'a> Binary<'a> {
    fn new(elf: Elf<'a>, files: &DebugFiles<'a>) -> Self {
        let is_complete = elf.has_section(".debug_line") && elf.has_section(".symtab");
        let separate_debug = if is_complete { None } else { files.companion(&elf) };
        let mini =
            separate_debug.is_none().then(|| mini_debug_info(&elf, files.store, files.warnings)).flatten();
        let executable = elf.file.segments().filter(|segment| segment.permissions().executable());
        let segments: Vec<(Range<u64>, u64)> = executable
            .map(|segment| (segment.address(), segment.file_range()))
            .map(|(start, (offset, len))| (start..start.saturating_add(len), offset))
            .collect();
        let code: Vec<Range<u64>> = segments.iter().map(|(range, _)| range.clone()).collect();
        let tables: Vec<&Elf> = [&elf].into_iter().chain(&separate_debug).chain(&mini).collect();
        let functions = Functions::new(&elf, &tables, &code);
        let has_separate_lines =
            separate_debug.as_ref().is_some_and(|debug| debug.has_section(".debug_line"));
        Self {
            elf,
            separate_debug,
            has_separate_lines,
            segments,
            functions,
            lines: None,
            builtins: OnceCell::new(),
        }
    }

    /// Where its symbols say that it has V8's builtins.
    pub fn builtins(&self) -> Option<Range<u64>> {
        self.builtins.get_or_init(|| self.functions.symbols.extent_of(BUILTIN_SYMBOL)).clone()
    }

    /// The file that has its DWARF, if any has.
    pub fn debug(&self) -> &Elf<'a> {
        self.separate_debug.as_ref().filter(|_| self.has_separate_lines).unwrap_or(&self.elf)
    }

    /// Whether code that ran may have source lines.
    pub fn has_lines(&self) -> bool {
        self.lines.as_ref().is_some_and(|lines| !lines.is_empty())
    }

    /// The source of the code at `address`, and where that ends. `number` gives a path its number, once.
    pub fn source_at(
        &mut self,
        address: u64,
        files: &DebugFiles<'a>,
        number: impl FnMut(&str) -> u32,
    ) -> (Option<Source>, u64) {
        let debug = self.separate_debug.as_ref().filter(|_| self.has_separate_lines).unwrap_or(&self.elf);
        self.lines.get_or_insert_with(|| LineTable::new(debug, files)).find(address, debug, files, number)
    }

    /// The link-time address of the code at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|(range, start)| {
            range.start.checked_add(offset.checked_sub(*start)?).filter(|address| range.contains(address))
        })
    }

    fn segment_at(&self, address: u64) -> Option<&(Range<u64>, u64)> {
        self.segments.iter().find(|(range, _)| range.contains(&address))
    }

    pub fn function_at(&self, address: u64) -> Option<Span> {
        Some(self.functions.at(&self.elf, &self.segment_at(address)?.0, address))
    }

    pub fn name(&self, span: &Span) -> Name<'a> {
        self.functions.name(&self.elf, span)
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn code_at(&self, address: u64) -> &'a [u8] {
        let code = self.segment_at(address).and_then(|(range, offset)| {
            let rest = self.elf.bytes.get(offset.checked_add(address - range.start)? as usize..)?;
            Some(&rest[..rest.len().min((range.end - address) as usize)])
        });
        code.unwrap_or_default()
    }

    /// Tells this build from another.
    pub fn fingerprint(&self, store: &Store) -> String {
        match self.elf.build_id() {
            Some(id) => hex(&id[..id.len().min(report::BUILD_ID_DIGITS / 2)]),
            None => {
                let mut hasher = crc32fast::Hasher::new();
                for (range, _) in &self.segments {
                    store.read_once(self.code_at(range.start), |code| hasher.update(code));
                }
                format!("{:08x}", hasher.finalize())
            }
        }
    }
}

/// What a mapping holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Part of a binary. A guest address plus `to_offset` is an offset in that binary.
    Binary {
        index: usize,
        to_offset: u64,
    },
    /// A binary that can no longer be read.
    Lost,
    Generated,
}

pub struct Binaries<'a> {
    pub files: DebugFiles<'a>,
    pub list: Vec<Binary<'a>>,
    /// What each file holds at an offset, as if it were mapped whole at address 0.
    known: FxHashMap<(OsString, u64, i64, u64), Contents>,
    /// By path, with that of its archive, and modification time.
    opened: FxHashMap<(OsString, i64), usize>,
}

impl<'a> Binaries<'a> {
    pub fn new(search: &'a Search, store: &'a Store, warnings: &'a Warnings) -> Self {
        let files = DebugFiles::new(search, store, warnings);
        Self { files, list: Vec::new(), known: FxHashMap::default(), opened: FxHashMap::default() }
    }

    /// `executable` is the program that made the mapping.
    pub fn contents_of(&mut self, mapping: &Mapping, executable: &Path) -> Contents {
        let (Backing::File(file), true) = (&mapping.backing, mapping.is_private_file()) else {
            return Contents::Generated;
        };
        let key = (file.path.clone(), file.size, file.modified_ns, mapping.offset);
        let contents = self.known.get(&key).copied().unwrap_or_else(|| {
            let contents = self.open(file, mapping.offset).unwrap_or_else(|error| {
                // JITs map temporary files too, and theirs are no loss.
                let path = Path::new(&file.path);
                if path != executable
                    && !path.file_name().is_some_and(|it| it.to_string_lossy().contains(".so"))
                {
                    return Contents::Generated;
                }
                self.files.warnings.add(path, format_args!("its code has no names: {error}"));
                Contents::Lost
            });
            self.known.insert(key, contents);
            contents
        });
        match contents {
            Contents::Binary { index, to_offset } => Contents::Binary {
                index,
                to_offset: to_offset.wrapping_add(mapping.offset).wrapping_sub(mapping.start),
            },
            other => other,
        }
    }

    fn open(&mut self, file: &MappedFile, offset: u64) -> io::Result<Contents> {
        let now = Path::new(&file.path).metadata()?;
        let modified_ns = now.mtime().wrapping_mul(1_000_000_000).wrapping_add(now.mtime_nsec());
        if (now.size(), modified_ns) != (file.size, file.modified_ns) {
            return Err(io::Error::other("it changed during the run"));
        }
        let (mut path, mut bytes, mut start) =
            (file.path.clone(), self.files.store.map(file.path.as_ref())?, 0);
        if !bytes.starts_with(&object::elf::ELFMAG) {
            let Some((name, range)) = archive_member(bytes, offset) else { return Ok(Contents::Generated) };
            path.push(format!("!/{name}"));
            (bytes, start) = (&bytes[range.clone()], range.start as u64);
        }
        let key = (path, modified_ns);
        let index = match self.opened.get(&key) {
            Some(&index) => index,
            None => {
                let elf = Elf::parse(key.0.as_ref(), bytes).map_err(io::Error::other)?;
                self.list.push(Binary::new(elf, &self.files));
                *self.opened.entry(key).or_insert(self.list.len() - 1)
            }
        };
        Ok(Contents::Binary { index, to_offset: start.wrapping_neg() })
    }
}

/// The name and place of the uncompressed ELF file that a zip archive holds at `offset`.
fn archive_member(bytes: &[u8], offset: u64) -> Option<(String, Range<usize>)> {
    let archive = rawzip::ZipArchive::from_slice(bytes).ok()?;
    let mut records = archive.entries();
    while let Some(record) = records.next_entry().ok()? {
        let Ok(entry) = archive.get_entry(record.wayfinder()) else { continue };
        let (start, end) = entry.compressed_data_range();
        if (start..end).contains(&offset) && entry.data().starts_with(&object::elf::ELFMAG) {
            return Some((
                String::from_utf8_lossy(record.file_path().as_ref()).into(),
                start as usize..end as usize,
            ));
        }
    }
    None
}

/// Visits each piece of a function in `mapping`, in order: its guest addresses, its entry's, and its name.
pub fn functions_in(mapping: &Mapping, search: &Search, mut visit: impl FnMut(Range<u64>, u64, Name)) {
    let (store, warnings) = (Store::default(), Warnings::default());
    let mut binaries = Binaries::new(search, &store, &warnings);
    let Contents::Binary { index, to_offset } = binaries.contents_of(mapping, Path::new("")) else { return };
    let binary = &binaries.list[index];
    for (segment, offset) in &binary.segments {
        let to_guest =
            |address: u64| address.wrapping_add(offset.wrapping_sub(segment.start).wrapping_sub(to_offset));
        let mut address = segment.start;
        while let Some(span) = binary.function_at(address).filter(|_| address < segment.end) {
            let range = to_guest(address)..to_guest(span.until);
            if (mapping.start..mapping.start + mapping.len).contains(&range.start) {
                visit(range, to_guest(span.range.start), binary.name(&span));
            }
            address = span.until;
        }
    }
}
