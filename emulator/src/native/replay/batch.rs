//! Runs the models over a batch of records, and says whose the misses are.

use std::ops::Range;

use super::Simulator;
use super::branches::HISTORY;
use super::codes::Fetch;
use super::kernels::GROUP;
use super::ledger::{Ledger, Miss};
use super::streams::{Sizes, Stream};
use crate::native::mode::Mode;
use crate::native::records::Records;

impl Simulator {
    /// Replays the records in `slots` up to a solo's, and returns where it stopped.
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    pub(super) fn replay_batch(
        &mut self,
        log: &mut [u64],
        slots: Range<usize>,
        mode: &Mode,
        ledger: &mut Ledger,
    ) -> usize {
        let used = self.simulate(&mut log[slots.clone()], mode, ledger);
        if ledger.tracker.is_some() {
            let starts = (0..used.runs).map(|run| slots.start + self.streams.start(Stream::Slots, run));
            ledger.track_simulated(log, self.streams.exits.iter().copied().zip(starts), &mut self.misses);
        } else {
            ledger.add_misses(&self.misses);
        }
        slots.start + used.slots
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn simulate(&mut self, log: &mut [u64], mode: &Mode, ledger: &mut Ledger) -> Sizes {
        let (records, runs) = (ledger.records, ledger.counters.runs(ledger.records.exits.len()));
        let used = match ledger.tracker {
            Some(_) => self.streams.fill::<false>(log, records, runs),
            None => self.streams.fill::<true>(log, records, runs),
        };
        self.misses.clear();
        if let Some(caches) = self.caches.as_mut().filter(|_| mode.simulations.caches.is_some()) {
            self.missed_positions.clear();
            caches.probe(&mut log[..used.slots], &self.streams.slot_codes, &mut self.missed_positions);
            self.probe_last_level(log, used.runs, records);
        }
        if mode.simulations.branches {
            self.predict(used.conditionals, records);
        }
        used
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn probe_last_level(&mut self, values: &[u64], runs: usize, records: &Records) {
        let (Some(caches), streams) = (&mut self.caches, &*self.streams) else { return };
        // Apart from the unpredictable branches below, the host can wait for many summaries at once.
        let (mut run, most_runs_miss) = (0, self.missed_positions.len() > runs);
        self.misses.extend(self.missed_positions.iter().map(|&position| {
            let slot = match most_runs_miss {
                true => streams.walk(Stream::Slots, &mut run, position as usize),
                false => streams.seek(Stream::Slots, &mut run, position as usize),
            };
            let probe = records.summaries[streams.exits[run] as usize].first_probe + slot;
            Miss { probe, run: run as u16, levels: 0 }
        }));
        let mut previous = u32::MAX;
        for (miss, &position) in self.misses.iter_mut().zip(&self.missed_positions) {
            let (value, code) = (values[position as usize], streams.slot_codes[position as usize]);
            let follows_miss = std::mem::replace(&mut previous, position).wrapping_add(1) == position;
            let is_fetch = value >> 63 != 0;
            // An instruction in two lines is one miss at most.
            if is_fetch & follows_miss & (code == Fetch::RunsInAgain as u8) {
                continue;
            }
            let (mut address, mut size) = caches.codes.like_probe(value & u64::MAX >> 1, is_fetch, code);
            if !caches.codes.tells_fetches() & is_fetch {
                let (start, len) = records.probed_instruction(miss.probe);
                (address, size) = (start.0, len.into());
            }
            miss.levels = 1 + u16::from(caches.last_level.misses(address, size));
        }
    }

    #[inline(never)]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn predict(&mut self, count: usize, records: &Records) {
        let (streams, mut run) = (&mut *self.streams, 0);
        self.mispredictions.clear();
        self.branches.predict(&mut streams.branch_codes[..HISTORY + count], &mut self.mispredictions);
        for (group, mut missed) in self.mispredictions.iter().copied().enumerate() {
            while missed != 0 {
                let branch = streams.seek(
                    Stream::Branches,
                    &mut run,
                    group * GROUP + missed.trailing_zeros() as usize,
                );
                missed &= missed - 1;
                let probe = records.summaries[streams.exits[run] as usize].first_branch + branch;
                self.misses.push(Miss { probe, run: run as u16, levels: 1 });
            }
        }
    }
}
