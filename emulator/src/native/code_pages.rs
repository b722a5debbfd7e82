//! Finds fragments by the guest addresses that they were made from.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::records::FragmentId;
use crate::{GuestAddr, PAGE_SIZE};

#[derive(Default)]
pub struct CodePage {
    /// The traces that start here and are not dead, in the order of their offsets.
    traces: Vec<(u16, FragmentId)>,
    /// The paths that run through any of those.
    pub paths: Vec<FragmentId>,
    pub is_watched: bool,
}

impl CodePage {
    pub fn traces(&self) -> impl Iterator<Item = FragmentId> {
        self.traces.iter().map(|&(_, trace)| trace)
    }

    fn position(&self, address: GuestAddr) -> Result<usize, usize> {
        self.traces.binary_search_by_key(&((address.0 % PAGE_SIZE) as u16), |&(offset, _)| offset)
    }
}

#[derive(Default)]
pub struct CodePages(FxHashMap<u64, CodePage>);

impl CodePages {
    pub fn page(&mut self, address: GuestAddr) -> &mut CodePage {
        self.0.entry(address.0 / PAGE_SIZE).or_default()
    }

    pub fn trace_at(&self, address: GuestAddr) -> Option<FragmentId> {
        let page = self.0.get(&(address.0 / PAGE_SIZE))?;
        Some(page.traces[page.position(address).ok()?].1)
    }

    pub fn insert(&mut self, start: GuestAddr, trace: FragmentId) {
        let page = self.page(start);
        let (Ok(position) | Err(position)) = page.position(start);
        page.traces.insert(position, ((start.0 % PAGE_SIZE) as u16, trace));
    }

    pub fn remove(&mut self, start: GuestAddr) {
        let page = self.page(start);
        if let Ok(position) = page.position(start) {
            page.traces.remove(position);
        }
    }

    /// The known pages that overlap `range`, in no order.
    pub fn overlapping(&self, range: &Range<GuestAddr>) -> Vec<GuestAddr> {
        let numbers = range.start.0 / PAGE_SIZE..range.end.0.div_ceil(PAGE_SIZE);
        let address = |number: u64| GuestAddr(number * PAGE_SIZE);
        if numbers.end - numbers.start <= self.0.len() as u64 {
            numbers.filter(|number| self.0.contains_key(number)).map(address).collect()
        } else {
            self.0.keys().copied().filter(|number| numbers.contains(number)).map(address).collect()
        }
    }
}
