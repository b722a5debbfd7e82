//! Divides a binary's code into functions, without guessing.
//!
//! A symbol covers its own size. What is left is cut at sections, unwind entries and labels, and has a name
//! only if it starts with a label or is a PLT stub.

use std::cell::OnceCell;
use std::ops::Range;

use object::{Object, ObjectSection};

use super::Elf;
use super::plt::{self, Callee, Stub};
use super::symbols::{Symbols, unversioned};
use super::unwind::Boundaries;
use crate::demangle::demangle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name<'a> {
    Symbol(&'a [u8]),
    Stub(&'a [u8]),
    /// The code at the head of the PLT, which calls the dynamic linker.
    StubHead,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// An index into the sized symbols.
    Symbol(usize),
    Stub(Callee),
    StubHead,
    /// Code between symbols, which may start with a label.
    Gap,
    Unnamed,
}

/// The function at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    kind: Kind,
    pub range: Range<u64>,
    /// Where the answer changes: the end of `range`, or the start of a symbol nested in it.
    pub until: u64,
}

pub struct Functions<'a> {
    pub symbols: Symbols<'a>,
    /// For each sized symbol, how far back the last one is that reaches past its start. 0 if none does.
    enclosing: Vec<u32>,
    plt_sections: Vec<Range<u64>>,
    stubs: OnceCell<Vec<Stub>>,
    boundaries: OnceCell<Boundaries<'a>>,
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

impl<'a> Functions<'a> {
    /// `tables` are `elf` itself and the other files that have symbols for it. `code` is where it has code.
    pub fn new(elf: &Elf<'a>, tables: &[&Elf<'a>], code: &[Range<u64>]) -> Self {
        let symbols = Symbols::new(elf, tables, code);
        let plt_sections = plt::SECTIONS.iter().filter_map(|name| elf.file.section_by_name(name));
        let plt_sections =
            plt_sections.map(|plt| plt.address()..plt.address().saturating_add(plt.size())).collect();
        let enclosing = vec![0; symbols.sized.len()];
        let mut functions =
            Self { symbols, enclosing, plt_sections, stubs: OnceCell::new(), boundaries: OnceCell::new() };
        for index in 0..functions.enclosing.len() {
            if let Some(outer) = functions.covering(index, functions.symbols.sized[index].start) {
                functions.enclosing[index] = (index - outer) as u32;
            }
        }
        functions
    }

    /// The sized symbol before `after`, and those that enclose it, from the inside out.
    fn nested_before(&self, after: usize) -> impl Iterator<Item = usize> {
        let outer = |&at: &usize| Some(at - self.enclosing[at] as usize).filter(|&outer| outer != at);
        std::iter::successors(after.checked_sub(1), outer)
    }

    fn covering(&self, after: usize, address: u64) -> Option<usize> {
        self.nested_before(after).find(|&at| self.symbols.sized[at].range().contains(&address))
    }

    /// `elf` is the one that this was made from, and `segment` holds `address`.
    pub fn at(&self, elf: &Elf<'a>, segment: &Range<u64>, address: u64) -> Span {
        let Symbols { sized, labels, .. } = &self.symbols;
        let after = sized.partition_point(|symbol| symbol.start <= address);
        let next_symbol = sized.get(after).map_or(u64::MAX, |symbol| symbol.start).min(segment.end);
        let span = |kind, range: Range<u64>| Span { kind, until: range.end.min(next_symbol), range };
        if let Some(index) = self.covering(after, address) {
            return span(Kind::Symbol(index), sized[index].range());
        }
        if let Some(section) = self.plt_sections.iter().find(|section| section.contains(&address)) {
            let (kind, range) = self.stub_at(elf, section, address);
            return span(kind, range);
        }

        let boundaries = self.boundaries.get_or_init(|| {
            let sections = elf.file.sections().filter(|section| section.address() != 0);
            let edges = sections.flat_map(|it| [it.address(), it.address().saturating_add(it.size())]);
            Boundaries::new(elf, edges.chain(labels.iter().map(|label| label.start)).collect())
        });
        let (below, above) = boundaries.around(address);
        let ends = self.nested_before(after).map(|at| sized[at].range().end);
        let gap = ends.fold(segment.start.max(below), u64::max)..next_symbol.min(above);
        span(Kind::Gap, gap)
    }

    pub fn name(&self, elf: &Elf<'a>, span: &Span) -> Name<'a> {
        let symbols = &self.symbols;
        let name = match span.kind {
            Kind::Symbol(index) => symbols.name_of_last(&symbols.sized[..=index]).map(Name::Symbol),
            Kind::Stub(Callee::Symbol(index)) => plt::symbol_name(elf, index).map(Name::Stub),
            Kind::Stub(Callee::ChosenBy(resolver)) => {
                symbols.name_at(&symbols.sized, resolver).map(Name::Stub)
            }
            Kind::StubHead => Some(Name::StubHead),
            Kind::Gap => symbols.name_at(&symbols.labels, span.range.start).map(Name::Symbol),
            Kind::Unnamed => None,
        };
        name.unwrap_or(Name::None)
    }

    fn stub_at(&self, elf: &Elf<'a>, section: &Range<u64>, address: u64) -> (Kind, Range<u64>) {
        let stubs = self.stubs.get_or_init(|| plt::stubs(elf));
        let (below, above) = stubs.split_at(stubs.partition_point(|stub| stub.range.start <= address));
        match below.last() {
            Some(stub) if stub.range.contains(&address) => (Kind::Stub(stub.callee), stub.range.clone()),
            previous => {
                let start = previous.map_or(0, |stub| stub.range.end).max(section.start);
                let end = above.first().map_or(u64::MAX, |stub| stub.range.start).min(section.end);
                let is_head = start == section.start && end < section.end;
                (if is_head { Kind::StubHead } else { Kind::Unnamed }, start..end)
            }
        }
    }
}
