//! Follows the guest from inside Unicorn's hooks.
//!
//! A block is charged whole when it is entered. If it ends early, the rest is taken back.

use std::ops::Range;
use std::rc::Rc;

use recording::{CodeLog, Isa, Simulations};
use rustc_hash::FxHashSet;

use super::architecture::{Architecture, Flow, Outlook};
use super::block::{Block, BlockKey};
use super::blocks::{Blocks, Slot};
use super::calls::Follower;
use super::machine::{Cpu, Fill, Hooks};
use super::pages::{Pages, Refusal};
use super::simulator::Simulator;
use super::tallies::{self, TallyId};
use crate::calls::CallTracker;
use crate::{Access, GuestAddr, Memory, Protection};

const NO_BLOCK: TallyId = TallyId(u32::MAX);

/// Why a hook stopped Unicorn.
#[derive(Debug)]
pub enum Pause {
    SliceSpent,
    /// The block that was about to run needs a new translation, with hooks at these instructions.
    Retranslate {
        code: Range<GuestAddr>,
        hooks: Vec<GuestAddr>,
    },
    Emulate,
    Exception(u32),
    Page {
        page: GuestAddr,
        access: Access,
        refusal: Refusal,
    },
}

/// With `ALL_HOOKED` every instruction calls its hook, and otherwise only the watched ones.
pub struct Tracer<A: Architecture, const ALL_HOOKED: bool> {
    pub budget: i64,
    /// The end of the current block needs attention if the budget is no higher: zero, or else any budget.
    threshold: i64,
    /// The threshold of a block in which no watched instruction has run.
    quiet_threshold: i64,
    /// The clock, plus the budget.
    pub deadline: u64,
    current: TallyId,
    /// The next instruction to observe, and its place among the block's watched ones.
    next_watched: u64,
    cursor: usize,
    /// The last instruction that was observed to do something.
    last_effective: u64,
    /// The last instruction that began, on x86.
    last_begun: u64,
    pub blocks: Blocks<A>,
    pub pages: Pages,
    pub architecture: A,
    pub pause: Option<Pause>,
    /// Unicorn is looking for translations to drop, in pages that may be gone.
    pub is_discarding: bool,
    simulator: Simulator,
    simulations: Simulations,
    calls: Option<Follower>,
    /// The instructions that have a hook of their own.
    hooked: FxHashSet<GuestAddr>,
}

impl<A: Architecture, const ALL_HOOKED: bool> Tracer<A, ALL_HOOKED> {
    pub fn new(architecture: A, simulations: Simulations) -> Self {
        let is_quiet = simulations == Simulations::default() && A::ISA != Isa::X86_64;
        Self {
            budget: 0,
            threshold: i64::MAX,
            quiet_threshold: if is_quiet { 0 } else { i64::MAX },
            deadline: 0,
            current: NO_BLOCK,
            next_watched: 0,
            cursor: 0,
            last_effective: 0,
            last_begun: 0,
            blocks: Blocks::new(),
            pages: Pages::default(),
            architecture,
            pause: None,
            is_discarding: false,
            simulator: Simulator::new(simulations, A::ALIGNMENT_BITS),
            simulations,
            calls: None,
            hooked: FxHashSet::default(),
        }
    }

    pub fn clock(&self) -> u64 {
        self.deadline.wrapping_sub(self.budget as u64)
    }

    pub fn current_block(&self) -> Option<Rc<Block<A::Detail>>> {
        self.blocks.tallies.get(self.current.0 as usize).map(|tally| Rc::clone(&tally.block))
    }

    pub fn track_calls(&mut self, tracker: CallTracker) {
        self.calls = Some(Follower::new(tracker));
        self.quiet_threshold = i64::MAX;
    }

    pub fn calls(&mut self) -> Option<&mut CallTracker> {
        self.calls.as_mut().map(|follower| &mut follower.tracker)
    }

    pub fn take_counts(&mut self) -> CodeLog {
        self.blocks.empty_slots();
        let mut log = tallies::drain(&mut self.blocks.tallies, std::mem::take(&mut self.simulator.extras));
        if let Some(tracker) = self.calls() {
            tracker.drain(&mut log);
        }
        log
    }

    /// The current block has run to its end and gone to `next`. Returns whether that ends the slice.
    #[inline]
    pub fn leave_block(&mut self, cpu: Cpu, next: GuestAddr) -> bool {
        let id = std::mem::replace(&mut self.current, NO_BLOCK);
        self.threshold = self.quiet_threshold;
        let Some(tally) = self.blocks.tallies.get(id.0 as usize) else { return false };
        let (block, steps) = (&*tally.block, tally.block.steps.len());
        if tally.account.0.is_some() {
            self.simulator.accesses(block, steps, steps);
            self.simulator.branch(block, self.last_effective == block.last().0.0, next);
        }
        if let Some(calls) = &mut self.calls {
            calls.follow(id, block, steps, next, cpu.get(A::STACK_POINTER), &mut self.simulator.extras);
        }
        self.simulator.extras.commit(id);
        self.simulator.touches.clear();
        self.last_effective = 0;
        self.budget <= 0 && block.ends_slice(next)
    }

    /// The current block has ended with `started` steps begun, of which `completed` count.
    pub fn cut_block(&mut self, cpu: Cpu, started: usize, completed: usize) {
        let id = std::mem::replace(&mut self.current, NO_BLOCK);
        let Some(tally) = self.blocks.tallies.get(id.0 as usize) else { return };
        let (block, steps) = (&*tally.block, tally.block.steps.len());
        if tally.account.0.is_some() {
            self.simulator.accesses(block, started, completed);
        }
        if completed < steps {
            self.budget += (steps - completed) as i64;
            self.simulator.extras.leave_out(id, completed..steps);
        }
        if let Some(calls) = &mut self.calls {
            calls.follow(
                id,
                block,
                completed,
                block.end(),
                cpu.get(A::STACK_POINTER),
                &mut self.simulator.extras,
            );
        }
        self.simulator.extras.commit(id);
        self.simulator.touches.clear();
        self.last_effective = 0;
    }

    fn stop(&mut self, cpu: Cpu, pause: Pause) {
        self.pause = Some(pause);
        cpu.stop();
    }

    #[inline]
    fn begin(&mut self, start: u64, slot: Slot) {
        self.budget -= i64::from(slot.steps);
        self.current = slot.tally;
        if ALL_HOOKED {
            (self.next_watched, self.cursor) = (start + u64::from(slot.first_watched), 0);
        }
    }

    #[inline(never)]
    fn leave_and_enter(&mut self, cpu: Cpu, memory: &Memory, start: u64, size: u32) {
        if A::ISA == Isa::X86_64 && start == self.last_begun {
            self.notice_restart(cpu);
        }
        if self.leave_block(cpu, GuestAddr(start)) {
            return self.stop(cpu, Pause::SliceSpent);
        }
        self.enter(cpu, memory, start, size);
    }

    /// On x86, Unicorn abandons a block that stores into itself, and starts again at the store.
    fn notice_restart(&mut self, cpu: Cpu) {
        let Some(tally) = self.blocks.tallies.get(self.current.0 as usize) else { return };
        let index = tally.block.steps_before(GuestAddr(self.last_begun));
        if tally.block.steps.get(index).is_some_and(|step| step.instruction.flow == Flow::Next) {
            self.cut_block(cpu, index, index);
        }
    }

    #[inline]
    fn enter(&mut self, cpu: Cpu, memory: &Memory, start: u64, size: u32) {
        match self.blocks.enter_recent(start, size) {
            Some(&slot) => self.begin(start, slot),
            None => self.enter_slowly(cpu, memory, GuestAddr(start), size),
        }
    }

    #[inline(never)]
    fn enter_slowly(&mut self, cpu: Cpu, memory: &Memory, start: GuestAddr, size: u32) {
        let region =
            memory.region_at(start).filter(|(_, region)| region.protection.contains(Protection::EXECUTE));
        let Some((_, region)) = region else {
            let page = start.page_start();
            return self
                .stop(cpu, Pause::Page { page, access: Access::Execute, refusal: Refusal::Forbidden });
        };
        let key = BlockKey { start, size, mode: A::mode(cpu) };
        // Unicorn does not notice a write through another mapping of the same pages.
        let has_aliases = region.mapping.shared;
        if !self.blocks.get(&key).is_some_and(|block| block.is_current(memory, region)) {
            let (now, line_size) = (self.clock(), self.simulations.caches.map(|caches| caches.i1.line()));
            let block = Block::decode(&mut self.architecture, key, memory, region, now, line_size);
            let watched = block.watched.iter().map(|&index| block.address(index.into()));
            let hooks: Vec<_> =
                watched.filter(|&address| !ALL_HOOKED && self.hooked.insert(address)).collect();
            let is_whole = block.is_current(memory, region);
            self.blocks.insert(block);
            if (has_aliases && is_whole) || !hooks.is_empty() {
                self.current = NO_BLOCK;
                return self.stop(cpu, Pause::Retranslate { code: start..start + 1, hooks });
            }
        }
        if let Some(slot) = self.blocks.enter(&key, !has_aliases && key.mode.it_state == 0) {
            self.begin(start.0, slot);
        }
    }

    #[inline(never)]
    fn observe(&mut self, cpu: Cpu, address: u64) {
        let Some(tally) = self.blocks.tallies.get(self.current.0 as usize) else { return };
        let (block, mut outlook) = (&*tally.block, Outlook::Skipped);
        let (mut cursor, mut next_watched) = (if ALL_HOOKED { self.cursor } else { 0 }, u64::MAX);
        while let Some(&index) = block.watched.get(cursor) {
            let step = &block.steps[usize::from(index)];
            let at = block.key.start.0 + u64::from(step.offset);
            if at > address {
                next_watched = at;
                break;
            }
            if at == address {
                let report = |touch| self.simulator.touches.push((index, touch));
                outlook = self.architecture.observe(cpu, GuestAddr(at), &step.instruction, report);
            }
            cursor += 1;
        }
        (self.cursor, self.next_watched) = (cursor, next_watched);
        match outlook {
            Outlook::Skipped => {}
            Outlook::Runs => (self.last_effective, self.threshold) = (address, i64::MAX),
            Outlook::Emulated => self.stop(cpu, Pause::Emulate),
        }
    }
}

impl<A: Architecture, const ALL_HOOKED: bool> Hooks for Tracer<A, ALL_HOOKED> {
    #[inline]
    fn block(&mut self, cpu: Cpu, memory: &Memory, start: u64, size: u32) {
        if self.budget <= self.threshold {
            self.leave_and_enter(cpu, memory, start, size);
        } else {
            self.enter(cpu, memory, start, size);
        }
    }

    #[inline]
    fn instruction(&mut self, cpu: Cpu, address: u64) {
        if A::ISA == Isa::X86_64 {
            self.last_begun = address;
        }
        if !ALL_HOOKED || address >= self.next_watched {
            self.observe(cpu, address);
        }
    }

    fn translated(&mut self, start: u64) {
        self.blocks.distrust(start);
    }

    fn exception(&mut self, cpu: Cpu, number: u32) {
        self.stop(cpu, Pause::Exception(number));
    }

    fn fill(&mut self, cpu: Cpu, memory: &Memory, page: GuestAddr, access: Access) -> Fill {
        if self.is_discarding {
            self.pages.flush_soon();
            return Fill::Page(page, Protection::EXECUTE);
        }
        let is_fetch = access == Access::Execute;
        let page = if is_fetch { page } else { A::untagged(page) };
        match self.pages.grant(cpu, memory, page, access) {
            Ok(protection) => {
                if !is_fetch {
                    self.architecture.repair_after_fill(cpu);
                }
                Fill::Page(page, protection)
            }
            // An x86 block may run over the end of its page, and the instructions before that must not fault.
            Err(Refusal::Forbidden) if is_fetch && A::ISA == Isa::X86_64 => {
                self.pages.flush_soon();
                Fill::Filler
            }
            Err(refusal) => {
                self.pause = Some(Pause::Page { page, access, refusal });
                Fill::Fault
            }
        }
    }
}
