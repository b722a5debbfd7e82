//! Linux's `rt_sigframe`: a return address, a `ucontext` and a `siginfo`, below a standard `xsave` area.

use emulator::{Access, BadAddress, GuestAddr, Memory, VectorState, X86Registers as X86};

use crate::abi::{Resumed, SignalFrame};
use crate::signals::{Detail, SA_RESTORER, SIGFPE, SIGILL, SIGINFO_BYTES, SIGSEGV, SIGTRAP, SigInfo};
use crate::task::Record;

const RED_ZONE: u64 = 128;
/// The general registers in the order of a `sigcontext`.
const SAVED: [usize; 16] = [
    8,
    9,
    10,
    11,
    12,
    13,
    14,
    15,
    X86::RDI,
    X86::RSI,
    X86::RBP,
    X86::RBX,
    X86::RDX,
    X86::RAX,
    X86::RCX,
    X86::RSP,
];

// A `ucontext`, in words.
const STACK: usize = 2;
const GENERAL: usize = 5;
const RIP: usize = GENERAL + 16;
const RFLAGS: usize = RIP + 1;
const VECTOR_POINTER: usize = RIP + 7;
const MASK: usize = VECTOR_POINTER + 9;
const CONTEXT_WORDS: usize = MASK + 1;

/// The frame has extended state, and the stack segment is saved and restored.
const CONTEXT_FLAGS: u64 = 7;
/// `cs`, `gs`, `fs` and `ss`.
const SEGMENTS: u64 = 0x002b_0000_0000_0033;
/// The arithmetic flags and the direction flag.
const RESTORED_FLAGS: u64 = 0xcd5;
const DIRECTION_FLAG: u64 = 0x400;

// The `xsave` area, in bytes. Linux describes it in a part of the legacy area that the CPU leaves alone.
const DESCRIPTION: usize = 464;
const UPPER_HALVES: usize = 576;
const XSAVE_BYTES: usize = 832;
const FIRST_MAGIC: u32 = 0x4650_5853;
const SECOND_MAGIC: u32 = 0x4650_5845;
const X87_SSE_AVX: u64 = 7;
const AVX: u8 = 4;

pub fn push(memory: &mut Memory, registers: &mut X86, frame: &SignalFrame) -> Result<(), BadAddress> {
    let top = frame.new_stack.unwrap_or(GuestAddr(registers.general[X86::RSP]) - RED_ZONE);
    let vector = encode_vector(&registers.vector);
    let vector_at = GuestAddr((top - vector.len() as u64).0 & !63);
    let frame_bytes = (8 + CONTEXT_WORDS * 8 + SIGINFO_BYTES) as u64;
    let start = GuestAddr((vector_at - frame_bytes).0 & !15) - 8;
    if frame.action.flags & SA_RESTORER == 0 {
        return Err(BadAddress(start));
    }
    let (trap, error, address) = trap_of(&frame.info);
    let record = Record::new(8)
        .words([frame.action.restorer.0, CONTEXT_FLAGS, 0])
        .words(frame.stack)
        .words(SAVED.map(|index| registers.general[index]))
        .words([registers.rip, registers.rflags, SEGMENTS, error, trap, frame.mask, address, vector_at.0])
        .words([0; 8])
        .word(frame.mask)
        .raw(&frame.info.encode(8));
    memory.write(vector_at, &vector)?;
    memory.write(start, &record.bytes)?;

    let context = start + 8;
    registers.general[X86::RDI] = frame.info.signal.0.into();
    registers.general[X86::RSI] = (context + CONTEXT_WORDS as u64 * 8).0;
    registers.general[X86::RDX] = context.0;
    registers.general[X86::RAX] = 0;
    registers.general[X86::RSP] = start.0;
    registers.rip = frame.action.handler.0;
    registers.rflags &= !DIRECTION_FLAG;
    registers.vector = VectorState::default();
    Ok(())
}

pub fn pop(memory: &Memory, registers: &mut X86) -> Result<Resumed, BadAddress> {
    let bytes = memory.readable(GuestAddr(registers.general[X86::RSP]), CONTEXT_WORDS * 8)?;
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    registers.vector = decode_vector(memory, GuestAddr(word(VECTOR_POINTER)))?;
    for (position, index) in SAVED.into_iter().enumerate() {
        registers.general[index] = word(GENERAL + position);
    }
    registers.rip = word(RIP);
    registers.rflags = registers.rflags & !RESTORED_FLAGS | word(RFLAGS) & RESTORED_FLAGS;
    Ok(Resumed { mask: word(MASK), stack: [word(STACK), word(STACK + 1), word(STACK + 2)] })
}

/// The CPU's trap number, error code and faulting address.
fn trap_of(info: &SigInfo) -> (u64, u64, u64) {
    const FPE_INTDIV: i32 = 1;
    match (info.signal, info.detail) {
        (_, Detail::Fault { address, access: Some(access) }) => {
            let kind = match access {
                Access::Read => 4,
                Access::Write => 6,
                Access::Execute => 0x14,
            };
            (14, kind, address.0)
        }
        (SIGILL, Detail::Fault { .. }) => (6, 0, 0),
        (SIGFPE, Detail::Fault { .. }) if info.code != FPE_INTDIV => (19, 0, 0),
        (SIGTRAP, Detail::None) => (3, 0, 0),
        (SIGSEGV, Detail::None) => (13, 0, 0),
        _ => (0, 0, 0),
    }
}

fn encode_vector(vector: &VectorState) -> Vec<u8> {
    Record::new(8)
        .raw(&vector.legacy[..DESCRIPTION])
        .u32(FIRST_MAGIC)
        .u32(XSAVE_BYTES as u32 + 4)
        .u64(X87_SSE_AVX)
        .u32(XSAVE_BYTES as u32)
        .pad_to(VectorState::LEGACY_BYTES)
        .u64(X87_SSE_AVX)
        .pad_to(UPPER_HALVES)
        .raw(&vector.upper)
        .u32(SECOND_MAGIC)
        .bytes
}

fn decode_vector(memory: &Memory, at: GuestAddr) -> Result<VectorState, BadAddress> {
    let mut vector = VectorState::default();
    if at.is_null() {
        return Ok(vector);
    }
    vector.legacy[..DESCRIPTION].copy_from_slice(memory.readable(at, DESCRIPTION)?);
    let is_extended = memory.read(at + DESCRIPTION as u64)? == FIRST_MAGIC.to_le_bytes();
    if is_extended && memory.read::<1>(at + VectorState::LEGACY_BYTES as u64)?[0] & AVX != 0 {
        vector.upper = memory.read(at + UPPER_HALVES as u64)?;
    }
    Ok(vector)
}
