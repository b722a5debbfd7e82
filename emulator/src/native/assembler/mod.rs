//! Encodes the few host instructions that surround copied guest code.
//!
//! A general encoder takes far longer, and programs such as V8 run megabytes of code only once.

mod jumps;
mod operands;

use jumps::relative;
pub use jumps::{CALL, Forward, JUMP, JUMP_BYTES, NOP_OVER_THREE, branch_bytes};
pub use operands::*;

use super::list::Zeroed;

/// Room for any fragment's code, and then for a whole vector.
const BUFFER_BYTES: usize = (1 << 16) + 16;

/// Code that will be copied to `origin`.
pub struct Assembler {
    area_start: HostAddr,
    origin: HostAddr,
    buffer: Zeroed<[u8; BUFFER_BYTES]>,
    len: u16,
}

impl Assembler {
    pub fn new(origin: HostAddr) -> Self {
        Self { area_start: origin, origin, buffer: Zeroed::default(), len: 0 }
    }

    /// Goes on after the code so far, which has been copied.
    pub fn move_on(&mut self) {
        (self.origin, self.len) = (self.here(), 0);
    }

    pub fn area_start(&self) -> HostAddr {
        self.area_start
    }

    pub fn origin(&self) -> HostAddr {
        self.origin
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len.into()]
    }

    #[inline(always)]
    pub fn here(&self) -> HostAddr {
        self.origin.plus(self.len.into())
    }

    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer[self.len.into()..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len() as u16;
    }

    /// Copying all of `bytes` is faster than copying the first `len`.
    #[inline(always)]
    pub fn raw_part<const N: usize>(&mut self, bytes: &[u8; N], len: u8) {
        self.buffer[self.len.into()..][..N].copy_from_slice(bytes);
        self.len += u16::from(len);
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.raw(&[byte]);
    }

    /// Any instruction with a ModRM byte. `register` is a register's number or the opcode's extension.
    #[inline(always)]
    pub fn encode(&mut self, width: Width, opcode: &[u8], register: u8, operand: Operand, immediate: &[u8]) {
        self.address_prefixes(operand);
        if width == Width::Word {
            self.byte(0x66);
        }
        let rex = u8::from(width == Width::Qword) << 3 | extension_bits(register, operand);
        if rex != 0 {
            self.byte(0x40 | rex);
        }
        self.raw(opcode);
        self.operands(register, operand, immediate);
    }

    /// A vector instruction on 16 bytes, or on 32 if `wide`. `source` is 0 where there is none.
    pub fn vex(
        &mut self,
        vex: Vex,
        wide: bool,
        [register, source]: [u8; 2],
        operand: impl Into<Operand>,
        immediate: &[u8],
    ) {
        let operand = operand.into();
        let last = (!source & 15) << 3 | u8::from(wide) << 2 | vex.prefix;
        self.raw(&[0xc4, !extension_bits(register, operand) << 5 | vex.map, last, vex.opcode]);
        self.operands(register, operand, immediate);
    }

    #[inline(always)]
    fn address_prefixes(&mut self, operand: Operand) {
        if let Operand::Mem(memory) = operand {
            if memory.behind_gs {
                self.byte(0x65);
            }
            if memory.narrow {
                self.byte(0x67);
            }
        }
    }

    #[inline(always)]
    fn operands(&mut self, register: u8, operand: Operand, immediate: &[u8]) {
        let register = (register & 7) << 3;
        match operand {
            Operand::Reg(other) => self.byte(0xc0 | register | other.0 & 7),
            Operand::Host(address) => {
                self.byte(register | 5);
                self.raw(&relative(self.here().plus(4 + immediate.len()), address));
            }
            Operand::Mem(Mem { base, index, displacement, .. }) => {
                let (mode, displacement_len) = match base {
                    None => (0, 4),
                    Some(base) if displacement == 0 && base.0 & 7 != 5 => (0, 0),
                    Some(_) if i8::try_from(displacement).is_ok() => (0x40, 1),
                    Some(_) => (0x80, 4),
                };
                let base_bits = base.map_or(5, |base| base.0 & 7);
                if index.is_some() || base.is_none() || base_bits == 4 {
                    let (index, scale) = index.unwrap_or((RSP, 1));
                    self.raw(&[
                        mode | register | 4,
                        (scale.ilog2() as u8) << 6 | (index.0 & 7) << 3 | base_bits,
                    ]);
                } else {
                    self.byte(mode | register | base_bits);
                }
                self.raw_part(&displacement.to_le_bytes(), displacement_len);
            }
        }
        self.raw(immediate);
    }

    #[inline(always)]
    pub fn load(&mut self, to: Reg, from: impl Into<Operand>) {
        self.load_sized(Width::Qword, to, from);
    }

    /// A `Word` leaves the rest of the register as it is.
    #[inline(always)]
    pub fn load_sized(&mut self, width: Width, to: Reg, from: impl Into<Operand>) {
        self.encode(width, &[0x8b], to.0, from.into(), &[]);
    }

    pub fn load_byte(&mut self, to: Reg, from: impl Into<Operand>) {
        self.encode(Width::Dword, &[0x0f, 0xb6], to.0, from.into(), &[]);
    }

    pub fn load_signed(&mut self, width: Width, to: Reg, from: impl Into<Operand>) {
        let opcode: &[u8] = match width {
            Width::Byte => &[0x0f, 0xbe],
            Width::Word => &[0x0f, 0xbf],
            Width::Dword => &[0x63],
            Width::Qword => &[0x8b],
        };
        self.encode(Width::Qword, opcode, to.0, from.into(), &[]);
    }

    #[inline(always)]
    pub fn store(&mut self, to: impl Into<Operand>, from: Reg) {
        self.store_sized(Width::Qword, to, from);
    }

    #[inline(always)]
    pub fn store_sized(&mut self, width: Width, to: impl Into<Operand>, from: Reg) {
        self.encode(width, &[if width == Width::Byte { 0x88 } else { 0x89 }], from.0, to.into(), &[]);
    }

    #[inline(always)]
    pub fn store_value(&mut self, width: Width, to: impl Into<Operand>, value: i32) {
        let len = if width == Width::Word { 2 } else { 4 };
        self.encode(width, &[0xc7], 0, to.into(), &value.to_le_bytes()[..len]);
    }

    /// Leaves the flags alone.
    #[inline(always)]
    pub fn set(&mut self, to: Reg, value: u64) {
        if let Ok(value) = u32::try_from(value) {
            self.short_form(0xb8, to);
            self.raw(&value.to_le_bytes());
        } else if let Ok(value) = i32::try_from(value as i64) {
            self.store_value(Width::Qword, to, value);
        } else {
            self.raw(&[0x48 | to.0 >> 3, 0xb8 | to.0 & 7]);
            self.raw(&value.to_le_bytes());
        }
    }

    #[inline(always)]
    pub fn lea(&mut self, to: Reg, address: impl Into<Operand>) {
        self.encode(Width::Qword, &[0x8d], to.0, address.into(), &[]);
    }

    /// `operand = operand OP register`.
    pub fn alu_into(&mut self, operation: Alu, operand: impl Into<Operand>, register: Reg) {
        self.encode(Width::Qword, &[(operation as u8) << 3 | 1], register.0, operand.into(), &[]);
    }

    pub fn alu_value(&mut self, operation: Alu, width: Width, operand: impl Into<Operand>, value: i32) {
        let (opcode, len) = match width {
            Width::Byte => (0x80, 1),
            _ if i8::try_from(value).is_ok() => (0x83, 1),
            Width::Word => (0x81, 2),
            _ => (0x81, 4),
        };
        self.encode(width, &[opcode], operation as u8, operand.into(), &value.to_le_bytes()[..len]);
    }

    pub fn test_value(&mut self, operand: impl Into<Operand>, mask: u32) {
        self.encode(Width::Dword, &[0xf7], 0, operand.into(), &mask.to_le_bytes());
    }

    /// Leaves the flags alone.
    pub fn not(&mut self, register: Reg) {
        self.encode(Width::Qword, &[0xf7], 2, register.into(), &[]);
    }

    pub fn shift_right_signed(&mut self, register: Reg, bits: u8) {
        self.encode(Width::Qword, &[0xc1], 7, register.into(), &[bits]);
    }

    /// `rorx`, which leaves the flags alone.
    #[inline(always)]
    pub fn rotate_right(&mut self, to: Reg, from: Reg, bits: u32) {
        self.raw(&[0xc4, !extension_bits(to.0, from.into()) << 5 | 3, 0xfb, 0xf0]);
        self.operands(to.0, from.into(), &[bits as u8]);
    }

    pub fn count_ones(&mut self, to: Reg, from: impl Into<Operand>) {
        self.byte(0xf3);
        self.encode(Width::Qword, &[0x0f, 0xb8], to.0, from.into(), &[]);
    }

    pub fn set_if(&mut self, condition: Condition, to: Reg) {
        self.encode(Width::Byte, &[0x0f, 0x90 | condition.0], 0, to.into(), &[]);
    }

    #[inline(always)]
    fn short_form(&mut self, opcode: u8, register: Reg) {
        if register.0 >= 8 {
            self.byte(0x41);
        }
        self.byte(opcode | register.0 & 7);
    }

    #[inline(always)]
    pub fn push(&mut self, operand: impl Into<Operand>) {
        match operand.into() {
            Operand::Reg(register) => self.short_form(0x50, register),
            memory => self.encode(Width::Dword, &[0xff], 6, memory, &[]),
        }
    }

    pub fn push_value(&mut self, value: i32) {
        if let Ok(small) = i8::try_from(value) {
            self.raw(&[0x6a, small as u8]);
        } else {
            self.byte(0x68);
            self.raw(&value.to_le_bytes());
        }
    }

    pub fn pop(&mut self, operand: impl Into<Operand>) {
        match operand.into() {
            Operand::Reg(register) => self.short_form(0x58, register),
            memory => self.encode(Width::Dword, &[0x8f], 0, memory, &[]),
        }
    }
}

/// The R, X and B bits of a REX or VEX prefix.
#[inline(always)]
fn extension_bits(register: u8, operand: Operand) -> u8 {
    let (index, base) = match operand {
        Operand::Reg(other) => (0, other.0),
        Operand::Mem(memory) => {
            (memory.index.map_or(0, |(index, _)| index.0), memory.base.map_or(0, |base| base.0))
        }
        Operand::Host(_) => (0, 0),
    };
    register >> 3 << 2 | index >> 3 << 1 | base >> 3
}
