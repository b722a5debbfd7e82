//! The loop that enters generated code, and deals with each reason for its coming back.

use super::NativeEngine;
use super::code_cache::Arrival;
use super::context::LOOKUP_MISSED;
use super::counters::Budget;
use super::layout::LOOKUP_ROTATION;
use super::records::{CounterId, Exit, ExitId};
use crate::x86::{Decoded, Decoder, Flow};
use crate::{EngineError, GuestAddr, Memory, Protection, Stop, Turn, X86Registers};

pub(super) enum Next {
    Continue(Arrival),
    Stop(Stop),
}

impl NativeEngine {
    pub(super) fn dispatch(&mut self, memory: &mut Memory, turn: &mut Turn) -> Result<Stop, EngineError> {
        let mut arrival = Arrival::Dispatched;
        loop {
            memory.take_code_changes().iter().for_each(|change| self.cache.apply(change));
            if self.cache.is_full() {
                self.flush();
                arrival = Arrival::Dispatched;
            }
            let address = GuestAddr(self.cache.arena.context().registers.rip);
            let entry = match self.cache.entry(address, arrival, memory, turn.clock)? {
                Ok(entry) => entry,
                Err(stop) => return Ok(stop),
            };
            let budget = Budget::new(turn.budget);
            let context = self.cache.arena.context();
            (context.entry, context.borrowed[2], context.misses_logged) = (entry.0, budget.0, 0);
            context.copy_flags_to_slot();
            self.cache.arena.enter();
            while self.emptied_full_log() {
                self.cache.arena.enter();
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

    /// Takes over the state that generated code keeps between traces.
    pub(super) fn resume_between_traces(&mut self, budget: Budget, turn: &mut Turn) {
        let flags_in_slot = self.cache.keeps_flags_in_slot();
        let context = self.cache.arena.context();
        turn.spend(budget.0 - context.borrowed[2]);
        if flags_in_slot {
            context.take_flags_from_slot();
        }
    }

    fn after_exit(
        &mut self,
        budget: Budget,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Next, EngineError> {
        self.resume_between_traces(budget, turn);
        let context = self.cache.arena.context();
        let (exit, registers) = (context.borrowed[1], &mut context.registers);
        if exit == LOOKUP_MISSED {
            registers.rip = context.missed_target.rotate_left(LOOKUP_ROTATION);
            return Ok(Next::Continue(Arrival::Indirect));
        }
        Ok(match self.cache.records.exits[exit as usize] {
            Exit::Jump { target, .. } | Exit::Call { target, .. } => {
                registers.rip = target.0;
                Next::Continue(Arrival::Exit(ExitId(exit as u32)))
            }
            Exit::Syscall { next } => {
                registers.rip = next.0;
                (registers.general[X86Registers::RCX], registers.general[11]) = (next.0, registers.rflags);
                let arguments = X86Registers::SYSCALL_ARGUMENTS.map(|register| registers.general[register]);
                Next::Stop(Stop::Syscall { number: registers.general[X86Registers::RAX], arguments })
            }
            Exit::Stale { trace } => {
                registers.rip = self.cache.records.trace(trace).start.0;
                self.cache.kill(trace);
                Next::Continue(Arrival::Dispatched)
            }
            Exit::Intercept { address, counter } => self.intercept(address, counter, memory, turn)?,
        })
    }

    /// Decodes an instruction of a trace that has just run.
    pub(super) fn decode_again(
        &mut self,
        address: GuestAddr,
        memory: &Memory,
    ) -> Result<Decoded, EngineError> {
        let bytes =
            memory.readable(address, memory.accessible_len(address, Decoder::LONGEST, Protection::EXECUTE));
        let decoded = bytes.ok().and_then(|bytes| self.cache.selector.decoder.decode(address, bytes).ok());
        decoded.ok_or_else(|| changed_while_running(address))
    }

    fn intercept(
        &mut self,
        address: GuestAddr,
        counter: CounterId,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Next, EngineError> {
        let decoded = self.decode_again(address, memory)?;
        let Flow::Intercepted(intercepted) = decoded.flow else { return Err(changed_while_running(address)) };
        let context = self.cache.arena.context();
        context.registers.rip = address.0;
        context.registers.vector = context.registers.vector.clone().normalized();
        match intercepted.execute(&decoded, self.machine, &mut context.registers, memory, turn) {
            Ok(stop) => Ok(stop.map_or(Next::Continue(Arrival::Dispatched), Next::Stop)),
            Err(fault) => {
                let (trace, step) =
                    (self.cache.records.owner(counter), self.cache.records.counter(counter).step);
                let budget_on_entry = Budget(context.borrowed[2] + u64::from(step) + 1);
                match self.cache.calls {
                    Some(_) => self.unlog_exit(),
                    None => *self.threads.counters().value(counter) -= 1,
                }
                self.take_back_misses(trace, step, budget_on_entry);
                self.count_unfinished_run(trace, step);
                (turn.budget, turn.clock) = (turn.budget + 1, turn.clock - 1);
                Ok(Next::Stop(Stop::Fault(fault)))
            }
        }
    }
}

fn changed_while_running(address: GuestAddr) -> EngineError {
    EngineError::Internal(format!("the code at {address} was changed from outside as it ran"))
}
