//! One guest address space. A guest address is the same address in the host process that owns it.
//!
//! The map here is the truth, and the host's mappings follow it. Guest pages are never executable on the
//! host, and writable code may be write-protected there while an engine holds translations of it.

mod access;
mod code;
mod host;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use rangemap::{RangeMap, RangeSet};
use recording::{Backing, Mapping};
use rustix::io::Errno;

pub use access::BadAddress;
pub use code::CodeChange;

use crate::GuestAddr;

/// Guest memory lies below this, and everything of icount's own above it.
pub const GUEST_END: GuestAddr = GuestAddr(1 << 46);

bitflags::bitflags! {
    /// A page's permissions, with the values of Linux's `PROT_*`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Protection: u32 {
        const READ = 1;
        const WRITE = 2;
        const EXECUTE = 4;
    }
}

/// Consecutive pages of one mapping that have the same permissions.
#[derive(Clone, Debug)]
pub struct Region {
    pub protection: Protection,
    /// Whether the pages may differ from the file behind them.
    pub was_writable: bool,
    pub mapping: Rc<Mapping>,
}

impl Region {
    /// Whether a page before `end` may have no file behind it, so that touching it would raise `SIGBUS`. A
    /// file that is mapped privately is taken not to shrink.
    fn may_pass_end_of_file(&self, end: GuestAddr) -> bool {
        match &self.mapping.backing {
            Backing::Anonymous | Backing::Named(_) => false,
            Backing::File(file) if !self.mapping.shared => {
                self.mapping.offset + (end.0 - self.mapping.start) > GuestAddr(file.size).page_end().0
            }
            Backing::File(_) | Backing::Unlinked { .. } => true,
        }
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        (self.protection, self.was_writable, self.mapping.id)
            == (other.protection, other.was_writable, other.mapping.id)
    }
}

impl Eq for Region {}

/// What a new mapping holds at first.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    Zeros,
    File { file: BorrowedFd<'a>, offset: u64 },
}

/// A mapping to make. `start` and `len` are whole pages.
#[derive(Debug)]
pub struct MapRequest<'a> {
    pub start: GuestAddr,
    pub len: u64,
    pub protection: Protection,
    pub shared: bool,
    pub contents: Contents<'a>,
    pub backing: Backing,
}

impl MapRequest<'_> {
    pub fn anonymous(start: GuestAddr, len: u64, protection: Protection) -> Self {
        Self { start, len, protection, shared: false, contents: Contents::Zeros, backing: Backing::Anonymous }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum MapError {
    /// Linux would refuse the guest in the same way.
    #[error("{0}")]
    Refused(Errno),
    /// The host got in the way. This is icount's failure, and must not be passed off as the guest's.
    #[error("cannot map guest memory at {address}: {reason}")]
    Host { address: GuestAddr, reason: &'static str },
}

/// Cloning gives the map of a forked child. Dropping leaves the host's mappings: see [`Memory::clear`].
#[derive(Clone, Default)]
pub struct Memory {
    regions: RangeMap<GuestAddr, Region>,
    /// The union of `regions`, whose gaps are few even when the regions are many.
    occupied: RangeSet<GuestAddr>,
    next_mapping_id: u32,
    /// Pages whose next write an engine must hear of.
    watched: BTreeSet<GuestAddr>,
    /// Pages that were written while they were watched, until [`Memory::replace_written_code`].
    written_code: BTreeSet<GuestAddr>,
    code_changes: Vec<CodeChange>,
    /// The bounds of the region that a syscall last used, if it is writable and holds no code. Any change
    /// to `regions` or addition to `watched` forgets it.
    plain_data: Cell<(GuestAddr, GuestAddr)>,
    revocations: u64,
}

impl Memory {
    pub fn region_at(&self, address: GuestAddr) -> Option<(&Range<GuestAddr>, &Region)> {
        self.regions.get_key_value(&address)
    }

    /// The regions that overlap `range`, whole and in order.
    pub fn regions(&self, range: Range<GuestAddr>) -> impl Iterator<Item = (&Range<GuestAddr>, &Region)> {
        self.regions.overlapping(range)
    }

    /// Rises whenever a page loses a permission or its mapping. What an engine has learnt of the map holds
    /// until then.
    pub fn revocations(&self) -> u64 {
        self.revocations
    }

    pub fn is_free(&self, range: Range<GuestAddr>) -> bool {
        range.end <= GUEST_END && !self.occupied.overlaps(&range)
    }

    pub fn is_mapped(&self, range: Range<GuestAddr>) -> bool {
        range.is_empty() || self.occupied.get(&range.start).is_some_and(|run| run.end >= range.end)
    }

    /// The highest place inside `within` where `len` bytes are free.
    pub fn find_free(&self, len: u64, within: Range<GuestAddr>) -> Option<GuestAddr> {
        let mut top = within.end;
        for run in self.occupied.overlapping(&within).rev() {
            if top > run.end && top - run.end >= len {
                break;
            }
            top = run.start;
        }
        (top >= within.start && top - within.start >= len).then(|| top - len)
    }

    /// Makes a mapping, in place of whatever was there.
    pub fn map(&mut self, request: MapRequest) -> Result<(), MapError> {
        let range = page_range(request.start, request.len)?;
        self.claim(&range, || host::map(&request, false), || host::map(&request, true))?;
        let offset = match request.contents {
            Contents::Zeros => 0,
            Contents::File { offset, .. } => offset,
        };
        let mapping = self.new_mapping(&range, offset, request.shared, request.backing);
        let was_writable = request.protection.contains(Protection::WRITE);
        self.insert(range, Region { protection: request.protection, was_writable, mapping });
        Ok(())
    }

    pub fn unmap(&mut self, start: GuestAddr, len: u64) -> Result<(), MapError> {
        let range = page_range(start, len)?;
        for run in self.occupied.overlapping(&range) {
            host::unmap(&clip(run, &range))?;
        }
        self.remove(range);
        Ok(())
    }

    /// Unmaps everything, as `execve` does.
    pub fn clear(&mut self) -> Result<(), MapError> {
        self.occupied.iter().try_for_each(host::unmap)?;
        *self = Self::default();
        Ok(())
    }

    pub fn protect(&mut self, start: GuestAddr, len: u64, protection: Protection) -> Result<(), MapError> {
        let range = page_range(start, len)?;
        if !self.is_mapped(range.clone()) {
            return Err(MapError::Refused(Errno::NOMEM));
        }
        if protection.contains(Protection::EXECUTE) {
            self.protect_code_on_host(&range, protection)?;
        } else {
            host::protect(&range, protection)?;
            self.note_code_change(&range, CodeChange::Suspect);
            self.forget_watches(&range);
        }
        for (part, mut region) in self.parts(&range) {
            self.revocations += u64::from(!protection.contains(region.protection));
            region.protection = protection;
            region.was_writable |= protection.contains(Protection::WRITE);
            self.plain_data.take();
            self.regions.insert(part, region);
        }
        Ok(())
    }

    /// Moves `old_len` bytes to `to`, which may be `from`, and grows them to `new_len`, as `mremap` does.
    /// Whatever else lay at the destination is unmapped.
    pub fn remap(
        &mut self,
        from: GuestAddr,
        old_len: u64,
        to: GuestAddr,
        new_len: u64,
    ) -> Result<(), MapError> {
        let (old, new) = (page_range(from, old_len.min(new_len))?, page_range(to, new_len)?);
        let parts = self.parts(&old);
        let alike = parts.windows(2).all(|pair| pair[0].1.protection == pair[1].1.protection);
        let Some((_, mut region)) = parts.into_iter().next().filter(|_| alike && self.is_mapped(old.clone()))
        else {
            return Err(MapError::Refused(Errno::FAULT));
        };
        if old_len > new_len {
            self.unmap(old.end, old_len - new_len)?;
        }
        self.unwatch(&old)?;
        if to == from {
            if new_len > old_len {
                self.unmap(old.end, new.end - old.end)?;
                host::grow(&old, new_len)?;
            }
        } else {
            self.claim(&new, || host::reserve(&new), || Ok(()))?;
            host::relocate(&old, &new).inspect_err(|_| self.release_unused(&new))?;
        }
        let moved = Rc::clone(&region.mapping);
        let offset = moved.offset + (from.0 - moved.start);
        region.mapping = self.new_mapping(&new, offset, moved.shared, moved.backing.clone());
        self.remove(old);
        self.insert(new, region);
        Ok(())
    }

    /// Gives pages back, as `MADV_DONTNEED` does: private ones return to their first contents.
    pub fn discard(&mut self, start: GuestAddr, len: u64) -> Result<(), MapError> {
        let range = page_range(start, len)?;
        self.note_code_change(&range, CodeChange::Suspect);
        for run in self.occupied.overlapping(&range) {
            host::discard(&clip(run, &range))?;
        }
        if self.is_mapped(range) { Ok(()) } else { Err(MapError::Refused(Errno::NOMEM)) }
    }

    /// Takes `range` on the host with `fresh` if all of it is free. Otherwise makes sure that its gaps hold
    /// nothing of the host's before `replace` overwrites them.
    fn claim(
        &self,
        range: &Range<GuestAddr>,
        fresh: impl FnOnce() -> Result<(), MapError>,
        replace: impl FnOnce() -> Result<(), MapError>,
    ) -> Result<(), MapError> {
        if self.is_free(range.clone()) {
            return fresh();
        }
        self.occupied.gaps(range).try_for_each(|gap| host::reserve(&gap))?;
        replace().inspect_err(|_| self.release_unused(range))
    }

    fn release_unused(&self, range: &Range<GuestAddr>) {
        // This tidies up after a failure, which is the one to report.
        let _ = self.occupied.gaps(range).try_for_each(|gap| host::unmap(&gap));
    }

    fn new_mapping(
        &mut self,
        range: &Range<GuestAddr>,
        offset: u64,
        shared: bool,
        backing: Backing,
    ) -> Rc<Mapping> {
        let id = self.next_mapping_id;
        self.next_mapping_id = id.wrapping_add(1);
        Rc::new(Mapping { id, start: range.start.0, len: range.end - range.start, offset, shared, backing })
    }

    fn parts(&self, range: &Range<GuestAddr>) -> Vec<(Range<GuestAddr>, Region)> {
        self.regions.overlapping(range).map(|(part, region)| (clip(part, range), region.clone())).collect()
    }

    fn revoke(&mut self, range: &Range<GuestAddr>) {
        let was_accessible = self.regions.overlapping(range).any(|(_, region)| !region.protection.is_empty());
        self.revocations += u64::from(was_accessible);
        self.forget_code(range);
    }

    fn insert(&mut self, range: Range<GuestAddr>, region: Region) {
        self.revoke(&range);
        self.plain_data.take();
        self.regions.insert(range.clone(), region);
        self.occupied.insert(range);
    }

    fn remove(&mut self, range: Range<GuestAddr>) {
        self.revoke(&range);
        self.plain_data.take();
        self.regions.remove(range.clone());
        self.occupied.remove(range);
    }
}

fn page_range(start: GuestAddr, len: u64) -> Result<Range<GuestAddr>, MapError> {
    if len == 0 || !start.is_page_aligned() || !GuestAddr(len).is_page_aligned() {
        return Err(MapError::Refused(Errno::INVAL));
    }
    match start.0.checked_add(len) {
        Some(end) if end <= GUEST_END.0 => Ok(start..GuestAddr(end)),
        _ => Err(MapError::Refused(Errno::NOMEM)),
    }
}

fn clip(range: &Range<GuestAddr>, to: &Range<GuestAddr>) -> Range<GuestAddr> {
    range.start.max(to.start)..range.end.min(to.end)
}
