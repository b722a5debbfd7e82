//! Chooses the traces that a path is made of, by following the way that most runs have gone.

use super::arena::Arena;
use super::code_pages::CodePages;
use super::context::MOST_OPEN_CALLS;
use super::counters::Counters;
use super::records::{Exit, ExitKind, FragmentId, FragmentKind, Records, Segment, Validity};
use super::replay::MOST_CONDITIONALS;
use crate::GuestAddr;

const MOST_STEPS: usize = 200;
/// A record's marker counts its slots in one byte.
const MOST_SLOTS: usize = 250;
/// A loop is unrolled up to this length.
const UNROLLED_STEPS: usize = 64;
/// A path of this length ends where another begins, rather than repeat it.
const ENOUGH_STEPS: usize = 48;
/// A path ends once only this share of its runs gets that far.
const LEAST_SHARE: f64 = 0.15;

/// One trace on a path's way.
#[derive(Clone, Copy)]
pub struct Leg {
    pub segment: Segment,
    /// Whether it is left by a branch that is taken, if it ends with one.
    pub ends_taken: bool,
    /// The share of the path's runs that get to it.
    pub share: f64,
    /// How many calls it is inside of.
    depth: usize,
}

/// The exit of a trace that a path goes on from.
struct Choice {
    exit: Exit,
    /// No fewer than the conditional branches up to there.
    branches: usize,
    /// Its share of the trace's runs.
    chance: f64,
}

pub struct Router<'a> {
    pub records: &'a Records,
    pub pages: &'a CodePages,
    pub arena: &'a mut Arena,
    pub counters: &'a mut Counters,
}

impl Router<'_> {
    /// Goes no further than `least_share` of the runs from `head` do.
    pub fn route(&mut self, head: FragmentId, least_share: f64) -> Vec<Leg> {
        let (mut legs, mut returns, mut loop_steps) = (Vec::<Leg>::new(), Vec::new(), None);
        let (mut trace, mut share, mut steps, mut slots, mut conditionals) = (head, 1.0, 0, 0, 0);
        while let Some(Choice { exit, branches, chance }) = self.likeliest_exit(trace) {
            steps += usize::from(exit.steps);
            slots += self.records.probe_numbers(trace).len();
            conditionals += branches;
            if steps > MOST_STEPS || slots > MOST_SLOTS || conditionals > MOST_CONDITIONALS {
                break;
            }
            let segment = Segment { trace, steps: exit.steps };
            let end = self.records.end_of(segment);
            legs.push(Leg { segment, ends_taken: { exit.target } != end, share, depth: returns.len() });
            share *= chance;
            let next = self.destination(exit, end, &mut returns);
            let Some(next) = next.and_then(|address| self.pages.trace_at(address)) else { break };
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
                    self.records.fragment(next).path.is_some() && steps >= ENOUGH_STEPS && returns.is_empty();
                if is_covered || share < least_share.max(LEAST_SHARE) {
                    break;
                }
            }
            trace = next;
        }
        legs
    }

    /// Where an exit mostly leads, if a path can follow it. `returns` are those of the calls that it is inside of.
    fn destination(&mut self, exit: Exit, end: GuestAddr, returns: &mut Vec<GuestAddr>) -> Option<GuestAddr> {
        if exit.kind.is_direct_call() || exit.kind == ExitKind::IndirectCall {
            if returns.len() == MOST_OPEN_CALLS {
                return None;
            }
            returns.push(end);
        }
        match exit.kind {
            ExitKind::IndirectJump | ExitKind::IndirectCall => self.arena.steady_target(exit.site),
            ExitKind::Return => returns.pop(),
            kind => kind.is_linkable().then_some(exit.target),
        }
    }

    /// The first exit that most of the runs which get there take. `None` for a trace that no path may hold.
    fn likeliest_exit(&mut self, trace: FragmentId) -> Option<Choice> {
        let (records, fragment) = (self.records, self.records.fragment(trace));
        if fragment.kind != FragmentKind::Trace
            || fragment.checks_itself
            || fragment.validity != Validity::Valid
        {
            return None;
        }
        let total: u64 = records.counted_exits(trace).map(|(exit, _)| self.counters.all_runs(exit)).sum();
        let (mut left, side_exits) = (total, records.counted_exits(trace).count() - 1);
        records.counted_exits(trace).enumerate().find_map(|(position, (id, exit))| {
            let runs = self.counters.all_runs(id);
            left -= runs;
            let branches = side_exits.min(position + 1);
            (runs > left).then(|| Choice { exit, branches, chance: runs as f64 / total as f64 })
        })
    }
}
