//! The answers to `cpuid`: a Nehalem for x86-64-v2 and a Haswell for x86-64-v3, less what the level lacks.
//!
//! Fast string moves (ERMS) are left out on purpose. With them libc copies by `rep movsb`, which counts one
//! instruction for each byte and would drown the rest of a profile.

use recording::CpuModel;

use super::{Machine, xsave};

const LAST_BASIC_LEAF: u32 = 0xd;
const LAST_EXTENDED_LEAF: u32 = 0x8000_0008;
const LINE_SIZE: u32 = 64;

const fn bits(positions: &[u32]) -> u32 {
    let (mut mask, mut next) = (0, 0);
    while next < positions.len() {
        mask |= 1 << positions[next];
        next += 1;
    }
    mask
}

/// FPU, TSC, CX8, CMOV, CLFLUSH, MMX, FXSR, SSE, SSE2, and a valid count of logical CPUs.
const BASE_EDX: u32 = bits(&[0, 4, 8, 15, 19, 23, 24, 25, 26, 28]);
/// SSE3, SSSE3, CX16, SSE4.1, SSE4.2, POPCNT.
const V2_ECX: u32 = bits(&[0, 9, 13, 19, 20, 23]);
/// FMA, MOVBE, XSAVE, OSXSAVE, AVX, F16C, RDRAND.
const V3_ECX: u32 = V2_ECX | bits(&[12, 22, 26, 27, 28, 29, 30]);
/// BMI1, AVX2, BMI2.
const V3_LEAF7_EBX: u32 = bits(&[3, 5, 8]);
/// SYSCALL, NX, RDTSCP, long mode.
const EXTENDED_EDX: u32 = bits(&[11, 20, 27, 29]);
const LAHF: u32 = 1;
const LZCNT: u32 = 1 << 5;
const INVARIANT_TSC: u32 = 1 << 8;

/// Kind (data, instruction, unified), level, size and ways. These never follow the simulated caches, so
/// that the guest takes the same paths whatever is simulated.
const CACHES: [(u32, u32, u32, u32); 4] =
    [(1, 1, 32 << 10, 8), (2, 1, 32 << 10, 8), (3, 2, 256 << 10, 8), (3, 3, 8 << 20, 16)];

/// Returns eax, ebx, ecx and edx.
pub fn cpuid(machine: Machine, leaf: u32, subleaf: u32) -> [u32; 4] {
    let is_v3 = machine.model == CpuModel::X86_64V3;
    let cpu_ids = machine.cpus.next_power_of_two();
    let state_size = xsave::UPPER.end as u32;
    match (leaf, subleaf) {
        (0, _) => {
            let [ebx, edx, ecx, _] = text("GenuineIntel", 0);
            [LAST_BASIC_LEAF, ebx, ecx, edx]
        }
        (1, _) => {
            let (signature, features) = if is_v3 { (0x306c3, V3_ECX) } else { (0x106a5, V2_ECX) };
            [signature, cpu_ids.min(255) << 16 | (LINE_SIZE / 8) << 8, features, BASE_EDX]
        }
        // The one descriptor says to ask leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, _) => CACHES.get(subleaf as usize).map_or([0; 4], |&(kind, level, size, ways)| {
            let sharers = if level == 3 { cpu_ids.min(4096) - 1 } else { 0 };
            let eax = (cpu_ids.min(64) - 1) << 26 | sharers << 14 | 1 << 8 | level << 5 | kind;
            [eax, (ways - 1) << 22 | (LINE_SIZE - 1), size / ways / LINE_SIZE - 1, 0]
        }),
        (7, 0) if is_v3 => [0, V3_LEAF7_EBX, 0, 0],
        // One thread in each core, and all cores in one package.
        (0xb, 0) => [0, 1, 1 << 8, 0],
        (0xb, 1) => [cpu_ids.trailing_zeros(), machine.cpus, 2 << 8 | 1, 0],
        (0xb, _) => [0, 0, subleaf & 0xff, 0],
        (0xd, 0) if is_v3 => [xsave::ENABLED as u32, state_size, state_size, 0],
        (0xd, 2) if is_v3 => [xsave::UPPER.len() as u32, xsave::UPPER.start as u32, 0, 0],
        (0x8000_0000, _) => [LAST_EXTENDED_LEAF, 0, 0, 0],
        (0x8000_0001, _) => [0, 0, if is_v3 { LAHF | LZCNT } else { LAHF }, EXTENDED_EDX],
        (0x8000_0002..=0x8000_0004, _) => text(
            &format!("icount {} CPU @ 1.00GHz", machine.model.name()),
            (leaf - 0x8000_0002) as usize * 16,
        ),
        (0x8000_0006, _) => [0, 0, 256 << 16 | 6 << 12 | LINE_SIZE, 0],
        (0x8000_0007, _) => [0, 0, 0, INVARIANT_TSC],
        (0x8000_0008, _) => [48 << 8 | 46, 0, 0, 0],
        _ => [0; 4],
    }
}

fn text(text: &str, offset: usize) -> [u32; 4] {
    let byte = |at: usize| text.as_bytes().get(offset + at).copied().unwrap_or(0);
    std::array::from_fn(|word| u32::from_le_bytes(std::array::from_fn(|at| byte(word * 4 + at))))
}
