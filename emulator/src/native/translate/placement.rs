//! Tracks where the borrowed registers and the flags are at each point of a trace, and moves them lazily.

use super::Emitter;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::gates::BORROWED;
use crate::native::records::Displaced;

const LAHF: &[u8] = &[0x9f];
const SAHF: &[u8] = &[0x9e];

#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The borrowed registers that hold the guest's value, a bit for each register number.
    loaded: u16,
    /// Those of them that are newer than the context's.
    dirty: u16,
    budget_in_memory: bool,
    flags_in_host: bool,
    flags_in_slot: bool,
}

impl Placement {
    pub fn between_traces(flags_in_slot: bool) -> Self {
        Self { loaded: 0, dirty: 0, budget_in_memory: false, flags_in_host: !flags_in_slot, flags_in_slot }
    }

    pub fn displaced(&self, spilled: Option<Reg>) -> Displaced {
        let dirty = (self.dirty >> BORROWED[0].0) as u8;
        Displaced {
            dirty,
            budget_in_memory: self.budget_in_memory,
            flags_in_slot: !self.flags_in_host,
            spilled,
        }
    }
}

const BORROWED_BITS: u16 = 0b111 << BORROWED[0].0;

impl Emitter<'_> {
    /// Makes the host's registers ready for an instruction that reads and writes these.
    pub(super) fn load_registers(&mut self, read: u16, written: u16) {
        if (read | written) & BORROWED_BITS == 0 {
            return;
        }
        if (read | written) & R11.bit() != 0 && !self.placement.budget_in_memory {
            self.code.store(field!(self.layout, budget), R11);
            self.placement.budget_in_memory = true;
        }
        for register in BORROWED {
            if read & !self.placement.loaded & register.bit() != 0 {
                self.code.load(register, self.layout.home(register));
                self.placement.loaded |= register.bit();
            }
        }
    }

    pub(super) fn registers_written(&mut self, written: u16) {
        self.placement.loaded |= written & BORROWED_BITS;
        self.placement.dirty |= written & BORROWED_BITS;
    }

    /// Lets a scratch register be overwritten. Until then it keeps its value.
    pub(super) fn free(&mut self, register: Reg) {
        if self.placement.dirty & register.bit() != 0 {
            self.code.store(self.layout.home(register), register);
        }
        self.placement.dirty &= !register.bit();
        self.placement.loaded &= !register.bit();
    }

    pub(super) fn free_scratch(&mut self) {
        self.free(R9);
        self.free(R10);
    }

    /// The scratch register that costs least to free, if there is one outside `used`.
    pub(super) fn idle_scratch(&self, used: u16) -> Option<Reg> {
        let candidates = [R10, R9].into_iter().filter(|register| used & register.bit() == 0);
        candidates.min_by_key(|register| self.placement.loaded & register.bit() != 0)
    }

    pub(super) fn budget(&self) -> Operand {
        if self.placement.budget_in_memory { field!(self.layout, budget).into() } else { R11.into() }
    }

    pub(super) fn restore_budget(&mut self) {
        if self.placement.budget_in_memory {
            self.free(R11);
            self.code.load(R11, field!(self.layout, budget));
            self.placement.budget_in_memory = false;
        }
    }

    /// `lahf` and `sahf` work on rax alone.
    fn with_rax(&mut self, write: impl FnOnce(&mut Assembler, HostAddr)) {
        let keeper = self.idle_scratch(0).unwrap_or(R10);
        self.free(keeper);
        self.code.load(keeper, RAX);
        write(self.code, field!(self.layout, saved_flags));
        self.code.load(RAX, keeper);
    }

    pub(super) fn save_flags(&mut self) {
        if !self.placement.flags_in_slot {
            self.with_rax(|code, slot| {
                code.set_if(Condition::OVERFLOW, RAX);
                code.raw(LAHF);
                code.store_sized(Width::Dword, slot, RAX);
            });
            self.placement.flags_in_slot = true;
        }
    }

    pub(super) fn load_flags(&mut self) {
        if !self.placement.flags_in_host {
            self.with_rax(|code, slot| {
                code.load_sized(Width::Dword, RAX, slot);
                code.alu_value(Alu::Add, Width::Byte, RAX, 0x7f);
                code.raw(SAHF);
            });
            self.placement.flags_in_host = true;
        }
    }

    /// Lets the host's flags be overwritten. The guest's are saved even where no instruction will read them,
    /// because the handler of a fault may.
    pub(super) fn free_flags(&mut self) {
        self.save_flags();
        self.placement.flags_in_host = false;
    }

    pub(super) fn flags_written(&mut self) {
        (self.placement.flags_in_host, self.placement.flags_in_slot) = (true, false);
    }

    pub(super) fn settle_flags(&mut self) {
        if self.flags_rest_in_slot { self.free_flags() } else { self.load_flags() }
    }

    /// Puts everything where the next trace expects it.
    pub(super) fn settle(&mut self) {
        self.free_scratch();
        self.restore_budget();
        self.settle_flags();
    }
}
