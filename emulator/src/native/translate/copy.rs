//! Copies an ordinary instruction, rewriting its address where the copy would compute another.

use iced_x86::{Instruction, Mnemonic, Register};

use super::emitter::Emitter;
use super::ops::{Kind, Op, Shape};
use super::relocation::{Relocation, behind};
use crate::native::assembler::*;
use crate::native::context::field;
use crate::x86::{Address, Decoded};

#[inline]
pub(super) fn host_register(register: Register) -> Option<Reg> {
    register.is_gpr().then(|| Reg(register.full_register().number() as u8))
}

/// A bit for each general register that `address` is made of.
#[inline]
pub(super) fn registers_of(address: &Address) -> u16 {
    host_register(address.base).map_or(0, Reg::bit) | host_register(address.index).map_or(0, Reg::bit)
}

/// The operand for `address` less its segment's base, or `None` if no register is part of it.
#[inline]
pub(super) fn operand(address: &Address) -> Option<Mem> {
    let (base, index) = (host_register(address.base), host_register(address.index));
    let (displacement, narrow) = (address.displacement as i32, address.narrow);
    let scaled = index.map(|index| (index, address.scale));
    base.or(index).map(|_| Mem { base, index: scaled, displacement, behind_gs: false, narrow })
}

impl Emitter<'_> {
    #[inline]
    pub(super) fn copy(&mut self, op: &Op, shape: &Shape) {
        self.load_registers(shape.registers_read, shape.registers_written);
        match shape.kind {
            Kind::Plain => {
                self.begin_step(None);
                self.code.raw_part(op.bytes.first_chunk::<16>().expect("an op has more"), shape.step.size());
            }
            Kind::Relative(index) => {
                self.copy_relative(op, shape, &self.shapes.relocations[usize::from(index)])
            }
            Kind::RelativeLea { to, is_narrow } => {
                self.begin_step(None);
                self.code.set(to, op.displacement(shape) & u64::MAX >> (32 * u8::from(is_narrow)));
            }
            _ => self.copy_awkward(op),
        }
        self.registers_written(shape.registers_written);
    }

    fn copy_relative(&mut self, op: &Op, shape: &Shape, relocation: &Relocation) {
        let address = op.displacement(shape);
        if let Ok(small) = i32::try_from(address) {
            self.begin_step(None);
            self.code.raw_part(&relocation.absolute.0, relocation.absolute.1);
            self.code.raw(&small.to_le_bytes());
        } else {
            let scratch = self.take_scratch(shape.registers_read | shape.registers_written);
            self.code.set(scratch, address);
            self.begin_step(None);
            let (head, len) = if scratch == R9 { &relocation.behind_r9 } else { &relocation.behind_r10 };
            self.code.raw_part(head, *len);
        }
        let immediate = shape.head_len + 4;
        let bytes = op.bytes[immediate.into()..].first_chunk::<4>().expect("an op has more");
        self.code.raw_part(bytes, shape.step.size() - immediate);
    }

    /// The whole truth about an instruction, for the few that need it.
    pub(super) fn decode(&mut self, op: &Op) -> Decoded {
        self.tools.decoder.decode(op.address, &op.bytes).expect("it was decoded before")
    }

    fn copy_awkward(&mut self, op: &Op) {
        let decoded = self.decode(op);
        let instruction = &decoded.instruction;
        match Address::behind_gs(instruction) {
            // The host's `gs` is the engine's, so the guest's base is added by hand.
            Some(address) => self.copy_with_spill(&decoded, |emitter, spilled| {
                emitter.offset_into(spilled, &address);
                emitter.add_base(spilled, field!(emitter.layout, registers.gs_base));
            }),
            None if instruction.is_ip_rel_memory_operand() => {
                self.copy_with_spill(&decoded, |emitter, spilled| {
                    emitter.code.set(spilled, instruction.ip_rel_memory_address());
                })
            }
            None => {
                self.begin_step(None);
                self.code.raw(&op.bytes[..decoded.len.into()]);
            }
        }
        self.hide_x87_addresses(&decoded);
    }

    /// Leaves the flags and every other register alone.
    fn add_base(&mut self, to: Reg, base: HostAddr) {
        let helper = if to == RAX { RCX } else { RAX };
        let helper_spill = field!(self.layout, spills).plus(8);
        self.code.store(helper_spill, helper);
        self.code.load(helper, base);
        self.code.lea(to, to.plus(helper));
        self.code.load(helper, helper_spill);
    }

    fn copy_with_spill(&mut self, decoded: &Decoded, compute_address: impl FnOnce(&mut Self, Reg)) {
        let used = decoded.registers_read | decoded.registers_written;
        let unused =
            [RSI, RDI, RBP, RBX, RDX, RCX, RAX].into_iter().find(|register| used & register.bit() == 0);
        let spilled = unused.expect("no instruction uses seven registers");
        self.code.store(field!(self.layout, spills), spilled);
        compute_address(self, spilled);
        self.begin_step(Some(spilled));
        self.encode(&behind(&decoded.instruction, spilled));
        self.code.load(spilled, field!(self.layout, spills));
    }

    pub(super) fn encode(&mut self, instruction: &Instruction) {
        let is_encoded = self.tools.encoder.encode(instruction, 0).is_ok();
        let bytes = self.tools.encoder.take_buffer();
        // What cannot be encoded becomes `ud2`, whose fault names the instruction as unsupported.
        self.code.raw(if is_encoded { &bytes } else { &[0x0f, 0x0b] });
    }

    /// Computes an address less its segment's base. Its registers are loaded.
    #[inline]
    fn offset_into(&mut self, to: Reg, address: &Address) {
        match operand(address) {
            Some(_) if address.index == Register::AL => {
                self.code.load_byte(to, RAX);
                self.code.lea(to, Mem { narrow: address.narrow, ..RBX.plus(to) });
            }
            Some(operand) => self.code.lea(to, operand),
            None => self.code.set(to, address.displacement & u64::MAX >> (32 * u8::from(address.narrow))),
        }
    }

    /// Computes an address whose registers are loaded, and leaves the flags alone.
    #[inline]
    pub(super) fn address_into(&mut self, to: Reg, address: &Address) {
        let base = match address.segment {
            Register::FS => field!(self.layout, registers.fs_base),
            Register::GS => field!(self.layout, registers.gs_base),
            _ => return self.offset_into(to, address),
        };
        match i32::try_from(address.displacement as i64) {
            Ok(displacement) if registers_of(address) == 0 && !address.narrow => {
                self.code.load(to, base);
                self.code.lea(to, to.at(displacement));
            }
            _ => {
                self.offset_into(to, address);
                self.add_base(to, base);
            }
        }
    }

    /// `fnstenv` and `fnsave` store where the last x87 instruction was, which is a host address.
    fn hide_x87_addresses(&mut self, decoded: &Decoded) {
        let is_environment = matches!(decoded.instruction.mnemonic(), Mnemonic::Fnstenv | Mnemonic::Fnsave);
        let Some(access) = decoded.accesses[0].filter(|_| is_environment) else { return };
        let scratch = self.take_scratch(0);
        self.address_into(scratch, &access.address);
        let is_16_bit = matches!(access.size, 14 | 94);
        for offset in if is_16_bit { 6..14 } else { 12..26 }.step_by(2) {
            self.code.store_value(Width::Word, scratch.at(offset), 0);
        }
    }
}
