//! Host memory of the engine's own, which generated code reads and writes behind Rust's back.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use super::assembler::HostAddr;
use crate::{EngineError, PAGE_SIZE};

pub const HUGE_PAGE: usize = 2 << 20;
/// Less than this would waste most of one.
pub const WORTH_HUGE_PAGE: usize = 512 << 10;

/// Zeroed pages that cost nothing until they are touched, and that a forked child does not inherit.
pub struct Pages {
    start: *mut c_void,
    len: usize,
}

fn failure(errno: rustix::io::Errno) -> EngineError {
    EngineError::Host { action: "map memory for translated code and its counters", source: errno.into() }
}

/// How far ahead to populate memory that has been filled this far.
pub fn populating_step(filled: usize) -> usize {
    (filled / 8).next_power_of_two().clamp(PAGE_SIZE as usize, 128 << 10)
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

    /// The same contents in at least `len` bytes, perhaps at another address.
    pub fn grown(mut self, len: usize) -> Result<Self, EngineError> {
        if len > self.len {
            // SAFETY: the pages are ours, and nothing borrows them.
            self.start =
                unsafe { mm::mremap(self.start, self.len, len, MremapFlags::MAYMOVE) }.map_err(failure)?;
            self.len = len;
        }
        Ok(self)
    }

    /// Asks for the memory of `range` at once, which costs less than a fault for each page.
    pub fn populate(&mut self, range: Range<usize>) {
        // Only speed depends on it, and Linux has it only from 5.14 on.
        let _ = self
            .advise(range.start - range.start % PAGE_SIZE as usize..range.end, Advice::LinuxPopulateWrite);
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

    /// Moves the huge pages' worth of memory that `range` touches into huge pages.
    pub fn make_huge(&mut self, range: Range<usize>) {
        let misalignment = self.start as usize % HUGE_PAGE;
        let end = ((range.end + misalignment).next_multiple_of(HUGE_PAGE) - misalignment).min(self.len);
        let range = range.start - range.start % PAGE_SIZE as usize..end;
        // SAFETY: the range is ours, and its contents stay. Before Linux 6.1 this fails, which costs only speed.
        unsafe { libc::madvise(self.pointer(&range), range.len(), libc::MADV_COLLAPSE) };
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
