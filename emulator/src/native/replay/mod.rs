//! Replays the log into the simulations and the shadow stacks.
//!
//! With either of those on, generated code raises no counter. Each run of a fragment appends a *record* to the
//! log: a marker that names the exit, and with the cache simulation a slot for each line fetched and each
//! address accessed. That keeps the code small and the guest's flags untouched. The log is replayed in batches
//! by tight loops, in which a hit or a predicted branch costs the host no misprediction.

mod batch;
mod branches;
mod caches;
mod calls;
mod codes;
mod kernels;
mod last_level;
mod ledger;
mod solos;
mod streams;

use cachesim::CacheSetup;

use super::layout::{PLANE_SLOTS, Plane};
use super::list::Zeroed;
use super::mode::Mode;
use super::records::ExitId;
use branches::BranchModel;
pub use branches::branch_code;
use caches::CacheModel;
pub use calls::{Note, cut_note, take_notes};
pub use codes::{Fetch, ProbeCodes};
pub use ledger::Ledger;
use ledger::Miss;
pub use solos::{element_cost, solo_slots};
use streams::Streams;
pub use streams::{MOST_CONDITIONALS, flips_for};

/// The cursor points this far past its record, so that more slots are within a short displacement.
pub const CURSOR_BIAS: u64 = 128;
/// How far past a fragment's probe codes a batch may read.
pub const CODE_PADDING: usize = 64;

/// A record's first slot.
#[derive(Clone, Copy, Debug)]
pub struct Marker(pub u64);

impl Marker {
    pub fn new(exit: ExitId, slots: u8) -> Self {
        Self((exit.index() as u64) << 8 | u64::from(slots))
    }

    /// Of a record that has [`solo_slots`], and names the exit that counts the amount.
    pub fn solo(amount: ExitId) -> Self {
        Self::new(amount, 0)
    }

    /// The same for a solo that a fault has stopped.
    pub fn unfinished_solo(amount: ExitId) -> Self {
        Self(Self::solo(amount).0 | 1 << 32)
    }

    pub fn exit(self) -> ExitId {
        ExitId::new(self.exit_number())
    }

    #[inline(always)]
    fn exit_number(self) -> usize {
        self.0 as u32 as usize >> 8
    }

    /// Zero for a solo.
    pub fn slots(self) -> usize {
        usize::from(self.0 as u8)
    }

    fn is_finished(self) -> bool {
        self.0 >> 32 == 0
    }
}

/// What is the same in every run that ends at one exit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub first_probe: u32,
    /// The value of the slot that the marker takes up.
    pub first_fetch: i32,
    /// The probe of the first conditional branch.
    pub first_branch: u32,
    pub conditionals: u8,
    /// Says whether the last of them went the other way than its code says. See [`flips_for`].
    pub flips: u8,
}

fn beside(log: &[u64], position: usize, plane: Plane) -> u64 {
    log[position + plane as usize * PLANE_SLOTS]
}

/// One process's caches and predictors. They outlast any translation.
pub struct Simulator {
    caches: Option<CacheModel>,
    branches: BranchModel,
    // Room for the work on one batch.
    streams: Zeroed<Streams>,
    missed_positions: Vec<u32>,
    mispredictions: Vec<u64>,
    misses: Vec<Miss>,
}

impl Simulator {
    pub fn new(caches: Option<CacheSetup>) -> Self {
        Self {
            caches: caches.map(CacheModel::new),
            branches: BranchModel::default(),
            streams: Zeroed::default(),
            missed_positions: Vec::new(),
            mispredictions: Vec::new(),
            misses: Vec::new(),
        }
    }

    pub fn codes(&mut self) -> Option<&mut ProbeCodes> {
        self.caches.as_mut().map(|caches| &mut caches.codes)
    }

    pub fn is_out_of_codes(&self) -> bool {
        self.caches.as_ref().is_some_and(|caches| caches.codes.is_full())
    }

    /// For when no code is left that uses the codes so far.
    pub fn renew_codes(&mut self) {
        self.caches.iter_mut().for_each(CacheModel::renumber_pages);
    }

    /// Replays the records in the first `used` slots.
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    pub fn replay(&mut self, log: &mut [u64], used: usize, mode: &Mode, ledger: &mut Ledger) {
        let mut position = 0;
        while position < used {
            position = match Marker(log[position]).slots() {
                0 => {
                    self.replay_solo(log, position, mode, ledger);
                    position + usize::from(solo_slots::COUNT)
                }
                _ if mode.simulates() => self.replay_batch(log, position..used, mode, ledger),
                _ => ledger.track_unsimulated(log, position..used),
            };
        }
    }
}
