//! The state that generated code and the engine share.

use cachesim::INDIRECT_ENTRIES;

use super::assembler::Reg;
use crate::X86Registers;

// What r10 holds on leaving generated code in place of an exit's number. The guest goes on at `target`.
pub const LOOKUP_MISSED: u64 = u32::MAX as u64;
pub const SPENT_AT_INDIRECT: u64 = LOOKUP_MISSED - 1;

/// How many calls a path may be inside of at once.
pub const MOST_OPEN_CALLS: usize = 3;

/// Every field is made of integers, so all zeros is a valid context.
#[repr(C)]
pub struct Context {
    /// The running thread. While generated code runs, only the borrowed registers are up to date here.
    pub registers: X86Registers,
    /// The host's r9, r10 and r11 on entering and on leaving generated code.
    pub borrowed: [u64; 3],
    /// The engine's value of r11 while the guest's own is in its place.
    pub parked: u64,
    /// The budget, where r11 is the log's cursor.
    pub budget: u64,
    /// The return table's index for each call that the running path is inside of.
    pub open_calls: [u32; MOST_OPEN_CALLS],
    /// Guest registers that stand in for an address during one instruction.
    pub spills: [u64; 2],
    /// The count that a repeated string instruction began with, or the active lanes of a masked one.
    pub amount: u64,
    pub entry: u64,
    pub counters: u64,
    pub target: u64,
    /// Nonzero once any x87 or MMX instruction has been translated. Until then their state stays here.
    pub uses_x87: u64,
    pub host_stack: u64,
    pub host_fs: u64,
    pub host_mxcsr: u64,
    pub signal: HostSignal,
    /// The simulated predictor of indirect branches.
    pub predicted_targets: [u64; INDIRECT_ENTRIES],
}

/// The signal that stopped generated code. `number` is zero if none did.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct HostSignal {
    pub number: i32,
    pub code: i32,
    pub address: u64,
    pub page_fault_code: u64,
    pub instruction: u64,
}

/// The host address of a field of the context.
macro_rules! field {
    ($layout:expr, $($field:ident).+) => {
        $layout.context.plus(std::mem::offset_of!($crate::native::context::Context, $($field).+))
    };
}
pub(super) use field;

impl Context {
    pub fn register(&mut self, register: Reg) -> &mut u64 {
        &mut self.registers.general[usize::from(register.0)]
    }

    /// The budget, or the log's cursor.
    pub fn r11(&mut self) -> &mut u64 {
        &mut self.borrowed[2]
    }
}

/// Minus the number of instructions that generated code may still run. Once they are spent its upper half is
/// zero, which `jecxz` can test without touching the flags.
#[derive(Clone, Copy, Debug)]
pub struct Budget(pub u64);

impl Budget {
    pub fn new(instructions: u32) -> Self {
        Self(u64::from(instructions).wrapping_neg())
    }
}
