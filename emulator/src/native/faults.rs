//! Turns a host signal in generated code into the guest's precise state, and finds out whose fault it was.

use std::ops::Range;

use super::NativeEngine;
use super::assembler::HostAddr;
use super::code_cache::Arrival;
use super::context::{Budget, HostSignal};
use super::dispatch::Next;
use super::gates::BORROWED;
use super::records::{FragmentId, FragmentKind};
use crate::x86::{Decoded, unsupported};
use crate::{Access, EngineError, Fault, GuestAddr, Memory, PAGE_SIZE, Protection, Stop, Turn};

const PAGE_FAULT_WAS_WRITE: u64 = 2;

impl NativeEngine {
    pub(super) fn after_signal(
        &mut self,
        budget: Budget,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Next, EngineError> {
        let signal = self.cache.arena.context().signal;
        if signal.number == libc::SIGTRAP {
            return Err(EngineError::Unavailable(
                "the program set the trap flag to step through itself, which icount cannot follow".into(),
            ));
        }
        let instruction = self.cache.arena.layout.offset_of(HostAddr(signal.instruction));
        let Some((fragment, step)) = self.cache.records.step_at(instruction) else {
            return Err(EngineError::Internal(format!(
                "signal {} outside any guest instruction",
                signal.number
            )));
        };
        let running = self.rewind_to(fragment, step);
        let record = self.cache.records.fragment(fragment);
        let prepaid = if record.kind == FragmentKind::Path && step >= record.paying_step {
            record.step_count
        } else {
            0
        };
        let elements = self.count_finished_elements(fragment);
        self.spend(budget, i64::from(step) + elements as i64 - i64::from(prepaid), turn);
        self.count_unfinished_run(fragment, step);
        if self.was_watched_write(&signal, running, memory, turn.clock)? {
            return Ok(Next::Continue(Arrival::BeforeWrite));
        }
        let decoded = self.decode_again(memory)?;
        self.touch_before_fault(&decoded);
        Ok(Next::Stop(Stop::Fault(guest_fault(&signal, &decoded))))
    }

    /// Makes the context hold the guest's registers as they were before `step`, and the engine's own r11.
    /// Returns the guest code of the trace that the step is in.
    fn rewind_to(&mut self, fragment: FragmentId, step: u8) -> Range<GuestAddr> {
        let (records, context) = (&self.cache.records, self.cache.arena.context());
        let displaced =
            records.marks[records.fragment(fragment).first_step as usize + usize::from(step)].displaced;
        let (trace, address) = records.locate(fragment, step);
        context.registers.rip = address.0;
        for (index, register) in
            BORROWED.into_iter().enumerate().filter(|&(index, _)| displaced.is_dirty(index))
        {
            *context.register(register) = context.borrowed[index];
        }
        if let Some(register) = displaced.spilled() {
            *context.register(register) = context.spills[0];
        }
        if displaced.r11_is_parked() {
            *context.r11() = context.parked;
        }
        trace.range()
    }

    /// Lifts the write protection of a code page, if that is all that stopped the guest.
    fn was_watched_write(
        &mut self,
        signal: &HostSignal,
        running: Range<GuestAddr>,
        memory: &mut Memory,
        now: u64,
    ) -> Result<bool, EngineError> {
        let page = GuestAddr(signal.address).page_start();
        let is_write = signal.number == libc::SIGSEGV && signal.page_fault_code & PAGE_FAULT_WAS_WRITE != 0;
        if !is_write || !memory.is_watched(page) || memory.accessible_len(page, 1, Protection::WRITE) == 0 {
            return Ok(false);
        }
        self.cache.busy_pages.note_write(page, running.start < page + PAGE_SIZE && page < running.end, now);
        memory.unwatch(&(page..page + PAGE_SIZE))?;
        Ok(true)
    }
}

fn guest_fault(signal: &HostSignal, decoded: &Decoded) -> Fault {
    let address = GuestAddr(signal.address);
    match (signal.number, signal.code) {
        (libc::SIGFPE, code) => Fault::Arithmetic { code },
        (libc::SIGILL, _) => unsupported(&decoded.instruction),
        (_, libc::SI_KERNEL) => Fault::Protection,
        (libc::SIGBUS, libc::BUS_ADRALN) => Fault::Misaligned { address },
        (libc::SIGBUS, _) => Fault::BeyondFile { address },
        _ if signal.page_fault_code & PAGE_FAULT_WAS_WRITE != 0 => {
            Fault::Page { address, access: Access::Write }
        }
        _ => Fault::Page { address, access: Access::Read },
    }
}
