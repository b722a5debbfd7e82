//! Feeds the shadow stacks.
//!
//! While calls are tracked, generated code appends each counter to a log in place of raising it. Replaying
//! the log in batches costs a fraction of leaving generated code at every call, and lets the tracker decide
//! what is collected.

use cachesim::{Counts, Event};

use super::NativeEngine;
use super::assembler::{Assembler, R9, Reg, Width};
use super::context::field;
use super::counters::cost_of_run;
use super::layout::{CALL_LOG_ENTRIES, Layout};
use super::records::{CounterId, Meaning, Records, TraceId};
use super::translate::Selection;
use crate::calls::{CallTracker, Instruction, Place, Transfer};
use crate::x86::Flow;

/// An entry is a counter's offset, then the stack pointer for an exit or the amount for an event.
const ENTRY_BYTES: usize = 16;

/// What the tracker must hear when a counter is logged.
#[derive(Clone, Copy)]
pub struct Note {
    start: Place,
    site: Place,
    transfer: Transfer,
    exact: [u8; 5],
    /// `None` for an exit.
    event: Option<Event>,
}

/// A constant, or what a register holds.
#[derive(Clone, Copy)]
pub enum Value {
    Constant(i32),
    In(Reg),
}

/// Overwrites r9, and leaves the flags alone. When the log is full, its first store faults.
pub fn append(code: &mut Assembler, layout: &Layout, counter_offset: Value, value: Value) {
    code.load(R9, field!(layout, call_log_cursor));
    for (value, place) in [(counter_offset, R9.at(0)), (value, R9.at(8))] {
        match value {
            Value::Constant(constant) => code.store_value(Width::Qword, place, constant),
            Value::In(register) => code.store(place, register),
        }
    }
    code.lea(R9, R9.at(ENTRY_BYTES as i32));
    code.store(field!(layout, call_log_cursor), R9);
}

/// Writes the notes for a trace that has just been translated.
pub fn take_notes(tracker: &mut CallTracker, records: &mut Records, id: TraceId, selection: &Selection) {
    let since = records.trace(id).since;
    let mut place = |step: u8| {
        let decoded = &selection.instructions[usize::from(step)];
        let bytes = if selection.may_change { selection.bytes_of(decoded) } else { &[] };
        let (mapping, address) = (&**selection.mapping, decoded.address());
        tracker.place(&Instruction { mapping, address, len: decoded.len, thumb: false, bytes, since })
    };
    let start = place(0);
    for counter in records.counters_of(id) {
        let counter = records.counter(counter);
        let note = if let Meaning::Event(event) = counter.meaning {
            Note { start, site: start, transfer: Transfer::Direct, exact: [0; 5], event: Some(event) }
        } else {
            let transfer = match selection.instructions[usize::from(counter.step)].flow {
                Flow::Call(_) | Flow::IndirectCall => Transfer::Call,
                Flow::IndirectJump => Transfer::IndirectJump,
                Flow::Return => Transfer::Return,
                _ => Transfer::Direct,
            };
            let steps = &records.steps_of(records.trace(id))[..=counter.step.into()];
            let exact = exact_counts(&cost_of_run(steps, counter.meaning == Meaning::RanElement));
            Note {
                start,
                site: place(counter.step),
                transfer,
                exact: exact.map(|count| count as u8),
                event: None,
            }
        };
        records.notes.push(note);
    }
}

fn exact_counts(counts: &Counts) -> [u64; 5] {
    Event::EXACT.map(|event| counts[event])
}

impl NativeEngine {
    fn logged(&mut self) -> usize {
        let start = self.cache.arena.layout.call_log;
        self.cache.arena.context().call_log_cursor.saturating_sub(start.0) as usize / ENTRY_BYTES
    }

    fn keep_logged(&mut self, entries: usize) {
        self.cache.arena.context().call_log_cursor =
            self.cache.arena.layout.call_log.plus(entries * ENTRY_BYTES).0;
    }

    pub(super) fn start_call_log(&mut self) {
        self.keep_logged(0);
    }

    pub(super) fn replay_call_log(&mut self) {
        let logged = self.logged();
        self.replay(logged, logged);
    }

    /// Replays the first `count` of the `logged` entries, and moves the rest to the front.
    fn replay(&mut self, count: usize, logged: usize) {
        let Some(tracker) = self.cache.calls.as_mut().filter(|_| count > 0) else { return };
        let (entries, notes) = (self.cache.arena.call_log(), &self.cache.records.notes);
        let counters = self.threads.counters().values(notes.len());
        for &[offset, value] in &entries[..count] {
            let index = CounterId::at_offset(offset).0 as usize;
            let note = &notes[index];
            let is_collected = tracker.enter(note.start);
            if let Some(event) = note.event {
                if is_collected {
                    counters[index] += value;
                    tracker.totals()[event] += value;
                }
                continue;
            }
            if is_collected {
                counters[index] += 1;
                tracker.add_exact(note.exact.map(u64::from));
            }
            tracker.advance(note.exact[0].into());
            tracker.leave(note.site, note.transfer, value);
        }
        entries.copy_within(count..logged, 0);
        self.keep_logged(logged - count);
    }

    /// How many entries come before the latest ones that `is_latest` accepts.
    fn before_latest(&mut self, is_latest: impl Fn(&Records, CounterId) -> bool) -> usize {
        let (logged, records) = (self.logged(), &self.cache.records);
        let entries = &self.cache.arena.call_log()[..logged];
        entries
            .iter()
            .rposition(|&[offset, _]| !is_latest(records, CounterId::at_offset(offset)))
            .map_or(0, |last| last + 1)
    }

    /// If generated code has stopped because the log is full, makes room and gets it ready to go on.
    pub(super) fn emptied_full_log(&mut self) -> bool {
        let end = self.cache.arena.layout.call_log.plus(CALL_LOG_ENTRIES * ENTRY_BYTES);
        let signal = self.cache.arena.context().signal;
        if signal.number != libc::SIGSEGV || signal.address != end.0 {
            return false;
        }
        // The running trace's events stay, since a fault may yet take some back.
        let finished =
            self.before_latest(|records, counter| records.notes[counter.0 as usize].event.is_some());
        self.replay(finished, CALL_LOG_ENTRIES);
        let context = self.cache.arena.context();
        (context.entry, context.borrowed[0]) = (signal.instruction, context.call_log_cursor);
        true
    }

    pub(super) fn unlog_exit(&mut self) {
        let logged = self.logged();
        self.keep_logged(logged - 1);
    }

    pub(super) fn unlog_misses(&mut self, trace: TraceId, step: u8) {
        let kept = self.before_latest(|records, id| {
            let counter = records.counter(id);
            matches!(counter.meaning, Meaning::Event(_)) && counter.step == step && records.owner(id) == trace
        });
        self.keep_logged(kept);
    }

    /// Tells the tracker of a run that ended before `step`, and returns whether that is collected.
    pub(super) fn track_unfinished_run(&mut self, trace: TraceId, step: u8) -> bool {
        self.replay_call_log();
        let Some(tracker) = &mut self.cache.calls else { return true };
        let (records, trace) = (&self.cache.records, self.cache.records.trace(trace));
        let start = records.notes[trace.first_counter.0 as usize].start;
        let is_collected = tracker.enter(start);
        if is_collected {
            *tracker.totals() += &cost_of_run(&records.steps_of(trace)[..step.into()], false);
        }
        tracker.advance(step.into());
        tracker.leave(
            start,
            Transfer::Direct,
            self.cache.arena.context().registers.general[crate::X86Registers::RSP],
        );
        is_collected
    }
}
