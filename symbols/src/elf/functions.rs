//! Divides a binary's code into functions, without guessing.
//!
//! A symbol covers its own size. What is left is cut at sections, unwind entries and labels, and has a name
//! only if it starts with a label or is a PLT stub.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::plt::{self, Callee, Stub};
use super::{Elf, unwind};
use crate::demangle::demangle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Symbol(&'a [u8]),
    Stub(&'a [u8]),
    /// The code at the head of the PLT, which calls the dynamic linker.
    StubHead,
    None,
}

/// The function at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    pub name: Name<'a>,
    pub range: Range<u64>,
    /// Where the answer changes: the end of `range`, or the start of a symbol nested in it.
    pub until: u64,
}

struct Symbol<'a> {
    range: Range<u64>,
    name: &'a [u8],
    /// The last symbol before it that reaches past its start.
    enclosing: Option<u32>,
}

pub struct Functions<'a> {
    /// By start, and the larger first.
    sized: Vec<Symbol<'a>>,
    labels: Vec<Symbol<'a>>,
    plt_sections: Vec<Range<u64>>,
    stubs: OnceCell<Vec<Stub<'a>>>,
    boundaries: OnceCell<Vec<u64>>,
}

impl Name<'_> {
    pub fn text(self) -> Option<String> {
        match self {
            Name::Symbol(symbol) => Some(demangle(symbol)),
            Name::Stub(symbol) => Some(demangle(unversioned(symbol)) + "@plt"),
            Name::StubHead => Some(".plt".into()),
            Name::None => None,
        }
    }
}

fn unversioned(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
}

/// Cachegrind's choice among aliases: the shortest, then one with a version, then the first in byte order.
fn alias_rank(name: &[u8]) -> (usize, bool, &[u8]) {
    (unversioned(name).len(), unversioned(name).len() == name.len(), name)
}

/// Assemblers' own labels, and ARM's marks for the start of code and data.
fn is_marker(name: &[u8]) -> bool {
    matches!(name, [] | [b'.', b'L', ..] | [b'$', b'a' | b't' | b'd' | b'x'] | [b'$', _, b'.', ..])
}

impl<'a> Functions<'a> {
    /// `tables` are `elf` itself and the other files that have symbols for it. `code` is where it has code.
    pub fn new(elf: &Elf<'a>, tables: &[&Elf<'a>], code: &[Range<u64>]) -> Self {
        let is_arm = elf.file.architecture() == Architecture::Arm;
        let mut symbols = Vec::new();
        // A table that is larger than the dynamic one has not been stripped of anything in that.
        let size = |elf: &Elf, name| elf.file.section_by_name(name).map_or(0, |section| section.size());
        let is_complete = elf.has_section(".symtab") && size(elf, ".symtab") > size(elf, ".dynsym");
        let dynamic = elf.file.dynamic_symbols().take_while(|_| !is_complete);
        for symbol in tables.iter().flat_map(|table| table.file.symbols()).chain(dynamic) {
            let is_thumb = is_arm && symbol.kind() == SymbolKind::Text;
            let start = symbol.address() & !u64::from(is_thumb);
            if code.iter().any(|range| range.contains(&start))
                && symbol.section_index().is_some()
                && !matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls)
                && let Some(name) = symbol.name_bytes().ok().filter(|name| !is_marker(name))
            {
                symbols.push(Symbol {
                    range: start..start.saturating_add(symbol.size()),
                    name,
                    enclosing: None,
                });
            }
        }
        symbols.sort_unstable_by_key(|symbol| (symbol.range.start, Reverse(symbol.range.end)));
        symbols.dedup_by(|alias, kept| {
            if alias.range == kept.range
                && alias.name != kept.name
                && alias_rank(alias.name) < alias_rank(kept.name)
            {
                kept.name = alias.name;
            }
            alias.range == kept.range
        });
        let mut labels: Vec<Symbol> = symbols.extract_if(.., |symbol| symbol.range.is_empty()).collect();
        // On ARM most C functions have no unwind entry, so a label would run on over its stripped neighbours.
        if is_arm && !tables.iter().any(|table| table.has_section(".symtab")) {
            labels.clear();
        }
        for index in 1..symbols.len() {
            symbols[index].enclosing =
                covering(&symbols, index - 1, symbols[index].range.start).map(|at| at as u32);
        }
        let plt_sections = plt::SECTIONS.iter().filter_map(|name| elf.file.section_by_name(name));
        let plt_sections =
            plt_sections.map(|plt| plt.address()..plt.address().saturating_add(plt.size())).collect();
        Self { sized: symbols, labels, plt_sections, stubs: OnceCell::new(), boundaries: OnceCell::new() }
    }

    /// From the first to the last symbol whose name passes `test`.
    pub fn extent_of(&self, test: impl Fn(&[u8]) -> bool) -> Option<Range<u64>> {
        let passing = self.sized.iter().chain(&self.labels).filter(|symbol| test(symbol.name));
        passing
            .map(|symbol| symbol.range.clone())
            .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    /// `elf` is the one that this was made from, and `segment` holds `address`.
    pub fn at(&self, elf: &Elf<'a>, segment: &Range<u64>, address: u64) -> Span<'a> {
        let after = self.sized.partition_point(|symbol| symbol.range.start <= address);
        let next_symbol =
            self.sized.get(after).map_or(u64::MAX, |symbol| symbol.range.start).min(segment.end);
        if let Some(index) = after.checked_sub(1).and_then(|last| covering(&self.sized, last, address)) {
            let Symbol { range, name, .. } = &self.sized[index];
            return Span {
                name: Name::Symbol(name),
                range: range.clone(),
                until: range.end.min(next_symbol),
            };
        }
        let span = |name, range: Range<u64>| Span { name, until: range.end.min(next_symbol), range };
        if let Some(section) = self.plt_sections.iter().find(|section| section.contains(&address)) {
            let (name, range) = self.stub_at(elf, section, address);
            return span(name, range);
        }

        let earlier =
            std::iter::successors(after.checked_sub(1), |&at| Some(self.sized[at].enclosing? as usize));
        let mut gap = earlier.map(|at| self.sized[at].range.end).fold(segment.start, u64::max)..next_symbol;
        let boundaries = self.boundaries.get_or_init(|| {
            let sections = elf.file.sections().filter(|section| section.address() != 0);
            let edges = sections.flat_map(|it| [it.address(), it.address().saturating_add(it.size())]);
            let mut boundaries = unwind::boundaries(elf);
            boundaries.extend(edges.chain(self.labels.iter().map(|label| label.range.start)));
            boundaries.sort_unstable();
            boundaries
        });
        let (below, above) = boundaries.split_at(boundaries.partition_point(|&boundary| boundary <= address));
        gap.start = below.last().map_or(gap.start, |&boundary| gap.start.max(boundary));
        gap.end = above.first().map_or(gap.end, |&boundary| gap.end.min(boundary));
        let label = self.labels.binary_search_by_key(&gap.start, |label| label.range.start);
        span(label.map_or(Name::None, |index| Name::Symbol(self.labels[index].name)), gap)
    }

    fn stub_at(&self, elf: &Elf<'a>, section: &Range<u64>, address: u64) -> (Name<'a>, Range<u64>) {
        let stubs = self.stubs.get_or_init(|| plt::stubs(elf));
        let (below, above) = stubs.split_at(stubs.partition_point(|stub| stub.range.start <= address));
        match below.last() {
            Some(stub) if stub.range.contains(&address) => {
                let callee = match stub.callee {
                    Callee::Symbol(name) => Some(name),
                    Callee::ChosenBy(resolver) => {
                        let found = self.sized.binary_search_by_key(&resolver, |symbol| symbol.range.start);
                        found.ok().map(|index| self.sized[index].name)
                    }
                };
                (callee.map_or(Name::None, Name::Stub), stub.range.clone())
            }
            previous => {
                let start = previous.map_or(0, |stub| stub.range.end).max(section.start);
                let end = above.first().map_or(u64::MAX, |stub| stub.range.start).min(section.end);
                let is_head = start == section.start && end < section.end;
                (if is_head { Name::StubHead } else { Name::None }, start..end)
            }
        }
    }
}

/// The innermost symbol that holds `address`, among the one at `last` and those that enclose it.
fn covering(symbols: &[Symbol], last: usize, address: u64) -> Option<usize> {
    std::iter::successors(Some(last), |&at| Some(symbols[at].enclosing? as usize))
        .find(|&at| symbols[at].range.contains(&address))
}
