//! The loop that enters generated code, and deals with each reason for its coming back.

use super::NativeEngine;
use super::code_cache::Arrival;
use super::context::{Budget, LOOKUP_MISSED, SPENT_AT_INDIRECT};
use super::records::{ExitId, ExitKind};
use crate::x86::{Decoded, Decoder, Flow};
use crate::{EngineError, GuestAddr, Memory, Stop, Turn, X86Registers};

/// The most instructions that run before the dispatcher has a look at what is hot.
const LONGEST_STINT: i64 = 1 << 20;
/// The same with a log, which is then replayed while the host still has it in its caches.
const LONGEST_LOGGED_STINT: i64 = 24 << 10;
/// A thread that has run this many instructions gets huge pages, and again at each doubling.
const LONG_RUN: u64 = 1 << 27;

pub(super) enum Next {
    Continue(Arrival),
    Stop(Stop),
}

impl NativeEngine {
    pub(super) fn dispatch(&mut self, memory: &mut Memory, turn: &mut Turn) -> Result<Stop, EngineError> {
        let mut arrival = Arrival::Dispatched;
        loop {
            memory.take_code_changes().iter().for_each(|change| self.cache.apply(change));
            self.cache.sweep_if_due(memory);
            self.replay_log_if_long();
            if self.hot_paths.is_due() && self.cache.chains && self.cache.calls.is_none() {
                self.replay_log();
                self.hot_paths.promote(&mut self.cache, self.threads.counters(), memory);
            }
            if self.cache.is_full() {
                self.flush();
                if self.cache.is_full() {
                    let reason =
                        "the simulated I1 cache holds more code than icount can number; make it smaller";
                    return Err(EngineError::Unavailable(reason.into()));
                }
                arrival = Arrival::Dispatched;
            }
            let address = GuestAddr(self.cache.arena.context().registers.rip);
            self.cache.arena.context().entry = match self.cache.entry(address, arrival, memory, turn)? {
                Ok(entry) => entry.0,
                Err(stop) => return Ok(stop),
            };
            let longest = if self.cache.mode().logs() { LONGEST_LOGGED_STINT } else { LONGEST_STINT };
            let budget = Budget::new(turn.budget.clamp(0, longest) as u32);
            *self.budget() = budget.0;
            loop {
                self.cache.arena.enter();
                if self.cache.arena.context().signal.number == 0 || !self.emptied_full_log() {
                    break;
                }
            }
            let next = match self.cache.arena.context().signal.number {
                0 => self.after_exit(budget, memory, turn)?,
                _ => self.after_signal(budget, memory, turn)?,
            };
            match next {
                Next::Continue(how) => arrival = how,
                Next::Stop(stop) => return Ok(stop),
            }
        }
    }

    fn budget(&mut self) -> &mut u64 {
        let logs = self.cache.mode().logs();
        let context = self.cache.arena.context();
        if logs { &mut context.budget } else { context.r11() }
    }

    /// Charges the turn with what generated code has taken from `budget`, and `more`.
    pub(super) fn spend(&mut self, budget: Budget, more: i64, turn: &mut Turn) {
        let spent = self.budget().wrapping_sub(budget.0).wrapping_add_signed(more);
        self.hot_paths.spend(spent);
        turn.spend(spent);
        let counters = self.threads.counters();
        let before = counters.instructions;
        counters.instructions += spent;
        if counters.instructions >= LONG_RUN && counters.instructions.leading_zeros() < before.leading_zeros()
        {
            counters.use_huge_pages(self.cache.records.exits.len(), self.cache.records.probes.len());
            self.cache.use_huge_pages();
        }
    }

    fn after_exit(
        &mut self,
        budget: Budget,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Next, EngineError> {
        let context = self.cache.arena.context();
        let number = context.borrowed[1];
        if let LOOKUP_MISSED | SPENT_AT_INDIRECT = number {
            context.registers.rip = context.target;
            self.spend(budget, 0, turn);
            return Ok(match number {
                LOOKUP_MISSED => Next::Continue(Arrival::Indirect),
                _ if turn.budget <= 0 => Next::Stop(Stop::SliceSpent),
                _ => Next::Continue(Arrival::Dispatched),
            });
        }
        let id = ExitId::new(number as usize);
        let exit = self.cache.records.exit(id);
        context.registers.rip = exit.target.0;
        self.spend(budget, if exit.kind == ExitKind::Refusal { -i64::from(exit.steps) } else { 0 }, turn);
        Ok(match exit.kind {
            kind if kind.may_end_slice() && turn.budget <= 0 => Next::Stop(Stop::SliceSpent),
            ExitKind::Refusal => Next::Continue(Arrival::Dispatched),
            ExitKind::Stale => {
                self.cache.kill(self.cache.records.owner(id));
                Next::Continue(Arrival::Dispatched)
            }
            ExitKind::Syscall => {
                self.count_run(id);
                let registers = &mut self.cache.arena.context().registers;
                (registers.general[X86Registers::RCX], registers.general[11]) =
                    (registers.rip, registers.rflags);
                let arguments = X86Registers::SYSCALL_ARGUMENTS.map(|register| registers.general[register]);
                Next::Stop(Stop::Syscall { number: registers.general[X86Registers::RAX], arguments })
            }
            ExitKind::Intercept => self.intercept(id, memory, turn)?,
            _ => Next::Continue(Arrival::Exit(id)),
        })
    }

    /// Decodes the instruction at the PC, which is one of a fragment that has just run.
    pub(super) fn decode_again(&mut self, memory: &Memory) -> Result<Decoded, EngineError> {
        let address = GuestAddr(self.cache.arena.context().registers.rip);
        let code = memory.code_at(address, Decoder::LONGEST);
        let decoded = code.and_then(|(bytes, ..)| self.cache.selector.decoder.decode(address, bytes).ok());
        decoded.ok_or_else(|| changed_while_running(address))
    }

    fn intercept(&mut self, id: ExitId, memory: &mut Memory, turn: &mut Turn) -> Result<Next, EngineError> {
        let decoded = self.decode_again(memory)?;
        let Flow::Intercepted(intercepted) = decoded.flow else {
            return Err(changed_while_running(decoded.address()));
        };
        let registers = &mut self.cache.arena.context().registers;
        registers.vector = registers.vector.clone().normalized();
        match intercepted.execute(&decoded, self.machine, registers, memory, turn) {
            Ok(stop) => {
                self.count_run(id);
                Ok(stop.map_or(Next::Continue(Arrival::Dispatched), Next::Stop))
            }
            Err(fault) => {
                (turn.budget, turn.clock) = (turn.budget + 1, turn.clock - 1);
                self.count_unfinished_run(
                    self.cache.records.owner(id),
                    self.cache.records.exit(id).steps - 1,
                );
                self.touch_before_fault(&decoded);
                Ok(Next::Stop(Stop::Fault(fault)))
            }
        }
    }
}

fn changed_while_running(address: GuestAddr) -> EngineError {
    EngineError::Internal(format!("the code at {address} was changed from outside as it ran"))
}
