//! The AArch64 ABI.

pub(super) mod signal_frame;

use emulator::{EngineConfig, GuestAddr, MapError, Memory, Registers};
use loaders::Layout;
use recording::Isa;

use super::Abi;
use super::arm::{describe_arm_cpu, map_code_page, open_flags_from_arm, open_flags_to_arm};
use crate::fs::{BLOCK_BYTES, Status};
use crate::syscalls::Syscall;
use crate::task::Record;

const SYSCALL_INSTRUCTION_BYTES: u64 = 4;
/// `mov x8, #139; svc #0`. Unwinders know a signal frame by exactly these two.
const RETURN_FROM_SIGNAL: [u32; 2] = [0xd280_1168, 0xd400_0001];

pub struct Aarch64;

/// Where a handler returns to, unless it names a restorer. Linux keeps this code in the vDSO.
fn signal_return() -> GuestAddr {
    Layout::of(Isa::Aarch64).mmap_area.end
}

impl Abi for Aarch64 {
    fn machine(&self) -> &'static str {
        "aarch64"
    }

    fn syscall_name(&self, number: u64) -> Option<&'static str> {
        let name = ::syscalls::aarch64::Sysno::new(number as usize)?.name();
        Some(match name {
            "fstatat" => "newfstatat",
            "sync_file_range2" => "sync_file_range",
            _ => name,
        })
    }

    fn own_syscalls(&self) -> &'static [Syscall] {
        &[]
    }

    fn open_flags_from_guest(&self, flags: u32) -> u32 {
        open_flags_from_arm(flags)
    }

    fn open_flags_to_guest(&self, flags: u32) -> u32 {
        open_flags_to_arm(flags)
    }

    fn encode_stat(&self, status: &Status) -> Vec<u8> {
        let times = [status.accessed, status.modified, status.changed];
        Record::new(8)
            .words([status.device, status.inode])
            .u32(status.mode)
            .u32(status.links)
            .u32(status.owner)
            .u32(status.group)
            .words([status.special_device, 0, status.size, BLOCK_BYTES.into(), status.sectors()])
            .words(times.into_iter().flat_map(|time| [time.seconds as u64, time.nanos.into()]))
            .pad_to(128)
            .bytes
    }

    fn epoll_data_offset(&self) -> u64 {
        8
    }

    fn describe_cpu(&self, _: &EngineConfig, _: u32) -> String {
        describe_arm_cpu(Isa::Aarch64)
    }

    fn map_kernel_pages(&self, memory: &mut Memory) -> Result<(), MapError> {
        map_code_page(memory, "[sigpage]", signal_return(), &RETURN_FROM_SIGNAL)
    }

    fn restart_syscall(&self, registers: &mut Registers, _number: u64, first_argument: u64) {
        registers.jump(registers.pc() - SYSCALL_INSTRUCTION_BYTES);
        registers.set_syscall_result(first_argument);
    }
}
