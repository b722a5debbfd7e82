//! The x86_64 ABI.

pub(super) mod signal_frame;

use emulator::{EngineConfig, GuestAddr, Registers};
use recording::CpuModel;

use super::Abi;
use crate::errno::{EINVAL, EPERM, SysResult, require};
use crate::fs::{BLOCK_BYTES, Status};
use crate::signals::{SIGILL, SIGTRAP, SigInfo};
use crate::syscalls::{Syscall, clone, syscalls};
use crate::task::{Record, Task};

const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const ILL_ILLOPN: i32 = 2;

const V2_FLAGS: &str = "fpu tsc msr pae cx8 apic sep cmov clflush mmx fxsr sse sse2 ht syscall nx rdtscp lm \
    constant_tsc nonstop_tsc cpuid pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm";
const V3_FLAGS: &str = " fma movbe xsave avx f16c abm bmi1 avx2 bmi2";

pub struct X86_64;

static OWN_SYSCALLS: &[Syscall] = syscalls! {
    arch_prctl(Bits, Ptr) => arch_prctl;
    clone(Bits, Ptr, Ptr, Ptr, Ptr) => clone_with_tls_last;
};

impl Abi for X86_64 {
    fn machine(&self) -> &'static str {
        "x86_64"
    }

    fn syscall_name(&self, number: u64) -> Option<&'static str> {
        ::syscalls::x86_64::Sysno::new(number as usize).map(|syscall| syscall.name())
    }

    fn own_syscalls(&self) -> &'static [Syscall] {
        OWN_SYSCALLS
    }

    fn encode_stat(&self, status: &Status) -> Vec<u8> {
        let times = [status.accessed, status.modified, status.changed];
        Record::new(8)
            .words([status.device, status.inode, status.links.into()])
            .u32(status.mode)
            .u32(status.owner)
            .u32(status.group)
            .words([status.special_device, status.size, BLOCK_BYTES.into(), status.sectors()])
            .words(times.into_iter().flat_map(|time| [time.seconds as u64, time.nanos.into()]))
            .pad_to(144)
            .bytes
    }

    fn epoll_data_offset(&self) -> u64 {
        4
    }

    fn describe_cpu(&self, config: &EngineConfig, index: u32) -> String {
        let (model, cpus) = (config.cpu.name(), config.cpus);
        let more_flags = if config.cpu == CpuModel::X86_64V3 { V3_FLAGS } else { "" };
        format!(
            "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel name\t: icount {model}\ncpu MHz\t\t: 1000.000\n\
             cache size\t: 8192 KB\nphysical id\t: 0\nsiblings\t: {cpus}\ncore id\t\t: {index}\n\
             cpu cores\t: {cpus}\nfpu\t\t: yes\nflags\t\t: {V2_FLAGS}{more_flags}\nbogomips\t: 2000.00\n\
             clflush size\t: 64\ncache_alignment\t: 64\naddress sizes\t: 46 bits physical, 48 bits virtual\n"
        )
    }

    fn restart_syscall(&self, registers: &mut Registers, number: u64, _first_argument: u64) {
        registers.jump(registers.pc() - SYSCALL_INSTRUCTION_BYTES);
        registers.set_syscall_result(number);
    }

    fn adjust_fault(&self, info: &mut SigInfo) {
        match info.signal {
            SIGTRAP => *info = SigInfo::from_kernel(SIGTRAP),
            SIGILL => info.code = ILL_ILLOPN,
            _ => {}
        }
    }
}

fn clone_with_tls_last(
    task: &mut Task,
    flags: u32,
    stack: GuestAddr,
    parent_tid: GuestAddr,
    child_tid: GuestAddr,
    tls: GuestAddr,
) -> SysResult {
    clone(task, flags, stack, parent_tid, tls, child_tid)
}

fn arch_prctl(task: &mut Task, request: u32, address: GuestAddr) -> SysResult {
    const SET_GS: u32 = 0x1001;
    const SET_FS: u32 = 0x1002;
    const GET_FS: u32 = 0x1003;
    const GET_GS: u32 = 0x1004;
    let Registers::X86_64(mut registers) = task.registers() else { return Err(EINVAL) };
    let base = match request {
        GET_FS => return task.write_u64(address, registers.fs_base).map(|()| 0),
        GET_GS => return task.write_u64(address, registers.gs_base).map(|()| 0),
        SET_FS => &mut registers.fs_base,
        SET_GS => &mut registers.gs_base,
        _ => return Err(EINVAL),
    };
    require(address.0 < 1 << 47, EPERM)?;
    *base = address.0;
    task.set_registers(&Registers::X86_64(registers));
    Ok(0)
}
