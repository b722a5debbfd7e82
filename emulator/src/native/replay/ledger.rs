//! Enters replayed runs and misses in a thread's counters, if the shadow stack says that they are collected.

use std::ops::Range;

use cachesim::Event;

use super::{Marker, beside, element_cost};
use crate::calls::CallTracker;
use crate::native::counters::Counters;
use crate::native::layout::Plane;
use crate::native::records::{ExitId, ExitKind, Records};

/// A cache miss or a misprediction, in one of a batch's runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Miss {
    pub probe: u32,
    pub run: u16,
    /// How many of the probe's counters it raises.
    pub levels: u16,
}

impl Miss {
    fn amounts(&self) -> [u64; 2] {
        [(self.levels >= 1).into(), (self.levels >= 2).into()]
    }
}

/// What a solo did, beside running.
pub struct SoloRun {
    /// The exit that counts the amount. The next one counts the runs.
    pub exit: ExitId,
    pub amount: u64,
    pub misses: [[u64; 2]; 4],
    pub is_finished: bool,
    pub stack_pointer: u64,
}

pub struct Ledger<'a> {
    pub records: &'a Records,
    pub counters: &'a mut Counters,
    pub tracker: Option<&'a mut CallTracker>,
}

impl Ledger<'_> {
    pub(super) fn add_misses(&mut self, misses: &[Miss]) {
        let mut counted = self.counters.misses(self.records.probes.len());
        misses.iter().for_each(|miss| counted.add(miss.probe as usize, miss.amounts()));
    }

    /// Tells the tracker of runs, given each one's exit and its position in the log.
    pub(super) fn track_simulated(
        &mut self,
        log: &[u64],
        runs: impl Iterator<Item = (u32, usize)>,
        misses: &mut [Miss],
    ) {
        let Some(tracker) = &mut self.tracker else { return };
        misses.sort_by_key(|miss| miss.run);
        let mut misses = misses.iter().peekable();
        for (run, (exit, position)) in runs.enumerate() {
            let (exit, note) = (exit as usize, &self.records.notes[exit as usize]);
            let is_collected = note.enter(tracker);
            while let Some(miss) = misses.next_if(|miss| usize::from(miss.run) == run) {
                if is_collected {
                    add_tracked_misses(
                        self.records,
                        self.counters,
                        tracker,
                        miss.probe as usize,
                        miss.amounts(),
                    );
                }
            }
            if is_collected {
                *self.counters.run(ExitId::new(exit)) += 1;
                if note.is_predicted && beside(log, position, Plane::Misprediction) != 0 {
                    *self.counters.run(ExitId::new(exit - 1)) += 1;
                    tracker.totals()[Event::Bim] += 1;
                }
            }
            note.leave(tracker, is_collected, beside(log, position, Plane::StackPointer));
        }
    }

    /// Replays the records in `slots` up to a solo's, and returns where it stopped. Each has one slot.
    pub(super) fn track_unsimulated(&mut self, log: &[u64], slots: Range<usize>) -> usize {
        let tracker = self.tracker.as_mut().expect("without simulations, only tracking calls makes a log");
        let (notes, runs) = (&self.records.notes[..], self.counters.runs(self.records.exits.len()));
        for position in slots.clone() {
            let marker = Marker(log[position]);
            if marker.slots() == 0 {
                return position;
            }
            let note = &notes[marker.exit_number()];
            let is_collected = note.enter(tracker);
            runs[marker.exit_number()] += u64::from(is_collected);
            note.leave(tracker, is_collected, beside(log, position, Plane::StackPointer));
        }
        slots.end
    }

    pub(super) fn add_solo(&mut self, solo: &SoloRun) {
        let end = ExitId::new(solo.exit.index() + 1);
        let note = self.records.notes.get(end.index());
        let mut tracked = self.tracker.as_deref_mut().zip(note);
        let is_collected = tracked.as_mut().is_none_or(|(tracker, note)| note.enter(tracker));
        if is_collected {
            *self.counters.run(solo.exit) += solo.amount;
            *self.counters.run(end) += u64::from(solo.is_finished);
            for (index, amounts) in solo.misses.into_iter().enumerate().filter(|(_, amounts)| amounts[0] != 0)
            {
                let probe = self.records.summaries[solo.exit.index()].first_probe as usize + index;
                match &mut tracked {
                    Some((tracker, _)) => {
                        add_tracked_misses(self.records, self.counters, tracker, probe, amounts)
                    }
                    None => self.counters.misses(probe + 1).add(probe, amounts),
                }
            }
        }
        if let Some((tracker, note)) = tracked {
            let cost = element_cost(&self.records.solos[&solo.exit], ExitKind::Amount, solo.amount);
            if is_collected {
                *tracker.totals() += &cost;
            }
            tracker.advance(cost[Event::Ir]);
            if solo.is_finished {
                note.leave(tracker, is_collected, solo.stack_pointer);
            }
        }
    }
}

fn add_tracked_misses(
    records: &Records,
    counters: &mut Counters,
    tracker: &mut CallTracker,
    probe: usize,
    amounts: [u64; 2],
) {
    counters.misses(probe + 1).add(probe, amounts);
    for (event, amount) in records.probes[probe].kind.events().into_iter().zip(amounts) {
        tracker.totals()[event] += amount;
    }
}
