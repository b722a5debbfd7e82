//! The one layout of a guest's address space.

use std::ops::Range;

use emulator::{GUEST_END, GuestAddr, PAGE_SIZE};
use recording::Isa;

/// Hosts refuse mappings below their `vm.mmap_min_addr`, which is at most this by default.
const LOWEST: GuestAddr = GuestAddr(0x1_0000);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The guest may map nothing at or above this.
    pub end: GuestAddr,
    /// The first thread's stack ends here, and may reach down to the end of `mmap_area`.
    pub stack_top: GuestAddr,
    /// Where mappings without an address go, from the top down.
    pub mmap_area: Range<GuestAddr>,
    /// Where a position-independent program is loaded. Its heap follows it.
    pub(crate) program_base: GuestAddr,
}

impl Layout {
    pub fn of(isa: Isa) -> Self {
        match isa {
            Isa::X86_64 | Isa::Aarch64 => Self {
                end: GUEST_END,
                stack_top: GUEST_END - PAGE_SIZE,
                mmap_area: LOWEST..GuestAddr(0x3ff0_0000_0000),
                program_base: GuestAddr(0x2000_0000_0000),
            },
            Isa::Arm => Self {
                end: GuestAddr(0xbf00_0000),
                stack_top: GuestAddr(0xbf00_0000),
                mmap_area: LOWEST..GuestAddr(0xb700_0000),
                program_base: GuestAddr(0x40_0000),
            },
        }
    }

    /// The largest stack that leaves a gap above the mappings.
    pub fn largest_stack(&self) -> u64 {
        self.stack_top - self.mmap_area.end - (1 << 20)
    }
}
