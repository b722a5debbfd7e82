//! Jumps, calls and their targets.

use super::{Assembler, Condition, HostAddr, Operand, Width};

/// A jump whose target is yet to come.
#[must_use]
pub struct Forward {
    end: usize,
    is_short: bool,
}

pub const JUMP_BYTES: usize = 5;
pub const JUMP: u8 = 0xe9;
pub const CALL: u8 = 0xe8;
/// The first five bytes of a `nop` of eight, whose last three may be anything.
pub const NOP_OVER_THREE: [u8; JUMP_BYTES] = [0x0f, 0x1f, 0x84, 0, 0];

/// The bytes of a `jmp` or `call` at `from`.
pub fn branch_bytes(opcode: u8, from: HostAddr, to: HostAddr) -> [u8; JUMP_BYTES] {
    let [a, b, c, d] = relative(from.plus(JUMP_BYTES), to);
    [opcode, a, b, c, d]
}

pub(super) fn relative(instruction_end: HostAddr, to: HostAddr) -> [u8; 4] {
    (to.0.wrapping_sub(instruction_end.0) as i32).to_le_bytes()
}

impl Assembler {
    #[inline(always)]
    fn branch(&mut self, opcode: &[u8], to: HostAddr) {
        self.raw(opcode);
        self.raw(&relative(self.here().plus(4), to));
    }

    #[inline(always)]
    pub fn jump(&mut self, to: HostAddr) {
        self.branch(&[JUMP], to);
    }

    #[inline(always)]
    pub fn call(&mut self, to: HostAddr) {
        self.branch(&[CALL], to);
    }

    #[inline(always)]
    pub fn jump_if(&mut self, condition: Condition, to: HostAddr) {
        self.branch(&[0x0f, 0x80 | condition.0], to);
    }

    pub fn jump_through(&mut self, pointer: impl Into<Operand>) {
        self.encode(Width::Dword, &[0xff], 4, pointer.into(), &[]);
    }

    pub fn ret(&mut self) {
        self.byte(0xc3);
    }

    pub fn skip(&mut self) -> Forward {
        self.jump(self.here());
        Forward { end: self.len.into(), is_short: false }
    }

    pub fn skip_by_call(&mut self) -> Forward {
        self.call(self.here());
        Forward { end: self.len.into(), is_short: false }
    }

    pub fn skip_if(&mut self, condition: Condition) -> Forward {
        self.jump_if(condition, self.here());
        Forward { end: self.len.into(), is_short: false }
    }

    /// A jump with an 8-bit displacement, given the bytes that come before that.
    #[inline(always)]
    pub fn short_skip(&mut self, opcode: &[u8]) -> Forward {
        self.raw(opcode);
        self.byte(0);
        Forward { end: self.len.into(), is_short: true }
    }

    pub fn land(&mut self, jump: Forward) {
        let distance = usize::from(self.len) - jump.end;
        let len = if jump.is_short { 1 } else { 4 };
        assert!(!jump.is_short || distance < 128, "a short jump skips only a few instructions");
        self.buffer[jump.end - len..jump.end].copy_from_slice(&distance.to_le_bytes()[..len]);
    }
}
