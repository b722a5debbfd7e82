//! Where everything lies in the arena, the one mapping that holds generated code and all that it refers to.

use std::ops::Range;

use super::assembler::{HostAddr, Reg};
use super::context::{Context, field};
use super::pages::HUGE_PAGE;
use crate::PAGE_SIZE;

/// The look-up table is indexed by moving 16 bits into the low word of its address divided by eight.
pub const LOOKUP_ENTRIES: usize = 1 << 16;
/// Functions are aligned, so the look-up table is indexed by the bits above these.
pub const LOOKUP_ROTATION: u32 = 4;
/// The return table is indexed by moving eight times the stack pointer into the low word of its address.
pub const RETURN_ENTRIES: usize = 1 << 13;
/// A position in the log fits in an `i16`.
pub const LOG_SLOTS: usize = 30 << 10;
/// From a slot of the log to the same slot of the next plane. Being no whole number of pages keeps the host
/// from taking one for the other.
pub const PLANE_SLOTS: usize = LOG_SLOTS + 1024 + 128;
/// Indirect branches share the entries of this many.
pub const TARGET_HISTORIES: usize = 1 << 16;
const GATE_BYTES: usize = PAGE_SIZE as usize;

/// The log's records lie in its first plane. While calls are tracked, other planes hold more beside each marker.
#[derive(Clone, Copy, Debug)]
pub enum Plane {
    /// Nonzero if the indirect branch that ends the run was mispredicted.
    Misprediction = 1,
    StackPointer = 2,
}

/// A place in the arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeOffset(pub u32);

#[derive(Clone, Debug)]
pub struct CodeAreas {
    /// What runs from each fragment's entry to its last exit.
    pub main: Range<HostAddr>,
    /// The exits that branch off on the way.
    pub side: Range<HostAddr>,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub context: HostAddr,
    /// The first door to try for an indirect target.
    pub lookup_table: HostAddr,
    /// Host return addresses, indexed by the guest's stack pointer. They keep the host's return predictor
    /// working without a host address ever being on the guest's stack.
    pub return_table: HostAddr,
    /// For each indirect branch of a trace, its latest target, and the low 16 bits of its latest four.
    pub target_histories: HostAddr,
    pub log: HostAddr,
    /// Follows the log's first plane, so that writing past that faults.
    pub guard: Range<HostAddr>,
    pub gates: HostAddr,
    pub traces: CodeAreas,
    pub paths: CodeAreas,
}

impl Layout {
    /// Lays the arena out from `start`, with four code areas of `area_bytes` each.
    pub fn new(start: HostAddr, area_bytes: usize) -> Self {
        let page = PAGE_SIZE as usize;
        let mut next = start;
        let mut take = |len: usize, alignment: usize| {
            let start = HostAddr(next.0.next_multiple_of(alignment as u64));
            next = start.plus(len.next_multiple_of(page));
            start..next
        };
        let lookup_table = take(LOOKUP_ENTRIES * 8, HUGE_PAGE).start;
        // A call whose index wraps to zero writes just below the return table.
        take(page, page);
        let return_table = take(RETURN_ENTRIES * 8, RETURN_ENTRIES * 8).start;
        let context = take(size_of::<Context>(), page).start;
        let target_histories = take(TARGET_HISTORIES * 16, page).start;
        let log = take(3 * PLANE_SLOTS * 8, page).start;
        let guard = log.plus(LOG_SLOTS * 8)..log.plus(LOG_SLOTS * 8 + page);
        let gates = take(GATE_BYTES, page).start;
        let [traces, paths] = [(); 2]
            .map(|()| CodeAreas { main: take(area_bytes, HUGE_PAGE), side: take(area_bytes, HUGE_PAGE) });
        Self { context, lookup_table, return_table, target_histories, log, guard, gates, traces, paths }
    }

    /// How much to map so that the layout fits wherever the host puts it.
    pub fn bytes_needed(area_bytes: usize) -> usize {
        Self::new(HostAddr(0), area_bytes).code().end.0 as usize + 2 * HUGE_PAGE
    }

    pub fn code(&self) -> Range<HostAddr> {
        self.gates..self.paths.side.end
    }

    pub fn offset_of(&self, address: HostAddr) -> CodeOffset {
        CodeOffset((address.0 - self.gates.0) as u32)
    }

    pub fn address_at(&self, offset: CodeOffset) -> HostAddr {
        self.gates.plus(offset.0 as usize)
    }

    /// Where the guest's value of `register` is kept while it is not in the host's.
    pub fn home(&self, register: Reg) -> HostAddr {
        field!(self, registers.general).plus(usize::from(register.0) * 8)
    }
}
