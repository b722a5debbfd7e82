//! The predictors for conditional and indirect branches.

/// A conditional branch's counter is chosen by this many bits of history, then as many of its address.
pub const CONDITIONAL_HISTORY_BITS: u32 = 7;
pub const INDIRECT_ENTRIES: usize = 512;

const HISTORY_MASK: usize = (1 << CONDITIONAL_HISTORY_BITS) - 1;

/// One process's predictors. They start cold.
pub struct Predictors {
    counters: Vec<u8>,
    history: usize,
    targets: Vec<u64>,
    address_shift: u32,
}

impl Predictors {
    /// `address_shift` drops the address bits that instruction alignment keeps at zero.
    pub fn new(address_shift: u32) -> Self {
        Self {
            counters: vec![0; 1 << (2 * CONDITIONAL_HISTORY_BITS)],
            history: 0,
            targets: vec![0; INDIRECT_ENTRIES],
            address_shift,
        }
    }

    #[inline]
    pub fn mispredicts_conditional(&mut self, address: u64, taken: bool) -> bool {
        let column = (address >> self.address_shift) as usize & HISTORY_MASK;
        let counter = &mut self.counters[self.history << CONDITIONAL_HISTORY_BITS | column];
        let predicted_taken = *counter >= 2;
        *counter = if taken { (*counter + 1).min(3) } else { counter.saturating_sub(1) };
        self.history = (self.history << 1 | usize::from(taken)) & HISTORY_MASK;
        predicted_taken != taken
    }

    #[inline]
    pub fn mispredicts_indirect(&mut self, address: u64, target: u64) -> bool {
        let entry = &mut self.targets[(address >> self.address_shift) as usize % INDIRECT_ENTRIES];
        std::mem::replace(entry, target) != target
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_learnt_once_the_history_has_filled() {
        let mut predictors = Predictors::new(0);
        let misses = (0..100).filter(|_| predictors.mispredicts_conditional(0x1234, true)).count();
        assert_eq!(misses, 7 + 2);
    }

    #[test]
    fn indirect_branches_512_bytes_apart_share_an_entry() {
        let mut predictors = Predictors::new(0);
        let branches = [(0x1000, 1), (0x1000, 1), (0x1200, 2), (0x1000, 1)];
        assert_eq!(
            branches.map(|(at, to)| predictors.mispredicts_indirect(at, to)),
            [true, false, true, true]
        );
    }
}
