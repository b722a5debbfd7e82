//! Follows calls with a shadow stack, whichever engine runs the code.
//!
//! An engine describes its blocks when it translates them ([`CallTracker::place`]), and then reports each
//! one that runs: [`CallTracker::enter`], its costs, and [`CallTracker::leave`]. Where a transfer went is
//! known only from the next block, so that is when the stack changes.

mod functions;
mod graph;
mod stacks;
mod transfers;

use std::ops::Range;

use cachesim::{Counts, Event};
use recording::{CodeLog, Isa, Mapping, PlaceId, Visit};

use crate::{GuestAddr, ThreadSlot};
use functions::Functions;
pub use functions::{FunctionId, FunctionRange, FunctionSource, Role};
use graph::Graph;
use stacks::{Parked, Stack};

#[derive(Clone, Copy, Debug, Default)]
pub struct CallOptions {
    /// Whether a new thread collects from its first instruction.
    pub collect_at_start: bool,
    /// Keep the cost of each distinct stack, beside that of each call site.
    pub keeps_stacks: bool,
    /// Keep the visits that take at least this many nanoseconds.
    pub shortest_visit: Option<u64>,
}

/// An instruction that a block begins with, or that leaves one.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub mapping: &'a Mapping,
    pub address: GuestAddr,
    pub len: u8,
    pub thumb: bool,
    /// As in a [`Stretch`](recording::Stretch).
    pub bytes: &'a [u8],
    pub since: u64,
}

/// A registered [`Instruction`], with all that an ordinary call or return needs at hand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    id: PlaceId,
    function: FunctionId,
    address: u64,
    len: u8,
    role: Role,
    is_entry: bool,
}

impl Place {
    fn end(self) -> u64 {
        self.address + u64::from(self.len)
    }
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transfer {
    /// A direct jump, a conditional branch, or running on.
    #[default]
    Direct,
    IndirectJump,
    Call,
    Return,
    /// The kernel has started a handler.
    Signal,
}

/// The last block's end.
#[derive(Clone, Copy, Debug, Default)]
struct Departure {
    transfer: Transfer,
    site: Place,
    /// After the transfer.
    stack_pointer: u64,
    time: u64,
}

#[derive(Clone, Default)]
struct Thread {
    stack: Stack,
    departure: Departure,
    /// The transfer that led into the PLT stub now running.
    before_stub: Option<Departure>,
    /// The function that the stack is up to date for, or `None` while a transfer is under way.
    settled_in: Option<FunctionId>,
    /// How often each function is on the stack.
    active: Vec<u32>,
    /// Its entry point's stack node and place.
    root: Option<(Option<u32>, PlaceId)>,
    collects: bool,
}

#[derive(Clone)]
pub struct CallTracker {
    options: CallOptions,
    /// What a call pushes onto the guest's stack.
    pushed_bytes: u64,
    functions: Functions,
    graph: Graph,
    visits: Vec<Visit>,
    parked: Parked,
    /// The running thread, taken out of `threads`.
    thread: Thread,
    slot: usize,
    threads: Vec<Thread>,
    is_instrumented: bool,
    clock: u64,
}

impl CallTracker {
    pub fn new(isa: Isa, options: CallOptions, source: std::rc::Rc<dyn FunctionSource>) -> Self {
        let first = Thread { collects: options.collect_at_start, ..Thread::default() };
        Self {
            options,
            pushed_bytes: if isa == Isa::X86_64 { 8 } else { 0 },
            functions: Functions::new(source),
            graph: Graph::default(),
            visits: Vec::new(),
            parked: Parked::default(),
            thread: first,
            slot: 0,
            threads: vec![Thread::default()],
            is_instrumented: true,
            clock: 0,
        }
    }

    /// The address at which a block that starts at `address` must end, so that it lies in one function.
    pub fn function_end(&mut self, mapping: &Mapping, address: GuestAddr) -> GuestAddr {
        self.functions.end_of(mapping, address)
    }

    pub fn place(&mut self, instruction: &Instruction) -> Place {
        self.functions.place(instruction)
    }

    /// Says that `thread` is about to run, at this virtual time and with this stack pointer.
    pub fn resume(&mut self, thread: ThreadSlot, clock: u64, stack_pointer: GuestAddr) {
        self.switch_to(thread);
        self.clock = clock;
        if self.thread.root.is_none() {
            self.thread.departure =
                Departure { stack_pointer: stack_pointer.0, time: clock, ..Departure::default() };
        }
    }

    fn switch_to(&mut self, thread: ThreadSlot) {
        let slot = thread.0 as usize;
        if slot != self.slot {
            let collects = self.options.collect_at_start;
            self.threads
                .resize_with(self.threads.len().max(slot + 1), || Thread { collects, ..Thread::default() });
            std::mem::swap(&mut self.thread, &mut self.threads[self.slot]);
            std::mem::swap(&mut self.thread, &mut self.threads[slot]);
            self.slot = slot;
        }
    }

    /// A block that begins at `start` runs. Returns whether its costs are collected.
    #[inline]
    pub fn enter(&mut self, start: Place) -> bool {
        if self.thread.settled_in != Some(start.function) {
            self.arrive(start);
        }
        self.is_collecting()
    }

    #[inline]
    pub fn is_collecting(&self) -> bool {
        self.thread.collects && self.is_instrumented
    }

    /// The costs so far, which an engine adds each collected cost to.
    #[inline]
    pub fn totals(&mut self) -> &mut Counts {
        &mut self.thread.stack.totals
    }

    /// Lets time pass for instructions, collected or not.
    #[inline]
    pub fn advance(&mut self, instructions: u64) {
        self.clock += instructions;
    }

    /// The block ends with the instruction at `site`, which leaves the stack pointer as given.
    #[inline]
    pub fn leave(&mut self, site: Place, transfer: Transfer, stack_pointer: u64) {
        self.thread.departure = Departure { transfer, site, stack_pointer, time: self.clock };
        if transfer != Transfer::Direct {
            self.thread.settled_in = None;
        }
    }

    /// Says that a JIT has made a function of `range`.
    pub fn name_code(&mut self, range: Range<GuestAddr>, name: &str) {
        self.functions.add_generated(range, name);
    }

    pub fn set_instrumented(&mut self, on: bool) {
        self.is_instrumented = on;
    }

    pub fn toggle_collection(&mut self, thread: ThreadSlot) {
        self.switch_to(thread);
        self.thread.collects ^= true;
    }

    /// `thread` goes on in a signal handler, with this stack pointer.
    pub fn handler_starts(&mut self, thread: ThreadSlot, clock: u64, stack_pointer: GuestAddr) {
        self.resume(thread, clock, stack_pointer);
        let Thread { stack, departure, before_stub, settled_in, .. } = &mut self.thread;
        stack.interruptions.push(stacks::Interruption {
            depth: stack.frames.len(),
            departure: *departure,
            before_stub: before_stub.take(),
            settled_in: *settled_in,
        });
        let site = departure.site;
        self.leave(site, Transfer::Signal, stack_pointer.0);
    }

    pub fn handler_returns(&mut self, thread: ThreadSlot, clock: u64) {
        self.switch_to(thread);
        if let Some(interruption) = self.thread.stack.interruptions.pop() {
            self.thread.departure.time = clock;
            self.pop_to(interruption.depth.max(1));
            self.thread.departure = Departure { time: clock, ..interruption.departure };
            self.thread.before_stub = interruption.before_stub;
            self.thread.settled_in = interruption.settled_in.filter(|_| interruption.depth > 0);
        }
    }

    /// Ends all of the thread's visits at the time when it last ran.
    pub fn end_thread(&mut self, thread: ThreadSlot) {
        self.switch_to(thread);
        self.pop_to(0);
        self.thread = Thread::default();
    }

    /// The tracker of a forked child, whose one thread goes on with the stack of `thread` and no costs.
    pub fn forked(&mut self, thread: ThreadSlot, clock: u64) -> Self {
        self.switch_to(thread);
        let mut child = Self {
            functions: self.functions.clone(),
            graph: Graph::default(),
            visits: Vec::new(),
            parked: Parked::default(),
            thread: self.thread.clone(),
            slot: 0,
            threads: vec![Thread::default()],
            ..*self
        };
        child.adopt_stack(&self.graph, clock);
        child
    }

    /// The visits that have ended since the last call, once there are at least `at_least`.
    pub fn take_visits(&mut self, at_least: usize) -> Option<Vec<Visit>> {
        (self.visits.len() >= at_least.max(1)).then(|| std::mem::take(&mut self.visits))
    }

    /// Moves the costs so far into `log`. The stacks stay as they are.
    pub fn drain(&mut self, log: &mut CodeLog) {
        self.credit_open_frames();
        self.graph.drain(&self.functions, log);
    }

    /// Adds a block's counts of [`Event::EXACT`] to the totals.
    #[inline]
    pub fn add_exact(&mut self, counts: [u64; 5]) {
        let totals = self.totals();
        for (event, count) in Event::EXACT.into_iter().zip(counts) {
            totals[event] += count;
        }
    }
}
