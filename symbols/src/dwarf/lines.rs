//! Finds the source lines of many addresses in one pass over `.debug_line`.
//!
//! Nothing is kept of the rows that no address wants. DWARF 5 needs no other large section for this, which
//! matters because distributions compress theirs, and `.debug_info` is by far the largest.

use std::cell::LazyCell;
use std::ops::Range;

use gimli::{
    DebugLineOffset, Dwarf, IncompleteLineProgram, LineProgramHeader, Reader as _, Section, SectionId,
};
use object::Object;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::{Reader, load, load_with_supplement, warn_corrupt};
use crate::elf::{DebugFiles, Elf};
use crate::store::Store;

/// The rows for one address. Files are indexes into [`SourceLines::files`].
#[derive(Clone, Copy)]
pub struct Located {
    pub file: u32,
    pub line: u32,
    /// An address may have several rows, of which the last holds. At a function's entry the first is the
    /// function's own, even if its first instruction was inlined from elsewhere.
    pub first_file: u32,
}

#[derive(Default)]
pub struct SourceLines {
    pub files: Vec<String>,
    /// One for each address asked for.
    pub found: Vec<Option<Located>>,
}

/// `addresses` are sorted.
pub fn source_lines<'a>(elf: &Elf<'a>, addresses: &[u64], files: &DebugFiles<'a>) -> SourceLines {
    let scratch = Store::default();
    let name_of =
        |id: SectionId| matches!(id, SectionId::DebugLine | SectionId::DebugLineStr).then(|| id.name());
    let dwarf = load(elf, name_of, &scratch, files);
    let units = LazyCell::new(|| Units::read(elf, &scratch, files));

    let mut lines = SourceLines { files: Vec::new(), found: vec![None; addresses.len()] };
    for program in programs(elf, &dwarf) {
        let outcome = program.and_then(|program| {
            let (header, hits) = run_program(program, addresses)?;
            let mut known: FxHashMap<u64, u32> = FxHashMap::default();
            let mut file = |index: u64| -> gimli::Result<u32> {
                if let Some(&file) = known.get(&index) {
                    return Ok(file);
                }
                lines.files.push(file_path(&header, index, &dwarf, &|| &units)?);
                Ok(*known.entry(index).or_insert(lines.files.len() as u32 - 1))
            };
            for hit in hits {
                let (last, first) = (file(hit.row.file)?, file(hit.row.first_file)?);
                for index in hit.addresses {
                    let first_file = if addresses[index] == hit.row.address { first } else { last };
                    lines.found[index].get_or_insert(Located { file: last, line: hit.row.line, first_file });
                }
            }
            Ok(())
        });
        outcome.unwrap_or_else(|error| warn_corrupt(elf, error, files));
    }
    lines
}

/// The addresses that have lines, in order.
pub fn covered_by_lines(elf: &Elf, files: &DebugFiles) -> Vec<Range<u64>> {
    let scratch = Store::default();
    let dwarf = load(elf, |id| (id == SectionId::DebugLine).then(|| id.name()), &scratch, files);
    let programs = programs(elf, &dwarf).filter_map(|program| program.and_then(|it| it.sequences()).ok());
    let sequences =
        programs.flat_map(|(_, sequences)| sequences).filter(|it| 0 < it.start && it.start < it.end);
    sequences.map(|sequence| sequence.start..sequence.end).collect::<RangeSet<u64>>().into_iter().collect()
}

/// A broken program spoils only itself, as long as its length leads to the next.
fn programs<'s>(
    elf: &Elf,
    dwarf: &Dwarf<Reader<'s>>,
) -> impl Iterator<Item = gimli::Result<IncompleteLineProgram<Reader<'s>>>> {
    let address_size = if elf.file.is_64() { 8 } else { 4 };
    let mut rest = Some(*dwarf.debug_line.reader());
    std::iter::from_fn(move || {
        let mut next = rest.take().filter(|rest| !rest.is_empty())?;
        let offset = DebugLineOffset(next.offset_from(*dwarf.debug_line.reader()));
        let skipped = next.read_initial_length().and_then(|(len, _)| next.skip(len));
        rest = skipped.is_ok().then_some(next);
        Some(skipped.and_then(|()| dwarf.debug_line.program(offset, address_size, None, None)))
    })
}

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    file: u64,
    first_file: u64,
    line: u32,
}

struct Hit {
    row: Row,
    /// Indexes of the addresses that the row covers.
    addresses: Range<usize>,
}

fn run_program<'s>(
    program: IncompleteLineProgram<Reader<'s>>,
    addresses: &[u64],
) -> gimli::Result<(LineProgramHeader<Reader<'s>>, Vec<Hit>)> {
    let mut hits = Vec::new();
    let mut rows = program.rows();
    let mut previous: Option<Row> = None;
    let mut next = 0;
    while let Some((_, row)) = rows.next_row()? {
        let (address, file) = (row.address(), row.file_index());
        let mut first_file = file;
        match previous {
            // Linkers move the sequences of discarded functions to 0, where they may overlap real code.
            None if address == 0 => next = addresses.len(),
            None => next = addresses.partition_point(|&wanted| wanted < address),
            Some(previous) if previous.address == address => first_file = previous.first_file,
            Some(previous) => {
                let covered = addresses[next..].iter().take_while(|&&wanted| wanted < address).count();
                if covered > 0 {
                    hits.push(Hit { row: previous, addresses: next..next + covered });
                    next += covered;
                }
            }
        }
        let line = row.line().and_then(|line| u32::try_from(line.get()).ok()).unwrap_or(0);
        previous = (!row.end_sequence()).then_some(Row { address, file, first_file, line });
    }
    Ok((rows.header().clone(), hits))
}

/// What line programs before DWARF 5 leave to their units.
struct Units<'s> {
    dwarf: Dwarf<Reader<'s>>,
    /// The folder that each was compiled in, by the offset of its line program.
    folders: FxHashMap<usize, Reader<'s>>,
}

impl<'s> Units<'s> {
    fn read<'a: 's>(elf: &Elf<'a>, scratch: &'s Store, files: &DebugFiles<'a>) -> Self {
        use SectionId::{DebugAbbrev, DebugInfo, DebugLineStr, DebugStr};
        let wanted = |id| matches!(id, DebugAbbrev | DebugInfo | DebugLineStr | DebugStr);
        let dwarf = load_with_supplement(elf, wanted, scratch, files);
        let folder_of = |unit: gimli::UnitHeader<Reader<'s>>| {
            let abbreviations = dwarf.abbreviations(&unit)?;
            let root = unit.entry(&abbreviations, unit.root_offset())?;
            Ok(match (root.attr_value(gimli::DW_AT_stmt_list), root.attr_value(gimli::DW_AT_comp_dir)) {
                (Some(gimli::AttributeValue::DebugLineRef(program)), Some(folder)) => {
                    dwarf.attr_line_string(folder).ok().map(|folder| (program.0, folder))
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
        Self { dwarf, folders }
    }
}

/// The compiler's folder, the file's folder and its name, joined but not normalised, as Cachegrind does.
fn file_path<'u, 's: 'u>(
    header: &LineProgramHeader<Reader<'s>>,
    index: u64,
    dwarf: &Dwarf<Reader<'s>>,
    units: &dyn Fn() -> &'u Units<'s>,
) -> gimli::Result<String> {
    let text = |value| dwarf.attr_line_string(value).or_else(|_| units().dwarf.attr_line_string(value));
    let Some(file) = header.file(index) else { return Ok(report::UNKNOWN.into()) };
    let mut path = text(file.path_name())?.to_string_lossy().into_owned();
    let prepend = |path: &mut String, folder: Reader| {
        if !folder.is_empty() && !path.starts_with('/') {
            *path = format!("{}/{path}", folder.to_string_lossy().trim_end_matches('/'));
        }
    };
    if let Some(folder) = file.directory(header).filter(|_| file.directory_index() != 0) {
        prepend(&mut path, text(folder)?);
    }
    if let Some(folder) = header.directory(0) {
        prepend(&mut path, text(folder)?);
    } else if !path.starts_with('/')
        && let Some(&folder) = units().folders.get(&header.offset().0)
    {
        prepend(&mut path, folder);
    }
    Ok(path)
}
