//! How often each thread ran each block, and what varied from run to run.

use std::ops::Range;
use std::rc::Rc;

use cachesim::Event;
use recording::{CodeLog, ExecutedInstruction, Stretch};
use rustc_hash::FxHashMap;

use super::block::Block;
use crate::ThreadSlot;

/// Whose runs these are: a thread's, or nobody's while counting is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account(pub Option<ThreadSlot>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TallyId(pub u32);

pub struct Tally<Detail> {
    pub block: Rc<Block<Detail>>,
    pub account: Account,
    pub runs: u64,
}

/// Counts that do not follow from the number of runs. Few instructions have any.
#[derive(Default)]
pub struct Extras {
    /// Those of the block that has just ended, each with the index of its step.
    latest: Vec<(u16, Event)>,
    events: FxHashMap<(TallyId, u16, Event), u64>,
    /// How many more runs count for a step than for the one before it.
    run_changes: FxHashMap<(TallyId, u16), i64>,
}

impl Extras {
    #[inline]
    pub fn add(&mut self, step: usize, event: Event) {
        self.latest.push((step as u16, event));
    }

    pub fn latest(&self, steps: &Range<usize>) -> impl Iterator<Item = Event> {
        self.latest.iter().filter(|&&(step, _)| steps.contains(&step.into())).map(|&(_, event)| event)
    }

    /// Takes these steps out of the latest run.
    pub fn leave_out(&mut self, tally: TallyId, steps: Range<usize>) {
        self.latest.retain(|&(step, _)| !steps.contains(&step.into()));
        *self.run_changes.entry((tally, steps.start as u16)).or_default() -= 1;
        *self.run_changes.entry((tally, steps.end as u16)).or_default() += 1;
    }

    /// Charges the latest events to the block that has just ended.
    #[inline]
    pub fn commit(&mut self, tally: TallyId) {
        while let Some((step, event)) = self.latest.pop() {
            *self.events.entry((tally, step, event)).or_default() += 1;
        }
    }
}

/// Moves all counts into a log.
pub fn drain<Detail>(tallies: &mut [Tally<Detail>], extras: Extras) -> CodeLog {
    let mut events: Vec<_> = extras.events.into_iter().collect();
    events.sort_unstable();
    let mut events = events.into_iter().peekable();
    let mut log = CodeLog::default();
    for (id, Tally { block, account, runs }) in
        (0..).map(TallyId).zip(tallies).filter(|(_, tally)| tally.runs > 0)
    {
        let mut runs = std::mem::take(runs);
        let mut instructions = Vec::with_capacity(block.steps.len());
        for (index, step) in (0..).zip(&block.steps) {
            runs = runs.wrapping_add_signed(extras.run_changes.get(&(id, index)).copied().unwrap_or(0));
            let mut counts = step.instruction.fixed_cost(runs);
            while let Some(((.., event), count)) = events.next_if(|(key, _)| (key.0, key.1) == (id, index)) {
                counts[event] += count;
            }
            instructions.push(ExecutedInstruction { len: step.instruction.len, counts });
        }
        let last_run = instructions.iter().rposition(|instruction| !instruction.counts.is_zero());
        let (Account(Some(thread)), Some(last_run)) = (account, last_run) else { continue };
        instructions.truncate(last_run + 1);
        let len = instructions.iter().map(|instruction| usize::from(instruction.len)).sum();
        let stretch = Stretch {
            mapping: block.mapping.id,
            thread: thread.0,
            since: block.since,
            start: block.key.start.0,
            thumb: block.key.mode.thumb,
            bytes: block.bytes.iter().take(len).copied().collect(),
            instructions,
        };
        log.push(&block.mapping, &stretch);
    }
    log
}
