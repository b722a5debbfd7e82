//! The innermost loops of the simulations, in which each host instruction is a few percent of a whole run.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

pub const HINTS: usize = 1 << 16;
/// Added to a data probe's value, which then matches no tag.
pub const MAY_STRADDLE: u64 = 1 << 62;
/// Conditional branches are predicted in groups of this many.
pub const GROUP: usize = 64;
pub const STARTS_AT_ONCE: usize = 16;
pub const PACKED_WAYS: usize = 16;

/// The first-level caches, as far as hints can reach.
pub struct Ways<'a> {
    pub tags: &'a [u64; HINTS],
    pub stamps: &'a mut [u64; HINTS],
    pub hints: &'a [u16; HINTS],
    pub line_bits: u32,
    pub tick: u64,
}

#[inline]
#[target_feature(enable = "avx2")]
fn vector<T>(items: &[T]) -> __m256i {
    assert!(size_of_val(items) >= size_of::<__m256i>());
    // SAFETY: the slice is long enough, and its items are integers.
    unsafe { _mm256_loadu_si256(items.as_ptr().cast()) }
}

/// Adds [`MAY_STRADDLE`] to each value whose code and offset say so. See [`ProbeCodes`](super::ProbeCodes).
#[inline]
#[target_feature(enable = "avx2,bmi1")]
pub fn flag_straddlers(values: &mut [u64], codes: &[u8], offset_mask: u8) {
    let mask = _mm256_set1_epi64x(offset_mask.into());
    // Packing works within each half of a vector, so it leaves the pairs of the two halves apart.
    let pairs = _mm256_setr_epi8(
        0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15, 0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7,
        14, 15,
    );
    let (blocks, rest) = values.as_chunks_mut::<32>();
    for (block, codes) in blocks.iter_mut().zip(codes.as_chunks::<32>().0) {
        let four = |at: usize| _mm256_and_si256(vector(&block[at..]), mask);
        let eight = |at: usize| _mm256_packus_epi32(four(at), four(at + 4));
        let sixteen = |at: usize| _mm256_packus_epi32(eight(at), eight(at + 8));
        let packed = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi16(sixteen(0), sixteen(16)));
        let sums = _mm256_adds_epu8(_mm256_shuffle_epi8(packed, pairs), vector(codes));
        let mut straddlers = _mm256_movemask_epi8(sums) as u32;
        while straddlers != 0 {
            block[straddlers.trailing_zeros() as usize] |= MAY_STRADDLE;
            straddlers &= straddlers - 1;
        }
    }
    for (value, code) in rest.iter_mut().zip(&codes[blocks.len() * 32..]) {
        *value |= MAY_STRADDLE * u64::from(code.saturating_add(*value as u8 & offset_mask) >> 7);
    }
}

/// Stamps the lines that are where their hints say, and returns how many values come before the first that is not.
#[inline]
#[target_feature(enable = "bmi2")]
pub fn stamp_hits(ways: Ways, clock: &mut u64, values: &[u64]) -> usize {
    let before = *clock;
    // SAFETY: the index runs from minus the length of `values` up to zero, and any 16 bits index the tables.
    unsafe {
        asm!(
            ".macro icount_probe at",
            "shrx {tag}, [{values} + {index} * 8 + \\at * 8], {line_bits}",
            "movzx {way:e}, {tag:x}",
            "movzx {way:e}, word ptr [{hints} + {way} * 2]",
            "cmp {tag}, [{tags} + {way} * 8]",
            "jne 5f",
            "add {clock}, {tick}",
            "mov [{stamps} + {way} * 8], {clock}",
            ".endm",
            "add {index}, 16",
            "jg 3f",
            ".p2align 5",
            "2:",
            ".irp at, -16, -15, -14, -13, -12, -11, -10, -9, -8, -7, -6, -5, -4, -3, -2, -1",
            "icount_probe \\at",
            ".endr",
            "add {index}, 16",
            "jle 2b",
            "3:",
            "sub {index}, 16",
            "jz 5f",
            "4:",
            "icount_probe 0",
            "inc {index}",
            "jnz 4b",
            "5:",
            ".purgem icount_probe",
            index = inout(reg) values.len().wrapping_neg() => _,
            clock = inout(reg) *clock,
            values = in(reg) values.as_ptr_range().end,
            tags = in(reg) ways.tags.as_ptr(),
            stamps = in(reg) ways.stamps.as_mut_ptr(),
            line_bits = in(reg) u64::from(ways.line_bits),
            tick = in(reg) ways.tick,
            tag = out(reg) _,
            hints = in(reg) ways.hints.as_ptr(),
            way = out(reg) _,
            options(nostack),
        );
    }
    ((*clock - before) >> ways.tick.trailing_zeros()) as usize
}

/// The last of the runs from `run` on that start at or before `position`, where each start is the 16 bits of
/// its word that begin at bit `shift`. [`STARTS_AT_ONCE`] more words follow the last, all with later starts.
#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub fn run_at(starts: &[u32], shift: u32, mut run: usize, position: usize) -> usize {
    let (position, bytes) = (_mm256_set1_epi16(position as i16), 0x1111_1111 << (shift / 8));
    loop {
        let next = &starts[run + 1..][..STARTS_AT_ONCE];
        let later = |at: usize| {
            _mm256_movemask_epi8(_mm256_cmpgt_epi16(vector(&next[at..]), position)) as u32 & bytes
        };
        let later = (later(0) | later(STARTS_AT_ONCE / 2) << 1).count_ones() as usize;
        run += STARTS_AT_ONCE - later;
        if later != 0 {
            return run;
        }
    }
}

/// Replaces each indexed counter by its `successors` shifted right by that counter. Returns bit 7 of each new
/// value, the first one's lowest.
#[inline]
#[target_feature(enable = "bmi2")]
pub fn train_group(counters: &mut [u32; 1 << 16], indexes: &[u16; GROUP], successors: &[u32; GROUP]) -> u64 {
    let mut bits = 0_u64;
    // SAFETY: the branch's number runs from minus the group's size up to zero, and any 16 bits are an index.
    unsafe {
        asm!(
            "2:",
            ".irp at, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "movzx {index:e}, word ptr [{indexes} + {branch} * 2 + \\at * 2]",
            "mov {counter:e}, [{counters} + {index} * 4]",
            "shrx {counter:e}, [{successors} + {branch} * 4 + \\at * 4], {counter:e}",
            "mov [{counters} + {index} * 4], {counter:e}",
            "add {counter:l}, {counter:l}",
            "adc {bits}, {bits}",
            ".endr",
            "add {branch}, 16",
            "jnz 2b",
            branch = inout(reg) GROUP.wrapping_neg() => _,
            bits = inout(reg) bits,
            counters = in(reg) counters.as_mut_ptr(),
            indexes = in(reg) indexes.as_ptr_range().end,
            successors = in(reg) successors.as_ptr_range().end,
            index = out(reg) _,
            counter = out(reg) _,
            options(nostack),
        );
    }
    bits.reverse_bits()
}

/// Of eight ways, the one that holds `tag`, or else the one with the lowest stamp and `true`. The three low bits
/// of a stamp are zero.
#[inline]
#[target_feature(enable = "avx2,bmi1")]
pub fn one_of_eight(tag: u64, tags: &[u64], stamps: &[u64]) -> (usize, bool) {
    let holds = |at: usize| {
        _mm256_castsi256_pd(_mm256_cmpeq_epi64(vector(&tags[at..]), _mm256_set1_epi64x(tag as i64)))
    };
    let held = _mm256_movemask_pd(holds(0)) | _mm256_movemask_pd(holds(4)) << 4;
    if held != 0 {
        return (held.trailing_zeros() as usize, false);
    }
    // AVX2 has no minimum of 64-bit integers, but positive floats are in the same order.
    let numbered = |at: i64| {
        _mm256_castsi256_pd(_mm256_or_si256(
            vector(&stamps[at as usize..]),
            _mm256_setr_epi64x(at, at + 1, at + 2, at + 3),
        ))
    };
    let four = _mm256_min_pd(numbered(0), numbered(4));
    let two = _mm_min_pd(_mm256_castpd256_pd128(four), _mm256_extractf128_pd::<1>(four));
    (_mm_cvtsd_f64(_mm_min_sd(two, _mm_unpackhi_pd(two, two))).to_bits() as usize % 8, true)
}

/// Puts `key` first among the first `ways` of `set`, and returns whether it was one of them. If not, the last
/// of them drops out.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub fn move_to_front(set: &mut [u32; PACKED_WAYS], ways: u32, key: u32) -> bool {
    let (front, back, key) = (vector(&set[..]), vector(&set[8..]), _mm256_set1_epi32(key as i32));
    let holds = |half| _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(half, key))) as u32;
    let held = _bzhi_u32(holds(front) | holds(back) << 8, ways);
    let vacated = _mm256_set1_epi32((held | 1 << (ways - 1)).trailing_zeros() as i32);
    let rotated = |half| _mm256_permutevar8x32_epi32(half, _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
    let moved = |half, first, at: i32| {
        let numbers = _mm256_setr_epi32(at, at + 1, at + 2, at + 3, at + 4, at + 5, at + 6, at + 7);
        _mm256_blendv_epi8(
            _mm256_blend_epi32::<1>(rotated(half), first),
            half,
            _mm256_cmpgt_epi32(numbers, vacated),
        )
    };
    // SAFETY: both are 64 bytes of integers.
    *set = unsafe {
        std::mem::transmute::<[__m256i; 2], [u32; PACKED_WAYS]>([
            moved(front, key, 0),
            moved(back, rotated(front), 8),
        ])
    };
    held != 0
}
