//! Finds the code pages that are written so often that comparing bytes on entry is cheaper than a fault.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::{GuestAddr, PAGE_SIZE};

/// A page is busy after this many write faults within this many instructions.
const MOST_FAULTS: u32 = 32;
const WINDOW: u64 = 2_000_000;

#[derive(Default)]
pub struct BusyPages {
    busy: BTreeSet<GuestAddr>,
    /// For each page, when its window began and the faults since.
    recent_faults: BTreeMap<GuestAddr, (u64, u32)>,
}

impl BusyPages {
    pub fn contains(&self, page: GuestAddr) -> bool {
        self.busy.contains(&page)
    }

    /// A page that is written by its own code is busy at once: to run that code would protect it again.
    pub fn note_write(&mut self, page: GuestAddr, by_own_code: bool, now: u64) {
        let (since, faults) = self.recent_faults.entry(page).or_insert((now, 0));
        if now - *since > WINDOW {
            (*since, *faults) = (now, 0);
        }
        *faults += 1;
        if by_own_code || *faults >= MOST_FAULTS {
            self.busy.insert(page);
        }
    }

    /// Gives the pages that lie wholly in `range` a fresh start.
    pub fn forget(&mut self, range: &Range<GuestAddr>) {
        let is_inside = |page: &GuestAddr| *page + PAGE_SIZE <= range.end;
        while let Some(page) = self.recent_faults.range(range.clone()).map(|(page, _)| *page).find(is_inside)
        {
            self.recent_faults.remove(&page);
            self.busy.remove(&page);
        }
    }
}
