//! How often each thread ran each block, and what varied from run to run.

use std::rc::Rc;

use cachesim::{Counts, Event};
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
    events: FxHashMap<(TallyId, u16, Event), u64>,
    /// The runs that ended before the step with this index.
    cuts: FxHashMap<(TallyId, u16), u64>,
}

impl Extras {
    pub fn add(&mut self, tally: TallyId, step: usize, event: Event) {
        *self.events.entry((tally, step as u16, event)).or_default() += 1;
    }

    pub fn cut(&mut self, tally: TallyId, step: usize) {
        *self.cuts.entry((tally, step as u16)).or_default() += 1;
    }
}

pub fn code_log<Detail>(tallies: &[Tally<Detail>], extras: &Extras) -> CodeLog {
    let mut events: Vec<_> = extras.events.iter().collect();
    events.sort_unstable();
    let mut events = events.into_iter().peekable();
    let mut log = CodeLog::default();
    for (id, Tally { block, account, runs }) in (0..).map(TallyId).zip(tallies) {
        let mut runs = *runs;
        let mut instructions = Vec::new();
        for (index, step) in (0..).zip(&block.steps) {
            runs -= extras.cuts.get(&(id, index)).unwrap_or(&0);
            let (instruction, mut counts) = (&step.instruction, Counts::default());
            counts[Event::Ir] = runs;
            if !instruction.accesses_vary {
                counts[Event::Dr] = runs * u64::from(instruction.reads);
                counts[Event::Dw] = runs * u64::from(instruction.writes);
            }
            counts[Event::Bc] = runs * u64::from(instruction.is_conditional_branch());
            counts[Event::Bi] =
                runs * u64::from(instruction.flow.is_indirect() && !instruction.is_conditional);
            while let Some((&(.., event), count)) = events.next_if(|(key, _)| (key.0, key.1) == (id, index)) {
                counts[event] += count;
            }
            if runs > 0 {
                instructions.push(ExecutedInstruction { len: instruction.len, counts });
            }
        }
        let (Account(Some(thread)), false) = (account, instructions.is_empty()) else { continue };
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
