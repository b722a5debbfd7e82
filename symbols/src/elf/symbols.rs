//! A binary's symbols for code, in order of address.
//!
//! A large binary has hundreds of thousands, of which few run, so their names are left unread until then.

use std::cmp::Reverse;
use std::ops::Range;

use object::elf::{STT_FILE, STT_FUNC, STT_GNU_IFUNC, STT_SECTION, STT_TLS};
use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{Architecture, Endianness, Object, ObjectSection};
use rustc_hash::FxHashSet;

use super::Elf;

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    size: u32,
    /// An offset into all the string tables, one after another.
    name: u32,
}

#[derive(Default)]
pub struct Symbols<'a> {
    /// By start, and the larger first.
    pub sized: Vec<Symbol>,
    /// Those without a size, by start.
    pub labels: Vec<Symbol>,
    strings: Vec<&'a [u8]>,
}

impl Symbol {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size.into())
    }
}

pub fn unversioned(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
}

/// Cachegrind's choice among aliases: the shortest, then one with a version, then the first in byte order.
fn alias_rank(name: &[u8]) -> (usize, bool, &[u8]) {
    let len = unversioned(name).len();
    (len, len == name.len(), name)
}

/// Assemblers' own labels, and ARM's marks for the start of code and data.
fn is_marker(name: &[u8]) -> bool {
    matches!(name, [] | [b'.', b'L', ..] | [b'$', b'a' | b't' | b'd' | b'x'] | [b'$', _, b'.', ..])
}

fn up_to_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(0)]
}

impl<'a> Symbols<'a> {
    /// `tables` are `elf` itself and the other files that have symbols for it. `code` is where it has code.
    pub fn new(elf: &Elf<'a>, tables: &[&Elf<'a>], code: &[Range<u64>]) -> Self {
        let mut symbols = Self::default();
        // A table that is larger than the dynamic one has not been stripped of anything in that.
        let size = |name| elf.file.section_by_name(name).map_or(0, |section| section.size());
        let is_complete = elf.has_section(".symtab") && size(".symtab") > size(".dynsym");
        let dynamic = (!is_complete).then_some((elf, true));
        for (table, is_dynamic) in tables.iter().map(|&table| (table, false)).chain(dynamic) {
            match &table.file {
                object::File::Elf32(file) => symbols.add(file, is_dynamic, code),
                object::File::Elf64(file) => symbols.add(file, is_dynamic, code),
                _ => (),
            }
        }
        symbols.sized.sort_unstable_by_key(|symbol| symbol.start);
        for together in symbols.sized.chunk_by_mut(|a, b| a.start == b.start) {
            together.sort_unstable_by_key(|symbol| Reverse(symbol.size));
        }
        symbols.labels.sort_unstable_by_key(|label| label.start);
        // On ARM most C functions have no unwind entry, so a label would run on over its stripped neighbours.
        if elf.file.architecture() == Architecture::Arm && !tables.iter().any(|it| it.has_section(".symtab"))
        {
            symbols.labels.clear();
        }
        symbols
    }

    fn add<H: FileHeader<Endian = Endianness>>(
        &mut self,
        file: &ElfFile<'a, H>,
        is_dynamic: bool,
        code: &[Range<u64>],
    ) {
        let (endian, is_arm) = (file.endian(), file.architecture() == Architecture::Arm);
        let table = if is_dynamic { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
        let Ok(strings) = file.section_by_index(table.string_section()).and_then(|it| it.data()) else {
            return;
        };
        let earlier: usize = self.strings.iter().map(|strings| strings.len()).sum();
        self.strings.push(strings);
        self.sized.reserve(table.len());
        for (index, symbol) in table.enumerate() {
            let (kind, offset) = (symbol.st_type(), symbol.st_name(endian) as usize);
            let is_function = matches!(kind, STT_FUNC | STT_GNU_IFUNC);
            let start = symbol.st_value(endian).into() & !u64::from(is_arm && is_function);
            let size = u32::try_from(symbol.st_size(endian).into()).unwrap_or(u32::MAX);
            if code.iter().any(|range| range.contains(&start))
                && matches!(table.symbol_section(endian, symbol, index), Ok(Some(_)))
                && !matches!(kind, STT_SECTION | STT_FILE | STT_TLS)
                && (1..strings.len()).contains(&offset)
                && (is_function && size > 0 || !is_marker(up_to_nul(&strings[offset..])))
                && let Ok(name) = u32::try_from(earlier + offset)
            {
                if size == 0 { &mut self.labels } else { &mut self.sized }.push(Symbol { start, size, name });
            }
        }
    }

    /// A symbol's name, and whatever follows it.
    fn text_of(&self, symbol: &Symbol) -> &'a [u8] {
        let mut offset = symbol.name as usize;
        for strings in &self.strings {
            match offset.checked_sub(strings.len()) {
                Some(later) => offset = later,
                None => return &strings[offset..],
            }
        }
        &[]
    }

    /// The best name for the last of `symbols`, among those before it that have its range.
    pub fn name_of_last(&self, symbols: &[Symbol]) -> Option<&'a [u8]> {
        let range = symbols.last()?.range();
        let aliases = symbols.iter().rev().take_while(|alias| alias.range() == range);
        let names = aliases.map(|alias| up_to_nul(self.text_of(alias))).filter(|name| !is_marker(name));
        names.min_by_key(|&name| alias_rank(name))
    }

    /// The name of the last of `symbols` that starts at `address`.
    pub fn name_at(&self, symbols: &[Symbol], address: u64) -> Option<&'a [u8]> {
        let up_to = &symbols[..symbols.partition_point(|symbol| symbol.start <= address)];
        up_to.last().filter(|last| last.start == address).and_then(|_| self.name_of_last(up_to))
    }

    /// From the first to the last symbol whose name starts with `prefix`.
    pub fn extent_of(&self, prefix: &[u8]) -> Option<Range<u64>> {
        // Searching the strings in their own order is far quicker than visiting each symbol's.
        let (mut names, mut earlier) = (FxHashSet::default(), 0);
        for strings in &self.strings {
            names.extend(memchr::memmem::find_iter(strings, prefix).map(|offset| (earlier + offset) as u32));
            earlier += strings.len();
        }
        let passes = |aliases: &&[Symbol]| {
            aliases.iter().any(|alias| names.contains(&alias.name))
                && self.name_of_last(aliases).is_some_and(|name| name.starts_with(prefix))
        };
        let lists = [&self.sized, &self.labels].into_iter().filter(|_| !names.is_empty());
        let passing =
            lists.flat_map(|symbols| symbols.chunk_by(|a, b| a.range() == b.range())).filter(passes);
        passing.map(|aliases| aliases[0].range()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }
}
