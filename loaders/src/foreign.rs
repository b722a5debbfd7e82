//! Tells the programs that icount runs from all other files, and names those.

use goblin::elf::header::{
    EI_CLASS, EI_DATA, ELFCLASS32, ELFCLASS64, ELFDATA2MSB, ELFMAG, EM_386, EM_AARCH64, EM_ARM, EM_LOONGARCH,
    EM_MIPS, EM_PPC, EM_PPC64, EM_RISCV, EM_S390, EM_X86_64, machine_to_str,
};
use recording::Isa;

use crate::error::Refusal;

const MACHINE_OFFSET: usize = 18;

/// The instruction set of the file that starts with `head`.
pub(crate) fn identify(head: &[u8]) -> Result<Isa, Refusal> {
    if !head.starts_with(ELFMAG) {
        return Err(Refusal::format(describe_other_format(head)));
    }
    let Some(&[first, second]) = head.get(MACHINE_OFFSET..MACHINE_OFFSET + 2) else {
        return Err(Refusal::format("the file is truncated"));
    };
    let kind = if head[EI_DATA] == ELFDATA2MSB {
        format!("a big-endian {}", machine_name(u16::from_be_bytes([first, second])))
    } else {
        match (u16::from_le_bytes([first, second]), head[EI_CLASS]) {
            (EM_X86_64, ELFCLASS64) => return Ok(Isa::X86_64),
            (EM_AARCH64, ELFCLASS64) => return Ok(Isa::Aarch64),
            (EM_ARM, ELFCLASS32) => return Ok(Isa::Arm),
            (EM_X86_64, ELFCLASS32) => "an x32".to_owned(),
            (EM_AARCH64, ELFCLASS32) => "an AArch64 ILP32".to_owned(),
            (EM_X86_64 | EM_AARCH64 | EM_ARM, _) => return Err(Refusal::format("its ELF header is damaged")),
            (machine, _) => format!("a {}", machine_name(machine)),
        }
    };
    Err(Refusal::format(format!("it is {kind} program; icount runs little-endian x86_64, AArch64 and ARMv7")))
}

fn machine_name(machine: u16) -> &'static str {
    match machine {
        EM_386 => "32-bit x86",
        EM_AARCH64 => "AArch64",
        EM_LOONGARCH => "LoongArch",
        EM_MIPS => "MIPS",
        EM_PPC | EM_PPC64 => "PowerPC",
        EM_RISCV => "RISC-V",
        EM_S390 => "s390",
        other => machine_to_str(other),
    }
}

fn describe_other_format(head: &[u8]) -> &'static str {
    match head {
        [] => "the file is empty",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xfe, 0xed, 0xfa, 0xce | 0xcf, ..] => {
            "it is a Mach-O (macOS or iOS) file; icount runs Linux ELF programs"
        }
        // Java shares this magic number, with a version of 45 or more where Mach-O counts architectures.
        [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, 0..45, ..] => {
            "it is a universal Mach-O (macOS or iOS) file; icount runs Linux ELF programs"
        }
        [0xca, 0xfe, 0xba, 0xbe, ..] => "it is a Java class; run java on it",
        [b'M', b'Z', ..] => "it is a PE (Windows) file; icount runs Linux ELF programs",
        [0xef, 0xbb, 0xbf, b'#', b'!', ..] => "a byte order mark hides its #! line",
        _ => "it is not an ELF program or a #! script",
    }
}
