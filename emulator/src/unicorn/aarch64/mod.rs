//! AArch64 on Unicorn.

mod decode;

use recording::Isa;
use rustc_hash::FxHashMap;
use unicorn_engine::{Arch, Arm64CpuModel, RegisterARM64 as Register, RegisterARM64CP, Unicorn, uc_error};

use super::architecture::{Architecture, Exception, Instruction, Mode, Outlook, Touch};
use super::arm::exception_of;
use super::disassembler_failure;
use super::machine::{Cpu, Handle};
use crate::{Aarch64Registers, EngineError, Fault, GuestAddr, Memory, Registers, Stop, Turn};
use decode::{Base, Decoder, Detail, SP_OR_ZERO, Width};

/// Four rotations of `x12` that cancel out. A marker follows.
const REQUEST_PREAMBLE: &[u8] = b"\x8c\x0d\xcc\x93\x8c\x35\xcc\x93\x8c\xcd\xcc\x93\x8c\xf5\xcc\x93";
const CLIENT_REQUEST: u32 = 0xaa0a_014a;
/// Asks for a wrapped function's own address. icount wraps none.
const UNREDIRECTED_ADDRESS: u32 = 0xaa0b_016b;

const FLAGS: u64 = 0xf000_0000;
/// The bit of `CPACR_EL1` that would allow SVE stays clear.
const ALLOW_FLOATING_POINT: u64 = 3 << 20;
/// In `SCTLR_EL1`: `dc zva`, `CTR_EL0`, `wfi`, `wfe` and cache maintenance.
const ALLOW_USER_INSTRUCTIONS: u64 = 1 << 14 | 1 << 15 | 1 << 16 | 1 << 18 | 1 << 26;

/// A system register that icount answers for, as Linux does for the ID registers.
#[derive(Clone, Copy)]
enum SystemRead {
    Constant(u64),
    Counter,
    Random,
}

impl SystemRead {
    fn of(word: u32) -> Option<Self> {
        const MRS_WITH_OP0_3: u32 = 0xd538_0000;
        if word & 0xfff8_0000 != MRS_WITH_OP0_3 {
            return None;
        }
        Some(match (word >> 16 & 7, word >> 12 & 15, word >> 8 & 15, word >> 5 & 7) {
            // CNTFRQ: one tick for each nanosecond.
            (3, 14, 0, 0) => Self::Constant(1_000_000_000),
            (3, 14, 0, 2) => Self::Counter,
            (3, 2, 4, 0 | 1) => Self::Random,
            // MIDR and MPIDR, of no vendor.
            (0, 0, 0, 0) => Self::Constant(0x000f_0510),
            (0, 0, 0, 5) => Self::Constant(1 << 31),
            // PFR0, ISAR0 and ISAR1, with the features of `AT_HWCAP`.
            (0, 0, 4, 0) => Self::Constant(0x0011_0011),
            (0, 0, 6, 0) => Self::Constant(0x0011_1111_1021_2120),
            (0, 0, 6, 1) => Self::Constant(0x0021_1000),
            (0, 0, 0, 6) | (0, 0, 2..=7, _) => Self::Constant(0),
            _ => return None,
        })
    }
}

pub struct Aarch64 {
    decoder: Decoder,
    /// Programs repeat the same few words, and Capstone is slow.
    decoded: FxHashMap<u32, Instruction<Detail>>,
}

impl Aarch64 {
    pub fn new() -> Result<Self, EngineError> {
        Ok(Self { decoder: Decoder::new().map_err(disassembler_failure)?, decoded: FxHashMap::default() })
    }
}

#[inline]
fn general(number: u8) -> i32 {
    match number {
        29 => Register::X29.into(),
        30 => Register::X30.into(),
        SP_OR_ZERO => Register::SP.into(),
        _ => Register::X0 as i32 + i32::from(number),
    }
}

#[inline]
fn general_or_zero(cpu: Cpu, number: u8) -> u64 {
    if number == SP_OR_ZERO { 0 } else { cpu.get(general(number)) }
}

fn first_word(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |word| u32::from_le_bytes(*word))
}

impl Architecture for Aarch64 {
    type Detail = Detail;

    const ISA: Isa = Isa::Aarch64;
    const ALIGNMENT_BITS: u32 = 2;
    const STACK_POINTER: i32 = Register::SP as i32;
    const RESULT_REGISTERS: [i32; 2] = [Register::X0 as i32, Register::X3 as i32];

    fn open() -> Result<Handle, uc_error> {
        let mut unicorn = Unicorn::new(Arch::ARM64, unicorn_engine::Mode::ARM)?;
        unicorn.ctl_set_cpu_model(Arm64CpuModel::MAX.into())?;
        unicorn.ctl_set_page_size(crate::PAGE_SIZE as u32)?;
        Ok(unicorn)
    }

    fn enter_user_mode(unicorn: &mut Handle) -> Result<(), uc_error> {
        let cpu = Cpu::of(unicorn);
        cpu.set(Register::CPACR_EL1, ALLOW_FLOATING_POINT);
        cpu.set(Register::PSTATE, 0);
        // Writing a system register also makes Unicorn notice the two writes above.
        let sctlr = RegisterARM64CP { op0: 3, op1: 0, crn: 1, crm: 0, op2: 0, val: ALLOW_USER_INSTRUCTIONS };
        unicorn.reg_write_arm64_coproc(&sctlr)
    }

    fn registers(cpu: Cpu) -> Registers {
        Registers::Aarch64(Box::new(Aarch64Registers {
            x: std::array::from_fn(|number| cpu.get(general(number as u8))),
            sp: cpu.get(Register::SP),
            pc: cpu.get(Register::PC),
            pstate: cpu.get(Register::PSTATE) & FLAGS,
            tpidr: cpu.get(Register::TPIDR_EL0),
            v: std::array::from_fn(|number| {
                u128::from_le_bytes(cpu.get_bytes(Register::Q0 as i32 + number as i32))
            }),
            fpsr: cpu.get(Register::FPSR) as u32,
            fpcr: cpu.get(Register::FPCR) as u32,
        }))
    }

    fn set_registers(cpu: Cpu, registers: &Registers) {
        let Registers::Aarch64(registers) = registers else {
            unreachable!("an engine has one instruction set")
        };
        (0..).zip(registers.x).for_each(|(number, value)| cpu.set(general(number), value));
        (Register::Q0 as i32..)
            .zip(registers.v)
            .for_each(|(id, value)| cpu.set_bytes(id, &value.to_le_bytes()));
        cpu.set(Register::SP, registers.sp);
        cpu.set(Register::PC, registers.pc);
        cpu.set(Register::PSTATE, registers.pstate & FLAGS);
        cpu.set(Register::TPIDR_EL0, registers.tpidr);
        cpu.set(Register::FPSR, registers.fpsr.into());
        cpu.set(Register::FPCR, registers.fpcr.into());
    }

    fn pc(cpu: Cpu) -> GuestAddr {
        GuestAddr(cpu.get(Register::PC))
    }

    fn decode(&mut self, _: GuestAddr, bytes: &[u8], _: &mut Mode) -> Instruction<Detail> {
        let emulated = |len, word| Instruction {
            is_watched: true,
            is_emulated: true,
            ..Instruction::plain(len, Detail { word, operand: None })
        };
        if let Some(marker @ (CLIENT_REQUEST | UNREDIRECTED_ADDRESS)) =
            bytes.strip_prefix(REQUEST_PREAMBLE).map(first_word)
        {
            return emulated(REQUEST_PREAMBLE.len() as u8 + 4, marker);
        }
        let word = first_word(bytes);
        if SystemRead::of(word).is_some() {
            return emulated(4, word);
        }
        self.decoded.entry(word).or_insert_with(|| self.decoder.decode(word)).clone()
    }

    #[inline]
    fn observe(
        &mut self,
        cpu: Cpu,
        address: GuestAddr,
        instruction: &Instruction<Detail>,
        mut report: impl FnMut(Touch),
    ) -> Outlook {
        let Some(operand) = instruction.detail.operand else {
            return if instruction.is_emulated { Outlook::Emulated } else { Outlook::Runs };
        };
        let base = match operand.base {
            Base::Register(number) => cpu.get(general(number)),
            Base::Block(number) => general_or_zero(cpu, number) & !(u64::from(operand.size) - 1),
            Base::Pc => address.0,
        };
        let index = operand.index.map_or(0, |index| {
            let value = general_or_zero(cpu, index.register);
            let extended = match index.width {
                Width::Whole => value,
                Width::Unsigned32 => u64::from(value as u32),
                Width::Signed32 => value as i32 as u64,
            };
            extended << index.shift
        });
        let address = Self::untagged(GuestAddr(base) + index + operand.displacement as u64).0;
        report(Touch { is_write: instruction.writes > 0, address, size: operand.size.into() });
        Outlook::Runs
    }

    fn emulate(
        &mut self,
        cpu: Cpu,
        instruction: &Instruction<Detail>,
        _: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Option<Stop>, Stop> {
        let word = instruction.detail.word;
        if instruction.len == 4 && SystemRead::of(word).is_none() {
            return Err(Stop::Fault(self.refuse(instruction)));
        }
        cpu.set(Register::PC, Self::pc(cpu).0 + u64::from(instruction.len));
        let (target, value) = match SystemRead::of(word) {
            Some(SystemRead::Constant(value)) => (word as u8 & 31, value),
            Some(SystemRead::Counter) => (word as u8 & 31, turn.clock),
            Some(SystemRead::Random) => {
                cpu.set(Register::NZCV, 0);
                (word as u8 & 31, (turn.entropy)())
            }
            None if word == UNREDIRECTED_ADDRESS => (3, 0),
            None => return Ok(Some(Stop::ClientRequest { arguments: GuestAddr(cpu.get(Register::X4)) })),
        };
        if target != SP_OR_ZERO {
            cpu.set(general(target), value);
        }
        Ok(None)
    }

    fn exception(cpu: Cpu, number: u32) -> Exception {
        exception_of(number, || Stop::Syscall {
            number: cpu.get(Register::W8),
            arguments: std::array::from_fn(|index| cpu.get(general(index as u8))),
        })
    }

    fn refuse(&self, instruction: &Instruction<Detail>) -> Fault {
        self.decoder.refuse(instruction.detail.word)
    }

    /// Linux has the CPU ignore the top byte of a data address.
    fn untagged(address: GuestAddr) -> GuestAddr {
        GuestAddr(((address.0 << 8) as i64 >> 8) as u64)
    }
}
