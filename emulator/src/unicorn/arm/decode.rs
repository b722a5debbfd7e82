//! What an ARM or Thumb instruction costs.

use capstone::arch::arm::{ArchExtraMode, ArchMode, ArmCC, ArmOperand, ArmOperandType, ArmShift};
use capstone::prelude::*;

use crate::Fault;
use crate::unicorn::architecture::{Flow, Instruction, unpredictable};

const SP: u8 = 13;
const LR: u8 = 14;
pub const PC: u8 = 15;
/// The encoding of the condition that always holds.
pub const ALWAYS: u8 = 0b1110;

/// An instruction as the manual writes it: the first halfword of a wide Thumb instruction is the upper one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub bits: u32,
    pub thumb: bool,
}

impl Encoding {
    pub fn read(bytes: &[u8], thumb: bool) -> Self {
        let [low, high] = [0, 2]
            .map(|at| bytes.get(at..at + 2).map_or(0, |half| u32::from(half[0]) | u32::from(half[1]) << 8));
        let bits = match thumb {
            false => high << 16 | low,
            true if low >= 0xe800 => low << 16 | high,
            true => low,
        };
        Self { bits, thumb }
    }

    pub fn len(self) -> u8 {
        if self.thumb && self.bits >> 16 == 0 { 2 } else { 4 }
    }

    /// Whether it lies among the encodings of loads, stores and branches.
    fn may_access_or_branch(self) -> bool {
        let classes: &[(u32, u32)] = match (self.thumb, self.len()) {
            (true, 2) => &[(0xff00, 0x4700), (0xf600, 0xb400), (0xf000, 0xc000)],
            (true, _) => {
                &[(0xfe00_0000, 0xe800_0000), (0xfe00_0000, 0xf800_0000), (0xee00_0000, 0xec00_0000)]
            }
            (false, _) => &[
                (0x0e00_0090, 0x0000_0090),
                (0x0ff0_00c0, 0x0120_0000),
                (0x0e00_0000, 0x0400_0000),
                (0x0e00_0010, 0x0600_0000),
                (0x0e00_0000, 0x0800_0000),
                (0x0e00_0000, 0x0c00_0000),
            ],
        };
        classes.iter().any(|&(mask, class)| self.bits & mask == class)
    }

    fn bytes(self) -> [u8; 4] {
        if self.thumb && self.len() == 4 { self.bits.rotate_left(16) } else { self.bits }.to_le_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Left(u8),
    Right(u8),
    SignedRight(u8),
    Rotate(u8),
    RotateThroughCarry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub register: u8,
    pub shift: Shift,
    pub is_subtracted: bool,
}

/// The lowest address that an instruction accesses, and how many bytes follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub base: u8,
    pub index: Option<Index>,
    pub displacement: i16,
    pub size: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    pub encoding: Encoding,
    /// What the registers must show for it to run. In Thumb code Unicorn checks that before its hook.
    pub condition: u8,
    pub operand: Option<Operand>,
}

/// What Capstone says of one instruction.
struct Parsed {
    /// Without a condition, a width or a data type.
    name: String,
    mnemonic: String,
    text: String,
    operands: Vec<ArmOperand>,
    has_condition: bool,
}

impl Parsed {
    /// Whether it writes back to the PC, or gives it a value in a way that is no branch.
    fn misuses_pc(&self, instruction: &Instruction<Detail>) -> bool {
        let Some(operand) = instruction.detail.operand else {
            let results = match self.name.as_str() {
                "cmp" | "cmn" | "teq" | "tst" => 0,
                "umaal" | "umull" | "umlal" | "smull" | "vmov" => 2,
                name if name.starts_with("smlal") || name.starts_with("smlsld") => 2,
                _ => 1,
            };
            return instruction.flow == Flow::Next
                && self.text.split(", ").take(results).any(|name| name == "pc");
        };
        let writes_back =
            self.text.contains('!') || self.text.rsplit('[').next().is_some_and(|rest| rest.contains("],"));
        let transfers_pc = self.text.split('[').next().is_some_and(|registers| registers.contains("pc,"));
        let changes_pc = instruction.reads > 0 || self.name.starts_with("strex");
        (operand.base == PC && writes_back) || (transfers_pc && changes_pc && instruction.flow == Flow::Next)
    }
}

pub struct Decoder {
    /// For ARM and for Thumb.
    armv7: [Capstone; 2],
    /// Only to name what the CPU lacks.
    armv8: [Capstone; 2],
}

impl Decoder {
    pub fn new() -> CsResult<Self> {
        let open = |extra: Option<ArchExtraMode>| -> CsResult<_> {
            let open =
                |mode| Capstone::new().arm().mode(mode).extra_mode(extra.into_iter()).detail(true).build();
            Ok([open(ArchMode::Arm)?, open(ArchMode::Thumb)?])
        };
        Ok(Self { armv7: open(None)?, armv8: open(Some(ArchExtraMode::V8))? })
    }

    /// The cost outside an IT block, which does not depend on the instruction's address. Unpredictable
    /// instructions that Unicorn would run, and that would be miscounted, are marked as emulated.
    pub fn decode(&self, encoding: Encoding) -> Instruction<Detail> {
        let condition = if encoding.thumb { ALWAYS } else { ALWAYS.min((encoding.bits >> 28) as u8) };
        let mut instruction =
            Instruction::plain(encoding.len(), Detail { encoding, condition, operand: None });
        let Some(parsed) = self.parse(encoding, &self.armv7) else {
            return Instruction { is_emulated: encoding.may_access_or_branch(), ..instruction };
        };
        if let Some((is_write, operand)) = self.access(&parsed) {
            (instruction.reads, instruction.writes) = if is_write { (0, 1) } else { (1, 0) };
            instruction.detail.operand = Some(operand);
        }
        instruction.flow = self.flow(&parsed, instruction.detail.operand);
        instruction.is_emulated = parsed.misuses_pc(&instruction);
        let has_thumb_condition = encoding.thumb && instruction.flow == Flow::Jump && parsed.has_condition;
        instruction.is_conditional =
            condition != ALWAYS || has_thumb_condition || parsed.name.starts_with("cb");
        instruction
    }

    /// The fault for an instruction that Unicorn does not run.
    pub fn refuse(&self, encoding: Encoding) -> Fault {
        match (encoding.thumb, encoding.bits) {
            // Linux turns these undefined instructions into `SIGTRAP`.
            (true, 0xde01 | 0xf7f0_a000) | (false, 0xe7f0_01f0) => Fault::Breakpoint,
            _ => match self.parse(encoding, &self.armv8) {
                Some(Parsed { mnemonic, .. }) if self.parse(encoding, &self.armv7).is_none() => {
                    Fault::Unsupported { mnemonic, instruction_set: "ARMv8".to_owned() }
                }
                _ if self.decode(encoding).is_emulated => unpredictable(encoding.bits),
                _ => Fault::Illegal,
            },
        }
    }

    fn parse(&self, encoding: Encoding, capstones: &[Capstone; 2]) -> Option<Parsed> {
        let capstone = &capstones[usize::from(encoding.thumb)];
        let decoded = capstone.disasm_count(&encoding.bytes()[..encoding.len().into()], 0, 1).ok()?;
        let decoded = decoded.first()?;
        let detail = capstone.insn_detail(decoded).ok()?;
        let detail = detail.arch_detail();
        let detail = detail.arm()?;
        Some(Parsed {
            name: capstone.insn_name(decoded.id())?,
            mnemonic: decoded.mnemonic()?.to_owned(),
            text: decoded.op_str()?.to_owned(),
            operands: detail.operands().collect(),
            has_condition: !matches!(detail.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID),
        })
    }

    fn general(&self, register: RegId) -> Option<u8> {
        let name = self.armv7[0].reg_name(register)?;
        let alias = ["sb", "sl", "fp", "ip", "sp", "lr", "pc"].iter().position(|alias| *alias == name);
        alias.map(|position| 9 + position as u8).or_else(|| name.strip_prefix('r')?.parse().ok())
    }

    fn general_operand(&self, operand: &ArmOperand) -> Option<u8> {
        if let ArmOperandType::Reg(register) = operand.op_type { self.general(register) } else { None }
    }

    fn flow(&self, parsed: &Parsed, access: Option<Operand>) -> Flow {
        let register =
            |index: usize| parsed.operands.get(index).and_then(|operand| self.general_operand(operand));
        let is_load = parsed.name == "ldr" || parsed.name == "pop" || parsed.name.starts_with("ldm");
        let loads_pc =
            is_load && (register(0) == Some(PC) && parsed.name == "ldr" || parsed.text.contains("pc}"));
        match parsed.name.as_str() {
            "b" | "cbz" | "cbnz" => Flow::Jump,
            "bl" => Flow::Call,
            "blx" if register(0).is_none() => Flow::Call,
            "blx" => Flow::IndirectCall,
            "bx" | "bxj" if register(0) == Some(LR) => Flow::Return,
            "bx" | "bxj" | "tbb" | "tbh" => Flow::IndirectJump,
            "mov" if parsed.text == "pc, lr" => Flow::Return,
            _ if loads_pc && access.is_some_and(|operand| operand.base == SP) => Flow::Return,
            _ if loads_pc => Flow::IndirectJump,
            "adc" | "add" | "adr" | "and" | "asr" | "bic" | "eor" | "lsl" | "lsr" | "mov" | "mvn" | "orr"
            | "ror" | "rrx" | "rsb" | "rsc" | "sbc" | "sub"
                if register(0) == Some(PC) =>
            {
                Flow::IndirectJump
            }
            _ => Flow::Next,
        }
    }

    /// Whether it writes, and where. A swap is a read.
    fn access(&self, parsed: &Parsed) -> Option<(bool, Operand)> {
        let name = parsed.name.as_str();
        let is_write = ["st", "vst", "fst", "push", "vpush"].iter().any(|prefix| name.starts_with(prefix));
        let first_register = parsed.text.split([',', '!']).next()?;
        let size = match name {
            "push" | "pop" | "vpush" | "vpop" => {
                return Some((is_write, list(SP, parsed, if is_write { "db" } else { "ia" })));
            }
            _ if ["ldm", "stm", "vldm", "vstm", "fldm", "fstm"]
                .iter()
                .any(|prefix| name.starts_with(prefix)) =>
            {
                let order = name.split_once('m')?.1.trim_end_matches('x');
                return Some((
                    is_write,
                    list(self.general_operand(parsed.operands.first()?)?, parsed, order),
                ));
            }
            "vldr" | "vstr" => register_size(first_register),
            _ if name.starts_with("vld") || name.starts_with("vst") => structure_size(parsed)?,
            "tbb" | "swpb" => 1,
            "tbh" => 2,
            "swp" => 4,
            _ => match name
                .strip_prefix("ldr")
                .or(name.strip_prefix("str"))?
                .trim_end_matches('t')
                .bytes()
                .last()
            {
                Some(b'b') => 1,
                Some(b'h') => 2,
                Some(b'd') => 8,
                _ => 4,
            },
        };
        let (operand, memory) = parsed.operands.iter().find_map(|operand| match operand.op_type {
            ArmOperandType::Mem(memory) => Some((operand, memory)),
            _ => None,
        })?;
        let address = parsed.text.rsplit_once(", [").map_or(parsed.text.as_str(), |(_, address)| address);
        let is_post_indexed = address.contains("],");
        let index = self.general(memory.index()).filter(|_| !is_post_indexed).map(|register| Index {
            register,
            is_subtracted: address.contains('-'),
            shift: match operand.shift {
                ArmShift::Lsl(bits) => Shift::Left(bits as u8),
                ArmShift::Lsr(bits) => Shift::Right(bits as u8),
                ArmShift::Asr(bits) => Shift::SignedRight(bits as u8),
                ArmShift::Ror(bits) => Shift::Rotate(bits as u8),
                ArmShift::Rrx(_) => Shift::RotateThroughCarry,
                _ => Shift::Left(0),
            },
        });
        // Capstone gives a vector access's alignment as a displacement.
        let magnitude =
            if is_post_indexed || address.contains(':') { 0 } else { memory.disp().unsigned_abs() as i16 };
        let displacement = if address.contains('-') { -magnitude } else { magnitude };
        Some((is_write, Operand { base: self.general(memory.base())?, index, displacement, size }))
    }
}

fn listed_registers(text: &str) -> impl Iterator<Item = &str> {
    let list = text.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map_or("", |(list, _)| list);
    list.split(',').map(str::trim)
}

/// A load or store of a list of registers. `order` is `ia`, `ib`, `da` or `db`.
fn list(base: u8, parsed: &Parsed, order: &str) -> Operand {
    let size = listed_registers(&parsed.text).map(register_size).fold(0, u8::saturating_add);
    // The X forms leave room for one more word.
    let span = i16::from(size) + if parsed.name.ends_with('x') { 4 } else { 0 };
    let displacement = match order {
        "ib" => 4,
        "da" => 4 - span,
        "db" => -span,
        _ => 0,
    };
    Operand { base, index: None, displacement, size }
}

/// For `vld1` to `vst4`, which move whole registers, or one element for each of their N.
fn structure_size(parsed: &Parsed) -> Option<u8> {
    if !listed_registers(&parsed.text).next()?.ends_with(']') {
        return Some(8 * listed_registers(&parsed.text).count() as u8);
    }
    let bits: u8 = parsed.mnemonic.rsplit_once('.')?.1.parse().ok()?;
    Some(parsed.name.get(3..)?.parse::<u8>().ok()? * (bits / 8))
}

fn register_size(name: &str) -> u8 {
    if name.starts_with('d') { 8 } else { 4 }
}
