//! Tracks where the borrowed registers are at each point of a fragment, and moves them lazily.

use super::emitter::Emitter;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::gates::BORROWED;
use crate::native::records::Displaced;

const BORROWED_BITS: u16 = 0b111 << BORROWED[0].0;
const LAHF: &[u8] = &[0x9f];
const SAHF: &[u8] = &[0x9e];

/// The default is the state between fragments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// The borrowed registers that hold the guest's value, a bit for each register number.
    loaded: u16,
    /// Those of them that are newer than the context's.
    dirty: u16,
    /// Whether r11 has been handed to the guest.
    r11_is_lent: bool,
    /// Whether the context has a copy of the engine's r11.
    r11_is_copied: bool,
}

impl Placement {
    /// For when the engine's r11 changes.
    pub fn forget_parked_r11(&mut self) {
        self.r11_is_copied = false;
    }

    pub fn displaced(&self, spilled: Option<Reg>) -> Displaced {
        Displaced::new((self.dirty >> BORROWED[0].0) as u8, self.r11_is_lent, spilled)
    }
}

impl Emitter<'_> {
    /// Makes the host's registers ready for an instruction that reads and writes these.
    #[inline]
    pub(super) fn load_registers(&mut self, read: u16, written: u16) {
        if (read | written) & BORROWED_BITS != 0 {
            self.load_borrowed(read, written);
        }
    }

    fn load_borrowed(&mut self, read: u16, written: u16) {
        if (read | written) & R11.bit() != 0 {
            if !std::mem::replace(&mut self.placement.r11_is_copied, true) {
                self.code.store(field!(self.layout, parked), R11);
            }
            self.placement.r11_is_lent = true;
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

    /// Lets a borrowed register be overwritten. Until then it keeps its value.
    #[inline]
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

    /// Frees the scratch register that costs least, which is outside `wanted` unless both are in it.
    #[inline]
    pub(super) fn take_scratch(&mut self, wanted: u16) -> Reg {
        let cost =
            |register: Reg| (wanted & register.bit() != 0, self.placement.loaded & register.bit() != 0);
        let scratch = if cost(R9) < cost(R10) { R9 } else { R10 };
        self.free(scratch);
        scratch
    }

    #[inline]
    pub(super) fn reclaim_r11(&mut self) {
        if std::mem::take(&mut self.placement.r11_is_lent) {
            self.free(R11);
            self.code.load(R11, field!(self.layout, parked));
        }
    }

    /// Puts everything where the next fragment expects it.
    #[inline]
    pub(super) fn settle(&mut self) {
        if self.placement.loaded != 0 || self.placement.r11_is_lent {
            self.free_scratch();
            self.reclaim_r11();
        }
    }

    /// Lets the flags be overwritten, for the rare work that needs them. It takes r9 and rax meanwhile.
    pub(super) fn save_flags(&mut self) {
        self.free(R9);
        self.code.load(R9, RAX);
        self.code.set_if(Condition::OVERFLOW, RAX);
        self.code.raw(LAHF);
    }

    pub(super) fn restore_flags(&mut self) {
        self.code.alu_value(Alu::Add, Width::Byte, RAX, 0x7f);
        self.code.raw(SAHF);
        self.code.load(RAX, R9);
    }
}
