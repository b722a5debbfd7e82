//! What an AArch64 instruction costs.

use capstone::arch::arm64::{ArchMode, Arm64Extender, Arm64Operand, Arm64OperandType, Arm64Shift};
use capstone::prelude::*;

use crate::Fault;
use crate::unicorn::architecture::{Flow, Instruction, unpredictable};

/// The number of `sp` as a base, and of the zero register elsewhere.
pub const SP_OR_ZERO: u8 = 31;
/// The size of the block that `dc zva` clears, as `DCZID_EL0` says.
const ZEROED_BYTES: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Register(u8),
    /// The register's value, rounded down to a multiple of the size.
    Block(u8),
    Pc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Whole,
    Unsigned32,
    Signed32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub register: u8,
    pub width: Width,
    pub shift: u8,
}

/// The lowest address that an instruction accesses, and how many bytes follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub base: Base,
    pub index: Option<Index>,
    pub displacement: i32,
    pub size: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    pub word: u32,
    pub operand: Option<Operand>,
}

pub struct Decoder(Capstone);

impl Decoder {
    pub fn new() -> CsResult<Self> {
        Capstone::new().arm64().mode(ArchMode::Arm).detail(true).build().map(Self)
    }

    /// The answer does not depend on the instruction's address.
    pub fn decode(&self, word: u32) -> Instruction<Detail> {
        let mut instruction = Instruction::plain(4, Detail { word, operand: None });
        let decoded = self.0.disasm_count(&word.to_le_bytes(), 0, 1).ok();
        let Some(decoded) = decoded.as_ref().and_then(|decoded| decoded.first()) else {
            // Unicorn runs some unpredictable loads and stores, which would go uncounted.
            let is_refused = is_load_or_store(word);
            return Instruction { is_watched: is_refused, is_emulated: is_refused, ..instruction };
        };
        let (mnemonic, text) = (decoded.mnemonic().unwrap_or_default(), decoded.op_str().unwrap_or_default());
        (instruction.flow, instruction.is_conditional) = flow(mnemonic);
        let Some(is_write) = is_write(mnemonic, text) else { return instruction };
        instruction.detail.operand = self.0.insn_detail(decoded).ok().and_then(|detail| {
            let operands: Vec<_> = detail.arch_detail().arm64()?.operands().collect();
            self.operand(mnemonic, text, operands.iter())
        });
        if instruction.detail.operand.is_some() {
            (instruction.reads, instruction.writes) = if is_write { (0, 1) } else { (1, 0) };
        }
        instruction
    }

    /// The fault for a word that Unicorn does not run.
    pub fn refuse(&self, word: u32) -> Fault {
        let decoded = self.0.disasm_count(&word.to_le_bytes(), 0, 1).ok();
        let Some(decoded) = decoded.as_ref().and_then(|decoded| decoded.first()) else {
            return if is_load_or_store(word) { unpredictable(word) } else { Fault::Illegal };
        };
        let mnemonic = decoded.mnemonic().unwrap_or_default().to_owned();
        let instruction_set = match (word >> 31, word >> 25 & 0xf) {
            (_, 0b0010) => "SVE",
            (1, 0b0000) => "SME",
            _ if matches!(mnemonic.as_str(), "smstart" | "smstop") => "SME",
            // `udf`, and the instructions for exceptions and system registers, which no program may use.
            (_, 0b0000 | 0b1010 | 0b1011) => return Fault::Illegal,
            _ => "an extension of AArch64 that icount's CPU lacks",
        };
        Fault::Unsupported { mnemonic, instruction_set: instruction_set.to_owned() }
    }

    fn operand<'a>(
        &self,
        mnemonic: &str,
        text: &str,
        mut operands: impl DoubleEndedIterator<Item = &'a Arm64Operand>,
    ) -> Option<Operand> {
        if mnemonic == "dc" {
            let base = Base::Block(register_number(text.rsplit(' ').next()?));
            return Some(Operand { base, index: None, displacement: 0, size: ZEROED_BYTES });
        }
        let Some((registers, address)) = text.split_once(", [") else {
            let Arm64OperandType::Imm(offset) = operands.next_back()?.op_type else { return None };
            let size = size(mnemonic, text.split_once(',')?.0)?;
            return Some(Operand { base: Base::Pc, index: None, displacement: offset as i32, size });
        };
        let (operand, memory) = operands.find_map(|operand| match operand.op_type {
            Arm64OperandType::Mem(memory) => Some((operand, memory)),
            _ => None,
        })?;
        let number = |register| self.0.reg_name(register).map(|name| register_number(&name));
        let is_post_indexed = address.contains("],");
        let index = number(memory.index()).filter(|_| !is_post_indexed).map(|register| Index {
            register,
            width: match operand.ext {
                Arm64Extender::ARM64_EXT_UXTW => Width::Unsigned32,
                Arm64Extender::ARM64_EXT_SXTW => Width::Signed32,
                _ => Width::Whole,
            },
            shift: if let Arm64Shift::Lsl(bits) = operand.shift { bits as u8 } else { 0 },
        });
        Some(Operand {
            base: Base::Register(number(memory.base())?),
            index,
            displacement: if is_post_indexed { 0 } else { memory.disp() },
            size: size(mnemonic, registers)?,
        })
    }
}

fn is_load_or_store(word: u32) -> bool {
    word & 0x0a00_0000 == 0x0800_0000
}

/// The flow, and whether it is conditional.
fn flow(mnemonic: &str) -> (Flow, bool) {
    match mnemonic {
        "b" | "b.al" | "b.nv" => (Flow::Jump, false),
        "bl" => (Flow::Call, false),
        "cbz" | "cbnz" | "tbz" | "tbnz" => (Flow::Jump, true),
        "br" | "braa" | "braaz" | "brab" | "brabz" => (Flow::IndirectJump, false),
        "ret" | "retaa" | "retab" => (Flow::Return, false),
        _ if mnemonic.starts_with("b.") => (Flow::Jump, true),
        _ if mnemonic.starts_with("blr") => (Flow::IndirectCall, false),
        _ => (Flow::Next, false),
    }
}

/// `None` for an instruction that accesses nothing. An atomic read-modify-write is a read.
fn is_write(mnemonic: &str, text: &str) -> Option<bool> {
    const ATOMIC_OPERATIONS: [&str; 8] = ["add", "clr", "eor", "set", "smax", "smin", "umax", "umin"];
    match mnemonic.strip_prefix("st") {
        Some(rest) => Some(!ATOMIC_OPERATIONS.iter().any(|operation| rest.starts_with(operation))),
        None if ["ld", "cas", "swp"].iter().any(|prefix| mnemonic.starts_with(prefix)) => Some(false),
        None => (mnemonic == "dc" && text.starts_with("zva")).then_some(true),
    }
}

/// The bytes that are transferred to or from `registers`, the operands before the address.
fn size(mnemonic: &str, registers: &str) -> Option<u8> {
    if let Some((list, lane)) = registers.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        let arrangement = list.rsplit_once('.')?.1.trim();
        let (lanes, element) = arrangement.split_at(arrangement.len().checked_sub(1)?);
        let is_one_lane = !lane.is_empty() || mnemonic.ends_with('r');
        let lanes = if is_one_lane { 1 } else { lanes.parse().ok()? };
        return Some(list.split(',').count() as u8 * lanes * register_size(element)?);
    }
    let each = match mnemonic {
        "ldraa" | "ldrab" => 8,
        _ if mnemonic.ends_with('b') => 1,
        _ if mnemonic.ends_with('h') => 2,
        _ if mnemonic.ends_with("sw") => 4,
        _ => register_size(registers.rsplit(' ').next()?)?,
    };
    let is_pair =
        (mnemonic.ends_with('p') && mnemonic != "swp") || mnemonic == "ldpsw" || mnemonic.starts_with("casp");
    Some(if is_pair { 2 * each } else { each })
}

fn register_size(name: &str) -> Option<u8> {
    Some(match name.bytes().next()? {
        b'b' => 1,
        b'h' => 2,
        b's' | b'w' => 4,
        b'd' | b'x' | b'f' | b'l' => 8,
        b'q' => 16,
        _ => return None,
    })
}

fn register_number(name: &str) -> u8 {
    match name {
        "fp" => 29,
        "lr" => 30,
        _ => name.get(1..).and_then(|number| number.parse().ok()).unwrap_or(SP_OR_ZERO),
    }
}
