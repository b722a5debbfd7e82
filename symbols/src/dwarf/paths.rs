//! The paths of the files that line programs name.

use std::cell::OnceCell;

use gimli::{Dwarf, LineProgramHeader, SectionId};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Reader, load_with_supplement, warn_corrupt};
use crate::elf::{DebugFiles, Elf};
use crate::store::Store;

#[derive(Default)]
pub struct Paths<'a> {
    /// Each with its number in the profile, once it has one.
    paths: IndexMap<String, Option<u32>, FxBuildHasher>,
    /// The strings that a program may have outside `.debug_line_str`.
    strings: OnceCell<Dwarf<Reader<'a>>>,
    /// The folder that each program was compiled in, by its offset. Before DWARF 5 only its unit knows.
    folders: OnceCell<FxHashMap<usize, Vec<u8>>>,
}

impl<'a> Paths<'a> {
    pub fn number(&mut self, file: u32, new_number: impl FnOnce(&str) -> u32) -> u32 {
        let known = self.paths.get_index_mut(file as usize);
        known.map_or(0, |(path, number)| *number.get_or_insert_with(|| new_number(path)))
    }

    fn index_of(&mut self, path: String) -> u32 {
        let entry = self.paths.entry(path);
        let index = entry.index() as u32;
        entry.or_default();
        index
    }

    /// Joins the compiler's folder, the file's folder and its name, but does not normalise, like Cachegrind.
    pub fn add(
        &mut self,
        header: &LineProgramHeader<Reader<'a>>,
        index: u64,
        dwarf: &Dwarf<Reader<'a>>,
        elf: &Elf<'a>,
        files: &DebugFiles<'a>,
    ) -> gimli::Result<u32> {
        let Some(file) = header.file(index) else {
            return Ok(self.index_of(report::UNKNOWN.into()));
        };
        let is_strings = |id| matches!(id, SectionId::DebugLineStr | SectionId::DebugStr);
        let strings =
            || self.strings.get_or_init(|| load_with_supplement(elf, is_strings, files.store, files));
        let text = |value| dwarf.attr_line_string(value).or_else(|_| strings().attr_line_string(value));
        let mut path = text(file.path_name())?.to_string_lossy().into_owned();
        let prepend = |path: &mut String, folder: &[u8]| {
            if !folder.is_empty() && !path.starts_with('/') {
                *path = [String::from_utf8_lossy(folder).trim_end_matches('/'), path].join("/");
            }
        };
        if let Some(folder) = file.directory(header).filter(|_| file.directory_index() != 0) {
            prepend(&mut path, &text(folder)?);
        }
        if let Some(folder) = header.directory(0) {
            prepend(&mut path, &text(folder)?);
        } else if !path.starts_with('/')
            && let Some(folder) = self.folders.get_or_init(|| folders(elf, files)).get(&header.offset().0)
        {
            prepend(&mut path, folder);
        }
        Ok(self.index_of(path))
    }
}

fn folders<'a>(elf: &Elf<'a>, files: &DebugFiles<'a>) -> FxHashMap<usize, Vec<u8>> {
    use SectionId::{DebugAbbrev, DebugInfo, DebugLineStr, DebugStr};
    let scratch = Store::default();
    let wanted = |id| matches!(id, DebugAbbrev | DebugInfo | DebugLineStr | DebugStr);
    let dwarf = load_with_supplement(elf, wanted, &scratch, files);
    let folder_of = |unit| {
        let abbreviations = dwarf.abbreviations(&unit)?;
        let root = unit.entry(&abbreviations, unit.root_offset())?;
        Ok(match (root.attr_value(gimli::DW_AT_stmt_list), root.attr_value(gimli::DW_AT_comp_dir)) {
            (Some(gimli::AttributeValue::DebugLineRef(program)), Some(folder)) => {
                dwarf.attr_line_string(folder).ok().map(|folder| (program.0, folder.to_vec()))
            }
            _ => None,
        })
    };
    let mut folders = FxHashMap::default();
    let mut units = dwarf.units();
    while let Some(unit) = units.next().transpose() {
        match unit.and_then(folder_of) {
            Ok(folder) => folders.extend(folder),
            Err(error) => warn_corrupt(elf, error, files),
        }
    }
    folders
}
