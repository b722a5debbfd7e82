//! The registers and counters of each thread.

use recording::CodeLog;

use super::assembler::HostAddr;
use super::counters::Counters;
use super::records::Records;
use super::tally::drain;
use crate::{EngineError, ThreadSlot, X86Registers};

struct Thread {
    /// Out of date while they are in the context.
    registers: X86Registers,
    counters: Counters,
    result_register: usize,
}

#[derive(Default)]
pub struct Threads {
    slots: Vec<Option<Box<Thread>>>,
    /// The thread whose registers are in the context.
    current: Option<ThreadSlot>,
    /// Counts what runs while counting is off, which only tells what is hot.
    ignored: Option<Counters>,
    is_ignoring: bool,
    /// The counters of finished threads, all zero.
    spare: Vec<Counters>,
}

impl Threads {
    fn get(&mut self, slot: ThreadSlot) -> &mut Thread {
        self.slots[slot.0 as usize].as_mut().expect("the kernel names only living threads")
    }

    pub fn add(&mut self, registers: X86Registers) -> Result<ThreadSlot, EngineError> {
        let counters = self.spare.pop().map_or_else(Counters::new, Ok)?;
        self.slots.push(Some(Box::new(Thread { registers, counters, result_register: X86Registers::RAX })));
        Ok(ThreadSlot(self.slots.len() as u32 - 1))
    }

    pub fn remove(&mut self, slot: ThreadSlot, records: &Records, log: &mut CodeLog) {
        self.current.take_if(|current| *current == slot);
        if let Some(mut thread) = self.slots[slot.0 as usize].take() {
            drain(&mut thread.counters, slot, records, log);
            self.spare.push(thread.counters);
        }
    }

    pub fn drain_all(&mut self, records: &Records, log: &mut CodeLog) {
        for (slot, thread) in self.slots.iter_mut().enumerate() {
            if let Some(thread) = thread {
                drain(&mut thread.counters, ThreadSlot(slot as u32), records, log);
            }
        }
    }

    /// For when the exits are about to be numbered anew.
    pub fn forget_ignored(&mut self, records: &Records) {
        if let Some(ignored) = &mut self.ignored {
            ignored.withdraw();
            ignored.clear(records.exits.len(), records.probes.len());
        }
    }

    pub fn registers<'a>(
        &'a mut self,
        slot: ThreadSlot,
        in_context: &'a mut X86Registers,
    ) -> &'a mut X86Registers {
        if self.current == Some(slot) { in_context } else { &mut self.get(slot).registers }
    }

    pub fn result_register(&mut self, slot: ThreadSlot) -> usize {
        self.get(slot).result_register
    }

    pub fn expect_result_in(&mut self, slot: ThreadSlot, register: usize) {
        self.get(slot).result_register = register;
    }

    /// Makes `slot` the current thread, and returns the base of the counters that it is to use.
    pub fn switch_to(
        &mut self,
        slot: ThreadSlot,
        in_context: &mut X86Registers,
        counted: bool,
    ) -> Result<HostAddr, EngineError> {
        if self.current != Some(slot) {
            if let Some(previous) = self.current.replace(slot) {
                self.get(previous).registers.clone_from(in_context);
            }
            in_context.clone_from(&self.get(slot).registers);
        }
        self.is_ignoring = !counted;
        if self.is_ignoring && self.ignored.is_none() {
            self.ignored = Some(Counters::new()?);
        }
        Ok(self.counters().base())
    }

    /// The counters in use.
    pub fn counters(&mut self) -> &mut Counters {
        match (&mut self.ignored, self.current.and_then(|slot| self.slots[slot.0 as usize].as_mut())) {
            (Some(ignored), _) if self.is_ignoring => ignored,
            (_, thread) => &mut thread.expect("a thread is running").counters,
        }
    }
}
