//! Lays many records out as flat streams, so that the models need not know where one ends.
#![allow(unsafe_code)]

use super::branches::HISTORY;
use super::kernels::{STARTS_AT_ONCE, run_at};
use super::{CODE_PADDING, Marker};
use crate::native::layout::LOG_SLOTS;
use crate::native::list::Zeroable;
use crate::native::records::Records;

/// How many conditional branches a fragment may have: their codes are copied as one vector.
pub const MOST_CONDITIONALS: usize = 16;
const CODES_AT_ONCE: usize = 32;
/// Whole vectors are copied and compared, so each stream has room beyond a record that starts at its end. The
/// odd size also keeps the streams from lying at the same offset in their pages.
const PADDED: usize = LOG_SLOTS + 704;
const _: () = assert!(PADDED <= i16::MAX as usize && CODES_AT_ONCE <= CODE_PADDING);

/// Its window at `MOST_CONDITIONALS - n` has a one at index `n`, or none if that is beyond it.
static FLIPS: [u8; 2 * MOST_CONDITIONALS] = {
    let mut flips = [0; _];
    flips[MOST_CONDITIONALS] = 1;
    flips
};

/// The window that flips the last of these branches, or else only what follows them.
pub fn flips_for(conditionals: u8, last_is_flipped: bool) -> u8 {
    MOST_CONDITIONALS as u8 - conditionals + u8::from(last_is_flipped)
}

#[derive(Clone, Copy)]
pub struct Streams {
    /// The exit of each run, and where its slots and its conditional branches begin, in 16 bits each.
    pub exits: [u32; PADDED],
    starts: [u32; PADDED],
    pub slot_codes: [u8; PADDED],
    /// The predictor's history comes first.
    pub branch_codes: [u8; PADDED],
}

// SAFETY: they are arrays of integers.
unsafe impl Zeroable for Streams {}

/// With where its half of a run's starts lies.
#[derive(Clone, Copy)]
pub enum Stream {
    Slots = 0,
    Branches = 16,
}

/// How much of each stream is in use.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub runs: usize,
    pub slots: usize,
    pub conditionals: usize,
}

impl Streams {
    pub fn start(&self, stream: Stream, run: usize) -> usize {
        usize::from((self.starts[run] >> stream as u32) as u16)
    }

    /// Moves `run` on to the one that `position` belongs to, and returns the position within that.
    #[inline]
    #[target_feature(enable = "avx2,popcnt")]
    pub fn seek(&self, stream: Stream, run: &mut usize, position: usize) -> u32 {
        *run = run_at(&self.starts, stream as u32, *run, position);
        (position - self.start(stream, *run)) as u32
    }

    /// The same one run at a time, which is faster where most runs are sought.
    #[inline]
    pub fn walk(&self, stream: Stream, run: &mut usize, position: usize) -> u32 {
        while self.start(stream, *run + 1) <= position {
            *run += 1;
        }
        (position - self.start(stream, *run)) as u32
    }

    /// Takes in the records of `log` up to a solo's, and puts each one's first fetch in place of its marker.
    /// If `COUNTS`, it also counts the runs.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn fill<const COUNTS: bool>(
        &mut self,
        log: &mut [u64],
        records: &Records,
        runs: &mut [u64],
    ) -> Sizes {
        assert!(log.len() <= LOG_SLOTS + 256 && runs.len() == records.summaries.len());
        let (summaries, codes) = (records.summaries.as_ptr(), records.probe_codes.as_ptr());
        let mut used = Sizes::default();
        while used.slots < log.len() && used.conditionals < LOG_SLOTS {
            let (marker, position) = (Marker(log[used.slots]), used.slots);
            if marker.slots() == 0 {
                break;
            }
            let exit = marker.exit_number();
            // SAFETY: generated code names only exits that exist, whose probes are followed by padding. There
            // are no more runs than slots, and the loop's bounds leave each stream room for one record more.
            unsafe {
                let summary = &*summaries.add(exit);
                if COUNTS {
                    *runs.get_unchecked_mut(exit) += 1;
                }
                log[position] = summary.first_fetch as u64;
                *self.exits.get_unchecked_mut(used.runs) = exit as u32;
                *self.starts.get_unchecked_mut(used.runs) =
                    (used.conditionals << Stream::Branches as u32 | position) as u32;

                let (from, to) =
                    (codes.add(summary.first_probe as usize), self.slot_codes.as_mut_ptr().add(position));
                to.copy_from_nonoverlapping(from, CODES_AT_ONCE);
                if marker.slots() > CODES_AT_ONCE {
                    for offset in (CODES_AT_ONCE..marker.slots()).step_by(CODES_AT_ONCE) {
                        to.add(offset).copy_from_nonoverlapping(from.add(offset), CODES_AT_ONCE);
                    }
                }

                type Codes = [u8; MOST_CONDITIONALS];
                let own = codes.add(summary.first_branch as usize).cast::<Codes>().read();
                let flips = FLIPS.as_ptr().add(summary.flips.into()).cast::<Codes>().read();
                let to = self.branch_codes.as_mut_ptr().add(HISTORY + used.conditionals).cast::<Codes>();
                to.write(std::array::from_fn(|index| own[index] ^ flips[index]));
                used.conditionals += usize::from(summary.conditionals);
            }
            used.slots += marker.slots();
            used.runs += 1;
        }
        self.starts[used.runs..][..=STARTS_AT_ONCE].fill(0x7fff_7fff);
        used
    }
}
