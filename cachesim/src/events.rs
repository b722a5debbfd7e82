//! The thirteen events, and a count for each.

use std::ops::{AddAssign, Index, IndexMut, SubAssign};

use serde::{Deserialize, Serialize};

/// Something that icount counts. The order is that of a Cachegrind file's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Event {
    /// Instructions executed.
    Ir,
    /// Instruction fetches that missed the first-level cache.
    I1mr,
    /// Instruction fetches that missed the last-level cache.
    ILmr,
    /// Data reads.
    Dr,
    /// Data reads that missed the first-level cache.
    D1mr,
    /// Data reads that missed the last-level cache.
    DLmr,
    /// Data writes.
    Dw,
    /// Data writes that missed the first-level cache.
    D1mw,
    /// Data writes that missed the last-level cache.
    DLmw,
    /// Conditional branches.
    Bc,
    /// Conditional branches mispredicted.
    Bcm,
    /// Indirect branches.
    Bi,
    /// Indirect branches mispredicted.
    Bim,
}

impl Event {
    pub const ALL: [Event; 13] = {
        use Event::*;
        [Ir, I1mr, ILmr, Dr, D1mr, DLmr, Dw, D1mw, DLmw, Bc, Bcm, Bi, Bim]
    };

    /// The events that are counted rather than simulated.
    pub const EXACT: [Event; 5] = [Event::Ir, Event::Dr, Event::Dw, Event::Bc, Event::Bi];

    pub fn name(self) -> &'static str {
        ["Ir", "I1mr", "ILmr", "Dr", "D1mr", "DLmr", "Dw", "D1mw", "DLmw", "Bc", "Bcm", "Bi", "Bim"]
            [self as usize]
    }

    /// The events of a run with these simulations, in column order.
    pub fn collected(cache_sim: bool, branch_sim: bool) -> Vec<Event> {
        use Event::*;
        let is_collected = |event: &Event| match event {
            Ir | Dr | Dw | Bc | Bi => true,
            I1mr | ILmr | D1mr | DLmr | D1mw | DLmw => cache_sim,
            Bcm | Bim => branch_sim,
        };
        Self::ALL.into_iter().filter(is_collected).collect()
    }
}

/// A count for every [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(pub [u64; 13]);

impl Counts {
    pub fn is_zero(&self) -> bool {
        self.0 == [0; 13]
    }
}

impl Index<Event> for Counts {
    type Output = u64;

    #[inline]
    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for Counts {
    #[inline]
    fn index_mut(&mut self, event: Event) -> &mut u64 {
        &mut self.0[event as usize]
    }
}

impl AddAssign<&Counts> for Counts {
    #[inline]
    fn add_assign(&mut self, other: &Counts) {
        for (sum, count) in self.0.iter_mut().zip(other.0) {
            *sum += count;
        }
    }
}

impl SubAssign<&Counts> for Counts {
    #[inline]
    fn sub_assign(&mut self, other: &Counts) {
        for (rest, count) in self.0.iter_mut().zip(other.0) {
            *rest -= count;
        }
    }
}
