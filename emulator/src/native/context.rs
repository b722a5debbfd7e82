//! The state that generated code and the engine share.

use super::assembler::Reg;
use crate::X86Registers;

/// What [`Context::borrowed`] holds in place of an exit's number when an indirect target has no door yet.
pub const LOOKUP_MISSED: u64 = u32::MAX as u64;
/// Enough for all the misses of one instruction: a gather's lanes and its fetch, on both levels.
pub const RECENT_MISSES: usize = 64;

/// Every field is made of integers, so all zeros is a valid context.
#[repr(C)]
pub struct Context {
    /// The running thread. While generated code runs, only the borrowed registers are up to date here.
    pub registers: X86Registers,
    /// The guest's status flags while the host's are in other use: `lahf` above the overflow flag.
    pub saved_flags: u64,
    /// The budget register's value while the guest's own r11 is in its place.
    pub budget: u64,
    /// The host's r9, r10 and r11 on entering and on leaving generated code.
    pub borrowed: [u64; 3],
    pub entry: u64,
    pub counters: u64,
    /// The rotated target that the indirect look-up did not find.
    pub missed_target: u64,
    /// Nonzero once any x87 or MMX instruction has been translated. Until then their state stays here.
    pub uses_x87: u64,
    pub host_stack: u64,
    pub host_fs: u64,
    pub host_mxcsr: u64,
    /// Guest registers that stand in for an address during one instruction.
    pub spills: [u64; 2],
    /// The count that a repeated string instruction began with, or the active lanes of a masked one.
    pub amount: u64,
    pub gather_indices: [u64; 4],
    pub branch_history: u64,
    pub d1_rows: u64,
    /// The guest's stack pointer while the cache simulator uses `simulator_stack`.
    pub guest_stack: u64,
    pub simulator_stack: [u64; 16],
    /// A ring of the miss counters last raised, each with the budget at the time, for a fault to take back.
    pub recent_misses: [[u64; 2]; RECENT_MISSES],
    pub misses_logged: u64,
    /// Zero unless calls are tracked.
    pub call_log_cursor: u64,
    pub signal: HostSignal,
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

    pub fn copy_flags_to_slot(&mut self) {
        let flags = self.registers.rflags;
        self.saved_flags = (flags & 0xff) << 8 | flags >> 11 & 1;
    }

    pub fn take_flags_from_slot(&mut self) {
        let status =
            (self.saved_flags >> 8 & 0xff | (self.saved_flags & 1) << 11) & X86Registers::STATUS_FLAGS;
        self.registers.rflags = self.registers.rflags & !X86Registers::STATUS_FLAGS | status;
    }
}
