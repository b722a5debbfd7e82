//! `cachesim`'s first-level caches, arranged so that every hit takes the same six instructions.
//!
//! Lines do not move within a set. Each way has a stamp of its last use, and a table of hints says which way a
//! line was last seen in. Only a miss or a wrong hint looks at the whole set.

use std::hint::select_unpredictable;

use cachesim::{CacheSetup, Geometry, Outcome};

use super::codes::{ProbeCodes, is_fetch};
use super::kernels::{HINTS, MAY_STRADDLE, Ways, flag_straddlers, one_of_eight, stamp_hits};
use super::last_level::LastLevel;
use crate::GuestAddr;
use crate::native::list::{List, Zeroed};

/// Keeps a way's tag and its stamp from lying at the same offset in their pages.
const STAGGER: usize = 256;

#[derive(Clone, Copy)]
struct Level {
    first_way: usize,
    ways: usize,
    line_bits: u32,
    set_mask: u64,
}

impl Level {
    fn new(geometry: Geometry, first_way: usize) -> Self {
        let (ways, set_mask) = (geometry.ways() as usize, u64::from(geometry.sets() - 1));
        Self { first_way, ways, line_bits: geometry.line().ilog2(), set_mask }
    }

    fn end(&self) -> usize {
        self.first_way + self.ways * (self.set_mask as usize + 1)
    }

    #[inline(always)]
    fn first_way_for(&self, address: u64) -> usize {
        self.first_way + (address >> self.line_bits & self.set_mask) as usize * self.ways
    }
}

pub struct CacheModel {
    pub codes: ProbeCodes,
    d1: Level,
    i1: Level,
    pub last_level: LastLevel,
    /// A tag for each way of both caches, and then a stamp for each. A tag is a probe's value without the bits
    /// within a line.
    ways: List<u64>,
    first_stamp: usize,
    /// By the low bits of a tag.
    hints: Zeroed<[u16; HINTS]>,
    clock: u64,
    /// A power of two that leaves room in a stamp for the number of its way.
    tick: u64,
}

impl CacheModel {
    pub fn new(setup: CacheSetup) -> Self {
        let d1 = Level::new(setup.d1, 0);
        let i1 = Level::new(setup.i1, d1.end());
        let room = i1.end().max(HINTS);
        Self {
            codes: ProbeCodes::new(setup),
            d1,
            i1,
            last_level: LastLevel::new(setup.ll),
            ways: List::zeros(2 * room + STAGGER),
            first_stamp: room + STAGGER,
            hints: Zeroed::default(),
            clock: 0,
            tick: d1.ways.max(i1.ways).max(8).next_power_of_two() as u64,
        }
    }

    /// For when no code is left that holds the values of fetches.
    pub fn renumber_pages(&mut self) {
        let tags = self.ways[self.i1.first_way..self.i1.end()].iter_mut().filter(|tag| **tag != 0);
        let held: Vec<_> =
            tags.map(|tag| (GuestAddr(self.codes.address_of(*tag << self.d1.line_bits)), tag)).collect();
        self.codes.forget_pages();
        for (line, tag) in held {
            *tag = self.codes.fetch(line) as u64 >> self.d1.line_bits;
        }
    }

    /// Runs the probes through the first level, and adds the positions of those that miss to `missed`. The value
    /// of a fetch that misses becomes its line's address, with the top bit set.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn probe(&mut self, values: &mut [u64], codes: &[u8], missed: &mut Vec<u32>) {
        flag_straddlers(values, codes, self.codes.offset_mask());
        let mut position = 0;
        loop {
            let (tags, stamps) = self.ways.split_at_mut(self.first_stamp);
            let (Some(tags), Some(stamps)) = (tags.first_chunk(), stamps.first_chunk_mut()) else {
                unreachable!("there is room for every hint");
            };
            let ways =
                Ways { tags, stamps, hints: &self.hints, line_bits: self.d1.line_bits, tick: self.tick };
            position += stamp_hits(ways, &mut self.clock, &values[position..]);
            let Some(slot) = values.get_mut(position) else { return };
            let value = *slot;
            let misses = if value >> 62 == MAY_STRADDLE >> 62 {
                *slot ^= MAY_STRADDLE;
                let last = *slot + u64::from(self.codes.like_probe(0, false, codes[position]).1 - 1);
                self.misses_line(*slot) | self.misses_line(last)
            } else {
                let address = self.codes.address_of(value);
                *slot = address | value & 1 << 63;
                self.last_level.prefetch(address);
                self.misses_in_set::<0>(value, address)
            };
            if misses {
                missed.push(position as u32);
            }
            position += 1;
        }
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn misses_line(&mut self, value: u64) -> bool {
        let tag = value >> self.d1.line_bits;
        let way = usize::from(self.hints[tag as usize % HINTS]);
        // An empty way holds line zero, but only in that line's own set.
        if self.ways[way] != tag || tag == 0 {
            return self.misses_unhinted_line(value);
        }
        self.clock += self.tick;
        self.ways[self.first_stamp + way] = self.clock;
        false
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn misses_unhinted_line(&mut self, value: u64) -> bool {
        self.misses_in_set::<1>(value, self.codes.address_of(value))
    }

    /// Looks for the line of `value` in the set of `address`, and puts it there if need be.
    /// Each value of `COPY` has one caller, which makes the compiler inline it there.
    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn misses_in_set<const COPY: u8>(&mut self, value: u64, address: u64) -> bool {
        let level = select_unpredictable(is_fetch(value), &self.i1, &self.d1);
        let (first, tag) = (level.first_way_for(address), value >> self.d1.line_bits);
        let (tags, stamps) = self.ways.split_at_mut(self.first_stamp);
        let (tags, stamps) = (&mut tags[first..][..level.ways], &mut stamps[first..][..level.ways]);
        let (way, is_missing) = match level.ways {
            8 => one_of_eight(tag, tags, stamps),
            _ => way_for(tag, tags, stamps, self.tick),
        };
        self.clock += self.tick;
        (tags[way], stamps[way]) = (tag, self.clock);
        // A way beyond the hints' reach is simply searched for every time.
        self.hints[tag as usize % HINTS] = (first + way) as u16;
        is_missing
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn outcome(&mut self, [first, last]: [u64; 2], address: u64, size: u32) -> Outcome {
        let is_straddling = (first ^ last) >> self.d1.line_bits != 0;
        match self.misses_line(first) | (is_straddling && self.misses_line(last)) {
            false => Outcome::Hit,
            true if self.last_level.misses(address, size) => Outcome::LastLevelMiss,
            true => Outcome::FirstLevelMiss,
        }
    }

    /// The values for fetching an instruction's first byte and its last.
    pub fn fetch_values(&mut self, address: GuestAddr, len: u8) -> [u64; 2] {
        [address, address + u64::from(len - 1)].map(|byte| self.codes.fetch(byte) as u64)
    }

    /// One fetch through both levels.
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn fetch(&mut self, values: [u64; 2], address: GuestAddr, len: u8) -> Outcome {
        self.outcome(values, address.0, len.into())
    }

    /// One access through both levels. It may be a wild one that is about to fault.
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn data(&mut self, address: u64, size: u32) -> Outcome {
        let size = self.codes.cut(size);
        let bytes = [address, address.wrapping_add(u64::from(size) - 1)];
        self.outcome(bytes.map(|byte| if is_fetch(byte) { byte ^ MAY_STRADDLE } else { byte }), address, size)
    }

    /// How many bytes from `address` on, upwards or downwards, lie in its line.
    pub fn bytes_left_in_line(&self, address: u64, is_downward: bool) -> u64 {
        let mask = (1 << self.d1.line_bits) - 1;
        (if is_downward { address } else { !address } & mask) + 1
    }
}

/// The way that holds `tag`, or else the one that was used longest ago and `true`.
#[inline(never)]
fn way_for(tag: u64, tags: &[u64], stamps: &[u64], tick: u64) -> (usize, bool) {
    if let Some(way) = tags.iter().position(|&held| held == tag) {
        return (way, false);
    }
    let oldest = stamps.iter().zip(0..).fold(u64::MAX, |oldest, (stamp, way)| oldest.min(stamp | way));
    ((oldest & (tick - 1)) as usize, true)
}
