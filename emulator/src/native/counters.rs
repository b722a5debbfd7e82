//! One thread's counters, which generated code finds behind `gs`, and their conversion to counts by address.

use std::collections::BTreeMap;

use cachesim::{Counts, Event};
use recording::{CodeLog, ExecutedInstruction, Stretch};

use super::assembler::HostAddr;
use super::pages::Pages;
use super::records::{CounterId, Meaning, Records, Step, StepKind, TraceId};
use crate::{EngineError, PAGE_SIZE, ThreadSlot};

pub const MOST_COUNTERS: usize = 8 << 20;
/// A guard page and a page of zeros come first. See [`Budget`].
const FIRST_COUNTER: usize = 2 * PAGE_SIZE as usize;

/// The budget register's value.
///
/// Its upper half is an offset behind `gs` that falls into the guard page when the budget is spent. Reading
/// from there polls the budget in two instructions, with no branch and no effect on the flags.
#[derive(Clone, Copy, Debug)]
pub struct Budget(pub u64);

impl Budget {
    /// A budget above what the page of zeros can stand for ends early, and is simply renewed.
    pub fn new(instructions: i64) -> Self {
        Self((PAGE_SIZE << 32) + instructions.clamp(0, 1 << 40) as u64 - 1)
    }
}

impl CounterId {
    pub fn offset(self) -> i32 {
        FIRST_COUNTER as i32 + self.0 as i32 * 8
    }

    pub fn at_offset(offset: u64) -> Self {
        Self(((offset - FIRST_COUNTER as u64) / 8) as u32)
    }
}

pub struct Counters {
    pages: Pages,
    /// How often a fault stopped a trace right after a step.
    cut_short: BTreeMap<(TraceId, u8), u64>,
}

impl Counters {
    pub fn new() -> Result<Self, EngineError> {
        let len = FIRST_COUNTER + MOST_COUNTERS * 8;
        let mut pages = Pages::new(len)?;
        pages.prefer_huge(0..len, false);
        pages.guard(0..PAGE_SIZE as usize)?;
        Ok(Self { pages, cut_short: BTreeMap::new() })
    }

    pub fn base(&self) -> HostAddr {
        self.pages.address()
    }

    pub fn is_spent_poll(&self, fault_address: u64) -> bool {
        fault_address.wrapping_sub(self.base().0) < PAGE_SIZE
    }

    pub fn value(&mut self, counter: CounterId) -> &mut u64 {
        &mut self.pages.words(counter.offset() as usize, 1)[0]
    }

    pub fn values(&mut self, count: usize) -> &mut [u64] {
        self.pages.words(FIRST_COUNTER, count)
    }

    /// Counts a run of `trace` that ended before `step`.
    pub fn stopped_before(&mut self, trace: TraceId, step: u8) {
        if let Some(last) = step.checked_sub(1) {
            *self.cut_short.entry((trace, last)).or_default() += 1;
        }
    }

    /// Moves all counts into `log`, leaving the counters at zero.
    pub fn drain(&mut self, thread: ThreadSlot, records: &Records, log: &mut CodeLog) {
        let mut tally = Tally {
            records,
            log,
            trace: None,
            ran: Vec::new(),
            stretch: Stretch { thread: thread.0, ..Stretch::default() },
        };
        let values = self.values(records.counters.len());
        let mut unseen = 0;
        while let Some(skipped) = values[unseen..].iter().position(|&value| value != 0) {
            let trace = records.owner(CounterId((unseen + skipped) as u32));
            for id in records.counters_of(trace) {
                let counter = records.counter(id);
                tally.add(trace, counter.step, counter.meaning, values[id.0 as usize]);
                unseen = id.0 as usize + 1;
            }
        }
        for ((trace, step), runs) in std::mem::take(&mut self.cut_short) {
            tally.add(trace, step, Meaning::Ran, runs);
        }
        tally.close();
        self.pages.release(
            FIRST_COUNTER..FIRST_COUNTER + (records.counters.len() * 8).next_multiple_of(PAGE_SIZE as usize),
        );
    }
}

/// Adds up one trace's counters at a time.
struct Tally<'a> {
    records: &'a Records,
    log: &'a mut CodeLog,
    trace: Option<TraceId>,
    /// For each step, the runs that ended with it.
    ran: Vec<u64>,
    stretch: Stretch,
}

impl Tally<'_> {
    fn add(&mut self, trace: TraceId, step: u8, meaning: Meaning, count: u64) {
        if count == 0 {
            return;
        }
        if self.trace != Some(trace) {
            self.close();
            self.trace = Some(trace);
        }
        let (steps, step) = (self.records.steps_of(self.records.trace(trace)), usize::from(step));
        if let Some(unseen) = steps.get(self.ran.len()..=step) {
            let blank = |step: &Step| ExecutedInstruction { len: step.len, counts: Counts::default() };
            self.stretch.instructions.extend(unseen.iter().map(blank));
            self.ran.resize(self.stretch.instructions.len(), 0);
        }
        let counts = &mut self.stretch.instructions[step].counts;
        match meaning {
            Meaning::Ran => self.ran[step] += count,
            Meaning::RanElement => {
                self.ran[step] += count;
                charge_elements(counts, &steps[step], count);
            }
            Meaning::Elements => {
                charge_runs(counts, &steps[step], count);
                charge_elements(counts, &steps[step], count);
            }
            Meaning::Event(event) => counts[event] += count,
        }
    }

    fn close(&mut self) {
        let Some(trace) = self.trace.take().map(|id| self.records.trace(id)) else { return };
        let (stretch, steps) = (&mut self.stretch, self.records.steps_of(trace));
        let (mut runs, mut len) = (0, 0);
        for (index, instruction) in stretch.instructions.iter_mut().enumerate().rev() {
            runs += self.ran[index];
            len += usize::from(instruction.len);
            charge_runs(&mut instruction.counts, &steps[index], runs);
        }
        (stretch.mapping, stretch.since, stretch.start) = (trace.mapping.id, trace.since, trace.start.0);
        stretch.bytes.extend(self.records.bytes_of(trace).map_or(&[][..], |bytes| &bytes[..len]));
        self.log.push(&trace.mapping, stretch);
        stretch.bytes.clear();
        stretch.instructions.clear();
        self.ran.clear();
    }
}

/// The exact counts of running these steps once, and perhaps an element of the last.
pub fn cost_of_run(steps: &[Step], with_element: bool) -> Counts {
    let mut counts = Counts::default();
    steps.iter().for_each(|step| charge_runs(&mut counts, step, 1));
    if let Some(last) = steps.last().filter(|_| with_element) {
        charge_elements(&mut counts, last, 1);
    }
    counts
}

fn charge_runs(counts: &mut Counts, step: &Step, runs: u64) {
    counts[Event::Ir] += runs;
    match step.kind {
        StepKind::Plain => {}
        StepKind::Indirect => counts[Event::Bi] += runs,
        StepKind::Conditional | StepKind::Repeat | StepKind::RepeatWhile => counts[Event::Bc] += runs,
    }
    if !matches!(step.kind, StepKind::Repeat | StepKind::RepeatWhile) {
        charge_elements(counts, step, runs);
    }
}

fn charge_elements(counts: &mut Counts, step: &Step, elements: u64) {
    counts[Event::Dr] += u64::from(step.reads) * elements;
    counts[Event::Dw] += u64::from(step.writes) * elements;
    if step.kind == StepKind::RepeatWhile {
        counts[Event::Bc] += elements;
    }
}
