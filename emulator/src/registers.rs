//! A stopped thread's registers, as plain data that is the same for every engine.

use recording::Isa;

use crate::GuestAddr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registers {
    X86_64(Box<X86Registers>),
    Aarch64(Box<Aarch64Registers>),
    Arm(Box<ArmRegisters>),
}

impl Registers {
    /// The registers that Linux starts a program with. On ARM, an odd `entry` is Thumb code.
    pub fn at_entry(isa: Isa, entry: GuestAddr, stack: GuestAddr) -> Self {
        let mut registers = match isa {
            Isa::X86_64 => Self::X86_64(Box::new(X86Registers { rflags: 0x202, ..Default::default() })),
            Isa::Aarch64 => Self::Aarch64(Box::default()),
            Isa::Arm => {
                Self::Arm(Box::new(ArmRegisters { cpsr: ArmRegisters::USER_MODE, ..Default::default() }))
            }
        };
        registers.jump(entry);
        registers.set_stack_pointer(stack);
        registers
    }

    pub fn pc(&self) -> GuestAddr {
        GuestAddr(match self {
            Self::X86_64(x86) => x86.rip,
            Self::Aarch64(aarch64) => aarch64.pc,
            Self::Arm(arm) => arm.r[15].into(),
        })
    }

    /// Sets the PC as a branch to a function pointer would: on ARM its lowest bit selects Thumb.
    pub fn jump(&mut self, target: GuestAddr) {
        match self {
            Self::X86_64(x86) => x86.rip = target.0,
            Self::Aarch64(aarch64) => aarch64.pc = target.0,
            Self::Arm(arm) => {
                let thumb = if target.0 & 1 == 1 { ArmRegisters::THUMB } else { 0 };
                arm.cpsr = arm.cpsr & !(ArmRegisters::THUMB | ArmRegisters::IT_STATE) | thumb;
                arm.r[15] = target.0 as u32 & !1;
            }
        }
    }

    pub fn stack_pointer(&self) -> GuestAddr {
        GuestAddr(match self {
            Self::X86_64(x86) => x86.general[X86Registers::RSP],
            Self::Aarch64(aarch64) => aarch64.sp,
            Self::Arm(arm) => arm.r[13].into(),
        })
    }

    pub fn set_stack_pointer(&mut self, stack: GuestAddr) {
        match self {
            Self::X86_64(x86) => x86.general[X86Registers::RSP] = stack.0,
            Self::Aarch64(aarch64) => aarch64.sp = stack.0,
            Self::Arm(arm) => arm.r[13] = stack.0 as u32,
        }
    }

    pub fn set_thread_pointer(&mut self, tls: GuestAddr) {
        match self {
            Self::X86_64(x86) => x86.fs_base = tls.0,
            Self::Aarch64(aarch64) => aarch64.tpidr = tls.0,
            Self::Arm(arm) => arm.tls = tls.0 as u32,
        }
    }

    /// Sets the register that a syscall returns in.
    pub fn set_syscall_result(&mut self, value: u64) {
        match self {
            Self::X86_64(x86) => x86.general[X86Registers::RAX] = value,
            Self::Aarch64(aarch64) => aarch64.x[0] = value,
            Self::Arm(arm) => arm.r[0] = value as u32,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct X86Registers {
    /// In encoding order: the constants below, then r8 to r15.
    pub general: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    pub fs_base: u64,
    pub gs_base: u64,
    pub vector: VectorState,
}

impl X86Registers {
    pub const RAX: usize = 0;
    pub const RCX: usize = 1;
    pub const RDX: usize = 2;
    pub const RBX: usize = 3;
    pub const RSP: usize = 4;
    pub const RBP: usize = 5;
    pub const RSI: usize = 6;
    pub const RDI: usize = 7;

    /// The carry, parity, adjust, zero, sign and overflow flags.
    pub const STATUS_FLAGS: u64 = 0x8d5;

    /// The registers that a syscall takes its arguments from.
    pub(crate) const SYSCALL_ARGUMENTS: [usize; 6] = [Self::RDI, Self::RSI, Self::RDX, 10, 8, 9];

    /// `address` with its upper 16 bits made copies of bit 47.
    pub fn canonical(address: u64) -> u64 {
        ((address << 16) as i64 >> 16) as u64
    }

    /// Keeps the status and direction flags, and those for alignment checks and for detecting `cpuid`.
    pub(crate) fn loadable_flags(rflags: u64) -> u64 {
        rflags & (Self::STATUS_FLAGS | 0x24_0400) | 0x202
    }
}

/// The x87, SSE and AVX state. In a standard `xsave` area, a 64-byte header lies between the two parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct VectorState {
    /// As `fxsave64` writes it, with the last instruction's opcode and addresses zero.
    pub legacy: [u8; Self::LEGACY_BYTES],
    /// The upper halves of ymm0 to ymm15.
    pub upper: [u8; 256],
}

impl VectorState {
    pub const LEGACY_BYTES: usize = 512;
    pub const MXCSR_OFFSET: usize = 24;
    /// The `MXCSR` bits that exist. Engines ignore the others.
    pub const MXCSR_MASK: u32 = 0xffff;
    pub const XMM_OFFSET: usize = 160;

    /// Clears what a real `fxsave` takes from the host, and the `MXCSR` bits that do not exist.
    pub fn normalized(mut self) -> Self {
        self.legacy[5..Self::MXCSR_OFFSET].fill(0);
        self.legacy[Self::MXCSR_OFFSET + 2..][..2].fill(0);
        self.legacy[Self::MXCSR_OFFSET + 4..][..4].copy_from_slice(&Self::MXCSR_MASK.to_le_bytes());
        self.legacy[Self::XMM_OFFSET + 256..].fill(0);
        self
    }
}

impl Default for VectorState {
    fn default() -> Self {
        let mut legacy = [0; Self::LEGACY_BYTES];
        legacy[..2].copy_from_slice(&0x37f_u16.to_le_bytes());
        legacy[Self::MXCSR_OFFSET..][..4].copy_from_slice(&0x1f80_u32.to_le_bytes());
        legacy[Self::MXCSR_OFFSET + 4..][..4].copy_from_slice(&Self::MXCSR_MASK.to_le_bytes());
        Self { legacy, upper: [0; 256] }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aarch64Registers {
    pub x: [u64; 31],
    pub sp: u64,
    pub pc: u64,
    pub pstate: u64,
    pub tpidr: u64,
    pub v: [u128; 32],
    pub fpsr: u32,
    pub fpcr: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArmRegisters {
    pub r: [u32; 16],
    pub cpsr: u32,
    pub tls: u32,
    pub d: [u64; 32],
    pub fpscr: u32,
}

impl ArmRegisters {
    pub const USER_MODE: u32 = 0x10;
    pub const THUMB: u32 = 0x20;
    pub const IT_STATE: u32 = 0x0600_fc00;
}
