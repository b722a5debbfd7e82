//! Drives Unicorn for the kernel: threads, changes to the map, and each reason that Unicorn stops for.

use std::ops::Range;

use recording::{CodeLog, Isa};
use unicorn_engine::uc_error;

use super::architecture::{Architecture, Exception, Instruction};
use super::machine::{Machine, internal, set_code_cache_size};
use super::pages::Refusal;
use super::tallies::Account;
use super::tracer::{Pause, Tracer};
use crate::calls::CallTracker;
use crate::{
    Access, CodeChange, Engine, EngineConfig, EngineError, Fault, GUEST_END, GuestAddr, Memory, PAGE_SIZE,
    Registers, Stop, ThreadSlot, Turn,
};

/// Only the part that is used takes memory.
const DEFAULT_CODE_CACHE_BYTES: u32 = 1 << 30;
const SMALLEST_CODE_CACHE_BYTES: u32 = 1 << 20;

struct Thread {
    /// `None` while they are in the CPU, and once the thread has finished.
    parked: Option<Registers>,
    result_register: i32,
}

pub struct UnicornEngine<A: Architecture, const ALL_HOOKED: bool> {
    machine: Machine<Tracer<A, ALL_HOOKED>>,
    threads: Vec<Thread>,
    on_cpu: Option<ThreadSlot>,
    is_instrumented: bool,
}

impl<A: Architecture, const ALL_HOOKED: bool> UnicornEngine<A, ALL_HOOKED> {
    pub fn new(architecture: A, config: &EngineConfig) -> Result<Self, EngineError> {
        let mut unicorn = A::open().map_err(internal)?;
        let cache_bytes = config.tuning.code_cache_bytes.unwrap_or(DEFAULT_CODE_CACHE_BYTES);
        let tracer = Tracer::new(architecture, config.simulations);
        let end = if A::ISA == Isa::Arm { GuestAddr(1 << 32) } else { GUEST_END };
        set_code_cache_size(&mut unicorn, cache_bytes.max(SMALLEST_CODE_CACHE_BYTES))?;
        A::enter_user_mode(&mut unicorn).map_err(internal)?;
        let mut machine = Machine::new(unicorn, tracer, end)?;
        if ALL_HOOKED {
            machine.hook_instructions(0..=u64::MAX)?;
        }
        Ok(Self { machine, threads: Vec::new(), on_cpu: None, is_instrumented: true })
    }

    fn thread(&mut self, thread: ThreadSlot) -> &mut Thread {
        &mut self.threads[thread.0 as usize]
    }

    fn switch_to(&mut self, thread: ThreadSlot) {
        let Some(registers) = self.thread(thread).parked.take() else { return };
        let cpu = self.machine.cpu();
        if let Some(previous) = self.on_cpu.replace(thread) {
            self.thread(previous).parked = Some(A::registers(cpu));
        }
        self.machine.reset();
        A::set_registers(cpu, &registers);
    }

    /// Applies what the kernel has done to memory.
    fn catch_up(&mut self, memory: &mut Memory) -> Result<(), EngineError> {
        for change in memory.take_code_changes() {
            let is_replaced = matches!(change, CodeChange::Replaced(_));
            let (CodeChange::Suspect(range) | CodeChange::Replaced(range)) = change;
            self.machine.hooks().blocks.distrust_range(&range, is_replaced);
            self.discard_translations(memory, &range)?;
        }
        let cpu = self.machine.cpu();
        self.machine.hooks().pages.catch_up(cpu, memory);
        Ok(())
    }

    fn discard_translations(&mut self, memory: &Memory, range: &Range<GuestAddr>) -> Result<(), EngineError> {
        let parts = self.machine.hooks().pages.take_code(range);
        self.machine.hooks().is_discarding = true;
        let result = parts.into_iter().try_for_each(|part| self.machine.discard_translations(memory, part));
        self.machine.hooks().is_discarding = false;
        result
    }

    /// Runs Unicorn until it stops. `None` if that is none of the kernel's business.
    fn resume(&mut self, memory: &mut Memory, turn: &mut Turn) -> Result<Option<Stop>, EngineError> {
        self.catch_up(memory)?;
        let cpu = self.machine.cpu();
        let result = self.machine.run(memory, A::pc(cpu).0 | u64::from(A::mode(cpu).thumb));
        let (tracer, pc) = (self.machine.hooks(), A::pc(cpu));
        let exception = match (tracer.pause.take(), result) {
            (Some(Pause::SliceSpent), _) => return Ok(Some(Stop::SliceSpent)),
            (Some(Pause::Retranslate { code, hooks }), _) => {
                hooks
                    .into_iter()
                    .try_for_each(|address| self.machine.hook_instructions(address.0..=address.0))?;
                return self.discard_translations(memory, &code).map(|()| None);
            }
            (Some(Pause::Page { page, access: Access::Execute, refusal }), _) => {
                let fault = page_fault::<A>(page.max(pc), Access::Execute, refusal);
                return Ok(Some(if tracer.leave_block(cpu, pc) {
                    Stop::SliceSpent
                } else {
                    Stop::Fault(fault)
                }));
            }
            (Some(Pause::Page { page, access, refusal }), _) => {
                Exception::Fault(page_fault::<A>(self.accessed(page..page + PAGE_SIZE), access, refusal))
            }
            (Some(Pause::Emulate), _) => return self.carry_out(memory, turn, true),
            (Some(Pause::Exception(number)), _) => A::exception(cpu, number),
            // Unicorn also stops after an instruction that waits for an event.
            (None, Ok(()) | Err(uc_error::INSN_INVALID)) => Exception::Undefined,
            (None, Err(error)) => return Err(internal(error)),
        };
        let fault = match exception {
            Exception::Syscall(stop) => {
                self.machine.hooks().leave_block(cpu, pc);
                return Ok(Some(stop));
            }
            Exception::Undefined => return self.carry_out(memory, turn, false),
            Exception::Misaligned => Fault::Misaligned { address: self.accessed(GuestAddr::NULL..GUEST_END) },
            Exception::Fault(fault) => fault,
        };
        let tracer = self.machine.hooks();
        let index = tracer.current_block().map_or(0, |block| block.steps_before(pc));
        tracer.cut_block(cpu, index + 1, index);
        tracer.architecture.repair_after_fault(cpu);
        Ok(Some(Stop::Fault(fault)))
    }

    /// The first address in `range` that the instruction at the PC accesses. Unicorn tells only the page.
    fn accessed(&mut self, range: Range<GuestAddr>) -> GuestAddr {
        let (cpu, mut found) = (self.machine.cpu(), None);
        let (tracer, pc) = (self.machine.hooks(), A::pc(cpu));
        tracer.architecture.repair_after_fault(cpu);
        if let Some(block) = tracer.current_block()
            && let Some(step) = block.steps.get(block.steps_before(pc))
        {
            tracer.architecture.observe(cpu, pc, &step.instruction, |touch| {
                let address = GuestAddr(touch.address);
                found = found.or((address - range.start < range.end - range.start).then_some(address));
            });
        }
        found.unwrap_or(range.start)
    }

    /// Emulates or refuses the instruction at the PC, which Unicorn has not run.
    fn carry_out(
        &mut self,
        memory: &mut Memory,
        turn: &mut Turn,
        was_asked: bool,
    ) -> Result<Option<Stop>, EngineError> {
        let cpu = self.machine.cpu();
        let (tracer, pc) = (self.machine.hooks(), A::pc(cpu));
        let block =
            tracer.current_block().ok_or_else(|| EngineError::Internal(format!("no block at {pc}")))?;
        let index = block.steps_before(pc);
        let Some(instruction) = block.steps.get(index).map(|step| &step.instruction) else {
            tracer.leave_block(cpu, pc);
            return Ok(None);
        };
        let outcome = if was_asked || instruction.is_emulated {
            turn.clock = tracer.clock() - (block.steps.len() - index - 1) as u64;
            tracer.architecture.emulate(cpu, instruction, memory, turn)
        } else {
            Err(Stop::Fault(tracer.architecture.refuse(instruction)))
        };
        match &outcome {
            Ok(_) => tracer.cut_block(cpu, index + 1, index + 1),
            Err(stop) => tracer.cut_block(cpu, index + usize::from(has_begun(instruction, stop)), index),
        }
        Ok(outcome.unwrap_or_else(Some))
    }
}

/// Whether an instruction that did not complete got as far as the caches.
fn has_begun<Detail>(instruction: &Instruction<Detail>, stop: &Stop) -> bool {
    instruction.has_accesses() && matches!(stop, Stop::Fault(Fault::Page { .. } | Fault::Protection))
}

fn page_fault<A: Architecture>(address: GuestAddr, access: Access, refusal: Refusal) -> Fault {
    match refusal {
        Refusal::Forbidden => A::page_fault(address, access),
        Refusal::BeyondFile => Fault::BeyondFile { address },
    }
}

impl<A: Architecture, const ALL_HOOKED: bool> Engine for UnicornEngine<A, ALL_HOOKED> {
    fn add_thread(&mut self, registers: &Registers) -> Result<ThreadSlot, EngineError> {
        self.threads
            .push(Thread { parked: Some(registers.clone()), result_register: A::RESULT_REGISTERS[0] });
        Ok(ThreadSlot(self.threads.len() as u32 - 1))
    }

    fn remove_thread(&mut self, thread: ThreadSlot) {
        if let Some(tracker) = self.calls() {
            tracker.end_thread(thread);
        }
        self.on_cpu.take_if(|on_cpu| *on_cpu == thread);
        self.thread(thread).parked = None;
    }

    fn registers(&mut self, thread: ThreadSlot) -> Registers {
        self.thread(thread).parked.clone().unwrap_or_else(|| A::registers(self.machine.cpu()))
    }

    fn set_registers(&mut self, thread: ThreadSlot, registers: &Registers) {
        self.on_cpu.take_if(|on_cpu| *on_cpu == thread);
        self.thread(thread).parked = Some(registers.clone());
    }

    fn set_result(&mut self, thread: ThreadSlot, value: u64) {
        self.switch_to(thread);
        self.machine.cpu().set(self.thread(thread).result_register, value);
    }

    fn run(&mut self, thread: ThreadSlot, memory: &mut Memory, turn: &mut Turn) -> Result<Stop, EngineError> {
        self.switch_to(thread);
        let (cpu, tracer) = (self.machine.cpu(), self.machine.hooks());
        if let Some(tracker) = tracer.calls() {
            tracker.resume(thread, turn.clock, GuestAddr(cpu.get(A::STACK_POINTER)));
        }
        tracer.blocks.charge_to(Account(self.is_instrumented.then_some(thread)));
        (tracer.budget, tracer.deadline) = (turn.budget, turn.clock.wrapping_add(turn.budget as u64));
        let stop = loop {
            if let Some(stop) = self.resume(memory, turn)? {
                break stop;
            }
        };
        let tracer = self.machine.hooks();
        (turn.budget, turn.clock) = (tracer.budget, tracer.clock());
        let is_request = matches!(stop, Stop::ClientRequest { .. });
        self.thread(thread).result_register = A::RESULT_REGISTERS[usize::from(is_request)];
        Ok(stop)
    }

    fn set_instrumented(&mut self, on: bool) {
        self.is_instrumented = on;
        if let Some(tracker) = self.calls() {
            tracker.set_instrumented(on);
        }
    }

    fn track_calls(&mut self, mut tracker: CallTracker) -> Result<(), EngineError> {
        tracker.set_instrumented(self.is_instrumented);
        self.machine.hooks().track_calls(tracker);
        Ok(())
    }

    fn calls(&mut self) -> Option<&mut CallTracker> {
        self.machine.hooks().calls()
    }

    fn take_counts(&mut self) -> CodeLog {
        self.machine.hooks().take_counts()
    }

    fn finish(mut self: Box<Self>) -> CodeLog {
        self.take_counts()
    }
}
