//! What the auxiliary vector says about the CPU. It names no vDSO, because there is none.

use emulator::PAGE_SIZE;
use recording::Isa;

pub(crate) const AT_NULL: u64 = 0;
pub(crate) const AT_PHDR: u64 = 3;
pub(crate) const AT_PHENT: u64 = 4;
pub(crate) const AT_PHNUM: u64 = 5;
const AT_PAGESZ: u64 = 6;
pub(crate) const AT_BASE: u64 = 7;
pub(crate) const AT_FLAGS: u64 = 8;
pub(crate) const AT_ENTRY: u64 = 9;
pub(crate) const AT_UID: u64 = 11;
pub(crate) const AT_EUID: u64 = 12;
pub(crate) const AT_GID: u64 = 13;
pub(crate) const AT_EGID: u64 = 14;
pub(crate) const AT_PLATFORM: u64 = 15;
const AT_HWCAP: u64 = 16;
const AT_CLKTCK: u64 = 17;
pub(crate) const AT_SECURE: u64 = 23;
pub(crate) const AT_RANDOM: u64 = 25;
const AT_HWCAP2: u64 = 26;
pub(crate) const AT_EXECFN: u64 = 31;
const AT_MINSIGSTKSZ: u64 = 51;

/// `cpuid` leaf 1's `edx` on any x86_64 CPU.
const X86_HWCAP: u64 = 0x078b_fbff;

/// Each feature's name in `/proc/cpuinfo` and its bit in `AT_HWCAP`.
pub fn arm_features(isa: Isa) -> &'static [(&'static str, u32)] {
    match isa {
        Isa::X86_64 => &[],
        #[rustfmt::skip]
        Isa::Aarch64 => &[
            ("fp", 0), ("asimd", 1), ("aes", 3), ("pmull", 4), ("sha1", 5), ("sha2", 6), ("crc32", 7),
            ("atomics", 8), ("fphp", 9), ("asimdhp", 10), ("asimdrdm", 12), ("jscvt", 13), ("fcma", 14),
            ("lrcpc", 15), ("sha3", 17), ("sm3", 18), ("sm4", 19), ("asimddp", 20), ("sha512", 21),
            ("asimdfhm", 23), ("ilrcpc", 26), ("flagm", 27),
        ],
        #[rustfmt::skip]
        Isa::Arm => &[
            ("half", 1), ("thumb", 2), ("fastmult", 4), ("vfp", 6), ("edsp", 7), ("neon", 12), ("vfpv3", 13),
            ("tls", 15), ("vfpv4", 16), ("idiva", 17), ("idivt", 18), ("vfpd32", 19), ("lpae", 20),
        ],
    }
}

pub(crate) fn machine_entries(isa: Isa) -> [(u64, u64); 5] {
    let arm_hwcap = arm_features(isa).iter().map(|(_, bit)| 1 << bit).sum();
    let (hwcap, smallest_signal_stack) = match isa {
        Isa::X86_64 => (X86_HWCAP, 2048),
        Isa::Aarch64 => (arm_hwcap, 5120),
        Isa::Arm => (arm_hwcap, 2048),
    };
    [
        (AT_MINSIGSTKSZ, smallest_signal_stack),
        (AT_HWCAP, hwcap),
        (AT_HWCAP2, 0),
        (AT_PAGESZ, PAGE_SIZE),
        (AT_CLKTCK, 100),
    ]
}

pub(crate) fn platform(isa: Isa) -> &'static str {
    match isa {
        Isa::X86_64 => "x86_64",
        Isa::Aarch64 => "aarch64",
        Isa::Arm => "v7l",
    }
}
