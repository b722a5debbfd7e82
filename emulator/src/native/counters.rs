//! One thread's counters: one for each exit, which generated code finds behind `gs`, and two for each probe.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::assembler::HostAddr;
use super::pages::{Pages, WORTH_HUGE_PAGE};
use super::records::{ExitId, MOST_EXITS, MOST_PROBES};
use crate::{EngineError, PAGE_SIZE};

const FIRST_PROBE_BYTE: usize = MOST_EXITS * 8;

pub struct Counters {
    pages: Pages,
    /// How many have run with these counters.
    pub instructions: u64,
    /// What has been moved out of an exit's counter, so that the counter tells how hot it has been since.
    banked: FxHashMap<ExitId, u64>,
    carried: FxHashMap<usize, [u64; 2]>,
}

/// A probe's two counters are a byte each, so that a large program's fit in the host's caches. What does not fit
/// is carried to a map, which leaves the first of them at one.
pub struct MissCounters<'a> {
    pairs: &'a mut [[u8; 2]],
    carried: &'a mut FxHashMap<usize, [u64; 2]>,
}

impl MissCounters<'_> {
    /// The second amount is never above the first.
    #[inline(always)]
    pub fn add(&mut self, probe: usize, amounts: [u64; 2]) {
        let pair = u16::from_le_bytes(self.pairs[probe]);
        if u64::from(pair as u8) + amounts[0] <= u8::MAX.into() {
            self.pairs[probe] = (pair + (amounts[0] | amounts[1] << 8) as u16).to_le_bytes();
        } else {
            self.carry(probe, amounts);
        }
    }

    #[cold]
    fn carry(&mut self, probe: usize, amounts: [u64; 2]) {
        let (held, carried) =
            (std::mem::replace(&mut self.pairs[probe], [1, 0]), self.carried.entry(probe).or_default());
        *carried =
            [carried[0] + amounts[0] + u64::from(held[0]) - 1, carried[1] + amounts[1] + u64::from(held[1])];
    }

    /// `None` if both are zero.
    #[inline]
    pub fn get(&self, probe: usize) -> Option<[u64; 2]> {
        let pair = Some(self.pairs[probe]).filter(|pair| pair[0] != 0)?;
        let carried = self.carried.get(&probe).unwrap_or(&[0; 2]);
        Some([0, 1].map(|level| u64::from(pair[level]) + carried[level]))
    }
}

impl Counters {
    pub fn new() -> Result<Self, EngineError> {
        let len = FIRST_PROBE_BYTE + MOST_PROBES * 2;
        Ok(Self {
            pages: Pages::new(len)?,
            instructions: 0,
            banked: FxHashMap::default(),
            carried: FxHashMap::default(),
        })
    }

    pub fn base(&self) -> HostAddr {
        self.pages.address()
    }

    #[inline]
    pub fn run(&mut self, exit: ExitId) -> &mut u64 {
        &mut self.pages.words(exit.index() * 8, 1)[0]
    }

    /// The counters of the first `count` exits.
    #[inline]
    pub fn runs(&mut self, count: usize) -> &mut [u64] {
        self.pages.words(0, count)
    }

    /// The counters of the first `count` probes.
    #[inline]
    pub fn misses(&mut self, count: usize) -> MissCounters<'_> {
        MissCounters {
            pairs: self.pages.bytes(FIRST_PROBE_BYTE..FIRST_PROBE_BYTE + count * 2).as_chunks_mut().0,
            carried: &mut self.carried,
        }
    }

    /// Empties an exit's counter, and returns what it held.
    pub fn bank(&mut self, exit: ExitId) -> u64 {
        let runs = std::mem::take(self.run(exit));
        if runs != 0 {
            *self.banked.entry(exit).or_default() += runs;
        }
        runs
    }

    pub fn all_runs(&mut self, exit: ExitId) -> u64 {
        *self.run(exit) + self.banked.get(&exit).unwrap_or(&0)
    }

    /// Moves all that was banked back into the counters.
    pub fn withdraw(&mut self) {
        for (exit, runs) in std::mem::take(&mut self.banked) {
            *self.run(exit) += runs;
        }
    }

    pub fn use_huge_pages(&mut self, exits: usize, probes: usize) {
        for bytes in bytes_in_use(exits, probes).into_iter().filter(|bytes| bytes.len() >= WORTH_HUGE_PAGE) {
            self.pages.make_huge(bytes);
        }
    }

    pub fn clear(&mut self, exits: usize, probes: usize) {
        for bytes in bytes_in_use(exits, probes).into_iter().filter(|bytes| !bytes.is_empty()) {
            self.pages.release(bytes);
        }
        self.carried.clear();
    }
}

fn bytes_in_use(exits: usize, probes: usize) -> [Range<usize>; 2] {
    [(0, exits * 8), (FIRST_PROBE_BYTE, probes * 2)]
        .map(|(start, len)| start..start + len.next_multiple_of(PAGE_SIZE as usize))
}

/// The index of the first counter from `start` on that is at least `least`, a power of two.
pub fn next_at_least(counters: &[u64], start: usize, least: u64) -> Option<usize> {
    // Nearly all are lower, and a whole chunk is ruled out much faster than each of its counters.
    let chunks = counters[start..].as_chunks::<16>().0.iter();
    let lower = chunks.take_while(|chunk| chunk.iter().fold(0, |bits, value| bits | value) < least).count();
    (start + lower * 16..counters.len()).find(|&index| counters[index] >= least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_beyond_a_byte_are_kept() {
        let mut counters = Counters::new().unwrap();
        let mut misses = counters.misses(2);
        for amounts in [[255, 7], [1, 1], [5, 0], [1 << 40, 1 << 33], [2, 2]] {
            misses.add(0, amounts);
        }
        assert_eq!([misses.get(0), misses.get(1)], [Some([(1 << 40) + 263, (1 << 33) + 10]), None]);
    }
}
