//! Tells a [`CallTracker`] of each block that has ended, which then decides what of it is collected.

use std::ops::Range;

use cachesim::Counts;

use super::architecture::Flow;
use super::block::Block;
use super::tallies::{Extras, TallyId};
use crate::GuestAddr;
use crate::calls::{CallTracker, Instruction, Place, Transfer};

/// The steps of a block that lie in one function. Only code that runs on into the next has several.
struct Part {
    steps: Range<usize>,
    first: Place,
    last: Place,
    cost: Counts,
}

pub struct Follower {
    pub tracker: CallTracker,
    /// By tally. Empty until the block first ends.
    parts: Vec<Box<[Part]>>,
}

impl Follower {
    pub fn new(tracker: CallTracker) -> Self {
        Self { tracker, parts: Vec::new() }
    }

    /// The block has ended after `completed` steps, and gone to `next` if that is all of them.
    pub fn follow<D>(
        &mut self,
        id: TallyId,
        block: &Block<D>,
        completed: usize,
        next: GuestAddr,
        stack_pointer: u64,
        extras: &mut Extras,
    ) {
        let (tracker, index) = (&mut self.tracker, id.0 as usize);
        if self.parts.len() <= index {
            self.parts.resize_with(index + 1, Box::default);
        }
        if self.parts[index].is_empty() {
            self.parts[index] = split(tracker, block);
        }
        for part in self.parts[index].iter().take_while(|part| part.steps.start <= completed) {
            let steps = part.steps.start..part.steps.end.min(completed);
            let is_whole = steps == part.steps;
            if tracker.enter(part.first) {
                *tracker.totals() += &if is_whole { part.cost } else { cost(block, steps.clone()) };
                extras.latest(&steps).for_each(|event| tracker.totals()[event] += 1);
            } else {
                extras.leave_out(id, steps.clone());
            }
            tracker.advance(steps.len() as u64);
            let transfer =
                if steps.end == block.steps.len() { transfer(block, next) } else { Transfer::Direct };
            tracker.leave(if is_whole { part.last } else { part.first }, transfer, stack_pointer);
        }
    }
}

fn transfer<D>(block: &Block<D>, next: GuestAddr) -> Transfer {
    let (_, last) = block.last();
    match last.flow {
        _ if last.is_conditional && next == block.end() => Transfer::Direct,
        Flow::Call | Flow::IndirectCall => Transfer::Call,
        Flow::IndirectJump => Transfer::IndirectJump,
        Flow::Return => Transfer::Return,
        Flow::Next | Flow::Jump | Flow::Repeat { .. } => Transfer::Direct,
    }
}

fn cost<D>(block: &Block<D>, steps: Range<usize>) -> Counts {
    let mut sum = Counts::default();
    block.steps[steps].iter().for_each(|step| sum += &step.instruction.fixed_cost(1));
    sum
}

fn split<D>(tracker: &mut CallTracker, block: &Block<D>) -> Box<[Part]> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < block.steps.len() {
        let end =
            block.steps_before(tracker.function_end(&block.mapping, block.address(start))).max(start + 1);
        let [first, last] = [start, end - 1].map(|index| {
            let (offset, len) = (usize::from(block.steps[index].offset), block.steps[index].instruction.len);
            tracker.place(&Instruction {
                mapping: &block.mapping,
                address: block.address(index),
                len,
                thumb: block.key.mode.thumb,
                bytes: block.bytes.get(offset..offset + usize::from(len)).unwrap_or_default(),
                since: block.since,
            })
        });
        parts.push(Part { steps: start..end, first, last, cost: cost(block, start..end) });
        start = end;
    }
    parts.into()
}
