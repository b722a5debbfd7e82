//! ARMv7 on Unicorn, in ARM and Thumb state.

mod decode;

use recording::Isa;
use rustc_hash::FxHashMap;
use unicorn_engine::{Arch, ArmCpuModel, RegisterARM as Register, Unicorn, uc_error};

use super::architecture::{Architecture, Exception, Instruction, Mode, Outlook, Touch};
use super::disassembler_failure;
use super::machine::{Cpu, Handle};
use crate::{ArmRegisters, EngineError, Fault, GuestAddr, Memory, Registers, Stop, Turn};
use decode::{ALWAYS, Decoder, Detail, Encoding, Operand, PC, Shift};

/// Four rotations of `r12` that cancel out, in ARM and in Thumb. A marker follows.
const REQUEST_PREAMBLES: [&[u8]; 2] = [
    b"\xec\xc1\xa0\xe1\xec\xc6\xa0\xe1\xec\xce\xa0\xe1\xec\xc9\xa0\xe1",
    b"\x4f\xea\xfc\x0c\x4f\xea\x7c\x3c\x4f\xea\x7c\x7c\x4f\xea\xfc\x4c",
];
const REQUEST_BYTES: u8 = 20;
const CLIENT_REQUEST: [u32; 2] = [0xe18a_a00a, 0xea4a_0a0a];
/// Asks for a wrapped function's own address. icount wraps none.
const UNREDIRECTED_ADDRESS: [u32; 2] = [0xe18b_b00b, 0xea4b_0b0b];

/// The flags, the IT state and the Thumb bit.
const WRITABLE_CPSR: u32 = 0xf80f_0000 | ArmRegisters::IT_STATE | ArmRegisters::THUMB;
const ALLOW_FLOATING_POINT: u64 = 0xf << 20;
const ENABLE_FLOATING_POINT: u64 = 1 << 30;
/// One tick for each nanosecond.
const COUNTER_FREQUENCY: u64 = 1_000_000_000;

pub struct Arm {
    decoder: Decoder,
    /// Programs repeat the same few instructions, and Capstone is slow.
    decoded: FxHashMap<Encoding, Instruction<Detail>>,
}

impl Arm {
    pub fn new() -> Result<Self, EngineError> {
        Ok(Self { decoder: Decoder::new().map_err(disassembler_failure)?, decoded: FxHashMap::default() })
    }
}

/// By QEMU's numbers, which are the same for AArch64.
pub fn exception_of(number: u32, syscall: impl FnOnce() -> Stop) -> Exception {
    match number {
        2 => Exception::Syscall(syscall()),
        4 => Exception::Misaligned,
        7 => Exception::Fault(Fault::Breakpoint),
        _ => Exception::Undefined,
    }
}

#[inline]
fn general(number: u8) -> i32 {
    match number {
        13 => Register::SP.into(),
        14 => Register::LR.into(),
        PC => Register::PC.into(),
        _ => Register::R0 as i32 + i32::from(number),
    }
}

/// `mrrc p15, 1, Rt, Rt2, c14`, which like the next traps in user mode.
fn reads_counter(encoding: Encoding) -> bool {
    encoding.bits & 0x0ff0_0fff == 0x0c50_0f1e
}

/// `mrc p15, 0, Rt, c14, c0, 0`.
fn reads_frequency(encoding: Encoding) -> bool {
    encoding.bits & 0x0fff_0fff == 0x0e1e_0f10
}

fn it_state(cpsr: u32) -> u8 {
    (cpsr >> 8 & 0xfc | cpsr >> 25 & 3) as u8
}

fn advance(it_state: u8) -> u8 {
    if it_state & 7 == 0 { 0 } else { it_state & 0xe0 | it_state << 1 & 0x1f }
}

fn holds(condition: u8, flags: u64) -> bool {
    let [negative, zero, carry, overflow] = [31, 30, 29, 28].map(|bit| flags >> bit & 1 == 1);
    let even = match condition >> 1 {
        0 => zero,
        1 => carry,
        2 => negative,
        3 => overflow,
        4 => carry && !zero,
        5 => negative == overflow,
        6 => negative == overflow && !zero,
        _ => true,
    };
    even != (condition & 1 == 1)
}

fn evaluate(cpu: Cpu, address: GuestAddr, instruction: &Instruction<Detail>, operand: Operand) -> u32 {
    let pc = address.0 as u32 + if instruction.detail.encoding.thumb { 4 } else { 8 };
    let value = |number| if number == PC { pc } else { cpu.get(general(number)) as u32 };
    let Some(index) = operand.index else {
        let base = if operand.base == PC { pc & !3 } else { value(operand.base) };
        return base.wrapping_add_signed(operand.displacement.into());
    };
    let unshifted = value(index.register);
    let offset = match index.shift {
        Shift::Left(bits) => unshifted.unbounded_shl(bits.into()),
        Shift::Right(bits) => unshifted.unbounded_shr(bits.into()),
        Shift::SignedRight(bits) => (unshifted as i32).unbounded_shr(bits.into()) as u32,
        Shift::Rotate(bits) => unshifted.rotate_right(bits.into()),
        Shift::RotateThroughCarry => unshifted >> 1 | (cpu.get(Register::APSR_NZCV) as u32 >> 29) << 31,
    };
    value(operand.base).wrapping_add(if index.is_subtracted { offset.wrapping_neg() } else { offset })
}

impl Architecture for Arm {
    type Detail = Detail;

    const ISA: Isa = Isa::Arm;
    const ALIGNMENT_BITS: u32 = 1;
    const STACK_POINTER: i32 = Register::SP as i32;
    const RESULT_REGISTERS: [i32; 2] = [Register::R0 as i32, Register::R3 as i32];

    fn open() -> Result<Handle, uc_error> {
        let mut unicorn = Unicorn::new(Arch::ARM, unicorn_engine::Mode::ARM)?;
        unicorn.ctl_set_cpu_model(ArmCpuModel::CORTEX_A15.into())?;
        unicorn.ctl_set_page_size(crate::PAGE_SIZE as u32)?;
        Ok(unicorn)
    }

    fn enter_user_mode(unicorn: &mut Handle) -> Result<(), uc_error> {
        let cpu = Cpu::of(unicorn);
        cpu.set(Register::C1_C0_2, ALLOW_FLOATING_POINT);
        cpu.set(Register::FPEXC, ENABLE_FLOATING_POINT);
        cpu.set(Register::CPSR, ArmRegisters::USER_MODE.into());
        Ok(())
    }

    fn registers(cpu: Cpu) -> Registers {
        Registers::Arm(Box::new(ArmRegisters {
            r: std::array::from_fn(|number| cpu.get(general(number as u8)) as u32),
            cpsr: cpu.get(Register::CPSR) as u32 & WRITABLE_CPSR | ArmRegisters::USER_MODE,
            tls: cpu.get(Register::C13_C0_3) as u32,
            d: std::array::from_fn(|number| cpu.get(Register::D0 as i32 + number as i32)),
            fpscr: cpu.get(Register::FPSCR) as u32,
        }))
    }

    fn set_registers(cpu: Cpu, registers: &Registers) {
        let Registers::Arm(registers) = registers else { unreachable!("an engine has one instruction set") };
        (0..).zip(registers.r).for_each(|(number, value)| cpu.set(general(number), value.into()));
        (Register::D0 as i32..).zip(registers.d).for_each(|(id, value)| cpu.set(id, value));
        cpu.set(Register::C13_C0_3, registers.tls.into());
        cpu.set(Register::FPSCR, registers.fpscr.into());
        let in_thumb = registers.cpsr & ArmRegisters::THUMB != 0;
        let writable = if in_thumb { WRITABLE_CPSR } else { WRITABLE_CPSR & !ArmRegisters::IT_STATE };
        cpu.set(Register::CPSR, (registers.cpsr & writable | ArmRegisters::USER_MODE).into());
    }

    fn pc(cpu: Cpu) -> GuestAddr {
        GuestAddr(cpu.get(Register::PC))
    }

    fn mode(cpu: Cpu) -> Mode {
        let cpsr = cpu.get(Register::CPSR) as u32;
        Mode { thumb: cpsr & ArmRegisters::THUMB != 0, it_state: it_state(cpsr) }
    }

    fn decode(&mut self, _: GuestAddr, bytes: &[u8], mode: &mut Mode) -> Instruction<Detail> {
        let state = usize::from(mode.thumb);
        if let Some(rest) = bytes.strip_prefix(REQUEST_PREAMBLES[state]).filter(|_| mode.it_state == 0) {
            let encoding = Encoding::read(rest, mode.thumb);
            if [CLIENT_REQUEST[state], UNREDIRECTED_ADDRESS[state]].contains(&encoding.bits) {
                let plain =
                    Instruction::plain(REQUEST_BYTES, Detail { encoding, condition: ALWAYS, operand: None });
                return Instruction { is_watched: true, is_emulated: true, ..plain };
            }
        }
        let encoding = Encoding::read(bytes, mode.thumb);
        let mut instruction =
            self.decoded.entry(encoding).or_insert_with(|| self.decoder.decode(encoding)).clone();
        instruction.is_conditional |= mode.it_state != 0 && mode.it_state >> 4 < ALWAYS;
        instruction.accesses_vary = instruction.is_conditional && instruction.has_accesses();
        // Unicorn cannot be stopped inside an IT block.
        instruction.is_emulated &= mode.it_state == 0;
        instruction.is_watched = instruction.is_emulated
            || instruction.accesses_vary
            || (instruction.is_conditional && instruction.flow.is_indirect());
        instruction.is_emulated |= reads_counter(encoding) || reads_frequency(encoding);
        let is_it = mode.thumb && encoding.bits >> 8 == 0xbf && encoding.bits & 0xf != 0;
        mode.it_state = if is_it { encoding.bits as u8 } else { advance(mode.it_state) };
        instruction
    }

    #[inline]
    fn observe(
        &mut self,
        cpu: Cpu,
        address: GuestAddr,
        instruction: &Instruction<Detail>,
        mut report: impl FnMut(Touch),
    ) -> Outlook {
        let Detail { condition, operand, .. } = instruction.detail;
        if condition != ALWAYS && !holds(condition, cpu.get(Register::APSR_NZCV)) {
            return Outlook::Skipped;
        }
        if let Some(operand) = operand {
            let address = evaluate(cpu, address, instruction, operand).into();
            report(Touch { is_write: instruction.writes > 0, address, size: operand.size.into() });
        }
        if instruction.is_emulated { Outlook::Emulated } else { Outlook::Runs }
    }

    fn emulate(
        &mut self,
        cpu: Cpu,
        instruction: &Instruction<Detail>,
        _: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Option<Stop>, Stop> {
        let encoding = instruction.detail.encoding;
        let (cpsr, next) = (cpu.get(Register::CPSR) as u32, Self::pc(cpu) + instruction.len.into());
        let target = |bit: u32| general((encoding.bits >> bit & 15) as u8);
        let mut stop = None;
        if reads_counter(encoding) {
            cpu.set(target(12), turn.clock);
            cpu.set(target(16), turn.clock >> 32);
        } else if reads_frequency(encoding) {
            cpu.set(target(12), COUNTER_FREQUENCY);
        } else if UNREDIRECTED_ADDRESS.contains(&encoding.bits) {
            cpu.set(Register::R3, 0);
        } else if CLIENT_REQUEST.contains(&encoding.bits) {
            stop = Some(Stop::ClientRequest { arguments: GuestAddr(cpu.get(Register::R4)) });
        } else {
            return Err(Stop::Fault(self.refuse(instruction)));
        }
        let it_state = u32::from(advance(it_state(cpsr)));
        cpu.set(Register::PC, next.0);
        cpu.set(
            Register::CPSR,
            (cpsr & !ArmRegisters::IT_STATE | (it_state & 0xfc) << 8 | (it_state & 3) << 25).into(),
        );
        Ok(stop)
    }

    fn exception(cpu: Cpu, number: u32) -> Exception {
        exception_of(number, || Stop::Syscall {
            number: cpu.get(Register::R7),
            arguments: std::array::from_fn(|index| cpu.get(general(index as u8))),
        })
    }

    fn refuse(&self, instruction: &Instruction<Detail>) -> Fault {
        self.decoder.refuse(instruction.detail.encoding)
    }

    /// Translated code expects the IT state to be zero until its block ends. Left set, it would make the
    /// first instructions of the next block conditional.
    fn repair_after_fill(&self, cpu: Cpu) {
        let cpsr = cpu.get(Register::CPSR) as u32;
        if cpsr & ArmRegisters::IT_STATE != 0 {
            cpu.set(Register::CPSR, (cpsr & !ArmRegisters::IT_STATE).into());
        }
    }
}
