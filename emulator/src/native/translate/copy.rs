//! Copies an ordinary instruction, rewriting its address where the copy would compute another.

use iced_x86::{Instruction, Mnemonic, OpKind, Register, RflagsBits};

use super::Emitter;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::x86::{Address, Decoded};

const STATUS_FLAGS: u32 =
    RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;

pub(super) fn host_register(register: Register) -> Option<Reg> {
    register.is_gpr().then(|| Reg(register.full_register().number() as u8))
}

/// Whether the flags after `instruction` depend on those before it.
fn needs_flags(instruction: &Instruction) -> bool {
    let modified = instruction.rflags_modified() & STATUS_FLAGS;
    // Logic instructions leave the adjust flag undefined, and every CPU clears it.
    let defined = modified & !(instruction.rflags_undefined() & !RflagsBits::AF);
    let is_shift = matches!(
        instruction.mnemonic(),
        Mnemonic::Shl | Mnemonic::Sal | Mnemonic::Shr | Mnemonic::Sar | Mnemonic::Shld | Mnemonic::Shrd
    );
    instruction.rflags_read() & STATUS_FLAGS != 0 || (modified != 0 && (defined != STATUS_FLAGS || is_shift))
}

impl Emitter<'_> {
    pub(super) fn copy(&mut self, decoded: &Decoded, bytes: &[u8]) {
        let instruction = &decoded.instruction;
        self.note_active_lanes(decoded);
        if needs_flags(instruction) {
            self.load_flags();
        }
        self.load_registers(decoded.registers_read, decoded.registers_written);
        let is_relative = instruction.is_ip_rel_memory_operand();
        match Address::behind_gs(instruction) {
            Some(address) => self.copy_behind_gs(decoded, address),
            None if is_relative => self.copy_relative(decoded),
            None => {
                self.begin_step(decoded, None);
                self.code.raw(bytes);
            }
        }
        self.registers_written(decoded.registers_written);
        if instruction.rflags_modified() & STATUS_FLAGS != 0 {
            self.flags_written();
        }
        self.count_active_lanes(decoded);
        self.hide_x87_addresses(decoded);
    }

    fn copy_relative(&mut self, decoded: &Decoded) {
        let instruction = &decoded.instruction;
        let address = instruction.ip_rel_memory_address();
        if instruction.mnemonic() == Mnemonic::Lea && instruction.op0_register().size() >= 4 {
            let value = if instruction.op0_register().size() == 4 { address & 0xffff_ffff } else { address };
            self.begin_step(decoded, None);
            return self.code.set(Reg(instruction.op0_register().number() as u8), value);
        }
        // No instruction can name both one of ah to dh and one of r8 to r15.
        let has_high_byte = (0..instruction.op_count()).any(|operand| {
            instruction.op_kind(operand) == OpKind::Register
                && (Register::AH..=Register::BH).contains(&instruction.op_register(operand))
        });
        match self.idle_scratch(decoded.registers_read | decoded.registers_written).filter(|_| !has_high_byte)
        {
            Some(scratch) => {
                self.free(scratch);
                self.code.set(scratch, address);
                self.begin_step(decoded, None);
                self.encode_at(instruction, scratch);
            }
            None => self.copy_with_spill(decoded, |emitter, spilled| emitter.code.set(spilled, address)),
        }
    }

    /// The host's `gs` is the engine's, so the guest's base is added by hand.
    fn copy_behind_gs(&mut self, decoded: &Decoded, address: Address) {
        self.copy_with_spill(decoded, |emitter, spilled| {
            emitter.offset_into(spilled, &address);
            emitter.add_gs_base(spilled);
        });
    }

    /// Leaves the flags and every other register alone.
    pub(super) fn add_gs_base(&mut self, to: Reg) {
        let helper = if to == RAX { RCX } else { RAX };
        let helper_spill = field!(self.layout, spills).plus(8);
        self.code.store(helper_spill, helper);
        self.code.load(helper, field!(self.layout, registers.gs_base));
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
        self.begin_step(decoded, Some(spilled));
        self.encode_at(&decoded.instruction, spilled);
        self.code.load(spilled, field!(self.layout, spills));
    }

    /// Encodes `instruction` with `[base]` for its memory operand.
    fn encode_at(&mut self, instruction: &Instruction, base: Reg) {
        let mut moved = *instruction;
        moved.set_memory_base(Register::RAX + u32::from(base.0));
        moved.set_memory_index(Register::None);
        moved.set_memory_index_scale(1);
        moved.set_memory_displacement64(0);
        moved.set_memory_displ_size(0);
        moved.set_code(with_general_operand(moved.code()));
        if moved.segment_prefix() == Register::GS {
            moved.set_segment_prefix(Register::None);
        }
        self.encode(&moved);
    }

    pub(super) fn encode(&mut self, instruction: &Instruction) {
        let encoded = self.encoder.encode(instruction, 0).is_ok();
        let mut bytes = self.encoder.take_buffer();
        // What cannot be encoded becomes `ud2`, whose fault names the instruction as unsupported.
        self.code.raw(if encoded { &bytes } else { &[0x0f, 0x0b] });
        bytes.clear();
        self.encoder.set_buffer(bytes);
    }

    /// Computes an address less its segment's base, leaving the flags alone. Its registers are loaded.
    pub(super) fn offset_into(&mut self, to: Reg, address: &Address) {
        let (base, index) = (host_register(address.base), host_register(address.index));
        if base.is_none() && index.is_none() {
            let offset =
                if address.narrow { address.displacement & 0xffff_ffff } else { address.displacement };
            return self.code.set(to, offset);
        }
        let index = index.map(|index| (index, address.scale));
        let displacement = address.displacement as i32;
        self.code.lea(to, Mem { base, index, displacement, behind_gs: false, narrow: address.narrow });
    }

    /// `fnstenv` and `fnsave` store where the last x87 instruction was, which is a host address.
    fn hide_x87_addresses(&mut self, decoded: &Decoded) {
        let is_environment = matches!(decoded.instruction.mnemonic(), Mnemonic::Fnstenv | Mnemonic::Fnsave);
        let Some(access) = decoded.accesses[0].filter(|_| is_environment) else { return };
        self.address_into_r9(&access);
        let is_16_bit = matches!(access.size, 14 | 94);
        for offset in if is_16_bit { 6..14 } else { 12..26 }.step_by(2) {
            self.code.store_value(Width::Word, R9.at(offset), 0);
        }
    }
}

/// The form of `mov` that takes any memory operand, for those that take only an absolute address.
fn with_general_operand(code: iced_x86::Code) -> iced_x86::Code {
    use iced_x86::Code::*;
    match code {
        Mov_AL_moffs8 => Mov_r8_rm8,
        Mov_AX_moffs16 => Mov_r16_rm16,
        Mov_EAX_moffs32 => Mov_r32_rm32,
        Mov_RAX_moffs64 => Mov_r64_rm64,
        Mov_moffs8_AL => Mov_rm8_r8,
        Mov_moffs16_AX => Mov_rm16_r16,
        Mov_moffs32_EAX => Mov_rm32_r32,
        Mov_moffs64_RAX => Mov_rm64_r64,
        other => other,
    }
}
