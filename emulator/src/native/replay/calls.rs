//! What the shadow stacks are told of each run.

use cachesim::{Counts, Event};

use super::solos::element_cost;
use crate::calls::{CallTracker, Instruction, Place, Transfer};
use crate::native::records::{ExitKind, FragmentId, Records};
use crate::native::translate::{Kind, Selection};

/// What the tracker must hear of a run that ends at one exit.
#[derive(Clone, Copy, Default)]
pub struct Note {
    start: Place,
    site: Place,
    transfer: Transfer,
    exact: [u8; 5],
    /// Whether it ends with an indirect branch that is simulated.
    pub is_predicted: bool,
}

impl Note {
    /// Returns whether the run is collected.
    #[inline]
    pub fn enter(&self, tracker: &mut CallTracker) -> bool {
        tracker.enter(self.start)
    }

    #[inline]
    pub fn leave(&self, tracker: &mut CallTracker, is_collected: bool, stack_pointer: u64) {
        if is_collected {
            tracker.add_exact(self.exact.map(u64::from));
        }
        tracker.advance(self.exact[0].into());
        tracker.leave(self.site, self.transfer, stack_pointer);
    }
}

fn cost_of_run(records: &Records, trace: FragmentId, steps: u8) -> Counts {
    let mut cost = Counts::default();
    records.steps_of(records.fragment(trace))[..steps.into()]
        .iter()
        .for_each(|step| step.charge(&mut cost, 1));
    cost
}

fn exact(cost: &Counts) -> [u8; 5] {
    Event::EXACT.map(|event| cost[event] as u8)
}

/// Writes the notes for a trace that has just been translated.
pub fn take_notes(
    tracker: &mut CallTracker,
    records: &mut Records,
    trace: FragmentId,
    selection: &Selection,
) {
    let since = records.fragment(trace).since;
    let mut place = |step: u8| {
        let op = &selection.ops[usize::from(step)];
        let len = selection.shapes.of(op).step.size();
        let bytes = if selection.may_change { &op.bytes[..len.into()] } else { &[] };
        let (mapping, address) = (&**selection.mapping, op.address);
        tracker.place(&Instruction { mapping, address, len, thumb: false, bytes, since })
    };
    let (start, mut notes) = (place(0), std::mem::take(&mut records.notes));
    notes.resize(records.exits.len(), Note::default());
    for (id, exit) in records.counted_exits(trace) {
        let last = exit.steps - 1;
        let transfer = match selection.shapes.of(&selection.ops[usize::from(last)]).kind {
            Kind::Call | Kind::IndirectCall(_) => Transfer::Call,
            Kind::IndirectJump(_) => Transfer::IndirectJump,
            Kind::Return => Transfer::Return,
            _ => Transfer::Direct,
        };
        let mut cost = cost_of_run(records, trace, exit.steps);
        if exit.kind == ExitKind::Element {
            cost += &element_cost(records.solo(trace), exit.kind, 1);
        }
        let is_predicted =
            records.exits[..id.index()].last().is_some_and(|it| it.kind == ExitKind::Misprediction);
        notes[id.index()] = Note { start, site: place(last), transfer, exact: exact(&cost), is_predicted };
    }
    records.notes = notes;
}

/// The note for a run that a fault ended after `steps`.
pub fn cut_note(records: &Records, trace: FragmentId, steps: u8) -> Note {
    let start = records.notes[records.first_counted_exit(trace).index()].start;
    Note { start, site: start, exact: exact(&cost_of_run(records, trace, steps)), ..Note::default() }
}
