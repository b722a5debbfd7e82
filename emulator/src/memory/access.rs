//! Reads and writes guest memory on the kernel's behalf, checking every pointer against the map.
#![allow(unsafe_code)]

use super::{Memory, Protection, Region, host};
use crate::GuestAddr;

/// The guest passed a pointer that it may not use in this way: `EFAULT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad guest address {0}")]
pub struct BadAddress(pub GuestAddr);

impl Memory {
    /// How many of the `len` bytes at `start` have any of the permissions in `wanted`, without a break.
    pub fn accessible_len(&self, start: GuestAddr, len: usize, wanted: Protection) -> usize {
        let mut reached = 0;
        while reached < len as u64 {
            match self.regions.get_key_value(&(start + reached)) {
                Some((range, region)) if region.protection.intersects(wanted) => {
                    let touched = start + reached..start + (range.end - start).min(len as u64);
                    if let Some(end) = region
                        .may_pass_end_of_file(touched.end)
                        .then(|| host::end_of_file(&touched))
                        .flatten()
                    {
                        return (end - start) as usize;
                    }
                    reached = range.end - start;
                }
                _ => return reached as usize,
            }
        }
        len
    }

    fn check(&self, start: GuestAddr, len: usize, wanted: Protection) -> Result<(), BadAddress> {
        let accessible = self.accessible_len(start, len, wanted);
        if accessible == len { Ok(()) } else { Err(BadAddress(start + accessible as u64)) }
    }

    /// Whether the bytes are writable and hold no code, as nearly all that syscalls touch are.
    #[inline]
    fn is_plain_data(&self, start: GuestAddr, len: usize) -> bool {
        let holds =
            |(low, high): (GuestAddr, GuestAddr)| low <= start && start < high && high - start >= len as u64;
        holds(self.plain_data.get()) || holds(self.find_plain_data(start))
    }

    fn find_plain_data(&self, address: GuestAddr) -> (GuestAddr, GuestAddr) {
        if let Some((range, region)) = self.regions.get_key_value(&address)
            && region.protection == Protection::READ | Protection::WRITE
            && !region.may_pass_end_of_file(range.end)
            && self.watched.range(range.clone()).next().is_none()
        {
            self.plain_data.set((range.start, range.end));
        }
        self.plain_data.get()
    }

    #[inline]
    pub fn readable(&self, start: GuestAddr, len: usize) -> Result<&[u8], BadAddress> {
        if len == 0 {
            return Ok(&[]);
        }
        // As on real hardware, any permission allows reading.
        if !self.is_plain_data(start, len) {
            self.check(start, len, Protection::all())?;
        }
        // SAFETY: the map says that these bytes are mapped and readable on the host. No guest runs while
        // `self` is borrowed, and changing the map needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(start.0 as *const u8, len) })
    }

    /// Up to `len` executable bytes at `start`, with the region that they begin in and where that ends.
    pub fn code_at(&self, start: GuestAddr, len: usize) -> Option<(&[u8], &Region, GuestAddr)> {
        let (range, region) = self.regions.get_key_value(&start)?;
        let end = start + len as u64;
        let is_all_there = end <= range.end
            && region.protection.contains(Protection::EXECUTE)
            && !region.may_pass_end_of_file(end);
        let len = if is_all_there { len } else { self.accessible_len(start, len, Protection::EXECUTE) };
        // SAFETY: as for `readable`.
        (len > 0)
            .then(|| (unsafe { std::slice::from_raw_parts(start.0 as *const u8, len) }, region, range.end))
    }

    #[inline]
    pub fn writable(&mut self, start: GuestAddr, len: usize) -> Result<&mut [u8], BadAddress> {
        if len == 0 {
            return Ok(&mut []);
        }
        if !self.is_plain_data(start, len) {
            self.check(start, len, Protection::WRITE)?;
            let range = start..start + len as u64;
            self.unwatch(&range).map_err(|_| BadAddress(start))?;
            self.note_code_change(&range, super::CodeChange::Suspect);
        }
        // SAFETY: the map says that these bytes are mapped and writable, and none is watched any more. No
        // guest runs and nothing else borrows guest memory while `self` is borrowed mutably.
        Ok(unsafe { std::slice::from_raw_parts_mut(start.0 as *mut u8, len) })
    }

    pub fn read<const N: usize>(&self, start: GuestAddr) -> Result<[u8; N], BadAddress> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.readable(start, N)?);
        Ok(bytes)
    }

    #[inline]
    pub fn write(&mut self, start: GuestAddr, bytes: &[u8]) -> Result<(), BadAddress> {
        self.writable(start, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    /// The bytes before the next NUL, or `None` if there is none within `limit` bytes.
    pub fn c_string(&self, start: GuestAddr, limit: usize) -> Result<Option<&[u8]>, BadAddress> {
        let bytes = self.readable(start, self.accessible_len(start, limit, Protection::all()))?;
        match bytes.iter().position(|&byte| byte == 0) {
            Some(len) => Ok(Some(&bytes[..len])),
            None if bytes.len() == limit => Ok(None),
            None => Err(BadAddress(start + bytes.len() as u64)),
        }
    }
}
