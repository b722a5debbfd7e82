//! Decides what a transfer of control means for the shadow stack.
//!
//! Calls and matching returns are plain. The rest is told apart by where it lands and by the stack pointer:
//! a tail call, an unwinding (an exception, `longjmp` or a deoptimisation), a switch of coroutines, or a
//! stack that its runtime has moved.

use recording::PlaceId;

use super::stacks::{Frame, Origin, RESUMABLE_FRAMES, Stack};
use super::{CallTracker, Departure, Place, Role, Transfer};

/// How far the stack pointer may be from where it was expected, as when arguments are pushed or dropped.
/// It is below the size of any coroutine's stack.
const NEAR: u64 = 1024;
/// No function's own frame is larger.
const LARGEST_FRAME: u64 = 1 << 20;
/// A longer run of tail calls replaces its last frame.
const MOST_TAIL_CALLS: usize = 8;

fn is_tail(frame: &Frame) -> bool {
    matches!(frame.origin, Origin::DirectJump | Origin::IndirectJump)
}

impl CallTracker {
    /// Brings the stack up to date for a block that begins at `start`.
    #[inline]
    pub(super) fn arrive(&mut self, start: Place) {
        let Departure { transfer, site, stack_pointer, .. } = self.thread.departure;
        let is_plain = start.role == Role::Ordinary
            && self.thread.before_stub.is_none()
            && !self.thread.stack.frames.is_empty();
        let is_done = is_plain
            && match transfer {
                Transfer::Call => {
                    let top = stack_pointer.wrapping_add(self.pushed_bytes);
                    self.call(&Landing { start, site: site.id, top }, site.end());
                    true
                }
                Transfer::Return => !start.is_entry && self.returned(start.address, stack_pointer).is_some(),
                Transfer::IndirectJump => site.function == start.function,
                Transfer::Direct | Transfer::Signal => false,
            };
        self.thread.settled_in = Some(start.function);
        if !is_done {
            self.arrive_otherwise(start);
        }
    }

    fn arrive_otherwise(&mut self, start: Place) {
        let Departure { transfer, site, stack_pointer, .. } = self.thread.departure;
        let address = start.address;
        let top = stack_pointer.wrapping_add(self.pushed_bytes);
        if self.thread.stack.frames.is_empty() {
            // An entry point may pop what the kernel put on the stack.
            return self.push(start, Origin::Start, start.id, top.wrapping_add(NEAR / 2), 0);
        }
        if start.role == Role::Stub {
            self.thread.before_stub.get_or_insert(self.thread.departure);
            return;
        }
        let (transfer, site, top) = match self.thread.before_stub.take() {
            Some(before) => {
                (before.transfer, before.site, before.stack_pointer.wrapping_add(self.pushed_bytes))
            }
            None => (transfer, site, top),
        };
        let landing = Landing { start, site: site.id, top };
        match transfer {
            Transfer::Call => self.call(&landing, site.end()),
            Transfer::Signal => self.push(start, Origin::Start, site.id, top, 0),
            Transfer::Direct => self.jump(&landing, Origin::DirectJump),
            Transfer::IndirectJump if site.function == start.function => {
                if start.role == Role::Unknown && self.returned(address, stack_pointer).is_none() {
                    self.drop_left_frames(stack_pointer);
                }
            }
            Transfer::Return | Transfer::IndirectJump => match self.returned(address, stack_pointer) {
                // A function that ends with a call runs on into the next.
                Some(site) if landing.start.is_entry => {
                    self.jump(&Landing { site, ..landing }, Origin::DirectJump)
                }
                Some(_) => {}
                None => self.land(&landing, stack_pointer, transfer),
            },
        }
    }

    #[inline]
    fn call(&mut self, landing: &Landing, return_address: u64) {
        // A call to the next instruction only reads the PC.
        if return_address != landing.start.address || landing.start.is_entry {
            self.drop_left_frames(landing.top.wrapping_sub(u64::from(self.pushed_bytes == 0)));
            self.push(landing.start, Origin::Call, landing.site, landing.top, return_address);
        }
    }

    /// The depth of the frame that the tail calls ending at `depth` began with.
    #[inline]
    fn chain_start(&self, depth: usize) -> usize {
        self.thread.stack.frames[..=depth].iter().rposition(|frame| !is_tail(frame)).unwrap_or(0)
    }

    #[inline]
    fn top_chain_start(&self) -> usize {
        self.chain_start(self.thread.stack.frames.len() - 1)
    }

    /// Pops the calls that the guest has left without returning.
    #[inline]
    fn drop_left_frames(&mut self, stack_pointer: u64) {
        loop {
            let depth = self.top_chain_start();
            let frame = &self.thread.stack.frames[depth];
            if frame.origin != Origin::Call || stack_pointer.wrapping_sub(frame.top) >= NEAR {
                return;
            }
            self.pop_to(depth);
        }
    }

    /// Pops the latest call if this is exactly its return, and says where it was made.
    #[inline]
    fn returned(&mut self, address: u64, stack_pointer: u64) -> Option<PlaceId> {
        let depth = self.top_chain_start();
        let frame = &self.thread.stack.frames[depth];
        let site = (frame.return_address == address && frame.top == stack_pointer).then_some(frame.site)?;
        self.pop_to(depth);
        Some(site)
    }

    /// An indirect jump to another function, or a return that does not match.
    fn land(&mut self, landing: &Landing, stack_pointer: u64, transfer: Transfer) {
        if !landing.start.is_entry {
            if let Some(stack) = self.parked.take(stack_pointer, landing.start.address) {
                self.switch_stack(stack);
            }
            if self.returned_loosely(landing.start.address, stack_pointer, transfer)
                || self.unwound(landing, stack_pointer)
            {
                return;
            }
        }
        let stack = &self.thread.stack;
        let floor = stack.interruptions.last().map_or(0, |interruption| interruption.depth);
        let topmost = stack.frames.len() - 1;
        // At its entry a function has nothing on the stack yet, and elsewhere it has something.
        let lowest_top = if landing.start.is_entry { landing.top } else { stack_pointer.saturating_add(1) };
        let inside = (floor..=topmost).rev().find(|&depth| stack.frames[depth].top >= lowest_top);
        let reach = if landing.start.is_entry && inside == Some(topmost) { NEAR } else { LARGEST_FRAME };
        let is_near = |depth: usize| stack.frames[depth].top.abs_diff(landing.top) < NEAR;
        match inside {
            _ if landing.start.is_entry && is_near(topmost) => {}
            Some(depth) if stack.frames[depth].top - stack_pointer < reach => self.pop_to(depth + 1),
            None if floor <= topmost && is_near(floor) => self.pop_to(floor + 1),
            _ => {
                self.switch_stack(Stack::default());
                return self.push(landing.start, Origin::Start, landing.start.id, landing.top, 0);
            }
        }
        self.jump(landing, Origin::IndirectJump);
    }

    /// Pops to a call near the top that returns to `address`, if the stack pointer bears that out: all of an
    /// interpreter's frames return to one address, and a deoptimiser makes frames that no call has pushed.
    fn returned_loosely(&mut self, address: u64, stack_pointer: u64, transfer: Transfer) -> bool {
        let (frames, latest) = (&self.thread.stack.frames, self.top_chain_start());
        let near_top = frames.len().saturating_sub(RESUMABLE_FRAMES)..frames.len();
        let candidates = near_top.rev().filter(|&depth| frames[depth].return_address == address);
        let Some(depth) = candidates.min_by_key(|&depth| frames[depth].top != stack_pointer) else {
            return false;
        };
        let distance = stack_pointer.wrapping_sub(frames[depth].top);
        // Any callee may drop its arguments. One that returns by itself may also build its caller's frame.
        let is_alone = depth + 1 == frames.len() && !self.functions.get(frames[depth].function).is_handler;
        let is_latest = depth == latest
            && (distance < LARGEST_FRAME || (is_alone && distance.wrapping_neg() < LARGEST_FRAME));
        // The runtime that moves a stack does so from another, and jumps back.
        let is_moved = transfer == Transfer::IndirectJump
            && frames[latest].top.abs_diff(frames[depth].top) >= NEAR
            && frames[depth].top.abs_diff(stack_pointer) >= NEAR;
        if distance != 0 && !is_latest && !is_moved {
            return false;
        }
        self.pop_to(depth);
        if is_moved {
            self.thread
                .stack
                .frames
                .iter_mut()
                .for_each(|frame| frame.top = frame.top.wrapping_add(distance));
        }
        true
    }

    /// Pops to the frame that the stack pointer is in, if that is the function landed in. A signal handler
    /// may be on a stack of its own, so the frames below each one are tried apart.
    fn unwound(&mut self, landing: &Landing, stack_pointer: u64) -> bool {
        let stack = &self.thread.stack;
        let handlers = stack.interruptions.iter().rev().map(|interruption| interruption.depth);
        let found = [stack.frames.len()].into_iter().chain(handlers).find_map(|end| {
            let inside = stack.frames[..end].iter().rposition(|frame| frame.top > stack_pointer)?;
            let is_reached = stack.frames[inside].top - stack_pointer < LARGEST_FRAME;
            self.in_chain(inside, landing.start).filter(|_| is_reached)
        });
        found.inspect(|depth| self.pop_to(depth + 1)).is_some()
    }

    /// The frame of the function at `start` among the tail calls that end at `depth`.
    fn in_chain(&self, depth: usize, start: Place) -> Option<usize> {
        let frames = &self.thread.stack.frames;
        (self.chain_start(depth)..=depth).rev().find(|&depth| frames[depth].function == start.function)
    }

    /// A jump into another function is a call that returns together with its caller.
    fn jump(&mut self, landing: &Landing, mut origin: Origin) {
        let (frames, chain_start) = (&self.thread.stack.frames, self.top_chain_start());
        let topmost = frames.len() - 1;
        let (mut site, mut return_address) = (landing.site, 0);
        if let Some(depth) = self.in_chain(topmost, landing.start) {
            self.pop_to(depth + 1);
            if landing.start.is_entry && depth != topmost {
                self.count_call(site, landing.start);
            }
            return;
        }
        // An interpreter's handlers jump to one another for ever: they are siblings.
        let latest = &frames[topmost];
        let is_dispatch = origin == Origin::IndirectJump
            && (latest.origin == Origin::IndirectJump || self.functions.get(latest.function).is_handler);
        if is_dispatch {
            self.functions.mark_as_handler(landing.start.function);
        }
        let is_handler = |function| origin == Origin::IndirectJump && self.functions.get(function).is_handler;
        let sibling = (chain_start..=topmost)
            .find(|&depth| is_handler(landing.start.function) && is_handler(frames[depth].function));
        let is_bound = self.functions.get(latest.function).role == Role::Binder;
        let is_over = is_dispatch || is_bound || topmost - chain_start >= MOST_TAIL_CALLS;
        let top = frames[chain_start].top;
        if let Some(depth) =
            sibling.or(is_over.then_some(topmost)).filter(|&depth| frames[depth].origin != Origin::Start)
        {
            (site, origin, return_address) =
                (frames[depth].site, frames[depth].origin, frames[depth].return_address);
            self.pop_to(depth);
        }
        self.push(landing.start, origin, site, top, return_address);
    }

    /// For a call that gets no frame, because its function has one in the same run of tail calls.
    fn count_call(&mut self, site: PlaceId, start: Place) {
        if self.is_collecting() {
            let (_, callee) = self.functions.callee(start);
            let calls = self.graph.calls_id(self.slot as u32, site, callee);
            self.graph.calls[calls as usize].count += 1;
        }
    }
}

/// Where a transfer has led, and from where.
struct Landing {
    start: Place,
    site: PlaceId,
    /// The top of a frame that begins here.
    top: u64,
}
