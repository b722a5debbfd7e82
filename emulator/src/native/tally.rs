//! Turns a thread's counters into counts by address.

use cachesim::Event;
use recording::{CodeLog, Runs};

use super::counters::{Counters, next_at_least};
use super::records::{Exit, ExitId, ExitKind, FragmentId, Records};
use super::replay::element_cost;
use crate::ThreadSlot;

/// Moves all counts into `log`, leaving the counters at zero.
pub fn drain(counters: &mut Counters, thread: ThreadSlot, records: &Records, log: &mut CodeLog) {
    counters.withdraw();
    let mut tally = Tally { records, thread, whole: Part::default(), part: Part::default() };
    for fragment in fragments_that_ran(counters.runs(records.exits.len()), records) {
        tally.gather(fragment, counters);
        tally.write(fragment, log);
    }
    counters.clear(records.exits.len(), records.probes.len());
}

fn fragments_that_ran(runs: &[u64], records: &Records) -> Vec<FragmentId> {
    let (mut found, mut unseen, mut expected) = (Vec::new(), 0, 0);
    while let Some(index) = next_at_least(runs, unseen, 1) {
        let exit = ExitId::new(index);
        if records.exit(exit).kind == ExitKind::Cut {
            found.push(records.owner(exit));
            unseen = index + 1;
            continue;
        }
        // Most fragments have run, so the next one is worth a try before a search.
        let next = FragmentId::new(expected);
        let is_next = expected < records.fragments.len() && records.exit_numbers(next).contains(&index);
        let owner = if is_next { next } else { records.owner(exit) };
        found.push(owner);
        let last_counted = records.counted_exits(owner).last().map_or(index, |(last, _)| last.index());
        (unseen, expected) = (last_counted + 1, owner.index() + 1);
    }
    found.sort();
    found.dedup();
    found
}

/// The counts of some steps, as [`Runs`] has them.
#[derive(Default)]
struct Part {
    ends: Vec<(u8, u64)>,
    extras: Vec<(u8, Event, u64)>,
}

struct Tally<'a> {
    records: &'a Records,
    thread: ThreadSlot,
    whole: Part,
    part: Part,
}

impl Tally<'_> {
    fn gather(&mut self, fragment: FragmentId, counters: &mut Counters) {
        let (records, Part { ends, extras }) = (self.records, &mut self.whole);
        let runs = counters.runs(records.exits.len());
        ends.clear();
        extras.clear();
        for (id, exit) in records.counted_exits(fragment).filter(|(id, _)| runs[id.index()] != 0) {
            if exit.kind != ExitKind::Amount {
                ends.push((exit.steps, runs[id.index()]));
            }
            if matches!(exit.kind, ExitKind::Amount | ExitKind::Element) {
                let cost = element_cost(records.solo(fragment), exit.kind, runs[id.index()]);
                extras.extend(
                    Event::EXACT
                        .map(|event| (0, event, cost[event]))
                        .into_iter()
                        .filter(|extra| extra.2 != 0),
                );
            }
        }
        let cuts = records.cuts.range((fragment, 0)..=(fragment, u8::MAX));
        ends.extend(
            cuts.map(|(&(_, steps), exit)| (steps, runs[exit.index()])).filter(|&(_, runs)| runs != 0),
        );
        for number in records.exit_numbers(fragment).filter(|&number| runs[number] != 0) {
            let Exit { kind, steps, .. } = records.exits[number];
            if kind == ExitKind::Misprediction {
                extras.push((steps - 1, Event::Bim, runs[number]));
            } else if kind == ExitKind::Pass {
                let left_early: u64 =
                    ends.iter().filter(|&&(end, _)| end >= steps).map(|(_, runs)| runs).sum();
                let finished = runs[number] - left_early;
                ends.extend((finished != 0).then_some((records.fragment(fragment).step_count, finished)));
            }
        }
        ends.sort_unstable();
        let misses = counters.misses(records.probes.len());
        for number in records.probe_numbers(fragment) {
            let Some(amounts) = misses.get(number) else { continue };
            let probe = records.probes[number];
            let counted = probe.kind.events().into_iter().zip(amounts).filter(|&(_, amount)| amount != 0);
            extras.extend(counted.map(|(event, amount)| (probe.step, event, amount)));
        }
    }

    /// Gives each of the fragment's traces its share.
    fn write(&mut self, fragment: FragmentId, log: &mut CodeLog) {
        let (records, whole, part, mut before) = (self.records, &self.whole, &mut self.part, 0);
        for segment in records.segments_of(fragment) {
            let steps = before..before + segment.steps;
            let reaching = whole.ends.iter().filter(|&&(end, _)| end > before);
            part.ends.clear();
            part.ends.extend(reaching.map(|&(end, runs)| (end.min(steps.end) - before, runs)));
            let inside = whole.extras.iter().filter(|(step, ..)| steps.contains(step));
            part.extras.clear();
            part.extras.extend(inside.map(|&(step, event, count)| (step - before, event, count)));
            if part.ends.is_empty() && part.extras.is_empty() {
                return;
            }
            let trace = records.fragment(segment.trace);
            let runs = Runs {
                thread: self.thread.0,
                since: trace.since,
                start: trace.start.0,
                bytes: records.bytes_of(trace).unwrap_or_default(),
                steps: records.steps_of(trace),
                ends: &part.ends,
                extras: &part.extras,
            };
            log.push_runs(records.mapping_of(trace), &runs);
            before = steps.end;
        }
    }
}
