//! What the engine remembers about the code it has generated.
//!
//! A *trace* is a run of consecutive guest instructions, its *steps*, with one entry and an exit for each
//! way out. Only exits are counted: a step ran as often as the exits at or after it were taken.

use std::ops::Range;
use std::rc::Rc;

use cachesim::Event;
use recording::Mapping;
use rustc_hash::FxHashMap;

use super::assembler::{HostAddr, Reg};
use super::call_log::Note;
use crate::GuestAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TraceId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExitId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CounterId(pub u32);

pub struct Trace {
    pub start: GuestAddr,
    pub len: u16,
    pub entry: HostAddr,
    pub first_step: u32,
    pub step_count: u8,
    pub first_counter: CounterId,
    /// Where its guest bytes are in [`Records::bytes`], unless they can be read from a file.
    pub bytes_at: Option<u32>,
    pub mapping: Rc<Mapping>,
    pub since: u64,
    /// Whether it compares its guest bytes on every entry, because writes to them go unnoticed.
    pub checks_itself: bool,
    pub validity: Validity,
    /// The head of the list of exits that jump straight here.
    pub incoming: Option<ExitId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// Unlinked until its bytes have been compared again.
    Suspect,
    /// Kept for its counts alone.
    Dead,
}

impl Trace {
    pub fn range(&self) -> Range<GuestAddr> {
        self.start..self.start + self.len.into()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub len: u8,
    pub reads: u8,
    pub writes: u8,
    pub kind: StepKind,
    /// From the trace's entry to the first host instruction of this step that can fault.
    pub host_offset: u16,
    pub displaced: Displaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    Plain,
    Conditional,
    Indirect,
    /// A `rep`: its reads and writes are those of one element.
    Repeat,
    /// A `rep` that also tests the zero flag after each element.
    RepeatWhile,
}

/// The guest state that is not in its usual place during one step, for a fault to put right.
#[derive(Clone, Copy, Debug)]
pub struct Displaced {
    /// A bit for each borrowed register whose only good copy is the host's.
    pub dirty: u8,
    pub budget_in_memory: bool,
    pub flags_in_slot: bool,
    /// Holds an address, while its own value is the context's first spill.
    pub spilled: Option<Reg>,
}

/// What one of a thread's counters counts.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub step: u8,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Runs of the trace up to and including the step.
    Ran,
    /// The same, where the step is a `rep` that went on to process an element.
    RanElement,
    /// Elements of a `rep` that the host ran in one go, each with its test of the count.
    Elements,
    Event(Event),
}

#[derive(Clone, Copy, Debug)]
pub enum Exit {
    /// The `jmp` at `site` leads to `stub` until it is linked.
    Jump {
        target: GuestAddr,
        site: HostAddr,
        stub: HostAddr,
        next_incoming: Option<ExitId>,
    },
    /// The `call` at `site` is linked for good, to the target's door.
    Call {
        target: GuestAddr,
        site: HostAddr,
    },
    Syscall {
        next: GuestAddr,
    },
    /// The last step is for the engine to carry out. It has been counted already.
    Intercept {
        address: GuestAddr,
        counter: CounterId,
    },
    /// A trace that checks itself found other bytes.
    Stale {
        trace: TraceId,
    },
}

/// Traces are in the order of their host addresses, steps and counters.
#[derive(Default)]
pub struct Records {
    pub traces: Vec<Trace>,
    pub steps: Vec<Step>,
    pub counters: Vec<Counter>,
    /// One for each counter, while calls are tracked.
    pub notes: Vec<Note>,
    pub exits: Vec<Exit>,
    pub bytes: Vec<u8>,
    /// Where the guest goes after each budget poll with a fixed target. After the others, r10 says.
    pub poll_targets: FxHashMap<u64, GuestAddr>,
}

impl Records {
    pub fn trace(&self, id: TraceId) -> &Trace {
        &self.traces[id.0 as usize]
    }

    pub fn trace_mut(&mut self, id: TraceId) -> &mut Trace {
        &mut self.traces[id.0 as usize]
    }

    pub fn steps_of(&self, trace: &Trace) -> &[Step] {
        &self.steps[trace.first_step as usize..][..trace.step_count.into()]
    }

    pub fn bytes_of(&self, trace: &Trace) -> Option<&[u8]> {
        trace.bytes_at.map(|at| &self.bytes[at as usize..][..trace.len.into()])
    }

    pub fn counter(&self, id: CounterId) -> Counter {
        self.counters[id.0 as usize]
    }

    pub fn owner(&self, counter: CounterId) -> TraceId {
        TraceId(self.traces.partition_point(|trace| trace.first_counter <= counter) as u32 - 1)
    }

    pub fn counters_of(&self, id: TraceId) -> impl Iterator<Item = CounterId> + use<> {
        let next = self.traces.get(id.0 as usize + 1);
        let end = next.map_or(self.counters.len() as u32, |next| next.first_counter.0);
        (self.trace(id).first_counter.0..end).map(CounterId)
    }

    /// The trace and step that the host instruction at `address` belongs to.
    pub fn step_at(&self, address: HostAddr) -> Option<(TraceId, u8)> {
        let id = TraceId(self.traces.partition_point(|trace| trace.entry <= address).checked_sub(1)? as u32);
        let trace = self.trace(id);
        let offset = u16::try_from(address.0 - trace.entry.0).ok()?;
        let step = self.steps_of(trace).partition_point(|step| step.host_offset <= offset).checked_sub(1)?;
        Some((id, step as u8))
    }

    pub fn add_exit(&mut self, exit: Exit) -> ExitId {
        self.exits.push(exit);
        ExitId(self.exits.len() as u32 - 1)
    }
}
