//! x86-64-v2 on Unicorn, as a second opinion on the native engine.

mod registers;

use iced_x86::{EncodingKind, Mnemonic, Register as Named};
use recording::Isa;
use unicorn_engine::{Arch, RegisterX86 as Register, Unicorn, X86CpuModel, uc_error};

use super::architecture::{Architecture, Exception, Flow, Instruction, Mode, Outlook, Touch};
use super::machine::{Cpu, Handle};
use crate::x86::{self, DataAccess, Decoded, Decoder, Machine, Undecodable};
use crate::{Access, Doubt, EngineConfig, Fault, GuestAddr, Memory, Registers, Stop, Turn, X86Registers};
use registers::GENERAL;

const FPE_INTDIV: i32 = 1;

/// Boxed because a decoded instruction is large, and the rest of a block is read far more often.
pub type Detail = Box<Result<Decoded, Fault>>;

pub struct X86_64 {
    decoder: Decoder,
    machine: Machine,
    /// Only the registers that the address in hand uses are current.
    scratch: X86Registers,
    /// The flags before the last instruction that could fault.
    flags: u64,
    doubted: Vec<Mnemonic>,
}

impl X86_64 {
    pub fn new(config: &EngineConfig) -> Self {
        let machine = Machine { model: config.cpu, cpus: config.cpus };
        Self {
            decoder: Decoder::default(),
            machine,
            scratch: X86Registers::default(),
            flags: 0,
            doubted: Vec::new(),
        }
    }

    fn is_newly_doubtful(&self, decoded: &Decoded) -> bool {
        decoded.is_vendor_specific() && !self.doubted.contains(&decoded.instruction.mnemonic())
    }

    fn address_of(&mut self, cpu: Cpu, access: &DataAccess) -> u64 {
        for register in [access.address.segment, access.address.base, access.address.index, access.bit_offset]
        {
            match register {
                Named::None => {}
                Named::FS => self.scratch.fs_base = cpu.get(Register::FS_BASE),
                Named::GS => self.scratch.gs_base = cpu.get(Register::GS_BASE),
                _ => self.scratch.general[register.full_register().number()] = general(cpu, register),
            }
        }
        access.evaluate(&self.scratch).0
    }
}

/// The whole register that `register` is part of.
fn general(cpu: Cpu, register: Named) -> u64 {
    cpu.get(GENERAL[register.full_register().number()])
}

/// Unicorn forgets that most SSE instructions need their operand aligned.
fn needs_alignment(decoded: &Decoded, access: &DataAccess) -> bool {
    use Mnemonic::{
        Lddqu, Movdqu, Movupd, Movups, Pcmpestri, Pcmpestri64, Pcmpestrm, Pcmpestrm64, Pcmpistri, Pcmpistrm,
    };
    access.size == 16
        && !matches!(
            decoded.instruction.mnemonic(),
            Movups
                | Movupd
                | Movdqu
                | Lddqu
                | Pcmpestri
                | Pcmpestri64
                | Pcmpestrm
                | Pcmpestrm64
                | Pcmpistri
                | Pcmpistrm
        )
}

fn classify(decoded: Decoded) -> Instruction<Detail> {
    let (flow, is_conditional) = match decoded.flow {
        x86::Flow::Next | x86::Flow::Syscall | x86::Flow::Intercepted(_) => (Flow::Next, false),
        x86::Flow::Jump(_) => (Flow::Jump, false),
        x86::Flow::Conditional(_) => (Flow::Jump, true),
        x86::Flow::Call(_) => (Flow::Call, false),
        x86::Flow::IndirectJump => (Flow::IndirectJump, false),
        x86::Flow::IndirectCall => (Flow::IndirectCall, false),
        x86::Flow::Return => (Flow::Return, false),
        x86::Flow::Repeat { while_equal } => (Flow::Repeat { compares: while_equal.is_some() }, true),
    };
    let (reads, writes) = decoded.reads_and_writes();
    let is_emulated = matches!(decoded.flow, x86::Flow::Syscall | x86::Flow::Intercepted(_));
    let divides = matches!(decoded.instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv);
    Instruction {
        len: decoded.len,
        flow,
        is_conditional,
        reads,
        writes,
        accesses_vary: matches!(flow, Flow::Repeat { .. }) || decoded.lanes.is_some(),
        is_watched: is_emulated || divides || reads + writes > 0 || decoded.is_vendor_specific(),
        is_emulated,
        detail: Box::new(Ok(decoded)),
    }
}

impl Architecture for X86_64 {
    type Detail = Detail;

    const ISA: Isa = Isa::X86_64;
    const ALIGNMENT_BITS: u32 = 0;
    const STACK_POINTER: i32 = Register::RSP as i32;
    const RESULT_REGISTERS: [i32; 2] = [Register::RAX as i32, Register::RDX as i32];

    /// On an older model, `tzcnt` and `lzcnt` would be `bsf` and `bsr`, which they are on no native host.
    fn open() -> Result<Handle, uc_error> {
        let mut unicorn = Unicorn::new(Arch::X86, unicorn_engine::Mode::MODE_64)?;
        unicorn.ctl_set_cpu_model(X86CpuModel::BROADWELL.into())?;
        Ok(unicorn)
    }

    /// The decoder refuses privileged instructions, so the ring does not matter.
    fn enter_user_mode(_: &mut Handle) -> Result<(), uc_error> {
        Ok(())
    }

    fn registers(cpu: Cpu) -> Registers {
        Registers::X86_64(Box::new(registers::read(cpu)))
    }

    fn set_registers(cpu: Cpu, registers: &Registers) {
        let Registers::X86_64(registers) = registers else {
            unreachable!("an engine has one instruction set")
        };
        registers::write(cpu, registers);
    }

    fn pc(cpu: Cpu) -> GuestAddr {
        GuestAddr(cpu.get(Register::RIP))
    }

    fn decode(&mut self, address: GuestAddr, bytes: &[u8], _: &mut Mode) -> Instruction<Detail> {
        let (len, fault) = match self.decoder.decode(address, bytes) {
            Ok(decoded) if decoded.instruction.encoding() == EncodingKind::Legacy => {
                return classify(decoded);
            }
            // Unicorn gives wrong results for AVX and BMI, and says nothing.
            Ok(decoded) => (decoded.len, x86::unsupported(&decoded.instruction)),
            Err(Undecodable::Faults(fault)) => (1, fault),
            // Reaching beyond the bytes makes the block one that is decoded afresh each time.
            Err(Undecodable::CutShort) => (
                bytes.len() as u8 + 1,
                Fault::Page { address: address + bytes.len() as u64, access: Access::Execute },
            ),
        };
        Instruction { is_watched: true, is_emulated: true, ..Instruction::plain(len, Box::new(Err(fault))) }
    }

    fn observe(
        &mut self,
        cpu: Cpu,
        _: GuestAddr,
        instruction: &Instruction<Detail>,
        mut report: impl FnMut(Touch),
    ) -> Outlook {
        let Ok(decoded) = &*instruction.detail else { return Outlook::Emulated };
        self.flags = cpu.get(Register::RFLAGS);
        let mut is_emulated = instruction.is_emulated || self.is_newly_doubtful(decoded);
        for access in decoded.accesses.iter().flatten() {
            if matches!(instruction.flow, Flow::Repeat { .. }) {
                let count = cpu.get(if access.address.narrow { Register::ECX } else { Register::RCX });
                if count == 0 {
                    return Outlook::Skipped;
                }
            }
            let touch =
                Touch { is_write: access.is_write, address: self.address_of(cpu, access), size: access.size };
            is_emulated |= !touch.address.is_multiple_of(16) && needs_alignment(decoded, access);
            let Some(lanes) = decoded.lanes else {
                report(touch);
                continue;
            };
            // Without VEX, only `maskmovq` and `maskmovdqu` have lanes, of one byte each.
            let first_mask = if lanes.mask.is_mm() { Register::FP0 } else { Register::XMM0 };
            let mask = cpu.get_bytes::<16>(first_mask as i32 + lanes.mask.number() as i32);
            for lane in (0..lanes.count.into()).filter(|&lane: &u64| mask[lane as usize] >> 7 == 1) {
                report(Touch { address: touch.address.wrapping_add(lane), ..touch });
            }
        }
        if is_emulated { Outlook::Emulated } else { Outlook::Runs }
    }

    fn emulate(
        &mut self,
        cpu: Cpu,
        instruction: &Instruction<Detail>,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Option<Stop>, Stop> {
        let decoded = (*instruction.detail).as_ref().map_err(|fault| Stop::Fault(fault.clone()))?;
        match decoded.flow {
            x86::Flow::Syscall => {
                use Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RFLAGS, RIP, RSI};
                cpu.set(R11, cpu.get(RFLAGS));
                cpu.set(RCX, decoded.end().0);
                cpu.set(RIP, decoded.end().0);
                let arguments = [RDI, RSI, RDX, R10, R8, R9].map(|register| cpu.get(register));
                Ok(Some(Stop::Syscall { number: cpu.get(RAX), arguments }))
            }
            x86::Flow::Intercepted(intercepted) => {
                let mut state = registers::read(cpu);
                let stop = intercepted
                    .execute(decoded, self.machine, &mut state, memory, turn)
                    .map_err(Stop::Fault)?;
                registers::write(cpu, &state);
                Ok(stop)
            }
            _ if self.is_newly_doubtful(decoded) => {
                self.doubted.push(decoded.instruction.mnemonic());
                Err(Stop::Doubt(Doubt::VendorSpecific { mnemonic: decoded.mnemonic() }))
            }
            _ => Err(Stop::Fault(Fault::Protection)),
        }
    }

    fn exception(_: Cpu, number: u32) -> Exception {
        match number {
            0 => Exception::Fault(Fault::Arithmetic { code: FPE_INTDIV }),
            6 => Exception::Undefined,
            _ => Exception::Fault(Fault::Protection),
        }
    }

    fn refuse(&self, instruction: &Instruction<Detail>) -> Fault {
        (*instruction.detail)
            .as_ref()
            .map_or_else(Clone::clone, |decoded| x86::unsupported(&decoded.instruction))
    }

    /// The rewind restores how the lazy flags are to be computed, but not from what.
    fn repair_after_fill(&self, cpu: Cpu) {
        cpu.set(Register::RFLAGS, self.flags);
    }

    fn repair_after_fault(&self, cpu: Cpu) {
        self.repair_after_fill(cpu);
    }

    fn page_fault(address: GuestAddr, access: Access) -> Fault {
        if X86Registers::canonical(address.0) == address.0 {
            Fault::Page { address, access }
        } else {
            Fault::Protection
        }
    }
}
