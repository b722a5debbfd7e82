//! Source lines and inlined calls from DWARF.

mod inlined;
mod lines;
mod paths;

use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
pub use inlined::inlined_frames;
pub use lines::{LineTable, Source};

use crate::elf::{DebugFiles, Elf};
use crate::store::Store;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Unpacking sections is most of the cost of DWARF, so each reader names those that it needs.
fn load<'s, 'a: 's>(
    elf: &Elf<'a>,
    name_of: impl Fn(SectionId) -> Option<&'static str>,
    scratch: &'s Store,
    files: &DebugFiles,
) -> Dwarf<Reader<'s>> {
    let section = |id| {
        let bytes = name_of(id).map_or(&[][..], |name| elf.section(name, scratch, files.warnings));
        Ok::<_, std::convert::Infallible>(Reader::new(bytes, LittleEndian))
    };
    let Ok(dwarf) = Dwarf::load(section);
    dwarf
}

/// The `wanted` sections of `elf` and of its `dwz` supplement.
fn load_with_supplement<'s, 'a: 's>(
    elf: &Elf<'a>,
    wanted: impl Fn(SectionId) -> bool,
    scratch: &'s Store,
    files: &DebugFiles<'a>,
) -> Dwarf<Reader<'s>> {
    let name_of = |id: SectionId| wanted(id).then(|| id.name());
    let mut dwarf = load(elf, name_of, scratch, files);
    if let Some(supplement) = files.supplement(elf) {
        dwarf.set_sup(load(&supplement, name_of, scratch, files));
    }
    dwarf
}

fn warn_corrupt(elf: &Elf, error: gimli::Error, files: &DebugFiles) {
    files
        .warnings
        .add(&elf.path, format_args!("its DWARF is corrupt, so some source lines are missing: {error}"));
}
