//! Who calls a function, and whom it calls.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::overview::counts_json;
use super::{Cell, Column, Style, Table, Tone};
use crate::text::{grouped, share};
use crate::{Costs, Metrics, Profile};

/// All the calls between one function and another.
#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub other: u32,
    pub count: i128,
    pub inclusive: Costs,
}

pub struct CallView<'a> {
    profile: &'a Profile,
    metrics: &'a Metrics,
    pub(crate) inclusive: Vec<Costs>,
    /// For each function, costliest first.
    pub(crate) callers: Vec<Vec<Edge>>,
    pub(crate) callees: Vec<Vec<Edge>>,
    /// For each function, the costliest stack with it on top.
    costliest_stacks: FxHashMap<u32, (i128, u32)>,
}

impl<'a> CallView<'a> {
    pub fn new(profile: &'a Profile, metrics: &'a Metrics) -> Self {
        let mut sums: FxHashMap<(u32, u32), (i128, Costs)> = FxHashMap::default();
        for (caller, call) in profile.calls() {
            let sum =
                sums.entry((caller, call.callee)).or_insert_with(|| (0, Costs::zero(profile.events.len())));
            sum.0 += i128::from(call.count);
            sum.1 += &call.inclusive;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_cached_key(|(pair, (count, inclusive))| {
            (-metrics.leading().of(inclusive), -count, *pair)
        });
        let [mut callers, mut callees] = [(); 2].map(|()| vec![Vec::new(); profile.functions.len()]);
        for ((caller, callee), (count, inclusive)) in sums {
            callers[callee as usize].push(Edge { other: caller, count, inclusive: inclusive.clone() });
            callees[caller as usize].push(Edge { other: callee, count, inclusive });
        }
        let mut costliest_stacks: FxHashMap<u32, (i128, u32)> = FxHashMap::default();
        for ((stack, total), index) in profile.stacks.iter().zip(profile.stack_totals()).zip(0..) {
            let this = (metrics.leading().of(&total), index);
            costliest_stacks.entry(stack.function).and_modify(|best| *best = this.max(*best)).or_insert(this);
        }
        Self { profile, metrics, inclusive: profile.inclusive_costs(), callers, callees, costliest_stacks }
    }

    /// `functions`, which are indexes, with the largest inclusive cost first.
    pub fn rank(&self, functions: &mut [usize]) {
        functions.sort_by_cached_key(|&function| -self.metrics.leading().of(&self.inclusive[function]));
    }

    fn name(&self, function: u32) -> &str {
        &self.profile.functions[function as usize].name
    }

    pub fn write(
        &self,
        function: usize,
        most_rows: usize,
        style: Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let leading = self.metrics.leading();
        let (inclusive, total) = (leading.of(&self.inclusive[function]), leading.of(&self.profile.totals()));
        let own = grouped(leading.of(&self.profile.costs_of(&self.profile.functions[function])));
        let (name, event) =
            (style.paint(Tone::Strong, self.name(function as u32)), style.paint(Tone::Plain, &leading.name));
        writeln!(
            out,
            "{name}: {} {event} inclusive, {} of the total; {own} its own",
            grouped(inclusive),
            share(inclusive, total)
        )?;
        for (heading, edges) in [("Called by", &self.callers[function]), ("Calls", &self.callees[function])] {
            let numbers = ["Inclusive", "Share", "Times"].map(|name| (Column::Number, name));
            let mut table =
                Table::new(numbers.into_iter().chain([(Column::Text, heading), (Column::Path, "Where")]));
            let mut push = |edges: &[Edge], name: Cell, place: &str| {
                let cost = edges.iter().map(|edge| leading.of(&edge.inclusive)).sum();
                let numbers = [
                    grouped(cost),
                    share(cost, inclusive),
                    grouped(edges.iter().map(|edge| edge.count).sum()),
                ];
                table.push(
                    numbers
                        .map(Cell::from)
                        .into_iter()
                        .chain([name, Cell::new(place, Tone::Faint)])
                        .collect(),
                );
            };
            let (shown, rest) = edges.split_at(most_rows.min(edges.len()));
            for edge in shown {
                let place = self.profile.place_of(&self.profile.functions[edge.other as usize]);
                push(std::slice::from_ref(edge), self.name(edge.other).into(), place);
            }
            if !rest.is_empty() {
                push(rest, Cell::new(format!("({} more)", rest.len()), Tone::Faint), "");
            }
            if !edges.is_empty() {
                writeln!(out)?;
                table.write(style, out)?;
            }
        }
        if let Some(&(cost, stack)) = self.costliest_stacks.get(&(function as u32)) {
            let heading = format!("Its costliest stack, with {} of that", share(cost, inclusive));
            let mut table = Table::new([(Column::Text, heading.as_str())]);
            let frames: Vec<u32> = self.profile.frames(stack).collect();
            for run in frames.chunk_by(u32::eq) {
                let repeats = if run.len() > 1 { format!(" ({} deep)", run.len()) } else { String::new() };
                table.push(vec![format!("  {}{repeats}", self.name(run[0])).into()]);
            }
            writeln!(out)?;
            table.write(style, out)?;
        }
        writeln!(out)
    }

    pub fn write_json(&self, functions: &[usize], out: &mut dyn Write) -> io::Result<()> {
        let edges = |edges: &[Edge]| -> Value {
            let edge = |edge: &Edge| {
                let count = u64::try_from(edge.count).unwrap_or(u64::MAX);
                json!({"name": self.name(edge.other), "count": count, "inclusive": counts_json(self.metrics, &edge.inclusive)})
            };
            edges.iter().map(edge).collect()
        };
        let function = |&index: &usize| {
            let function = &self.profile.functions[index];
            json!({
                "name": function.name,
                "place": self.profile.place_of(function),
                "counts": counts_json(self.metrics, &self.profile.costs_of(function)),
                "inclusive": counts_json(self.metrics, &self.inclusive[index]),
                "callers": edges(&self.callers[index]),
                "callees": edges(&self.callees[index]),
            })
        };
        let functions: Value = functions.iter().map(function).collect();
        serde_json::to_writer_pretty(
            &mut *out,
            &json!({"format": "icount-calls", "version": 1, "functions": functions}),
        )?;
        writeln!(out)
    }
}
