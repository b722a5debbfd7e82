//! Finds the traces that have run often, and has paths made of them.
//!
//! Generated code does nothing to help. From time to time the engine looks through the running thread's
//! counters, at intervals that keep the looking to a small part of the run.

use std::collections::BTreeMap;

use super::code_cache::CodeCache;
use super::counters::{Counters, next_at_least};
use super::records::{ExitId, FragmentId, Records};
use super::routes::Router;
use crate::Memory;

/// Making a path costs about as much as this many runs of it save.
pub const DEFAULT_HOT_AFTER: u32 = 4096;
/// The interval doubles so often while nothing new is hot.
const MOST_DOUBLINGS: u32 = 3;

pub struct HotPaths {
    /// A power of two.
    hot_after: u64,
    /// Instructions until the next look.
    wait: i64,
    /// How many looks in a row have found nothing.
    fruitless: u32,
}

/// How often a trace has run since it was last found hot, and how much of that no new path will take over.
struct Heat {
    whole: f64,
    left: f64,
}

impl HotPaths {
    pub fn new(hot_after: u32) -> Self {
        Self { hot_after: u64::from(hot_after).next_power_of_two(), wait: 0, fruitless: 0 }
    }

    pub fn spend(&mut self, instructions: u64) {
        self.wait -= instructions as i64;
    }

    pub fn is_due(&self) -> bool {
        self.wait < 0
    }

    /// Makes paths for what has become hot since the last time.
    pub fn promote(&mut self, cache: &mut CodeCache, counters: &mut Counters, memory: &Memory) {
        self.fruitless = MOST_DOUBLINGS.min(self.fruitless + 1);
        let mut heats = self.take_heats(&cache.records, counters);
        // A trace mostly comes after those that lead to it, whose paths then take their share of its heat.
        while let Some((head, Heat { whole, left })) = heats.pop_first() {
            let is_own = left >= self.hot_after as f64 && left >= whole / 8.0;
            if !is_own || cache.records.fragment(head).path.is_some() || cache.is_full() {
                continue;
            }
            let mut router =
                Router { records: &cache.records, pages: &cache.pages, arena: &mut cache.arena, counters };
            let legs = router.route(head, self.hot_after as f64 / left / 4.0);
            let Some(last) = legs.last() else { continue };
            for leg in &legs {
                heats.entry(leg.segment.trace).and_modify(|other| other.left -= left * leg.share);
            }
            cache.add_path(&legs.iter().map(|leg| leg.segment).collect::<Vec<_>>(), last.ends_taken, memory);
            self.fruitless = 0;
        }
        self.wait =
            (self.hot_after * (50 + cache.records.exits.len() as u64 / 96)) as i64 * (1 << self.fruitless);
    }

    fn take_heats(&self, records: &Records, counters: &mut Counters) -> BTreeMap<FragmentId, Heat> {
        let (mut heats, mut unseen) = (BTreeMap::new(), 0);
        while let Some(index) = next_at_least(counters.runs(records.exits.len()), unseen, self.hot_after) {
            let exit = ExitId::new(index);
            if !records.exit(exit).is_of_path {
                let trace = records.owner(exit);
                let heat =
                    records.counted_exits(trace).map(|(exit, _)| counters.bank(exit)).sum::<u64>() as f64;
                heats.entry(trace).or_insert(Heat { whole: heat, left: heat });
            }
            counters.bank(exit);
            unseen = index + 1;
        }
        heats
    }
}
