//! Moves x86 registers in and out of Unicorn.

use unicorn_engine::RegisterX86 as Register;

use crate::unicorn::machine::Cpu;
use crate::{VectorState, X86Registers};

/// In encoding order.
pub const GENERAL: [Register; 16] = {
    use Register::*;
    [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15]
};

const STATUS_WORD: usize = 2;
const ABRIDGED_TAGS: usize = 4;
const X87_STACK: usize = 32;
const EMPTY_TAG: u64 = 3;

/// The physical register that is `st(place)`.
fn x87_register(status_word: u64, place: usize) -> i32 {
    Register::FP0 as i32 + ((status_word >> 11) as i32 + place as i32) % 8
}

pub fn read(cpu: Cpu) -> X86Registers {
    let mut vector = VectorState::default();
    let mut put = |offset: usize, bytes: &[u8]| vector.legacy[offset..][..bytes.len()].copy_from_slice(bytes);
    let (status_word, tags) = (cpu.get(Register::FPSW), cpu.get(Register::FPTAG));
    put(0, &cpu.get_bytes::<2>(Register::FPCW));
    put(STATUS_WORD, &(status_word as u16).to_le_bytes());
    put(ABRIDGED_TAGS, &[(0..8).map(|index| u8::from(tags >> (2 * index) & 3 != EMPTY_TAG) << index).sum()]);
    put(VectorState::MXCSR_OFFSET, &cpu.get_bytes::<4>(Register::MXCSR));
    for place in 0..8 {
        put(X87_STACK + 16 * place, &cpu.get_bytes::<10>(x87_register(status_word, place)));
    }
    for index in 0..16 {
        put(VectorState::XMM_OFFSET + 16 * index, &cpu.get_bytes::<16>(Register::XMM0 as i32 + index as i32));
    }
    X86Registers {
        general: GENERAL.map(|register| cpu.get(register)),
        rip: cpu.get(Register::RIP),
        rflags: cpu.get(Register::RFLAGS),
        fs_base: cpu.get(Register::FS_BASE),
        gs_base: cpu.get(Register::GS_BASE),
        vector,
    }
}

pub fn write(cpu: Cpu, registers: &X86Registers) {
    fn field<const N: usize>(vector: &VectorState, offset: usize) -> [u8; N] {
        std::array::from_fn(|byte| vector.legacy[offset + byte])
    }
    GENERAL.into_iter().zip(registers.general).for_each(|(register, value)| cpu.set(register, value));
    cpu.set(Register::RIP, registers.rip);
    cpu.set(Register::RFLAGS, X86Registers::loadable_flags(registers.rflags));
    cpu.set(Register::FS_BASE, registers.fs_base);
    cpu.set(Register::GS_BASE, registers.gs_base);
    let vector = &registers.vector.clone().normalized();
    let status_word = u16::from_le_bytes(field(vector, STATUS_WORD)).into();
    let is_empty = |index: &u64| vector.legacy[ABRIDGED_TAGS] >> index & 1 == 0;
    cpu.set_bytes(Register::FPCW, &field::<2>(vector, 0));
    cpu.set(Register::FPSW, status_word);
    cpu.set(Register::FPTAG, (0..8).filter(is_empty).map(|index| EMPTY_TAG << (2 * index)).sum());
    cpu.set_bytes(Register::MXCSR, &field::<4>(vector, VectorState::MXCSR_OFFSET));
    for place in 0..8 {
        cpu.set_bytes(x87_register(status_word, place), &field::<10>(vector, X87_STACK + 16 * place));
    }
    for index in 0..16 {
        cpu.set_bytes(
            Register::XMM0 as i32 + index as i32,
            &field::<16>(vector, VectorState::XMM_OFFSET + 16 * index),
        );
    }
}
