//! Host memory of the engine's own, which generated code reads and writes behind Rust's back.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use super::assembler::HostAddr;
use crate::EngineError;

/// Zeroed pages that cost nothing until they are touched, and that a forked child does not inherit.
pub struct Pages {
    start: *mut c_void,
    len: usize,
}

fn failure(errno: rustix::io::Errno) -> EngineError {
    EngineError::Host { action: "map memory for translated code and its counters", source: errno.into() }
}

impl Pages {
    pub fn new(len: usize) -> Result<Self, EngineError> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the host picks an unused address.
        let start =
            unsafe { mm::mmap_anonymous(std::ptr::null_mut(), len, access, flags) }.map_err(failure)?;
        let pages = Self { start, len };
        pages.advise(0..len, Advice::LinuxDontFork).map_err(failure)?;
        Ok(pages)
    }

    pub fn address(&self) -> HostAddr {
        HostAddr(self.start as u64)
    }

    fn pointer(&self, range: &Range<usize>) -> *mut c_void {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.wrapping_byte_add(range.start)
    }

    fn advise(&self, range: Range<usize>, advice: Advice) -> rustix::io::Result<()> {
        // SAFETY: the range is ours, and advice that changes its contents comes only through `&mut self`.
        unsafe { mm::madvise(self.pointer(&range), range.len(), advice) }
    }

    fn protect(&mut self, range: Range<usize>, access: MprotectFlags) -> Result<(), EngineError> {
        // SAFETY: the range is ours, and nothing borrows it.
        unsafe { mm::mprotect(self.pointer(&range), range.len(), access) }.map_err(failure)
    }

    pub fn make_executable(&mut self, range: Range<usize>) -> Result<(), EngineError> {
        self.protect(range, MprotectFlags::READ | MprotectFlags::WRITE | MprotectFlags::EXEC)
    }

    /// Makes every access to `range` fault.
    pub fn guard(&mut self, range: Range<usize>) -> Result<(), EngineError> {
        self.protect(range, MprotectFlags::empty())
    }

    /// Says whether `range` is better off in huge pages.
    pub fn prefer_huge(&mut self, range: Range<usize>, huge: bool) {
        // Only speed and memory depend on it, and a host may have no huge pages at all.
        let _ = self.advise(range, if huge { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage });
    }

    /// Gives `range` back to the host, after which it reads as zeros.
    pub fn release(&mut self, range: Range<usize>) {
        if self.advise(range.clone(), Advice::LinuxDontNeed).is_err() {
            self.bytes(range).fill(0);
        }
    }

    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the range is ours, and generated code runs only while these pages are not borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(&range).cast(), range.len()) }
    }

    pub fn words(&mut self, offset: usize, count: usize) -> &mut [u64] {
        assert!(offset.is_multiple_of(8));
        // SAFETY: as for `bytes`; the start is aligned, and any bits are a valid `u64`.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(&(offset..offset + count * 8)).cast(), count) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and nothing borrows them. A failure would only leak them.
        let _ = unsafe { mm::munmap(self.start, self.len) };
    }
}
