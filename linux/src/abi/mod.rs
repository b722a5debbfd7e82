//! What differs between the guests' architectures, beyond the size of a word. Each has a folder.

mod aarch64;
mod arm;
mod x86_64;

use emulator::{BadAddress, GuestAddr, MapError, Memory, Registers};
use recording::Isa;

use crate::fs::Status;
use crate::signals::{Action, SigInfo, SigSet};
use crate::syscalls::Syscall;

pub fn of(isa: Isa) -> &'static dyn Abi {
    match isa {
        Isa::X86_64 => &x86_64::X86_64,
        Isa::Aarch64 => &aarch64::Aarch64,
        Isa::Arm => &arm::Arm,
    }
}

pub trait Abi {
    /// As `uname -m` prints it.
    fn machine(&self) -> &'static str;

    /// Linux's name for a syscall number, by which it is found in the shared table.
    fn syscall_name(&self, number: u64) -> Option<&'static str>;

    /// The syscalls that only this ABI has, or has in another form than the shared table's.
    fn own_syscalls(&self) -> &'static [Syscall];

    /// Turns the guest's `O_*` flags into the kernel's, whose values are x86_64's.
    fn open_flags_from_guest(&self, flags: u32) -> u32 {
        flags
    }

    fn open_flags_to_guest(&self, flags: u32) -> u32 {
        flags
    }

    /// The widest `struct stat` that the ABI has.
    fn encode_stat(&self, status: &Status) -> Vec<u8>;

    /// Where the data lies in a `struct epoll_event`, which ends with it.
    fn epoll_data_offset(&self) -> u64;

    /// The end of a CPU's entry in `/proc/cpuinfo`, after its `processor` line.
    fn describe_cpu(&self, config: &emulator::EngineConfig, index: u32) -> String;

    /// Maps what Linux puts into every address space. After a `fork` it is there already.
    fn map_kernel_pages(&self, _memory: &mut Memory) -> Result<(), MapError> {
        Ok(())
    }

    /// Winds a thread back so that it makes the syscall again which it has just made.
    fn restart_syscall(&self, registers: &mut Registers, number: u64, first_argument: u64);

    /// Corrects a fault's signal where this architecture reports it in its own way.
    fn adjust_fault(&self, _info: &mut SigInfo) {}
}

/// Saves `registers` on the stack, and changes them to call the handler.
pub fn push_signal_frame(
    memory: &mut Memory,
    registers: &mut Registers,
    frame: &SignalFrame,
) -> Result<(), BadAddress> {
    match registers {
        Registers::X86_64(x86) => x86_64::signal_frame::push(memory, x86, frame),
        Registers::Aarch64(aarch64) => aarch64::signal_frame::push(memory, aarch64, frame),
        Registers::Arm(arm) => {
            arm::signal_frame::push(memory, arm, frame).map(|()| registers.jump(frame.action.handler))
        }
    }
}

/// Restores `registers` from the frame whose handler has returned to `rt_sigreturn`.
pub fn pop_signal_frame(memory: &Memory, registers: &mut Registers) -> Result<Resumed, BadAddress> {
    match registers {
        Registers::X86_64(x86) => x86_64::signal_frame::pop(memory, x86),
        Registers::Aarch64(aarch64) => aarch64::signal_frame::pop(memory, aarch64),
        Registers::Arm(arm) => arm::signal_frame::pop(memory, arm),
    }
}

/// All that goes into a signal frame, apart from the registers.
pub struct SignalFrame {
    pub info: SigInfo,
    pub action: Action,
    /// The mask to restore when the handler returns.
    pub mask: SigSet,
    /// The alternate stack, as the three words of a `stack_t`.
    pub stack: [u64; 3],
    /// The top of the alternate stack, if the handler switches to it.
    pub new_stack: Option<GuestAddr>,
}

/// What a signal frame restores, apart from the registers.
pub struct Resumed {
    pub mask: SigSet,
    pub stack: [u64; 3],
}
