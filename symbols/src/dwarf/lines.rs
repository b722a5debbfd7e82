//! Finds the source lines of the addresses that ran, reading only the line programs that cover them.
//!
//! DWARF 5 needs no large section but `.debug_line` for this, which matters because distributions compress
//! theirs, and `.debug_info` is by far the largest.

use std::ops::Range;

use gimli::{DebugLineOffset, Dwarf, IncompleteLineProgram, Reader as _, Section, SectionId};
use memchr::memmem::Finder;
use object::Object;
use rustc_hash::FxHashMap;

use super::paths::Paths;
use super::{Reader, load, warn_corrupt};
use crate::elf::{DebugFiles, Elf};

/// `DW_LNE_set_address` with an operand of eight bytes. Other opcodes may read like this, but the operand
/// of one in code ends in a run of zeros that they never have.
const SET_ADDRESS: [u8; 3] = [0, 9, 2];

/// Where some code comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    pub file: u32,
    pub line: u32,
    /// An address may have several rows, of which the last holds. At a function's entry the first is the
    /// function's own, even if its first instruction was inlined from elsewhere.
    pub first_file: u32,
}

/// Holds from an offset in its sequence up to the next row's. Its files are indexes into the table's paths.
type Row = (u32, Source);

struct Sequence {
    range: Range<u64>,
    /// Indexes into [`LineTable::rows`].
    rows: Range<usize>,
}

pub struct LineTable<'a> {
    dwarf: Dwarf<Reader<'a>>,
    address_size: u8,
    /// The addresses at which sequences start, in order, each with the offset of its program.
    starts: Vec<(u64, usize)>,
    /// The sequences of each program that has been run, in order.
    programs: FxHashMap<usize, Vec<Sequence>>,
    rows: Vec<Row>,
    paths: Paths<'a>,
}

impl<'a> LineTable<'a> {
    /// Its methods take the same `elf` and `files`.
    pub fn new(elf: &Elf<'a>, files: &DebugFiles<'a>) -> Self {
        let name_of =
            |id: SectionId| matches!(id, SectionId::DebugLine | SectionId::DebugLineStr).then(|| id.name());
        let mut table = Self {
            dwarf: load(elf, name_of, files.store, files),
            address_size: if elf.file.is_64() { 8 } else { 4 },
            starts: Vec::new(),
            programs: FxHashMap::default(),
            rows: Vec::new(),
            paths: Paths::default(),
        };
        let (section, finder) = (*table.dwarf.debug_line.reader(), Finder::new(&SET_ADDRESS));
        let mut rest = section;
        // A broken program spoils only itself, as long as its length leads to the next.
        while !rest.is_empty() {
            let offset = rest.offset_from(section);
            let program = rest.read_initial_length().and_then(|(len, format)| Ok((rest.split(len)?, format)));
            let listed = match program {
                Ok((program, format)) if table.address_size == 8 => opcodes(program, format).map(|opcodes| {
                    let operand = |at: usize| opcodes[at + SET_ADDRESS.len()..].first_chunk().copied();
                    let starts = finder.find_iter(opcodes).filter_map(operand).map(u64::from_le_bytes);
                    table.starts.extend(starts.map(|start| (start, offset)));
                }),
                Ok(_) => table.program(offset).and_then(IncompleteLineProgram::sequences).map(|(_, all)| {
                    table.starts.extend(all.iter().map(|sequence| (sequence.start, offset)));
                }),
                Err(error) => {
                    rest.empty();
                    Err(error)
                }
            };
            listed.unwrap_or_else(|error| warn_corrupt(elf, error, files));
        }
        // Linkers move the sequences of discarded functions to 0, where they may overlap real code.
        table.starts.retain(|&(start, _)| start != 0);
        table.starts.sort_unstable();
        table
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// The source of the code at `address`, and where that ends. `number` gives a path its number, once.
    ///
    /// Sequences do not nest, but several may describe the same code. The first of those counts.
    pub fn find(
        &mut self,
        address: u64,
        elf: &Elf<'a>,
        files: &DebugFiles<'a>,
        mut number: impl FnMut(&str) -> u32,
    ) -> (Option<Source>, u64) {
        let after = self.starts.partition_point(|&(start, _)| start <= address);
        let mut until = self.starts.get(after).map_or(u64::MAX, |&(start, _)| start);
        for candidate in last_equals(&self.starts[..after], |&(start, _)| start) {
            let offset = self.starts[candidate].1;
            if !self.programs.contains_key(&offset) {
                let sequences = self.run(offset, elf, files).inspect_err(|&it| warn_corrupt(elf, it, files));
                self.programs.insert(offset, sequences.unwrap_or_default());
            }
            let sequences = &self.programs[&offset];
            let (before, later) =
                sequences.split_at(sequences.partition_point(|it| it.range.start <= address));
            until = later.first().map_or(until, |next| until.min(next.range.start));
            let last = &before[last_equals(before, |sequence| sequence.range.start)];
            if let Some(Sequence { range, rows }) = last.iter().find(|it| address < it.range.end) {
                let (rows, offset) = (&self.rows[rows.clone()], address - range.start);
                let next = rows.partition_point(|&(start, _)| u64::from(start) <= offset);
                let end = rows.get(next).map_or(range.end, |&(start, _)| range.start + u64::from(start));
                let (start, source) = rows[next - 1];
                let [file, first] =
                    [source.file, source.first_file].map(|it| self.paths.number(it, &mut number));
                let first_file = if u64::from(start) == offset { first } else { file };
                return (Some(Source { file, line: source.line, first_file }), until.min(end));
            }
        }
        (None, until)
    }

    fn program(&self, offset: usize) -> gimli::Result<IncompleteLineProgram<Reader<'a>>> {
        self.dwarf.debug_line.program(DebugLineOffset(offset), self.address_size, None, None)
    }

    fn run(&mut self, offset: usize, elf: &Elf<'a>, files: &DebugFiles<'a>) -> gimli::Result<Vec<Sequence>> {
        let mut program = self.program(offset)?.rows();
        let mut known: FxHashMap<u64, u32> = FxHashMap::default();
        let (mut sequences, mut start, mut first_row) = (Vec::new(), None, self.rows.len());
        // The latest address's row, which the next may still replace.
        let mut pending: Option<Row> = None;
        while let Some((header, row)) = program.next_row()? {
            let from = *start.get_or_insert(row.address());
            let at = u32::try_from(row.address().saturating_sub(from)).unwrap_or(u32::MAX);
            if let Some((offset, source)) = pending.take_if(|&mut (offset, _)| offset != at) {
                let repeats = self.rows[first_row..].last().is_some_and(|&(_, last)| last == source);
                if from != 0 && !(repeats && source.first_file == source.file) {
                    self.rows.push((offset, source));
                }
            }
            if row.end_sequence() {
                if first_row < self.rows.len() {
                    sequences.push(Sequence { range: from..row.address(), rows: first_row..self.rows.len() });
                }
                (start, pending, first_row) = (None, None, self.rows.len());
                continue;
            }
            let file = match known.get(&row.file_index()) {
                Some(&file) => file,
                None => {
                    let file = self.paths.add(header, row.file_index(), &self.dwarf, elf, files)?;
                    *known.entry(row.file_index()).or_insert(file)
                }
            };
            let line = row.line().and_then(|line| u32::try_from(line.get()).ok()).unwrap_or(0);
            let first_file = pending.map_or(file, |(_, earlier)| earlier.first_file);
            pending = Some((at, Source { file, line, first_file }));
        }
        sequences.sort_by_key(|sequence| sequence.range.start);
        Ok(sequences)
    }
}

/// What follows a program's header. `program` starts after its length.
fn opcodes<'a>(mut program: Reader<'a>, format: gimli::Format) -> gimli::Result<&'a [u8]> {
    match program.read_u16()? {
        2..=4 => (),
        5 => program.skip(2)?,
        version => return Err(gimli::Error::UnknownVersion(version.into())),
    }
    let header_len = program.read_length(format)?;
    program.skip(header_len)?;
    Ok(program.slice())
}

/// The indexes of the items at the end of `sorted` that have the last one's key.
fn last_equals<T>(sorted: &[T], key: impl Fn(&T) -> u64) -> Range<usize> {
    let first = match sorted {
        [.., other, last] if key(other) == key(last) => sorted.partition_point(|item| key(item) < key(last)),
        _ => sorted.len().saturating_sub(1),
    };
    first..sorted.len()
}
