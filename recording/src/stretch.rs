//! Consecutive instructions and their counts, in the two forms that an engine may give them.

use cachesim::{Counts, Event};
use serde::{Deserialize, Serialize};

/// Consecutive instructions, and what one thread spent in them.
///
/// Stretches overlap and repeat freely: an address's cost is the sum over all of them. How an engine cuts
/// them must not show in a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// The [`Mapping::id`](crate::Mapping::id) that holds `start`.
    pub mapping: u32,
    /// An index into [`Image::threads`](crate::Image::threads).
    pub thread: u32,
    /// The virtual time, in nanoseconds since the run began, when control first reached `start` with these
    /// bytes there. Everything counted here ran at or after it.
    pub since: u64,
    pub start: u64,
    pub thumb: bool,
    /// The code that ran. Empty where it is that of a private file mapping which was never writable.
    pub bytes: Vec<u8>,
    pub instructions: Vec<ExecutedInstruction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecutedInstruction {
    pub len: u8,
    pub counts: Counts,
}

impl Stretch {
    /// The instruction at `address`, or nothing if the stretch keeps no bytes.
    pub fn bytes_at(&self, address: u64, len: u8) -> &[u8] {
        let offset = (address - self.start) as usize;
        self.bytes.get(offset..offset + usize::from(len)).unwrap_or_default()
    }

    /// Each instruction with its address.
    pub fn located(&self) -> impl Iterator<Item = (u64, &ExecutedInstruction)> {
        self.instructions.iter().scan(self.start, |next, instruction| {
            let address = *next;
            *next += u64::from(instruction.len);
            Some((address, instruction))
        })
    }
}

/// An instruction's length, and the exact counts of one run of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step(pub(crate) [u8; 2]);

impl Step {
    /// `reads` is at most 3 and `writes` at most 3. Every run is also one Ir.
    pub const fn new(len: u8, reads: u8, writes: u8, conditional: bool, indirect: bool) -> Self {
        debug_assert!(reads < 4 && writes < 4);
        Self([len, reads | writes << 2 | (conditional as u8) << 4 | (indirect as u8) << 5])
    }

    /// The length in bytes.
    #[inline]
    pub fn size(self) -> u8 {
        self.0[0]
    }

    #[inline]
    pub fn charge(self, counts: &mut Counts, runs: u64) {
        let costs = u64::from(self.0[1]);
        counts[Event::Ir] += runs;
        counts[Event::Dr] += runs * (costs & 3);
        counts[Event::Dw] += runs * (costs >> 2 & 3);
        counts[Event::Bc] += runs * (costs >> 4 & 1);
        counts[Event::Bi] += runs * (costs >> 5);
    }
}

/// A [`Stretch`] that is entered only at its first instruction, so that a few numbers give all its counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs<'a> {
    pub thread: u32,
    pub since: u64,
    pub start: u64,
    /// Those of all the steps, or none where a [`Stretch`] has none.
    pub bytes: &'a [u8],
    /// At most 255. The last ones may never have run.
    pub steps: &'a [Step],
    /// How many steps some runs went through, and how many runs did. Neither is 0. In order of the first.
    pub ends: &'a [(u8, u64)],
    /// Counts on top of those, such as misses, each with the index of its step. In any order.
    pub extras: &'a [(u8, Event, u64)],
}
