//! The host's side of guest memory.
//!
//! Every range given here lies below `GUEST_END`, and is either the guest's by the map or claimed without
//! replacing anything. No Rust object lives there, and references into it borrow the `Memory`.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;

use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use super::{Contents, MapError, MapRequest, Protection};
use crate::{GuestAddr, PAGE_SIZE};

fn raw(range: &Range<GuestAddr>) -> (*mut c_void, usize) {
    (range.start.0 as *mut c_void, (range.end - range.start) as usize)
}

fn host_protection(protection: Protection) -> ProtFlags {
    if protection.contains(Protection::WRITE) {
        ProtFlags::READ | ProtFlags::WRITE
    } else if protection.is_empty() {
        ProtFlags::empty()
    } else {
        ProtFlags::READ
    }
}

fn failure(address: GuestAddr) -> impl Fn(Errno) -> MapError {
    move |errno| match errno {
        Errno::EXIST => MapError::Host { address, reason: "icount's own memory is in the way" },
        Errno::NOMEM => MapError::Host {
            address,
            reason: "the host is out of memory or of mappings (see `ulimit -v` and vm.max_map_count)",
        },
        errno => MapError::Refused(errno),
    }
}

pub fn map(request: &MapRequest, replace: bool) -> Result<(), MapError> {
    let (start, len) = raw(&(request.start..request.start + request.len));
    let protection = host_protection(request.protection);
    let flags = MapFlags::NORESERVE
        | if request.shared { MapFlags::SHARED } else { MapFlags::PRIVATE }
        | if replace { MapFlags::FIXED } else { MapFlags::FIXED_NOREPLACE };
    // SAFETY: the range is the guest's, as the module's comment says.
    let mapped = unsafe {
        match request.contents {
            Contents::Zeros => mm::mmap_anonymous(start, len, protection, flags),
            Contents::File { file, offset } => mm::mmap(start, len, protection, flags, file, offset),
        }
    };
    mapped.map(drop).map_err(failure(request.start))
}

pub fn reserve(range: &Range<GuestAddr>) -> Result<(), MapError> {
    map(&MapRequest::anonymous(range.start, range.end - range.start, Protection::empty()), false)
}

pub fn unmap(range: &Range<GuestAddr>) -> Result<(), MapError> {
    let (start, len) = raw(range);
    // SAFETY: the range is the guest's.
    unsafe { mm::munmap(start, len) }.map_err(failure(range.start))
}

pub fn protect(range: &Range<GuestAddr>, protection: Protection) -> Result<(), MapError> {
    if range.is_empty() {
        return Ok(());
    }
    let (start, len) = raw(range);
    let flags = MprotectFlags::from_bits_retain(host_protection(protection).bits());
    // SAFETY: the range is the guest's.
    unsafe { mm::mprotect(start, len, flags) }.map_err(failure(range.start))
}

pub fn discard(range: &Range<GuestAddr>) -> Result<(), MapError> {
    let (start, len) = raw(range);
    // SAFETY: the range is the guest's.
    unsafe { mm::madvise(start, len, Advice::LinuxDontNeed) }.map_err(failure(range.start))
}

/// The first address in `range` that lies beyond the end of its file. Linux tells from version 5.14 on.
pub fn end_of_file(range: &Range<GuestAddr>) -> Option<GuestAddr> {
    let is_beyond = |address: GuestAddr| {
        // SAFETY: the page is the guest's, and this advice only reads it in.
        unsafe {
            mm::madvise(address.page_start().0 as *mut c_void, 1, Advice::LinuxPopulateRead)
                == Err(Errno::FAULT)
        }
    };
    if !is_beyond(range.end - 1) {
        return None;
    }
    let mut pages = (range.start.page_start().0..range.end.0).step_by(PAGE_SIZE as usize).map(GuestAddr);
    pages.find(|&page| is_beyond(page)).map(|page| page.max(range.start))
}

pub fn grow(range: &Range<GuestAddr>, new_len: u64) -> Result<(), MapError> {
    let (start, len) = raw(range);
    // SAFETY: the range is the guest's, and without `MAYMOVE` it only grows over free addresses.
    let grown = unsafe { mm::mremap(start, len, new_len as usize, MremapFlags::empty()) };
    grown.map(drop).map_err(failure(range.start))
}

pub fn relocate(from: &Range<GuestAddr>, to: &Range<GuestAddr>) -> Result<(), MapError> {
    let ((old, old_len), (new, new_len)) = (raw(from), raw(to));
    // SAFETY: both ranges are the guest's.
    let moved = unsafe { mm::mremap_fixed(old, old_len, new_len, MremapFlags::MAYMOVE, new) };
    moved.map(drop).map_err(failure(to.start))
}
