//! Linux's `rt_sigframe`: a `siginfo` and a `ucontext`, below a frame record that unwinders follow.

use emulator::{Aarch64Registers, Access, BadAddress, GuestAddr, Memory};

use crate::abi::{Resumed, SignalFrame};
use crate::signals::{Detail, SA_RESTORER, SIGINFO_BYTES};
use crate::task::Record;

const FP: usize = 29;
const LR: usize = 30;

// A `ucontext`, in words.
const STACK: usize = 2;
const MASK: usize = 5;
const FAULT_ADDRESS: usize = 22;
const GENERAL: usize = FAULT_ADDRESS + 1;
const SP: usize = GENERAL + 31;
const PC: usize = SP + 1;
const PSTATE: usize = PC + 1;
/// Records of further state follow, each headed by its magic number and its size. The vectors come first.
const RECORDS: usize = PSTATE + 2;
const CONTEXT_BYTES: usize = RECORDS * 8 + 4096;

const VECTOR_HEADER: u64 = 0x4650_8001 | 528 << 32;
const SYNDROME_HEADER: u64 = 0x4553_5201 | 16 << 32;

pub fn push(
    memory: &mut Memory,
    registers: &mut Aarch64Registers,
    frame: &SignalFrame,
) -> Result<(), BadAddress> {
    let top = frame.new_stack.unwrap_or(GuestAddr(registers.sp));
    let frame_record = GuestAddr((top - 16).0 & !15);
    let start = frame_record - (SIGINFO_BYTES + CONTEXT_BYTES) as u64;
    let fault = match frame.info.detail {
        Detail::Fault { address, access: Some(access) } => Some((address.0, syndrome(access))),
        _ => None,
    };
    let context = Record::new(8)
        .words([0, 0])
        .words(frame.stack)
        .word(frame.mask)
        .pad_to(FAULT_ADDRESS * 8)
        .word(fault.map_or(0, |(address, _)| address))
        .words(registers.x)
        .words([registers.sp, registers.pc, registers.pstate, 0, VECTOR_HEADER])
        .u32(registers.fpsr)
        .u32(registers.fpcr)
        .words(registers.v.into_iter().flat_map(|vector| [vector as u64, (vector >> 64) as u64]))
        .words(fault.into_iter().flat_map(|(_, syndrome)| [SYNDROME_HEADER, syndrome]))
        .pad_to(CONTEXT_BYTES)
        .words([registers.x[FP], registers.x[LR]]);
    memory.write(start, &[frame.info.encode(8), context.bytes].concat())?;

    registers.x[0] = frame.info.signal.0.into();
    if frame.action.has(libc::SA_SIGINFO) {
        registers.x[1] = start.0;
        registers.x[2] = start.0 + SIGINFO_BYTES as u64;
    }
    let has_restorer = frame.action.flags & SA_RESTORER != 0;
    registers.x[FP] = frame_record.0;
    registers.x[LR] = if has_restorer { frame.action.restorer } else { super::signal_return() }.0;
    registers.sp = start.0;
    registers.pc = frame.action.handler.0;
    Ok(())
}

pub fn pop(memory: &Memory, registers: &mut Aarch64Registers) -> Result<Resumed, BadAddress> {
    let context = GuestAddr(registers.sp) + SIGINFO_BYTES as u64;
    let bytes = memory.readable(context, CONTEXT_BYTES)?;
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    if !registers.sp.is_multiple_of(16) || word(RECORDS) != VECTOR_HEADER {
        return Err(BadAddress(context));
    }
    let vector = |number: usize| {
        u128::from(word(RECORDS + 2 + 2 * number)) | u128::from(word(RECORDS + 3 + 2 * number)) << 64
    };
    *registers = Aarch64Registers {
        x: std::array::from_fn(|number| word(GENERAL + number)),
        sp: word(SP),
        pc: word(PC),
        pstate: word(PSTATE),
        tpidr: registers.tpidr,
        v: std::array::from_fn(vector),
        fpsr: word(RECORDS + 1) as u32,
        fpcr: (word(RECORDS + 1) >> 32) as u32,
    };
    Ok(Resumed { mask: word(MASK), stack: [word(STACK), word(STACK + 1), word(STACK + 2)] })
}

/// `ESR_EL1` after a page fault in user mode, by which handlers tell a write from a read.
fn syndrome(access: Access) -> u64 {
    match access {
        Access::Read => 0x9200_0007,
        Access::Write => 0x9200_0047,
        Access::Execute => 0x8200_0007,
    }
}
