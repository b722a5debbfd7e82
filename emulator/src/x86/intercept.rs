//! Instructions that icount carries out itself, because a real CPU would let the host show through.

use iced_x86::{Code, Instruction, Mnemonic, Register};
use recording::CpuModel;

use super::cpuid::cpuid;
use super::{Decoded, xsave};
use crate::{Fault, GuestAddr, Memory, Stop, Turn, X86Registers};

const RAX: usize = X86Registers::RAX;
const RCX: usize = X86Registers::RCX;
const RDX: usize = X86Registers::RDX;
const RBX: usize = X86Registers::RBX;
const CARRY: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intercepted {
    Cpuid,
    Xgetbv,
    Rdtsc,
    Rdtscp,
    Rdpid,
    Random,
    ReadGsBase,
    WriteGsBase,
    WriteFsBase,
    SaveState(xsave::Format),
    RestoreState(xsave::Format),
    Breakpoint,
    ClientRequest,
    /// The request for a wrapped function's own address. icount wraps none.
    UnredirectedAddress,
}

/// The machine that the guest is told about.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub model: CpuModel,
    pub cpus: u32,
}

impl Intercepted {
    pub(super) fn of(instruction: &Instruction) -> Option<Self> {
        use xsave::Format::{Compacted, Legacy, Standard};
        Some(match instruction.mnemonic() {
            Mnemonic::Cpuid => Self::Cpuid,
            Mnemonic::Xgetbv => Self::Xgetbv,
            Mnemonic::Rdtsc => Self::Rdtsc,
            Mnemonic::Rdtscp => Self::Rdtscp,
            Mnemonic::Rdpid => Self::Rdpid,
            Mnemonic::Rdrand | Mnemonic::Rdseed => Self::Random,
            Mnemonic::Rdgsbase => Self::ReadGsBase,
            Mnemonic::Wrgsbase => Self::WriteGsBase,
            Mnemonic::Wrfsbase => Self::WriteFsBase,
            Mnemonic::Fxsave | Mnemonic::Fxsave64 => Self::SaveState(Legacy),
            Mnemonic::Xsave | Mnemonic::Xsave64 | Mnemonic::Xsaveopt | Mnemonic::Xsaveopt64 => {
                Self::SaveState(Standard)
            }
            Mnemonic::Xsavec | Mnemonic::Xsavec64 => Self::SaveState(Compacted),
            Mnemonic::Fxrstor | Mnemonic::Fxrstor64 => Self::RestoreState(Legacy),
            Mnemonic::Xrstor | Mnemonic::Xrstor64 => Self::RestoreState(Standard),
            Mnemonic::Int3 | Mnemonic::Int1 => Self::Breakpoint,
            Mnemonic::Int if instruction.code() == Code::Int_imm8 && instruction.immediate8() == 3 => {
                Self::Breakpoint
            }
            _ => return None,
        })
    }

    /// Carries out `decoded`, which `turn` has already paid for, and moves the PC past it. After an error
    /// the registers are as they were, and the instruction must not be counted.
    pub fn execute(
        self,
        decoded: &Decoded,
        machine: Machine,
        registers: &mut X86Registers,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Option<Stop>, Fault> {
        let operand = decoded.instruction.op0_register();
        let area = decoded.accesses[0].map_or(GuestAddr::NULL, |access| access.address.evaluate(registers));
        let components = registers.general[RAX];
        let mut stop = None;
        match self {
            Self::Cpuid => {
                let answer = cpuid(machine, registers.general[RAX] as u32, registers.general[RCX] as u32);
                for (register, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer) {
                    registers.general[register] = value.into();
                }
            }
            Self::Xgetbv if registers.general[RCX] as u32 > 1 => return Err(Fault::Protection),
            Self::Xgetbv => set_halves(registers, xsave::ENABLED),
            Self::Rdtsc => set_halves(registers, turn.clock),
            Self::Rdtscp => {
                set_halves(registers, turn.clock);
                registers.general[RCX] = 0;
            }
            Self::Rdpid => write(registers, operand, 0),
            Self::Random => {
                write(registers, operand, (turn.entropy)());
                registers.rflags = registers.rflags & !X86Registers::STATUS_FLAGS | CARRY;
            }
            Self::ReadGsBase => write(registers, operand, registers.gs_base),
            Self::WriteGsBase => registers.gs_base = segment_base(registers, operand)?,
            Self::WriteFsBase => registers.fs_base = segment_base(registers, operand)?,
            Self::SaveState(format) => xsave::save(&registers.vector, format, components, area, memory)?,
            Self::RestoreState(format) => {
                registers.vector = xsave::restore(&registers.vector, format, components, area, memory)?
            }
            Self::Breakpoint => stop = Some(Stop::Fault(Fault::Breakpoint)),
            Self::ClientRequest => {
                stop = Some(Stop::ClientRequest { arguments: GuestAddr(registers.general[RAX]) })
            }
            Self::UnredirectedAddress => registers.general[RAX] = 0,
        }
        registers.rip = decoded.end().0;
        Ok(stop)
    }
}

fn set_halves(registers: &mut X86Registers, value: u64) {
    registers.general[RAX] = value & 0xffff_ffff;
    registers.general[RDX] = value >> 32;
}

fn write(registers: &mut X86Registers, register: Register, value: u64) {
    let whole = &mut registers.general[register.full_register().number()];
    *whole = match register.size() {
        2 => *whole & !0xffff | value & 0xffff,
        4 => value & 0xffff_ffff,
        _ => value,
    };
}

fn segment_base(registers: &X86Registers, source: Register) -> Result<u64, Fault> {
    let whole = registers.general[source.full_register().number()];
    let base = if source.size() == 4 { whole & 0xffff_ffff } else { whole };
    if X86Registers::canonical(base) == base { Ok(base) } else { Err(Fault::Protection) }
}
