//! Shadow stacks: pushing and popping frames, and putting a coroutine's stack aside.

use std::collections::BTreeMap;

use cachesim::Counts;
use recording::{PlaceId, Visit};
use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::{CallTracker, Departure, FunctionId, Place};

/// A stack that is switched away from goes on by returning to one of this many frames at its top.
pub const RESUMABLE_FRAMES: usize = 16;
/// The oldest stack that is put aside is forgotten when there are more.
const MOST_PARKED: usize = 16_384;

/// How a frame came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Call,
    DirectJump,
    IndirectJump,
    /// The start of a thread, a coroutine or a signal handler.
    Start,
}

#[derive(Clone)]
pub struct Frame {
    pub origin: Origin,
    /// The function as its blocks know it. It differs from `callee` in code without bounds.
    pub function: FunctionId,
    callee: FunctionId,
    place: PlaceId,
    pub site: PlaceId,
    /// The guest's stack pointer once the frame is gone.
    pub top: u64,
    /// Zero unless it is a call's.
    pub return_address: u64,
    node: Option<u32>,
    /// Where its cost is added as a call's, unless its function is further down the stack already.
    calls: Option<u32>,
    entered: u64,
    totals_on_entry: Counts,
}

/// What a signal handler goes back to.
#[derive(Clone, Copy)]
pub struct Interruption {
    pub depth: usize,
    pub departure: Departure,
    pub before_stub: Option<Departure>,
    pub settled_in: Option<FunctionId>,
}

#[derive(Clone, Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    pub interruptions: Vec<Interruption>,
    /// What has been collected on this stack, so that a frame's cost is a difference.
    pub totals: Counts,
}

#[derive(Clone, Default)]
pub struct Parked {
    stacks: BTreeMap<u64, Stack>,
    /// By the stack pointer and address that each may go on with.
    resumptions: FxHashMap<(u64, u64), u64>,
    next_id: u64,
}

impl Frame {
    #[inline]
    fn credit(&mut self, totals: &Counts, graph: &mut Graph, is_base: bool) {
        let mut spent = *totals;
        spent -= &self.totals_on_entry;
        if let Some(calls) = self.calls {
            graph.calls[calls as usize].inclusive += &spent;
        }
        let Some(node) = self.node else { return };
        graph.nodes[node as usize].inclusive += &spent;
        // A coroutine hangs from its thread's entry point, whose own stack does not see its costs.
        if let Some(root) = graph.nodes[node as usize].parent.filter(|_| is_base) {
            graph.nodes[root as usize].inclusive += &spent;
        }
    }
}

impl Stack {
    fn credit_open_frames(&mut self, graph: &mut Graph) {
        for (depth, frame) in self.frames.iter_mut().enumerate() {
            frame.credit(&self.totals, graph, depth == 0);
            frame.totals_on_entry = self.totals;
        }
    }

    fn resumptions(&self) -> impl Iterator<Item = (u64, u64)> {
        let near_top = self.frames.iter().rev().take(RESUMABLE_FRAMES);
        near_top.filter(|frame| frame.origin == Origin::Call).map(|frame| (frame.top, frame.return_address))
    }
}

impl Parked {
    fn add(&mut self, stack: Stack) {
        self.next_id += 1;
        self.resumptions.extend(stack.resumptions().map(|key| (key, self.next_id)));
        self.stacks.insert(self.next_id, stack);
        if let Some((&oldest, _)) = self.stacks.first_key_value().filter(|_| self.stacks.len() > MOST_PARKED)
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, id: u64) -> Option<Stack> {
        let stack = self.stacks.remove(&id)?;
        for key in stack.resumptions() {
            if self.resumptions.get(&key) == Some(&id) {
                self.resumptions.remove(&key);
            }
        }
        Some(stack)
    }

    #[inline]
    pub fn take(&mut self, stack_pointer: u64, address: u64) -> Option<Stack> {
        self.remove(*self.resumptions.get(&(stack_pointer, address))?)
    }
}

impl CallTracker {
    /// Pushes a frame for the function at `start`, reached from `site`.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        start: Place,
        origin: Origin,
        site: PlaceId,
        top: u64,
        return_address: u64,
    ) {
        if self.graph.is_full() {
            self.fold_cheap_stacks();
        }
        let (callee, place) = self.functions.callee(start);
        let is_outermost = self.activate(callee);
        let (slot, frames) = (self.slot as u32, &self.thread.stack.frames);
        let (node, calls) = match (frames.last(), self.thread.root) {
            (Some(parent), _) => {
                let node = parent.node.and_then(|parent| self.graph.child(parent, place, frames.len()));
                (node, Some(self.graph.calls_id(slot, site, place)))
            }
            (None, Some((root, root_place))) => {
                let node = root.and_then(|root| self.graph.child(root, place, 1));
                (node, Some(self.graph.calls_id(slot, root_place, place)))
            }
            (None, None) => {
                let root = self.options.keeps_stacks.then(|| self.graph.add_root(slot, place));
                self.thread.root = Some((root, place));
                (root, None)
            }
        };
        if let Some(calls) = calls.filter(|_| self.is_collecting()) {
            self.graph.calls[calls as usize].count += 1;
        }
        let stack = &mut self.thread.stack;
        stack.frames.push(Frame {
            origin,
            function: start.function,
            callee,
            place,
            site,
            top,
            return_address,
            node,
            calls: calls.filter(|_| is_outermost),
            entered: self.thread.departure.time,
            totals_on_entry: stack.totals,
        });
    }

    #[inline(always)]
    pub(super) fn pop_to(&mut self, depth: usize) {
        while self.thread.stack.frames.len() > depth {
            let (stack, now) = (&mut self.thread.stack, self.thread.departure.time);
            let is_base = stack.frames.len() == 1;
            let Some(frame) = stack.frames.last_mut() else { break };
            frame.credit(&stack.totals, &mut self.graph, is_base);
            let (callee, place, entered) = (frame.callee, frame.place, frame.entered);
            stack.frames.truncate(stack.frames.len() - 1);
            self.deactivate(callee, place, entered..now);
        }
        let interruptions = &mut self.thread.stack.interruptions;
        while interruptions.pop_if(|interruption| interruption.depth >= depth).is_some() {}
    }

    /// Returns whether the function was not on the stack before.
    #[inline]
    fn activate(&mut self, function: FunctionId) -> bool {
        let (active, index) = (&mut self.thread.active, function.0 as usize);
        if active.len() <= index {
            active.resize(index + 1, 0);
        }
        active[index] += 1;
        let is_outermost = active[index] == 1;
        self.thread.collects ^= is_outermost && self.functions.get(function).toggles;
        is_outermost
    }

    #[inline]
    fn deactivate(&mut self, function: FunctionId, place: PlaceId, time: std::ops::Range<u64>) {
        if let Some(shortest) = self.options.shortest_visit {
            let duration = time.end.saturating_sub(time.start);
            if duration >= shortest && self.is_collecting() {
                self.visits.push(Visit {
                    thread: self.slot as u32,
                    function: place,
                    start: time.start,
                    duration,
                });
                self.graph.visited.insert(place);
            }
        }
        let active = &mut self.thread.active[function.0 as usize];
        *active -= 1;
        self.thread.collects ^= *active == 0 && self.functions.get(function).toggles;
    }

    pub(super) fn credit_open_frames(&mut self) {
        for thread in self.threads.iter_mut().chain([&mut self.thread]) {
            thread.stack.credit_open_frames(&mut self.graph);
        }
    }

    #[cold]
    fn fold_cheap_stacks(&mut self) {
        self.credit_open_frames();
        let (mut in_use, mut stacks) = (Vec::new(), self.parked.stacks.values_mut().collect::<Vec<_>>());
        for thread in self.threads.iter_mut().chain([&mut self.thread]) {
            in_use.extend(thread.root.as_mut().and_then(|(node, _)| node.as_mut()));
            stacks.push(&mut thread.stack);
        }
        in_use.extend(
            stacks.into_iter().flat_map(|stack| &mut stack.frames).filter_map(|frame| frame.node.as_mut()),
        );
        self.graph.fold_cheap_stacks(in_use);
    }

    /// Puts the current stack aside and goes on with `next`.
    pub(super) fn switch_stack(&mut self, mut next: Stack) {
        let now = self.thread.departure.time;
        let mut previous = std::mem::take(&mut self.thread.stack);
        previous.credit_open_frames(&mut self.graph);
        for frame in previous.frames.iter().rev() {
            self.deactivate(frame.callee, frame.place, frame.entered..now);
        }
        self.parked.add(previous);
        for frame in &mut next.frames {
            self.activate(frame.callee);
            frame.entered = now;
        }
        self.thread.stack = next;
    }

    /// Gives the frames that a forked child inherits their own nodes and calls in its empty graph.
    pub(super) fn adopt_stack(&mut self, parents: &Graph, now: u64) {
        let Some((_, root_place)) = self.thread.root else { return };
        let root = self.options.keeps_stacks.then(|| self.graph.add_root(0, root_place));
        self.thread.root = Some((root, root_place));
        self.thread.departure.time = now;
        let (stack, mut below) = (&mut self.thread.stack, root);
        for (depth, frame) in stack.frames.iter_mut().enumerate() {
            let is_root = frame.node.is_some_and(|node| parents.nodes[node as usize].parent.is_none());
            if !is_root {
                below = below.and_then(|parent| self.graph.child(parent, frame.place, depth));
            }
            frame.node = below;
            frame.calls =
                frame.calls.map(|id| self.graph.calls_id(0, parents.calls[id as usize].site, frame.place));
            (frame.entered, frame.totals_on_entry) = (now, stack.totals);
        }
    }
}
