//! Where everything lies in the arena, the one mapping that holds generated code and all that it refers to.

use std::ops::Range;

use cachesim::{CONDITIONAL_HISTORY_BITS, CacheSetup, Geometry, INDIRECT_ENTRIES};

use super::assembler::{HostAddr, Reg};
use super::context::{Context, field};
use crate::PAGE_SIZE;

/// Both jump tables are indexed by moving 16 bits into the low word of their address divided by eight.
pub const TABLE_ENTRIES: usize = 1 << 16;
const TABLE_BYTES: usize = TABLE_ENTRIES * 8;
/// Functions are aligned, so the look-up table is indexed by the bits above these.
pub const LOOKUP_ROTATION: u32 = 4;
/// The counters of the branches whose addresses end alike lie in one row, two bytes apart.
pub const PREDICTOR_ROW_BYTES: usize = 2 << CONDITIONAL_HISTORY_BITS;
pub const CALL_LOG_ENTRIES: usize = 24 << 10;
const GATE_BYTES: usize = 4 * PAGE_SIZE as usize;
pub const HUGE_PAGE: usize = 2 << 20;

/// A simulated cache: for each set a row of line addresses, most recently used first.
#[derive(Clone, Copy, Debug)]
pub struct CacheRows {
    pub geometry: Geometry,
    pub start: HostAddr,
    /// A power of two.
    pub stride: u32,
}

impl CacheRows {
    pub fn row_of(&self, address: u64) -> HostAddr {
        let set = address / u64::from(self.geometry.line()) % u64::from(self.geometry.sets());
        self.start.plus(set as usize * self.stride as usize)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SimulatedCaches {
    pub i1: CacheRows,
    pub d1: CacheRows,
    pub ll: CacheRows,
    pub smallest_line: u32,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub context: HostAddr,
    /// The first door to try for an indirect target.
    pub lookup_table: HostAddr,
    /// Host return addresses, indexed by the guest's stack pointer. They keep the host's return predictor
    /// working without a host address ever being on the guest's stack.
    pub return_table: HostAddr,
    pub conditional_predictor: HostAddr,
    pub indirect_predictor: HostAddr,
    pub call_log: HostAddr,
    /// Follows the call log, so that writing past that faults.
    pub guard: Range<HostAddr>,
    pub gates: HostAddr,
    /// The main path of each trace.
    pub hot: Range<HostAddr>,
    /// The exits that a trace's conditional branches lead to.
    pub side: Range<HostAddr>,
    /// What runs seldom: unlinked exits and the cache simulator's calls.
    pub cold: Range<HostAddr>,
    pub caches: Option<SimulatedCaches>,
    pub end: HostAddr,
}

impl Layout {
    /// Lays the arena out from `start`, with three code areas of `area_bytes` each.
    pub fn new(start: HostAddr, area_bytes: usize, caches: Option<&CacheSetup>) -> Self {
        let page = PAGE_SIZE as usize;
        let mut next = start;
        let mut take = |len: usize, alignment: usize| {
            let start = HostAddr(next.0.next_multiple_of(alignment as u64));
            next = start.plus(len.next_multiple_of(page));
            start..next
        };
        let context = take(size_of::<Context>(), page).start;
        let conditional_predictor = take(PREDICTOR_ROW_BYTES << CONDITIONAL_HISTORY_BITS, page).start;
        let indirect_predictor = take(INDIRECT_ENTRIES * 8, page).start;
        let lookup_table = take(TABLE_BYTES, TABLE_BYTES).start;
        // A call whose index wraps to zero writes just below its table, which must not be the other one.
        take(page, page);
        let return_table = take(TABLE_BYTES, TABLE_BYTES).start;
        let call_log = take(CALL_LOG_ENTRIES * 16, page).start;
        let guard = take(page, page);
        let gates = take(GATE_BYTES, page).start;
        let [hot, side, cold] = [(); 3].map(|()| take(area_bytes, page));
        let caches = caches.map(|setup| {
            let mut rows = |geometry: Geometry, least_stride: u32| {
                let stride = (geometry.ways() * 8).next_power_of_two().max(least_stride);
                CacheRows {
                    geometry,
                    stride,
                    start: take(geometry.sets() as usize * stride as usize, page).start,
                }
            };
            // With rows a line apart, masking a data address gives its row's offset.
            let (i1, d1, ll) = (rows(setup.i1, 8), rows(setup.d1, setup.d1.line()), rows(setup.ll, 8));
            SimulatedCaches { i1, d1, ll, smallest_line: setup.smallest_line() }
        });
        let end = take(0, page).start;
        Self {
            context,
            lookup_table,
            return_table,
            conditional_predictor,
            indirect_predictor,
            call_log,
            guard,
            gates,
            hot,
            side,
            cold,
            caches,
            end,
        }
    }

    /// How much to map so that the layout fits wherever the host puts it.
    pub fn bytes_needed(area_bytes: usize, caches: Option<&CacheSetup>) -> usize {
        Self::new(HostAddr(0), area_bytes, caches).end.0 as usize + TABLE_BYTES
    }

    /// Where the guest's value of `register` is kept while it is not in the host's.
    pub fn home(&self, register: Reg) -> HostAddr {
        field!(self, registers.general).plus(usize::from(register.0) * 8)
    }
}
