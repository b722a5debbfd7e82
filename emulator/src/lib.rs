//! Guest memory and the engines that run and count guest code.
//!
//! An [`Engine`] runs one thread for a budget and says why it stopped. It knows no syscall, signal or
//! file: those belong to the kernel that drives it. Engines differ in speed alone.

mod address;
pub mod calls;
mod engine;
mod memory;
#[cfg(target_arch = "x86_64")]
mod native;
mod registers;
#[cfg(feature = "unicorn")]
mod unicorn;
mod x86;

pub use address::{GuestAddr, PAGE_SIZE};
pub use engine::{Access, Doubt, Engine, EngineConfig, EngineError, Fault, Stop, ThreadSlot, Tuning, Turn};
pub use memory::{
    BadAddress, CodeChange, Contents, GUEST_END, MapError, MapRequest, Memory, Protection, Region,
};
pub use registers::{Aarch64Registers, ArmRegisters, Registers, VectorState, X86Registers};
