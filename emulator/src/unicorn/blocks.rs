//! Finds the tally for a block that is about to run: in one cache line if it ran lately, else by its key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::architecture::Architecture;
use super::block::{Block, BlockKey};
use super::tallies::{Account, Tally, TallyId};
use crate::GuestAddr;

const SLOTS: usize = 1 << 16;

/// A block that ran lately. Its tally is short of `runs` until the slot is emptied.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Slot {
    start: u64,
    /// The account and the block's size. Zero in an empty slot.
    tag: u64,
    runs: u64,
    pub tally: TallyId,
    pub steps: u16,
    /// The offset of the first step to observe, or `u16::MAX`.
    pub first_watched: u16,
}

struct Known<Detail> {
    block: Rc<Block<Detail>>,
    tallies: Vec<TallyId>,
}

pub struct Blocks<A: Architecture> {
    slots: Box<[Slot; SLOTS]>,
    account: Account,
    account_tag: u64,
    known: FxHashMap<BlockKey, Known<A::Detail>>,
    /// The known blocks that have bytes in each page.
    by_page: BTreeMap<GuestAddr, Vec<BlockKey>>,
    pub tallies: Vec<Tally<A::Detail>>,
}

impl<A: Architecture> Blocks<A> {
    pub fn new() -> Self {
        let Ok(slots) = vec![Slot::default(); SLOTS].try_into() else { unreachable!("the length is right") };
        let (known, by_page, tallies) = Default::default();
        Self { slots, account: Account(None), account_tag: 0, known, by_page, tallies }
    }

    pub fn charge_to(&mut self, account: Account) {
        self.account = account;
        self.account_tag = account.0.map_or(0, |thread| u64::from(thread.0) + 1) << 32;
    }

    #[inline]
    fn slot_index(start: u64) -> usize {
        (start >> A::ALIGNMENT_BITS) as usize % SLOTS
    }

    /// Counts a run of a block that ran lately.
    #[inline]
    pub fn enter_recent(&mut self, start: u64, size: u32) -> Option<&Slot> {
        let slot = &mut self.slots[Self::slot_index(start)];
        if slot.start != start || slot.tag != self.account_tag | u64::from(size) {
            return None;
        }
        slot.runs += 1;
        Some(slot)
    }

    pub fn get(&self, key: &BlockKey) -> Option<&Block<A::Detail>> {
        self.known.get(key).map(|known| &*known.block)
    }

    /// Starts a new generation at the block's key.
    pub fn insert(&mut self, block: Block<A::Detail>) {
        let (key, last_page) = (block.key, (block.end() - 1).page_start());
        if self.known.insert(key, Known { block: Rc::new(block), tallies: Vec::new() }).is_none() {
            self.by_page.entry(key.start.page_start()).or_default().push(key);
            if last_page > key.start {
                self.by_page.entry(last_page).or_default().push(key);
            }
        }
    }

    /// Counts a run of a known block. If it `stays`, its next run needs no check.
    pub fn enter(&mut self, key: &BlockKey, stays: bool) -> Option<Slot> {
        let Known { block, tallies } = self.known.get_mut(key)?;
        let found =
            tallies.iter().rev().copied().find(|id| self.tallies[id.0 as usize].account == self.account);
        let tally = found.unwrap_or_else(|| {
            let id = TallyId(self.tallies.len() as u32);
            self.tallies.push(Tally { block: Rc::clone(block), account: self.account, runs: 0 });
            tallies.push(id);
            id
        });
        self.tallies[tally.0 as usize].runs += 1;
        let slot = Slot {
            start: key.start.0,
            tag: self.account_tag | u64::from(key.size),
            runs: 0,
            tally,
            steps: block.steps.len() as u16,
            first_watched: block
                .watched
                .first()
                .map_or(u16::MAX, |&index| block.steps[usize::from(index)].offset),
        };
        if stays {
            let index = Self::slot_index(slot.start);
            self.empty(index);
            self.slots[index] = slot;
        }
        Some(slot)
    }

    /// Makes the next run of a block at `start` check its bytes.
    pub fn distrust(&mut self, start: u64) {
        self.empty(Self::slot_index(start));
    }

    /// The same for the blocks in `range`. If they are `replaced`, even the same bytes will be a new block.
    pub fn distrust_range(&mut self, range: &Range<GuestAddr>, replaced: bool) {
        let mut by_page = std::mem::take(&mut self.by_page);
        for keys in by_page.range_mut(range.start.page_start()..range.end).map(|(_, keys)| keys) {
            keys.retain(|key| {
                let overlaps = key.start < range.end && range.start < key.start + key.size.into();
                if overlaps {
                    self.distrust(key.start.0);
                }
                let goes = overlaps && replaced;
                if goes {
                    self.known.remove(key);
                }
                !goes
            });
        }
        self.by_page = by_page;
    }

    /// Brings every tally up to date.
    pub fn empty_slots(&mut self) {
        (0..SLOTS).for_each(|index| self.empty(index));
    }

    fn empty(&mut self, index: usize) {
        let slot = std::mem::take(&mut self.slots[index]);
        if slot.runs > 0 {
            self.tallies[slot.tally.0 as usize].runs += slot.runs;
        }
    }
}
