//! What host instructions work on.

/// An address in the host process, within reach of every instruction in the arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostAddr(pub u64);

impl HostAddr {
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// A general register, by its number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const RAX: Reg = Reg(0);
pub const RCX: Reg = Reg(1);
pub const RDX: Reg = Reg(2);
pub const RBX: Reg = Reg(3);
pub const RSP: Reg = Reg(4);
pub const RBP: Reg = Reg(5);
pub const RSI: Reg = Reg(6);
pub const RDI: Reg = Reg(7);
pub const R9: Reg = Reg(9);
pub const R10: Reg = Reg(10);
pub const R11: Reg = Reg(11);

impl Reg {
    pub fn bit(self) -> u16 {
        1 << self.0
    }

    /// The memory at this register plus `displacement`.
    pub fn at(self, displacement: i32) -> Mem {
        Mem { base: Some(self), displacement, ..Mem::default() }
    }

    /// The memory at this register plus `index`.
    pub fn plus(self, index: Reg) -> Mem {
        Mem { index: Some((index, 1)), ..self.at(0) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mem {
    pub base: Option<Reg>,
    /// With its scale.
    pub index: Option<(Reg, u8)>,
    pub displacement: i32,
    pub behind_gs: bool,
    pub narrow: bool,
}

impl Mem {
    pub fn scaled(index: Reg, scale: u8, displacement: i32) -> Self {
        Self { index: Some((index, scale)), displacement, ..Self::default() }
    }

    pub fn in_gs(self) -> Self {
        Self { behind_gs: true, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Reg(Reg),
    Mem(Mem),
    /// The memory at this address.
    Host(HostAddr),
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Self {
        Self::Reg(register)
    }
}

impl From<Mem> for Operand {
    fn from(memory: Mem) -> Self {
        Self::Mem(memory)
    }
}

impl From<HostAddr> for Operand {
    fn from(address: HostAddr) -> Self {
        Self::Host(address)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Byte,
    Word,
    Dword,
    Qword,
}

#[derive(Clone, Copy, Debug)]
pub enum Alu {
    Add = 0,
    And = 4,
    Cmp = 7,
}

/// A condition code, as in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const OVERFLOW: Self = Self(0);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const NOT_SIGN: Self = Self(9);

    pub fn inverted(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// The opcode map and implied prefix of a VEX instruction, and its opcode.
#[derive(Clone, Copy, Debug)]
pub struct Vex {
    pub(super) map: u8,
    pub(super) prefix: u8,
    pub(super) opcode: u8,
}

impl Vex {
    pub const STORE: Self = Self { map: 1, prefix: 0, opcode: 0x11 };
    pub const LOAD: Self = Self { map: 1, prefix: 0, opcode: 0x10 };
    pub const OR: Self = Self { map: 1, prefix: 0, opcode: 0x56 };
    pub const TEST: Self = Self { map: 2, prefix: 1, opcode: 0x17 };
    pub const INSERT_HALF: Self = Self { map: 3, prefix: 1, opcode: 0x18 };
    pub const EXTRACT_HALF: Self = Self { map: 3, prefix: 1, opcode: 0x19 };
    pub const SIGNS_OF_BYTES: Self = Self { map: 1, prefix: 1, opcode: 0xd7 };
    pub const SIGNS_OF_DWORDS: Self = Self { map: 1, prefix: 0, opcode: 0x50 };
    pub const SIGNS_OF_QWORDS: Self = Self { map: 1, prefix: 1, opcode: 0x50 };
}
