//! Turns a host signal in generated code into the guest's precise state, and finds out whose fault it was.

use super::NativeEngine;
use super::assembler::HostAddr;
use super::code_cache::Arrival;
use super::context::{HostSignal, RECENT_MISSES};
use super::counters::Budget;
use super::dispatch::Next;
use super::gates::BORROWED;
use super::records::{CounterId, Meaning, TraceId};
use crate::x86::unsupported;
use crate::{Access, EngineError, Fault, GuestAddr, Memory, PAGE_SIZE, Protection, Stop, Turn, X86Registers};

const PAGE_FAULT_WAS_WRITE: u64 = 2;

impl NativeEngine {
    pub(super) fn after_signal(
        &mut self,
        budget: Budget,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Next, EngineError> {
        let signal = self.cache.arena.context().signal;
        if signal.number == libc::SIGSEGV && self.threads.counters().is_spent_poll(signal.address) {
            self.resume_between_traces(budget, turn);
            let context = self.cache.arena.context();
            let fixed_target = self.cache.records.poll_targets.get(&signal.instruction);
            context.registers.rip = fixed_target.map_or(context.borrowed[1], |target| target.0);
            return Ok(if turn.budget > 0 {
                Next::Continue(Arrival::Dispatched)
            } else {
                Next::Stop(Stop::SliceSpent)
            });
        }
        if signal.number == libc::SIGTRAP {
            return Err(EngineError::Unavailable(
                "the program set the trap flag to step through itself, which icount cannot follow".into(),
            ));
        }
        let Some((trace, step)) = self.cache.records.step_at(HostAddr(signal.instruction)) else {
            return Err(EngineError::Internal(format!(
                "signal {} outside any guest instruction",
                signal.number
            )));
        };
        let budget_on_entry = self.rewind_to(trace, step);
        turn.spend(
            budget.0 - budget_on_entry.0 + u64::from(step) + self.count_finished_elements(trace, step),
        );
        if self.was_watched_write(&signal, trace, memory, turn.clock)? {
            self.count_unfinished_run(trace, step);
            return Ok(Next::Continue(Arrival::Dispatched));
        }
        self.take_back_misses(trace, step, budget_on_entry);
        self.count_unfinished_run(trace, step);
        self.guest_fault(&signal, memory).map(|fault| Next::Stop(Stop::Fault(fault)))
    }

    pub(super) fn count_unfinished_run(&mut self, trace: TraceId, step: u8) {
        if self.track_unfinished_run(trace, step) {
            self.threads.counters().stopped_before(trace, step);
        }
    }

    /// Makes the context hold the guest's registers as they were before `step`.
    fn rewind_to(&mut self, trace: TraceId, step: u8) -> Budget {
        let (records, context) = (&self.cache.records, self.cache.arena.context());
        let (trace, step) = (records.trace(trace), usize::from(step));
        let steps = records.steps_of(trace);
        let displaced = steps[step].displaced;
        context.registers.rip =
            trace.start.0 + steps[..step].iter().map(|step| u64::from(step.len)).sum::<u64>();
        for (index, register) in BORROWED.into_iter().enumerate() {
            if displaced.dirty >> index & 1 != 0 {
                *context.register(register) = context.borrowed[index];
            }
        }
        if let Some(register) = displaced.spilled {
            *context.register(register) = context.spills[0];
        }
        if displaced.flags_in_slot {
            context.take_flags_from_slot();
        }
        Budget(if displaced.budget_in_memory { context.budget } else { context.borrowed[2] })
    }

    /// If `step` is a `rep` that the host was running in one go, counts the elements that it finished.
    fn count_finished_elements(&mut self, trace: TraceId, step: u8) -> u64 {
        let (records, context) = (&self.cache.records, self.cache.arena.context());
        let counts_elements = |&id: &CounterId| {
            (records.counter(id).step, records.counter(id).meaning) == (step, Meaning::Elements)
        };
        let Some(counter) = records.counters_of(trace).find(counts_elements) else { return 0 };
        let finished = context.amount - context.registers.general[X86Registers::RCX];
        *self.threads.counters().value(counter) += finished;
        finished
    }

    /// Lifts the write protection of a code page, if that is all that stopped the guest.
    fn was_watched_write(
        &mut self,
        signal: &HostSignal,
        trace: TraceId,
        memory: &mut Memory,
        now: u64,
    ) -> Result<bool, EngineError> {
        let page = GuestAddr(signal.address).page_start();
        let is_write = signal.number == libc::SIGSEGV && signal.page_fault_code & PAGE_FAULT_WAS_WRITE != 0;
        if !is_write || !memory.is_watched(page) || memory.accessible_len(page, 1, Protection::WRITE) == 0 {
            return Ok(false);
        }
        let running = self.cache.records.trace(trace).range();
        self.cache.busy_pages.note_write(page, running.start < page + PAGE_SIZE && page < running.end, now);
        memory.unwatch(&(page..page + PAGE_SIZE))?;
        Ok(true)
    }

    /// The simulator runs before an instruction does, and one that faults must count nothing.
    pub(super) fn take_back_misses(&mut self, trace: TraceId, step: u8, budget_on_entry: Budget) {
        if self.cache.calls.is_some() {
            return self.unlog_misses(trace, step);
        }
        let (records, context) = (&self.cache.records, self.cache.arena.context());
        let logged = &context.recent_misses[..RECENT_MISSES.min(context.misses_logged as usize)];
        for &[offset, budget] in logged {
            let counter = CounterId::at_offset(offset);
            if budget == budget_on_entry.0
                && records.owner(counter) == trace
                && records.counter(counter).step == step
            {
                *self.threads.counters().value(counter) -= 1;
            }
        }
    }

    fn guest_fault(&mut self, signal: &HostSignal, memory: &Memory) -> Result<Fault, EngineError> {
        let address = GuestAddr(signal.address);
        Ok(match (signal.number, signal.code) {
            (libc::SIGFPE, code) => Fault::Arithmetic { code },
            (libc::SIGILL, _) => {
                let at = GuestAddr(self.cache.arena.context().registers.rip);
                unsupported(&self.decode_again(at, memory)?.instruction)
            }
            (_, libc::SI_KERNEL) => Fault::Protection,
            (libc::SIGBUS, libc::BUS_ADRALN) => Fault::Misaligned { address },
            (libc::SIGBUS, _) => Fault::BeyondFile { address },
            _ if signal.page_fault_code & PAGE_FAULT_WAS_WRITE != 0 => {
                Fault::Page { address, access: Access::Write }
            }
            _ => Fault::Page { address, access: Access::Read },
        })
    }
}
