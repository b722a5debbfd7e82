//! Linux's `sigframe`, which is a `ucontext`, and `rt_sigframe`, which has a `siginfo` before that.

use emulator::{Access, ArmRegisters, BadAddress, GuestAddr, Memory};

use super::helpers::SIGNAL_RETURNS;
use crate::abi::{Resumed, SignalFrame};
use crate::signals::{Detail, SA_RESTORER, SIGINFO_BYTES};
use crate::task::Record;

const SP: usize = 13;
const LR: usize = 14;
/// Holds the number of the syscall that a handler returns through.
const SYSCALL_NUMBER: usize = 7;
const RT_SIGRETURN: u32 = 173;

// A `ucontext`, in words.
const STACK: usize = 2;
const GENERAL: usize = 8;
const CPSR: usize = GENERAL + 16;
const MASK: usize = CPSR + 2;
/// Records of the coprocessors' state follow, each headed by its magic number and its size.
const RECORDS: usize = MASK + 32;
const DOUBLES: usize = RECORDS + 2;
const FPSCR: usize = DOUBLES + 64;
const CONTEXT_WORDS: usize = RECORDS + 128;
/// Room for code that returns from the handler, which Linux no longer uses.
const TRAILER_WORDS: usize = 4;

const VFP_MAGIC: u32 = 0x5646_5001;
const VFP_BYTES: u32 = 288;
const FPEXC_ENABLED: u32 = 1 << 30;
const PAGE_FAULT_TRAP: u64 = 14;
const FLAGS: u32 = 0xff00_0000;

/// Leaves the PC to the caller.
pub fn push(
    memory: &mut Memory,
    registers: &mut ArmRegisters,
    frame: &SignalFrame,
) -> Result<(), BadAddress> {
    let has_info = frame.action.has(libc::SA_SIGINFO);
    let info = if has_info { frame.info.encode(4) } else { Vec::new() };
    let (trap, status, address) = match frame.info.detail {
        Detail::Fault { address, access: Some(access) } => {
            (PAGE_FAULT_TRAP, if access == Access::Write { 0x807 } else { 0x7 }, address.0)
        }
        _ => (0, 0, 0),
    };
    let context = Record::new(4)
        .words([0, 0])
        .words(frame.stack)
        .words([trap, status, frame.mask])
        .words(registers.r.map(u64::from))
        .words([registers.cpsr.into(), address])
        .u64(frame.mask)
        .pad_to(RECORDS * 4)
        .u32(VFP_MAGIC)
        .u32(VFP_BYTES);
    let context = registers.d.into_iter().fold(context, Record::u64);
    let context =
        context.u32(registers.fpscr).align(8).u32(FPEXC_ENABLED).pad_to((CONTEXT_WORDS + TRAILER_WORDS) * 4);
    let top = frame.new_stack.unwrap_or(GuestAddr(registers.r[SP].into()));
    let start = GuestAddr((top - (info.len() + context.bytes.len()) as u64).0 & !7);
    memory.write(start, &[info, context.bytes].concat())?;

    registers.r[0] = frame.info.signal.0.into();
    if has_info {
        registers.r[1] = start.0 as u32;
        registers.r[2] = (start + SIGINFO_BYTES as u64).0 as u32;
    }
    let has_restorer = frame.action.flags & SA_RESTORER != 0;
    registers.r[LR] =
        if has_restorer { frame.action.restorer } else { SIGNAL_RETURNS[usize::from(has_info)] }.0 as u32;
    registers.r[SP] = start.0 as u32;
    registers.cpsr &= !FLAGS;
    Ok(())
}

pub fn pop(memory: &Memory, registers: &mut ArmRegisters) -> Result<Resumed, BadAddress> {
    let info_bytes = if registers.r[SYSCALL_NUMBER] == RT_SIGRETURN { SIGINFO_BYTES } else { 0 };
    let context = GuestAddr(registers.r[SP].into()) + info_bytes as u64;
    let bytes = memory.readable(context, CONTEXT_WORDS * 4)?;
    let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
    let double = |index: usize| u64::from(word(index)) | u64::from(word(index + 1)) << 32;
    if !context.0.is_multiple_of(8) || word(RECORDS) != VFP_MAGIC {
        return Err(BadAddress(context));
    }
    *registers = ArmRegisters {
        r: std::array::from_fn(|number| word(GENERAL + number)),
        cpsr: word(CPSR),
        tls: registers.tls,
        d: std::array::from_fn(|number| double(DOUBLES + 2 * number)),
        fpscr: word(FPSCR),
    };
    Ok(Resumed { mask: double(MASK), stack: std::array::from_fn(|index| word(STACK + index).into()) })
}
