//! Feeds a block that has ended to the caches and predictors.
//!
//! Only then is it known which of its instructions completed, and where its last one went.

use cachesim::{Caches, Event, Outcome, Predictors};
use recording::Simulations;

use super::architecture::{Flow, Touch};
use super::block::Block;
use super::tallies::Extras;
use crate::GuestAddr;

const FETCH_MISSES: [Event; 2] = [Event::I1mr, Event::ILmr];
const READ_MISSES: [Event; 2] = [Event::D1mr, Event::DLmr];
const WRITE_MISSES: [Event; 2] = [Event::D1mw, Event::DLmw];

pub struct Simulator {
    caches: Option<Caches>,
    predictors: Option<Predictors>,
    /// The accesses of the block that is running, each with the index of its step.
    pub touches: Vec<(u16, Touch)>,
    pub extras: Extras,
}

impl Simulator {
    pub fn new(simulations: Simulations, alignment_bits: u32) -> Self {
        Self {
            caches: simulations.caches.as_ref().map(Caches::new),
            predictors: simulations.branches.then(|| Predictors::new(alignment_bits)),
            touches: Vec::new(),
            extras: Extras::default(),
        }
    }

    /// The first `started` steps reach the caches, and the first `completed` are charged for it.
    #[inline]
    pub fn accesses<D>(&mut self, block: &Block<D>, started: usize, completed: usize) {
        let extras = &mut self.extras;
        if let Some(caches) = &mut self.caches {
            let mut charge = |index: u16, outcome: Outcome, [first_level, last_level]: [Event; 2]| {
                if outcome != Outcome::Hit && usize::from(index) < completed {
                    extras.add(index.into(), first_level);
                    if outcome == Outcome::LastLevelMiss {
                        extras.add(index.into(), last_level);
                    }
                }
            };
            let mut touches = self.touches.iter().peekable();
            for next_fetch in block.fetches.iter().copied().chain([u16::MAX]) {
                let limit = next_fetch.min(started as u16);
                while let Some((index, touch)) = touches.next_if(|(index, _)| *index < limit) {
                    let misses = if touch.is_write { WRITE_MISSES } else { READ_MISSES };
                    charge(*index, caches.data(touch.address, touch.size), misses);
                }
                if usize::from(next_fetch) >= started {
                    break;
                }
                let step = &block.steps[usize::from(next_fetch)];
                let address = block.key.start.0 + u64::from(step.offset);
                charge(next_fetch, caches.fetch(address, step.instruction.len.into()), FETCH_MISSES);
            }
        }
        for &(index, touch) in &self.touches {
            let index = usize::from(index);
            if index < completed && block.steps[index].instruction.accesses_vary {
                extras.add(index, if touch.is_write { Event::Dw } else { Event::Dr });
            }
        }
    }

    /// The block's last instruction went to `next`. If it is watched, `ran` says whether it did anything.
    #[inline]
    pub fn branch<D>(&mut self, block: &Block<D>, ran: bool, next: GuestAddr) {
        let ((address, last), index) = (block.last(), block.steps.len() - 1);
        let is_taken = next != address + last.len.into();
        if let Flow::Repeat { compares } = last.flow {
            self.conditional(index, address, ran);
            if compares && ran {
                self.extras.add(index, Event::Bc);
                self.conditional(index, address, is_taken);
            }
            return;
        }
        if last.is_conditional_branch() {
            self.conditional(index, address, is_taken);
        }
        if last.flow.is_indirect() && (ran || !last.is_conditional) {
            if last.is_conditional {
                self.extras.add(index, Event::Bi);
            }
            if self
                .predictors
                .as_mut()
                .is_some_and(|predictors| predictors.mispredicts_indirect(address.0, next.0))
            {
                self.extras.add(index, Event::Bim);
            }
        }
    }

    #[inline]
    fn conditional(&mut self, index: usize, address: GuestAddr, is_taken: bool) {
        if self
            .predictors
            .as_mut()
            .is_some_and(|predictors| predictors.mispredicts_conditional(address.0, is_taken))
        {
            self.extras.add(index, Event::Bcm);
        }
    }
}
