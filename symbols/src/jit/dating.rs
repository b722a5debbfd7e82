//! Decides which entry an instruction belongs to, where a JIT reuses its memory.
//!
//! A runtime may write an entry before its code first runs, after, or only at exit, so an instruction's
//! entry is either the last one before it ran or the first one after. Each entry starts a new generation of
//! the code in its range, so those two are the same however an engine cuts its stretches. All that ran
//! between two entries is then compared with the code that each of them saw.

use std::hash::BuildHasher;

use recording::{CodeLog, Mapping, Stretch};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Entry;

const BUCKET_SIZE: u64 = 2048;
/// Larger entries are rare, and are searched one by one.
const MOST_BUCKETS: u64 = 512;

/// The entries on either side of the moment when an instruction first ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Neighbours {
    before: Option<u32>,
    after: Option<u32>,
}

/// How many different instructions between two entries are shown by neither, the first, the second, or both.
#[derive(Clone, Copy, Default)]
struct Evidence([u64; 4]);

const NEITHER: usize = 0;
const BEFORE: usize = 1;
const AFTER: usize = 2;
const BOTH: usize = 3;

#[derive(Default)]
pub struct Dating<'e> {
    /// In order of time.
    entries: Vec<&'e Entry>,
    /// Those that have entries.
    mappings: FxHashSet<u32>,
    /// Indexes of entries, by mapping and part of it. `None` is for those that would fill too many.
    buckets: FxHashMap<(u32, Option<u64>), Vec<u32>>,
    /// Whether entries come before their code is even written, which makes what they saw meaningless.
    is_announced_ahead: bool,
    seen: FxHashSet<u64>,
    evidence: FxHashMap<Neighbours, Evidence>,
}

impl<'e> Dating<'e> {
    /// Adds an entry that lies within `mapping`, and is no earlier than those added so far.
    pub fn add(&mut self, mapping: &Mapping, entry: &'e Entry) {
        if self.entries.is_empty() {
            self.is_announced_ahead =
                entry.code.len() > 1 && entry.code.iter().all(|&byte| byte == entry.code[0]);
        }
        let index = self.entries.len() as u32;
        self.entries.push(entry);
        self.mappings.insert(mapping.id);
        let (first, last) = (entry.range.start / BUCKET_SIZE, (entry.range.end - 1) / BUCKET_SIZE);
        let mut add_to = |bucket| self.buckets.entry((mapping.id, bucket)).or_default().push(index);
        if last - first < MOST_BUCKETS { (first..=last).map(Some).for_each(add_to) } else { add_to(None) }
    }

    /// The neighbours of the code at `address` that first ran at `since`, and the address where they may change.
    pub fn neighbours(&self, mapping: u32, since: u64, address: u64) -> (Neighbours, u64) {
        if !self.mappings.contains(&mapping) {
            return (Neighbours::default(), u64::MAX);
        }
        let mut found = Neighbours::default();
        let mut until = (address / BUCKET_SIZE + 1) * BUCKET_SIZE;
        let buckets = [Some(address / BUCKET_SIZE), None].map(|bucket| self.buckets.get(&(mapping, bucket)));
        for &index in buckets.into_iter().flatten().flatten() {
            let entry = self.entries[index as usize];
            if entry.range.start > address {
                until = until.min(entry.range.start);
            } else if entry.range.end > address {
                until = until.min(entry.range.end);
                if entry.time <= since {
                    found.before = found.before.max(Some(index));
                } else {
                    found.after = Some(found.after.map_or(index, |after| after.min(index)));
                }
            }
        }
        (found, until)
    }

    /// Takes note of what ran. This comes after the last [`Dating::add`], and before any [`Dating::entry_for`].
    pub fn observe(&mut self, code: &CodeLog) {
        if self.entries.is_empty() {
            return;
        }
        let mut stretch = Stretch::default();
        for logged in code.stretches() {
            if self.mappings.contains(&logged.mapping) {
                logged.expand(&mut stretch);
                self.observe_stretch(&stretch);
            }
        }
    }

    fn observe_stretch(&mut self, stretch: &Stretch) {
        let (mut neighbours, mut until) = (Neighbours::default(), 0);
        for (address, instruction) in stretch.located().filter(|(_, it)| !it.counts.is_zero()) {
            if address >= until {
                (neighbours, until) = self.neighbours(stretch.mapping, stretch.since, address);
            }
            let bytes = stretch.bytes_at(address, instruction.len);
            if neighbours != Neighbours::default()
                && self.seen.insert(FxBuildHasher.hash_one((neighbours, address, bytes)))
            {
                let shown_by = self.shown_by(neighbours, address, bytes);
                self.evidence.entry(neighbours).or_default().0[shown_by] += 1;
            }
        }
    }

    fn shown_by(&self, neighbours: Neighbours, address: u64, bytes: &[u8]) -> usize {
        let shows =
            |index: Option<u32>| index.is_some_and(|it| self.entries[it as usize].shows(address, bytes));
        usize::from(shows(neighbours.before)) * BEFORE + usize::from(shows(neighbours.after)) * AFTER
    }

    pub fn entry_for(&self, neighbours: Neighbours, address: u64, bytes: &[u8]) -> Option<&'e Entry> {
        if neighbours == Neighbours::default() {
            return None;
        }
        // A call may pass through code while nothing is counted there.
        let alone =
            || std::array::from_fn(|kind| u64::from(kind == self.shown_by(neighbours, address, bytes)));
        let count: [u64; 4] = self.evidence.get(&neighbours).map_or_else(alone, |evidence| evidence.0);
        let [before, after] =
            [neighbours.before, neighbours.after].map(|it| Some(self.entries[it? as usize]));
        if self.is_announced_ahead || before.is_some_and(|entry| entry.code.is_empty()) {
            return before;
        }
        if before.is_none() && after.is_some_and(|entry| entry.code.is_empty()) {
            return after;
        }

        // Other code matches here and there by chance, and a JIT patches its own here and there.
        let total: u64 = count.iter().sum();
        let ran = |entry: &&Entry, own: usize| {
            (count[own] + count[BOTH]) * 4 >= total && !(entry.is_contested && count[NEITHER] > 0)
        };
        let (before, after) = (before.filter(|it| ran(it, BEFORE)), after.filter(|it| ran(it, AFTER)));
        let (sole, own) = match (before, after) {
            (Some(_), None) => (before, count[BEFORE]),
            (None, Some(_)) => (after, count[AFTER]),
            _ if count[AFTER] * 8 <= count[BEFORE] => (before, count[BEFORE]),
            _ if count[BEFORE] * 8 <= count[AFTER] => (after, count[AFTER]),
            _ => (None, 0),
        };
        let is_patched = count[NEITHER] <= ((own + count[BOTH]) / 3).max(2);
        match self.shown_by(neighbours, address, bytes) {
            BOTH => sole,
            BEFORE if before.is_some() => before,
            AFTER if after.is_some() => after,
            _ => sole.filter(|_| is_patched),
        }
    }
}
