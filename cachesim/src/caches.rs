//! Two first-level caches in front of a shared last-level one, each with true LRU replacement.

use crate::{CacheSetup, Counts, Event, Geometry};

/// How far an access had to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Hit,
    FirstLevelMiss,
    LastLevelMiss,
}

impl Outcome {
    /// Adds the misses of one access of the kind `access`, which is `Ir`, `Dr` or `Dw`.
    #[inline]
    pub fn charge(self, counts: &mut Counts, access: Event) {
        counts.0[access as usize + 1] += u64::from(self != Outcome::Hit);
        counts.0[access as usize + 2] += u64::from(self == Outcome::LastLevelMiss);
    }
}

/// One level. It starts cold.
pub struct Cache {
    /// Each set's line numbers, most recently used first.
    lines: Vec<u64>,
    ways: usize,
    line_bits: u32,
    set_mask: u64,
}

impl Cache {
    pub fn new(geometry: Geometry) -> Self {
        Self {
            lines: vec![0; (geometry.sets() * geometry.ways()) as usize],
            ways: geometry.ways() as usize,
            line_bits: geometry.line().trailing_zeros(),
            set_mask: u64::from(geometry.sets() - 1),
        }
    }

    #[inline]
    fn misses_line(&mut self, line: u64) -> bool {
        let first_way = (line & self.set_mask) as usize * self.ways;
        let mut moving = line;
        for way in &mut self.lines[first_way..first_way + self.ways] {
            moving = std::mem::replace(way, moving);
            if moving == line {
                return false;
            }
        }
        true
    }

    /// Touches the one or two lines that hold the bytes.
    #[inline]
    pub fn misses(&mut self, address: u64, size: u32) -> bool {
        let first = address >> self.line_bits;
        let last = address.wrapping_add(u64::from(size) - 1) >> self.line_bits;
        self.misses_line(first) | (last != first && self.misses_line(last))
    }

    #[inline]
    fn access(&mut self, next_level: &mut Cache, address: u64, size: u32) -> Outcome {
        if !self.misses(address, size) {
            Outcome::Hit
        } else if next_level.misses(address, size) {
            Outcome::LastLevelMiss
        } else {
            Outcome::FirstLevelMiss
        }
    }
}

/// One process's caches. They start cold.
pub struct Caches {
    i1: Cache,
    d1: Cache,
    ll: Cache,
    smallest_line: u32,
}

impl Caches {
    pub fn new(setup: &CacheSetup) -> Self {
        Self {
            i1: Cache::new(setup.i1),
            d1: Cache::new(setup.d1),
            ll: Cache::new(setup.ll),
            smallest_line: setup.smallest_line(),
        }
    }

    /// Fetches one instruction of `size` bytes.
    #[inline]
    pub fn fetch(&mut self, address: u64, size: u32) -> Outcome {
        self.i1.access(&mut self.ll, address, size)
    }

    /// Reads or writes `size` bytes, at least one. The two behave alike.
    #[inline]
    pub fn data(&mut self, address: u64, size: u32) -> Outcome {
        self.d1.access(&mut self.ll, address, size.min(self.smallest_line))
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    fn small_caches() -> Caches {
        let first_level = "128,2,64".parse().unwrap();
        Caches::new(&CacheSetup { i1: first_level, d1: first_level, ll: "1024,4,64".parse().unwrap() })
    }

    #[test]
    fn the_least_recently_used_line_goes() {
        let mut caches = small_caches();
        let outcomes = [0x1000, 0x1040, 0x1000, 0x1080, 0x1000, 0x1040].map(|at| caches.data(at, 8));
        assert_eq!(outcomes, [LastLevelMiss, LastLevelMiss, Hit, LastLevelMiss, Hit, FirstLevelMiss]);
    }

    #[test]
    fn a_straddling_access_loads_both_lines_and_a_wide_one_is_cut() {
        let mut caches = small_caches();
        assert_eq!(caches.data(0x103c, 512), LastLevelMiss);
        assert_eq!([0x1000, 0x1040, 0x1080].map(|at| caches.data(at, 1)), [Hit, Hit, LastLevelMiss]);
    }

    #[test]
    fn code_and_data_share_the_last_level_only() {
        let mut caches = small_caches();
        assert_eq!([caches.fetch(0x1000, 4), caches.data(0x1000, 4)], [LastLevelMiss, FirstLevelMiss]);
    }
}
