//! What translation needs to know of an instruction.

use iced_x86::{Instruction, Mnemonic, Register};
use recording::Step;

use crate::GuestAddr;
use crate::native::assembler::{Condition, Reg};
use crate::x86::{DataAccess, Decoded};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Means the same wherever it lies.
    Plain,
    /// Has an operand relative to its own address. The number is that of its relocation.
    Relative(u16),
    /// A `lea` of a relative address into a register, or into its lower half.
    RelativeLea {
        to: Reg,
        is_narrow: bool,
    },
    /// Takes the full decoder to copy.
    Awkward,
    Jump,
    Call,
    Conditional(Condition),
    /// `jrcxz` or a `loop`, with the two bytes that go before its displacement.
    OnCount([u8; 2]),
    /// To the address in a register, or else in memory.
    IndirectJump(Option<Reg>),
    IndirectCall(Option<Reg>),
    Return,
    Repeat,
    Lanes,
    Syscall,
    Intercepted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub kind: Kind,
    pub step: Step,
    pub head_len: u8,
    displacement_len: u8,
    pub registers_read: u16,
    pub registers_written: u16,
    pub uses_x87: bool,
    pub is_vendor_specific: bool,
    /// Whether its last access is to where the stack pointer then points.
    pub pushes: bool,
    /// Whether it could change the code after it. No program pushes onto its own code.
    pub may_write_code: bool,
    /// Whether it cannot fault, and sets every status flag without reading any.
    pub replaces_flags: bool,
    pub has_accesses: bool,
    is_relative: bool,
}

/// Kept apart from the shape, since only the cache simulation needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Accesses {
    pub both: [Option<DataAccess>; 2],
    /// The one whose address lacks the displacement that the instruction holds.
    pub explicit: Option<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct ShapeId(pub(super) u32);

/// An instruction to translate.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub address: GuestAddr,
    /// Its own bytes and whatever follows them.
    pub bytes: [u8; 24],
    pub shape: ShapeId,
}

impl Op {
    fn signed(&self, at: u8, len: u8) -> u64 {
        let word = self.bytes[at.into()..].first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
        let unused_bits = 64 - 8 * u32::from(len);
        word.checked_shl(unused_bits).map_or(0, |word| (word >> unused_bits) as u64)
    }

    pub fn end(&self, shape: &Shape) -> GuestAddr {
        self.address + shape.step.size().into()
    }

    /// Of an instruction that has no displacement.
    pub fn immediate(&self, shape: &Shape) -> u64 {
        self.signed(shape.head_len, shape.step.size() - shape.head_len)
    }

    /// Of a direct branch.
    pub fn target(&self, shape: &Shape) -> GuestAddr {
        self.end(shape) + self.immediate(shape)
    }

    /// With the instruction's own address added if it is relative to that.
    #[inline]
    pub fn displacement(&self, shape: &Shape) -> u64 {
        let origin = if shape.is_relative { self.end(shape).0 } else { 0 };
        origin.wrapping_add(self.signed(shape.head_len, shape.displacement_len))
    }
}

impl Accesses {
    pub(super) fn new(decoded: &Decoded) -> Self {
        let (instruction, mut both) = (&decoded.instruction, decoded.accesses);
        // Of two accesses, the other is to the stack.
        let explicit = usize::from(both[1].is_some() && instruction.mnemonic() == Mnemonic::Pop);
        let access = both[explicit].as_mut().filter(|_| decoded.displacement_len != 0);
        let explicit = access.map(|DataAccess { address, .. }| {
            let rest = address.displacement.wrapping_sub(instruction.memory_displacement64());
            address.displacement = if address.narrow { rest as u32 as u64 } else { rest };
            explicit as u8
        });
        Self { both, explicit }
    }
}

impl Shape {
    pub(super) fn new(decoded: &Decoded, kind: Kind) -> Self {
        use Mnemonic::{Add, And, Cmp, Neg, Or, Sub, Test, Xor};
        let (instruction, accesses) = (&decoded.instruction, decoded.accesses);
        let is_arithmetic = matches!(instruction.mnemonic(), Add | And | Cmp | Neg | Or | Sub | Test | Xor);
        let (reads, writes) = match kind {
            Kind::Repeat | Kind::Lanes => (0, 0),
            _ => decoded.reads_and_writes(),
        };
        let is_conditional = matches!(kind, Kind::Conditional(_) | Kind::OnCount(_) | Kind::Repeat);
        let is_indirect = matches!(kind, Kind::IndirectJump(_) | Kind::IndirectCall(_));
        let pushes = matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Call);
        Self {
            kind,
            step: Step::new(decoded.len, reads, writes, is_conditional, is_indirect),
            head_len: decoded.head_len,
            displacement_len: decoded.displacement_len,
            registers_read: decoded.registers_read,
            registers_written: decoded.registers_written,
            uses_x87: decoded.uses_x87,
            is_vendor_specific: decoded.is_vendor_specific(),
            pushes,
            may_write_code: accesses[0].is_some() && !pushes && !is_load(instruction, &accesses),
            replaces_flags: is_arithmetic && accesses[0].is_none(),
            has_accesses: accesses[0].is_some(),
            is_relative: instruction.is_ip_rel_memory_operand(),
        }
    }
}

fn is_load(instruction: &Instruction, accesses: &[Option<DataAccess>; 2]) -> bool {
    let only_reads = matches!(accesses, [Some(DataAccess { is_write: false, .. }), None]);
    let mnemonic = instruction.mnemonic();
    let exchanges = matches!(mnemonic, Mnemonic::Xchg | Mnemonic::Cmpxchg | Mnemonic::Xadd);
    let compares = matches!(mnemonic, Mnemonic::Cmp | Mnemonic::Test);
    only_reads && (compares || (instruction.op0_register() != Register::None && !exchanges))
}
