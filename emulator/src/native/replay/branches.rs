//! `cachesim`'s predictor of conditional branches, arranged to take many at a time with no branch of its own.

use cachesim::CONDITIONAL_HISTORY_BITS;

use super::kernels::{GROUP, train_group};
use crate::GuestAddr;
use crate::native::list::Zeroed;

pub const HISTORY: usize = CONDITIONAL_HISTORY_BITS as usize;

/// A counter is kept times eight, which is where its successor lies in these. A shift ignores the top bit,
/// which says that the step to that successor was a misprediction.
const AFTER_TAKEN: u32 = u32::from_le_bytes([8 | MISPREDICTED, 16 | MISPREDICTED, 24, 24]);
const AFTER_NOT_TAKEN: u32 = u32::from_le_bytes([0, 0, 8 | MISPREDICTED, 16 | MISPREDICTED]);
const MISPREDICTED: u8 = 0x80;

/// The bits of a conditional branch's address that the predictor uses, above whether it was taken.
pub fn branch_code(address: GuestAddr, is_taken: bool) -> u8 {
    (address.0 as u8) << 1 | u8::from(is_taken)
}

#[derive(Default)]
pub struct BranchModel {
    /// Whole words, because AMD's CPUs take twice as long to store less.
    counters: Zeroed<[u32; 1 << 16]>,
    history: u8,
}

#[inline(always)]
fn with_outcome(history: u8, code: u8) -> u8 {
    history.wrapping_add(history) | code & 1
}

#[inline(always)]
fn counter_index(history: u8, code: u8) -> u16 {
    u16::from(history) << HISTORY | u16::from(code >> 1)
}

#[inline(always)]
fn successors(code: u8) -> u32 {
    if code & 1 != 0 { AFTER_TAKEN } else { AFTER_NOT_TAKEN }
}

impl BranchModel {
    /// Predicts the branches that follow the history in `codes`, and returns a bit for each misprediction.
    #[inline]
    #[target_feature(enable = "avx2,bmi2")]
    fn predict_group(&mut self, codes: &[u8; HISTORY + GROUP]) -> u64 {
        let (mut histories, mut indexes, mut tables) = ([0; GROUP], [0; GROUP], [0; GROUP]);
        for age in 0..HISTORY {
            for branch in 0..GROUP {
                histories[branch] = with_outcome(histories[branch], codes[branch + age]);
            }
        }
        for branch in 0..GROUP {
            indexes[branch] = counter_index(histories[branch], codes[HISTORY + branch]);
            tables[branch] = successors(codes[HISTORY + branch]);
        }
        train_group(&mut self.counters, &indexes, &tables)
    }

    /// Predicts the branches that follow some room for the history in `codes`, and adds a word for each group
    /// of them to `missed`.
    #[inline(never)]
    #[target_feature(enable = "avx2,bmi2")]
    pub fn predict(&mut self, codes: &mut [u8], missed: &mut Vec<u64>) {
        for (age, code) in codes[..HISTORY].iter_mut().rev().enumerate() {
            *code = self.history >> age;
        }
        let mut rest = &*codes;
        while let Some(group) = rest.first_chunk() {
            missed.push(self.predict_group(group));
            rest = &rest[GROUP..];
        }
        self.history = rest[..HISTORY].iter().copied().fold(0, with_outcome);
        let bits =
            rest[HISTORY..].iter().zip(0..).map(|(&code, bit)| u64::from(self.mispredicts(code)) << bit);
        missed.push(bits.sum());
    }

    #[inline]
    pub fn mispredicts(&mut self, code: u8) -> bool {
        let counter = &mut self.counters[usize::from(counter_index(self.history, code))];
        *counter = successors(code).wrapping_shr(*counter);
        self.history = with_outcome(self.history, code) % (1 << HISTORY);
        *counter as u8 & MISPREDICTED != 0
    }
}
