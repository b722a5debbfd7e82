//! The ARMv7 EABI, and what AArch64 shares with it.

mod helpers;
pub(super) mod signal_frame;
mod syscalls;

use emulator::{ArmRegisters, EngineConfig, GuestAddr, MapError, MapRequest, Memory};
use emulator::{PAGE_SIZE, Protection, Registers};
use recording::{Backing, Isa};

use super::Abi;
use crate::fs::{BLOCK_BYTES, Status};
use crate::syscalls::Syscall;
use crate::task::Record;

/// The values of `O_DIRECTORY`, `O_NOFOLLOW`, `O_DIRECT` and `O_LARGEFILE`, on ARM and on x86_64.
const MOVED_FLAGS: [(u32, u32); 4] =
    [(0o40000, 0o200000), (0o100000, 0o400000), (0o200000, 0o40000), (0o400000, 0o100000)];

pub struct Arm;

impl Abi for Arm {
    fn machine(&self) -> &'static str {
        "armv7l"
    }

    fn syscall_name(&self, number: u64) -> Option<&'static str> {
        syscalls::name(number)
    }

    fn own_syscalls(&self) -> &'static [Syscall] {
        syscalls::OWN
    }

    fn open_flags_from_guest(&self, flags: u32) -> u32 {
        open_flags_from_arm(flags)
    }

    fn open_flags_to_guest(&self, flags: u32) -> u32 {
        open_flags_to_arm(flags)
    }

    /// A `stat64`.
    fn encode_stat(&self, status: &Status) -> Vec<u8> {
        let times = [status.accessed, status.modified, status.changed];
        Record::new(4)
            .u64(status.device)
            .words([0, status.inode])
            .words([status.mode, status.links, status.owner, status.group].map(u64::from))
            .u64(status.special_device)
            .u32(0)
            .u64(status.size)
            .u32(BLOCK_BYTES)
            .u64(status.sectors())
            .words(times.into_iter().flat_map(|time| [time.seconds as u64, time.nanos.into()]))
            .u64(status.inode)
            .bytes
    }

    fn epoll_data_offset(&self) -> u64 {
        8
    }

    fn describe_cpu(&self, _: &EngineConfig, _: u32) -> String {
        format!("model name\t: ARMv7 Processor rev 0 (v7l)\n{}", describe_arm_cpu(Isa::Arm))
    }

    fn map_kernel_pages(&self, memory: &mut Memory) -> Result<(), MapError> {
        map_code_page(memory, "[vectors]", helpers::PAGE, &helpers::page())
    }

    fn restart_syscall(&self, registers: &mut Registers, _number: u64, first_argument: u64) {
        let Registers::Arm(registers) = registers else { return };
        let instruction_bytes = if registers.cpsr & ArmRegisters::THUMB == 0 { 4 } else { 2 };
        registers.r[15] = registers.r[15].wrapping_sub(instruction_bytes);
        registers.r[0] = first_argument as u32;
    }
}

fn move_flags(flags: u32, moves: [(u32, u32); 4]) -> u32 {
    let others = moves.iter().fold(flags, |others, (from, _)| others & !from);
    moves.iter().filter(|(from, _)| flags & from != 0).fold(others, |moved, (_, to)| moved | to)
}

pub fn open_flags_from_arm(flags: u32) -> u32 {
    move_flags(flags, MOVED_FLAGS)
}

pub fn open_flags_to_arm(flags: u32) -> u32 {
    move_flags(flags, MOVED_FLAGS.map(|(arm, x86)| (x86, arm)))
}

/// A CPU of no vendor, so that programs tune for none.
pub fn describe_arm_cpu(isa: Isa) -> String {
    let features: Vec<_> = loaders::arm_features(isa).iter().map(|(name, _)| *name).collect();
    let (features, architecture) = (features.join(" "), if isa == Isa::Arm { 7 } else { 8 });
    format!(
        "BogoMIPS\t: 2000.00\nFeatures\t: {features}\nCPU implementer\t: 0x00\nCPU architecture: {architecture}\n\
         CPU variant\t: 0x0\nCPU part\t: 0x051\nCPU revision\t: 0\n"
    )
}

/// Maps a page that starts with these instructions.
pub fn map_code_page(memory: &mut Memory, name: &str, page: GuestAddr, code: &[u32]) -> Result<(), MapError> {
    if memory.is_mapped(page..page + PAGE_SIZE) {
        return Ok(());
    }
    let request = MapRequest::anonymous(page, PAGE_SIZE, Protection::WRITE);
    memory.map(MapRequest { backing: Backing::Named(name.to_owned()), ..request })?;
    let bytes: Vec<u8> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
    memory.write(page, &bytes).map_err(|_| MapError::Refused(rustix::io::Errno::FAULT))?;
    memory.protect(page, PAGE_SIZE, Protection::READ | Protection::EXECUTE)
}
