//! Answers Unicorn's TLB from the guest's map.

use std::collections::BTreeSet;
use std::ops::Range;

use recording::Backing;

use super::machine::{Cpu, is_backed};
use crate::{Access, GuestAddr, Memory, PAGE_SIZE, Protection, Region};

/// The TLB starts small and grows only when it is flushed while nearly full.
const FILLS_BETWEEN_FLUSHES: u32 = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Forbidden,
    BeyondFile,
}

#[derive(Default)]
pub struct Pages {
    /// The pages that Unicorn may have translated.
    code: BTreeSet<GuestAddr>,
    fills: u32,
    revocations: u64,
    /// The TLB holds an entry that any syscall may outdate.
    is_fragile: bool,
}

impl Pages {
    /// What Unicorn may do with `page` until the next flush.
    pub fn grant(
        &mut self,
        cpu: Cpu,
        memory: &Memory,
        page: GuestAddr,
        access: Access,
    ) -> Result<Protection, Refusal> {
        self.fills += 1;
        if self.fills > FILLS_BETWEEN_FLUSHES {
            self.flush(cpu);
        }
        let (_, region) = memory.region_at(page).ok_or(Refusal::Forbidden)?;
        let needed = match access {
            Access::Read => Protection::all(),
            Access::Write => Protection::WRITE,
            Access::Execute => Protection::EXECUTE,
        };
        if !region.protection.intersects(needed) {
            return Err(Refusal::Forbidden);
        }
        if may_lack_backing(region, page) {
            self.is_fragile = true;
            if !is_backed(page) {
                return Err(Refusal::BeyondFile);
            }
        }
        if access == Access::Execute {
            self.code.insert(page);
        }
        // Unicorn checks every store to an executable page for translations to drop.
        let mut granted = region.protection | Protection::READ;
        if granted.contains(Protection::EXECUTE) && !self.code.contains(&page) {
            granted.remove(Protection::EXECUTE);
        }
        Ok(granted)
    }

    /// For an entry that does not come from the map.
    pub fn flush_soon(&mut self) {
        self.is_fragile = true;
    }

    /// Flushes the TLB if the kernel may have outdated it.
    pub fn catch_up(&mut self, cpu: Cpu, memory: &Memory) {
        if std::mem::replace(&mut self.revocations, memory.revocations()) != self.revocations
            || self.is_fragile
        {
            self.flush(cpu);
        }
    }

    /// The parts of `range` that may hold translations. Whole pages hold none once those are dropped.
    pub fn take_code(&mut self, range: &Range<GuestAddr>) -> Vec<Range<GuestAddr>> {
        let pages = self.code.range(range.start.page_start()..range.end);
        let parts: Vec<_> =
            pages.map(|&page| page.max(range.start)..(page + PAGE_SIZE).min(range.end)).collect();
        for whole in parts.iter().filter(|part| part.end - part.start == PAGE_SIZE) {
            self.code.remove(&whole.start);
            self.is_fragile = true;
        }
        parts
    }

    fn flush(&mut self, cpu: Cpu) {
        cpu.flush_tlb();
        (self.fills, self.is_fragile) = (0, false);
    }
}

fn may_lack_backing(region: &Region, page: GuestAddr) -> bool {
    let mapping = &region.mapping;
    match &mapping.backing {
        Backing::Anonymous | Backing::Named(_) => false,
        Backing::Unlinked { .. } => true,
        Backing::File(file) => mapping.shared || mapping.offset + (page.0 - mapping.start) >= file.size,
    }
}
