//! Encodes an instruction again with another memory operand, as a copy must if the original's is relative.

use iced_x86::{Code, Encoder, Instruction, Register};

use crate::native::assembler::{R9, R10, Reg};
use crate::x86::Decoded;

/// The bytes before the displacement and immediate, and how many they are.
pub type Head = ([u8; 8], u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// For an address that fits in a displacement.
    pub absolute: Head,
    pub behind_r9: Head,
    pub behind_r10: Head,
}

/// `None` if it needs both scratch registers, or cannot name them, as one that names ah to dh cannot.
pub fn relocation(decoded: &Decoded, encoder: &mut Encoder) -> Option<Relocation> {
    let scratch = R9.bit() | R10.bit();
    if (decoded.registers_read | decoded.registers_written) & scratch == scratch {
        return None;
    }
    let immediate_len = decoded.len - decoded.head_len - decoded.displacement_len;
    let mut head = |instruction: Instruction, displacement_len: u8| {
        let is_encoded = encoder.encode(&instruction, 0).is_ok();
        let mut bytes = encoder.take_buffer();
        let len = bytes.len().checked_sub((displacement_len + immediate_len).into())?;
        bytes.truncate(len);
        bytes.resize(len.max(8), 0);
        is_encoded.then_some((bytes.try_into().ok()?, len as u8))
    };
    let mut absolute = behind(&decoded.instruction, R9);
    absolute.set_memory_base(Register::None);
    absolute.set_memory_displ_size(8);
    Some(Relocation {
        absolute: head(absolute, 4)?,
        behind_r9: head(behind(&decoded.instruction, R9), 0)?,
        behind_r10: head(behind(&decoded.instruction, R10), 0)?,
    })
}

/// `instruction` with `[base]` for its memory operand.
pub fn behind(instruction: &Instruction, base: Reg) -> Instruction {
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
    moved
}

/// The form of `mov` that takes any memory operand, for those that take only an absolute address.
fn with_general_operand(code: Code) -> Code {
    use Code::*;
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
