//! Tells an engine when code that it may have translated is no longer what it was.

use std::ops::Range;

use super::{MapError, Memory, Protection, host};
use crate::{GuestAddr, PAGE_SIZE};

/// Something that happened to executable memory since the engine last ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CodeChange {
    /// The bytes may have changed, or may no longer be executable.
    Suspect(Range<GuestAddr>),
    /// Whatever runs here from now on is other code, even if its bytes are the same.
    Replaced(Range<GuestAddr>),
}

impl Memory {
    /// Starts a new generation of the code in `range`: what it costs from now on is recorded apart.
    pub fn replace_code(&mut self, range: Range<GuestAddr>) {
        if !range.is_empty() {
            self.code_changes.push(CodeChange::Replaced(range));
        }
    }

    /// Starts a new generation of each page of code that the guest has written to since the last call.
    pub fn replace_written_code(&mut self) {
        for page in std::mem::take(&mut self.written_code) {
            self.replace_code(page..page + PAGE_SIZE);
        }
    }

    /// For a guest that says it has changed the code in `range`.
    pub fn suspect_code(&mut self, range: Range<GuestAddr>) {
        if !range.is_empty() {
            self.note_code_change(&range, CodeChange::Suspect);
        }
    }

    pub fn take_code_changes(&mut self) -> Vec<CodeChange> {
        std::mem::take(&mut self.code_changes)
    }

    /// Makes the guest's next write to `page` fault on the host, now or once the page becomes writable.
    pub fn watch(&mut self, page: GuestAddr) -> Result<(), MapError> {
        let Some((_, region)) = self.regions.get_key_value(&page) else { return Ok(()) };
        self.plain_data.take();
        if self.watched.insert(page) && region.protection.contains(Protection::WRITE) {
            host::protect(&(page..page + PAGE_SIZE), Protection::READ)?;
        }
        Ok(())
    }

    pub fn is_watched(&self, page: GuestAddr) -> bool {
        self.watched.contains(&page)
    }

    /// Lets the watched pages in `range` be written again, and reports their code as suspect.
    pub fn unwatch(&mut self, range: &Range<GuestAddr>) -> Result<(), MapError> {
        while let Some(&page) = self.watched.range(range.start.page_start()..range.end).next() {
            self.watched.remove(&page);
            let whole_page = page..page + PAGE_SIZE;
            if let Some(region) = self.regions.get(&page) {
                host::protect(&whole_page, region.protection)?;
            }
            self.written_code.insert(page);
            self.code_changes.push(CodeChange::Suspect(whole_page));
        }
        Ok(())
    }

    /// Applies new permissions on the host, where watched pages stay read-only.
    pub(super) fn protect_code_on_host(
        &self,
        range: &Range<GuestAddr>,
        new: Protection,
    ) -> Result<(), MapError> {
        if !new.contains(Protection::WRITE) {
            return host::protect(range, new);
        }
        let mut next = range.start;
        let mut watched = self.watched.range(range.clone()).copied().peekable();
        while let Some(start) = watched.next() {
            let mut end = start + PAGE_SIZE;
            while watched.next_if_eq(&end).is_some() {
                end += PAGE_SIZE;
            }
            host::protect(&(next..start), new)?;
            next = end;
        }
        host::protect(&(next..range.end), new)
    }

    pub(super) fn note_code_change(
        &mut self,
        range: &Range<GuestAddr>,
        change: fn(Range<GuestAddr>) -> CodeChange,
    ) {
        let is_code = |region: &super::Region| region.protection.contains(Protection::EXECUTE);
        if self.regions.overlapping(range).any(|(_, region)| is_code(region)) {
            self.code_changes.push(change(range.clone()));
        }
    }

    /// For pages whose host mapping has just been replaced or removed.
    pub(super) fn forget_code(&mut self, range: &Range<GuestAddr>) {
        self.note_code_change(range, CodeChange::Replaced);
        self.forget_watches(range);
    }

    pub(super) fn forget_watches(&mut self, range: &Range<GuestAddr>) {
        while let Some(&page) = self.watched.range(range.clone()).next() {
            self.watched.remove(&page);
        }
    }
}
