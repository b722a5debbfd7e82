//! `cachesim`'s last-level cache, with each set packed into one line of the host's where the geometry allows.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use cachesim::{Cache, Geometry};

use super::kernels::{PACKED_WAYS, move_to_front};
use crate::native::list::List;

/// Every address that can be accessed without a fault is below two to this power.
const ADDRESS_BITS: u32 = 47;

pub struct LastLevel {
    line_bits: u32,
    set_bits: u32,
    ways: u32,
    sets: Sets,
}

enum Sets {
    /// What a line's number has above the bits of its set, for each way, most recently used first.
    Packed(List<u32>),
    Plain(Cache),
}

impl LastLevel {
    pub fn new(geometry: Geometry) -> Self {
        let (line_bits, set_bits, ways) = (geometry.line().ilog2(), geometry.sets().ilog2(), geometry.ways());
        let sets = match ways as usize <= PACKED_WAYS && ADDRESS_BITS - line_bits - set_bits < u32::BITS - 1 {
            true => Sets::Packed(List::zeros(PACKED_WAYS << set_bits)),
            false => Sets::Plain(Cache::new(geometry)),
        };
        Self { line_bits, set_bits, ways, sets }
    }

    #[inline]
    #[target_feature(enable = "sse")]
    pub fn prefetch(&self, address: u64) {
        if let Sets::Packed(sets) = &self.sets {
            let set = (address >> self.line_bits) as usize & ((1 << self.set_bits) - 1);
            _mm_prefetch::<_MM_HINT_T0>(sets.as_ptr().wrapping_add(set * PACKED_WAYS).cast());
        }
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn misses(&mut self, address: u64, size: u32) -> bool {
        let sets = match &mut self.sets {
            Sets::Packed(sets) => sets.as_chunks_mut().0,
            Sets::Plain(cache) => return misses_plain(cache, address, size),
        };
        let (mut line, last) =
            (address >> self.line_bits, address.wrapping_add(u64::from(size) - 1) >> self.line_bits);
        let (set_mask, mut missed) = ((1 << self.set_bits) - 1, false);
        loop {
            // Rounding up leaves the zero of an empty way to line zero alone. Wild addresses have the top bit.
            let key = (line + set_mask) >> self.set_bits;
            let key = if key >> 31 == 0 { key as u32 } else { (key ^ key >> 31) as u32 | 1 << 31 };
            let set: &mut [u32; PACKED_WAYS] = &mut sets[(line & set_mask) as usize];
            missed |= set[0] != key && !move_to_front(set, self.ways, key);
            if std::mem::replace(&mut line, last) == last {
                return missed;
            }
        }
    }
}

#[inline(never)]
fn misses_plain(cache: &mut Cache, address: u64, size: u32) -> bool {
    cache.misses(address, size)
}
