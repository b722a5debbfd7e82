//! Which function each address is in, as far as that can be known while the guest runs.

use std::ops::Range;
use std::rc::Rc;

use rangemap::RangeMap;
use recording::{ExecutedInstruction, Mapping, PlaceId, Stretch};
use rustc_hash::FxHashMap;

use super::{Instruction, Place};
use crate::GuestAddr;

const LONGEST_INSTRUCTION: usize = 20;

/// Knows the functions in files, and which of them switch collection.
pub trait FunctionSource {
    /// In order of address.
    fn functions_in(&self, mapping: &Mapping) -> Rc<[FunctionRange]>;

    /// Whether a JIT's function with this name switches collection.
    fn toggles(&self, name: &str) -> bool;
}

/// A function, or one piece of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionRange {
    /// From the mapping's start.
    pub offsets: Range<u64>,
    /// The offset of the function's first instruction, which its pieces share.
    pub entry: u64,
    pub role: Role,
    /// Whether collection is switched while it is on the stack.
    pub toggles: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Ordinary,
    /// A PLT stub: part of its caller.
    Stub,
    /// The dynamic linker's lazy binding, which is over when it jumps to the real function.
    Binder,
    /// All of a mapping's code that has no bounds. Each address called in it counts as a function.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionId(pub(super) u32);

#[derive(Clone, Copy)]
pub struct Function {
    pub entry: u64,
    pub role: Role,
    pub toggles: bool,
    /// Whether it has been seen in a run of indirect jumps, as an interpreter's handlers are.
    pub is_handler: bool,
    /// The first of its instructions that a frame began with.
    pub place: Option<PlaceId>,
}

#[derive(Clone, Copy)]
struct PlaceRecord {
    address: u64,
    since: u64,
    mapping: u32,
    /// In unknown code, the function that this address was called as.
    called_as: Option<FunctionId>,
    len: u8,
    thumb: bool,
    bytes: Option<[u8; LONGEST_INSTRUCTION]>,
}

#[derive(Clone)]
pub struct Functions {
    source: Rc<dyn FunctionSource>,
    mappings: FxHashMap<u32, (Mapping, Rc<[FunctionRange]>)>,
    generated: RangeMap<GuestAddr, FunctionId>,
    list: Vec<Function>,
    /// By mapping and entry offset. A mapping's unknown code has no offset.
    known: FxHashMap<(u32, Option<u64>), FunctionId>,
    places: Vec<PlaceRecord>,
    place_ids: FxHashMap<(FunctionId, u64), PlaceId>,
}

impl Functions {
    pub fn new(source: Rc<dyn FunctionSource>) -> Self {
        Self {
            source,
            mappings: FxHashMap::default(),
            generated: RangeMap::new(),
            list: Vec::new(),
            known: FxHashMap::default(),
            places: Vec::new(),
            place_ids: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn get(&self, id: FunctionId) -> &Function {
        &self.list[id.0 as usize]
    }

    pub fn mark_as_handler(&mut self, id: FunctionId) {
        let function = &mut self.list[id.0 as usize];
        function.is_handler = function.role == Role::Ordinary;
    }

    fn add(list: &mut Vec<Function>, entry: u64, role: Role, toggles: bool) -> FunctionId {
        list.push(Function { entry, role, toggles, is_handler: false, place: None });
        FunctionId(list.len() as u32 - 1)
    }

    pub fn add_generated(&mut self, range: Range<GuestAddr>, name: &str) {
        if !range.is_empty() {
            let id = Self::add(&mut self.list, range.start.0, Role::Ordinary, self.source.toggles(name));
            self.generated.insert(range, id);
        }
    }

    /// The function that holds `address`, and where that stops being so.
    fn find(&mut self, mapping: &Mapping, address: GuestAddr) -> (FunctionId, GuestAddr) {
        let (_, ranges) = self
            .mappings
            .entry(mapping.id)
            .or_insert_with(|| (mapping.clone(), self.source.functions_in(mapping)));
        let (start, offset) = (GuestAddr(mapping.start), address.0 - mapping.start);
        let next = ranges.get(ranges.partition_point(|range| range.offsets.end <= offset));
        let in_file = next.filter(|range| range.offsets.contains(&offset));
        let mut end = start
            + next.map_or(mapping.len, |range| {
                if in_file.is_some() { range.offsets.end } else { range.offsets.start }
            });
        // A JIT's names count where a file gives none, or only the bounds of a large blob.
        if let Some((range, &id)) = self.generated.overlapping(address..end).next() {
            let is_inside = range.start >= start && range.end <= start + mapping.len;
            if is_inside && range.contains(&address) {
                return (id, end.min(range.end));
            } else if is_inside {
                end = range.start;
            }
        }
        let id =
            *self.known.entry((mapping.id, in_file.map(|range| range.entry))).or_insert_with(
                || match in_file {
                    Some(range) => {
                        Self::add(&mut self.list, (start + range.entry).0, range.role, range.toggles)
                    }
                    None => Self::add(&mut self.list, 0, Role::Unknown, false),
                },
            );
        (id, end)
    }

    pub fn end_of(&mut self, mapping: &Mapping, address: GuestAddr) -> GuestAddr {
        self.find(mapping, address).1
    }

    pub fn place(&mut self, instruction: &Instruction) -> Place {
        let &Instruction { mapping, address, len, thumb, bytes, since } = instruction;
        let (function, _) = self.find(mapping, address);
        let id = *self.place_ids.entry((function, address.0)).or_insert_with(|| {
            let bytes =
                (!bytes.is_empty()).then(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
            self.places.push(PlaceRecord {
                address: address.0,
                since,
                mapping: mapping.id,
                called_as: None,
                len,
                thumb,
                bytes,
            });
            PlaceId(self.places.len() as u32 - 1)
        });
        let &Function { role, entry, .. } = self.get(function);
        Place { id, function, address: address.0, len, role, is_entry: address.0 == entry }
    }

    /// The function that a frame beginning at `start` is for, and the place that names it.
    #[inline]
    pub fn callee(&mut self, start: Place) -> (FunctionId, PlaceId) {
        let mut id = start.function;
        if start.role == Role::Unknown {
            let record = &mut self.places[start.id.0 as usize];
            id = *record
                .called_as
                .get_or_insert_with(|| Self::add(&mut self.list, record.address, Role::Ordinary, false));
        }
        (id, *self.list[id.0 as usize].place.get_or_insert(start.id))
    }

    pub fn stretch(&self, id: PlaceId) -> (&Mapping, Stretch) {
        let PlaceRecord { address, since, mapping, len, thumb, bytes, .. } = self.places[id.0 as usize];
        let bytes = bytes.map_or(Vec::new(), |bytes| bytes[..len.into()].to_vec());
        let instructions = vec![ExecutedInstruction { len, ..Default::default() }];
        (
            &self.mappings[&mapping].0,
            Stretch { mapping, thread: 0, since, start: address, thumb, bytes, instructions },
        )
    }
}
