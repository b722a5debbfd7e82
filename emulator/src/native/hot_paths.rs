//! Finds the traces that have run often, and the ways that they mostly go.
//!
//! Generated code does nothing to help. From time to time the engine looks through the running thread's
//! counters, at intervals that keep the looking to a small part of the run.

use std::collections::BTreeMap;

use super::code_cache::CodeCache;
use super::context::MOST_OPEN_CALLS;
use super::counters::{Counters, next_at_least};
use super::records::{Exit, ExitId, ExitKind, FragmentId, FragmentKind, Records, Segment, Validity};
use super::replay::MOST_CONDITIONALS;
use crate::{GuestAddr, Memory};

/// Making a path costs about as much as this many runs of it save.
pub const DEFAULT_HOT_AFTER: u32 = 4096;
const MOST_STEPS: usize = 200;
/// A record's marker counts its slots in one byte.
const MOST_SLOTS: usize = 250;
/// A loop is unrolled up to this length.
const UNROLLED_STEPS: usize = 64;
/// A path of this length ends where another begins, rather than repeat it.
const ENOUGH_STEPS: usize = 32;
/// A path ends once only this share of its runs gets that far.
const LEAST_SHARE: f64 = 0.15;
/// A path that would end inside a call ends at the call instead, unless what it has of the callee is so short.
const SHORT_CALLEE_STEPS: usize = 8;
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

/// One trace on a path's way.
#[derive(Clone, Copy)]
struct Leg {
    segment: Segment,
    exit: Exit,
    /// The share of the path's runs that get to it.
    share: f64,
    /// How many calls it is inside of.
    depth: usize,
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
        while let Some((head, (heat, left))) = heats.pop_first() {
            let is_own = left >= self.hot_after as f64 && left >= heat / 8.0;
            if !is_own || cache.records.fragment(head).path.is_some() || cache.is_full() {
                continue;
            }
            let legs = self.follow(head, left, cache, counters);
            let Some(last) = legs.last() else { continue };
            for leg in &legs {
                heats.entry(leg.segment.trace).and_modify(|(_, other)| *other -= left * leg.share);
            }
            let ends_taken = { last.exit.target } != end_of(&cache.records, last.segment);
            cache.add_path(&legs.iter().map(|leg| leg.segment).collect::<Vec<_>>(), ends_taken, memory);
            self.fruitless = 0;
        }
        self.wait =
            (self.hot_after * (50 + cache.records.exits.len() as u64 / 96)) as i64 * (1 << self.fruitless);
    }

    /// How often each hot trace has run since it was last found hot, twice over.
    fn take_heats(&self, records: &Records, counters: &mut Counters) -> BTreeMap<FragmentId, (f64, f64)> {
        let (mut heats, mut unseen) = (BTreeMap::new(), 0);
        while let Some(index) = next_at_least(counters.runs(records.exits.len()), unseen, self.hot_after) {
            let exit = ExitId::new(index);
            if !records.exit(exit).is_of_path {
                let trace = records.owner(exit);
                let heat =
                    records.counted_exits(trace).map(|(exit, _)| counters.bank(exit)).sum::<u64>() as f64;
                heats.entry(trace).or_insert((heat, heat));
            }
            counters.bank(exit);
            unseen = index + 1;
        }
        heats
    }

    fn follow(
        &self,
        head: FragmentId,
        heat: f64,
        cache: &mut CodeCache,
        counters: &mut Counters,
    ) -> Vec<Leg> {
        let (records, mut legs, mut returns) = (&cache.records, Vec::<Leg>::new(), Vec::new());
        let (mut trace, mut share, mut steps, mut slots, mut exits) = (head, 1.0, 0, 0, 0);
        let mut loop_steps = None;
        while let Some((position, exit, chance)) = likeliest_exit(records, trace, counters) {
            steps += usize::from(exit.steps);
            slots += records.probe_numbers(trace).len();
            exits += position + usize::from(ends_with_conditional(records, trace, exit));
            if steps > MOST_STEPS || slots > MOST_SLOTS || exits > MOST_CONDITIONALS {
                break;
            }
            let segment = Segment { trace, steps: exit.steps };
            legs.push(Leg { segment, exit, share, depth: returns.len() });
            share *= chance;
            let next = match exit.kind {
                ExitKind::Jump | ExitKind::BackwardJump | ExitKind::Call | ExitKind::BackwardCall => {
                    Some(exit.target)
                }
                ExitKind::IndirectJump | ExitKind::IndirectCall => cache.arena.steady_target(exit.site),
                ExitKind::Return => returns.pop(),
                _ => None,
            };
            if matches!(exit.kind, ExitKind::Call | ExitKind::BackwardCall | ExitKind::IndirectCall) {
                if returns.len() == MOST_OPEN_CALLS {
                    break;
                }
                returns.push(end_of(records, segment));
            }
            let Some(next) = next.and_then(|address| cache.pages.trace_at(address)) else { break };
            if next == head && returns.is_empty() {
                if steps + *loop_steps.get_or_insert(steps) > UNROLLED_STEPS || share < 0.5 {
                    break;
                }
            } else if loop_steps.is_none() {
                let mut in_this_call = legs.iter().rev().take_while(|leg| leg.depth >= returns.len());
                if let Some(back) =
                    in_this_call.position(|leg| leg.segment.trace == next && leg.depth == returns.len())
                {
                    // An inner loop is better off in a path of its own.
                    legs.truncate(legs.len() - back - 1);
                    break;
                }
                let is_covered =
                    records.fragment(next).path.is_some() && steps >= ENOUGH_STEPS && returns.is_empty();
                if is_covered || share < LEAST_SHARE || heat * share * 4.0 < self.hot_after as f64 {
                    break;
                }
            }
            trace = next;
        }
        let outside = legs.iter().rposition(|leg| leg.depth == 0).map_or(0, |last| last + 1);
        if legs[outside..].iter().map(|leg| usize::from(leg.segment.steps)).sum::<usize>()
            > SHORT_CALLEE_STEPS
        {
            legs.truncate(outside);
        }
        legs
    }
}

fn end_of(records: &Records, segment: Segment) -> GuestAddr {
    let trace = records.fragment(segment.trace);
    let steps = &records.steps_of(trace)[..segment.steps.into()];
    trace.start + steps.iter().map(|step| u64::from(step.size())).sum::<u64>()
}

fn ends_with_conditional(records: &Records, trace: FragmentId, exit: Exit) -> bool {
    let mut cost = cachesim::Counts::default();
    records.steps_of(records.fragment(trace))[usize::from(exit.steps) - 1].charge(&mut cost, 1);
    cost[cachesim::Event::Bc] != 0
}

/// The first exit that most of the runs which get there take, how many come before it, and its share of all
/// runs. `None` for a trace that no path may hold.
fn likeliest_exit(
    records: &Records,
    trace: FragmentId,
    counters: &mut Counters,
) -> Option<(usize, Exit, f64)> {
    let fragment = records.fragment(trace);
    if fragment.kind != FragmentKind::Trace || fragment.checks_itself || fragment.validity != Validity::Valid
    {
        return None;
    }
    let total: u64 = records.counted_exits(trace).map(|(exit, _)| counters.all_runs(exit)).sum();
    let mut left = total;
    records.counted_exits(trace).enumerate().find_map(|(position, (id, exit))| {
        let runs = counters.all_runs(id);
        left -= runs;
        (runs > left).then(|| (position, exit, runs as f64 / total as f64))
    })
}
