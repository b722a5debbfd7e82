//! The data accesses that an instruction is charged for.

use iced_x86::{CodeSize, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register, UsedMemory};

use crate::{GuestAddr, X86Registers};

/// The size of an `xsave` area with x87, SSE and AVX state. Only its first line is ever simulated.
const XSAVE_BYTES: u32 = 832;

/// An effective address, in terms of the registers before the instruction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// `FS`, `GS` or `None`.
    pub segment: Register,
    pub base: Register,
    /// A general register, `AL` for `xlat`, or a vector register for a gather.
    pub index: Register,
    pub scale: u8,
    /// Includes the instruction's own address when the operand is relative to it.
    pub displacement: u64,
    /// Whether the sum is cut to 32 bits before the segment's base is added.
    pub narrow: bool,
}

/// One read or one write. A read-modify-write is one read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataAccess {
    pub is_write: bool,
    pub address: Address,
    /// In bytes; of one lane, where there are lanes.
    pub size: u32,
    /// For `bt [m],r` and its kin: the signed bit number that selects the byte accessed.
    pub bit_offset: Register,
}

/// How a gather or masked move splits into one access for each lane whose mask has its top bit set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lanes {
    pub mask: Register,
    pub count: u32,
    /// The size of each index of a gather. Without one, the lanes are consecutive in memory.
    pub index_size: Option<u32>,
}

impl Address {
    fn of(used: &UsedMemory) -> Self {
        let has_base = matches!(used.segment(), Register::FS | Register::GS);
        Self {
            segment: if has_base { used.segment() } else { Register::None },
            base: used.base(),
            index: used.index(),
            scale: used.scale() as u8,
            displacement: used.displacement(),
            narrow: used.address_size() == CodeSize::Code32,
        }
    }

    /// The address of an instruction's explicit memory operand, if that lies behind `gs`. Some of them, such
    /// as that of `clflush`, can fault without being charged for.
    pub fn behind_gs(instruction: &Instruction) -> Option<Self> {
        let is_used = instruction.segment_prefix() == Register::GS
            && instruction.mnemonic() != Mnemonic::Lea
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        is_used.then(|| {
            let is_relative = instruction.is_ip_rel_memory_operand();
            let (base, index) = (instruction.memory_base(), instruction.memory_index());
            Self {
                segment: Register::GS,
                base: if is_relative { Register::None } else { base },
                index,
                scale: instruction.memory_index_scale() as u8,
                displacement: instruction.memory_displacement64(),
                narrow: base.is_gpr32() || index.is_gpr32(),
            }
        })
    }

    /// Not for gathers, whose index is a vector.
    pub fn evaluate(&self, registers: &X86Registers) -> GuestAddr {
        let value = |register: Register| match register {
            Register::None => 0,
            Register::AL => registers.general[X86Registers::RAX] & 0xff,
            Register::FS => registers.fs_base,
            Register::GS => registers.gs_base,
            general => registers.general[general.full_register().number()],
        };
        let scaled = value(self.index).wrapping_mul(self.scale.into());
        let offset = value(self.base).wrapping_add(scaled).wrapping_add(self.displacement);
        GuestAddr(value(self.segment)) + if self.narrow { offset & 0xffff_ffff } else { offset }
    }
}

impl DataAccess {
    /// Where it begins. Not for gathers.
    pub fn evaluate(&self, registers: &X86Registers) -> GuestAddr {
        let byte_offset = match self.bit_offset {
            Register::None => 0,
            bit => {
                let unused_bits = 64 - 8 * bit.size();
                (registers.general[bit.full_register().number()] << unused_bits) as i64 >> (unused_bits + 3)
            }
        };
        self.address.evaluate(registers) + byte_offset as u64
    }
}

/// The accesses in the order they are simulated, and their lanes if they have any.
pub(super) fn accesses(
    instruction: &Instruction,
    info: &InstructionInfo,
) -> ([Option<DataAccess>; 2], Option<Lanes>) {
    use Mnemonic::{
        Bt, Btc, Btr, Bts, Cldemote, Clflush, Clflushopt, Clwb, Enter, Movsb, Movsd, Movsq, Movsw, Xrstor,
        Xrstor64, Xsave, Xsave64, Xsavec, Xsavec64, Xsaveopt, Xsaveopt64,
    };
    let mnemonic = instruction.mnemonic();
    let mut used =
        info.used_memory().iter().filter(|used| used.access() != OpAccess::NoMemAccess).map(access);
    let (Some(mut first), second) = (used.next(), used.next()) else { return ([None; 2], None) };
    let mut lanes = None;
    let accesses = match mnemonic {
        Clflush | Clflushopt | Clwb | Cldemote => [None; 2],
        // Only the frame pointer's push counts, whatever the nesting level.
        Enter => [Some(first), None],
        Xsave | Xsave64 | Xsavec | Xsavec64 | Xsaveopt | Xsaveopt64 | Xrstor | Xrstor64 => [
            Some(DataAccess { is_write: !matches!(mnemonic, Xrstor | Xrstor64), size: XSAVE_BYTES, ..first }),
            None,
        ],
        Bt | Btc | Btr | Bts if instruction.op1_kind() == OpKind::Register => {
            [Some(DataAccess { size: 1, bit_offset: instruction.op1_register(), ..first }), None]
        }
        _ if instruction.is_string_instruction() => {
            // A repeated string instruction has no size of its own, so take that of an element.
            let sized =
                |access: DataAccess| DataAccess { size: instruction.memory_size().size() as u32, ..access };
            let mut both = [Some(sized(first)), second.map(sized)];
            let is_destination = |access: &DataAccess| access.address.base.full_register() == Register::RDI;
            if second.is_some() && is_destination(&first) == matches!(mnemonic, Movsb | Movsw | Movsd | Movsq)
            {
                both.reverse();
            }
            both
        }
        _ => {
            if let Some((found, size)) = lanes_of(instruction) {
                (lanes, first.size) = (Some(found), size);
            }
            if first.is_write && second.is_some() { [second, Some(first)] } else { [Some(first), second] }
        }
    };
    (accesses, lanes)
}

fn access(used: &UsedMemory) -> DataAccess {
    DataAccess {
        is_write: matches!(used.access(), OpAccess::Write | OpAccess::CondWrite),
        address: Address::of(used),
        size: used.memory_size().size().max(1) as u32,
        bit_offset: Register::None,
    }
}

/// The lanes and the size of each.
fn lanes_of(instruction: &Instruction) -> Option<(Lanes, u32)> {
    let consecutive = |mask: Register, size: u32| {
        Some((Lanes { mask, count: mask.size() as u32 / size, index_size: None }, size))
    };
    match instruction.mnemonic() {
        Mnemonic::Vmaskmovps | Mnemonic::Vpmaskmovd => consecutive(instruction.op1_register(), 4),
        Mnemonic::Vmaskmovpd | Mnemonic::Vpmaskmovq => consecutive(instruction.op1_register(), 8),
        Mnemonic::Maskmovq | Mnemonic::Maskmovdqu | Mnemonic::Vmaskmovdqu => {
            consecutive(instruction.op2_register(), 1)
        }
        _ => {
            let index_size = if instruction.vsib()? { 8 } else { 4 };
            let (mask, size) = (instruction.op2_register(), instruction.memory_size().size() as u32);
            let count =
                (mask.size() as u32 / size).min(instruction.memory_index().size() as u32 / index_size);
            Some((Lanes { mask, count, index_size: Some(index_size) }, size))
        }
    }
}
