//! How far the counts move from seed to seed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use report::Profile;
use report::compare::Diff;
use report::text::grouped;
use report::views::{Column, Style, Table};

const FUNCTIONS_SHOWN: usize = 10;

/// The lowest and highest of some counts.
#[derive(Clone, Copy)]
struct Extremes(i128, i128);

impl Extremes {
    fn include(&mut self, count: i128) {
        *self = Self(self.0.min(count), self.1.max(count));
    }

    fn width(self) -> i128 {
        self.1 - self.0
    }
}

pub struct Spread<'a> {
    first: &'a Profile,
    runs: usize,
    totals: Vec<Extremes>,
    /// Ir, by name and place.
    functions: BTreeMap<(String, String), Extremes>,
}

impl<'a> Spread<'a> {
    pub fn new(first: &'a Profile) -> Self {
        let totals = first.totals().iter().map(|&total| Extremes(total, total)).collect();
        Self { first, runs: 1, totals, functions: BTreeMap::new() }
    }

    pub fn add(&mut self, profile: &Profile) {
        let diff = Diff::new(self.first, profile);
        self.runs += 1;
        self.totals.iter_mut().zip(diff.new.iter()).for_each(|(extremes, &total)| extremes.include(total));
        for change in diff.changed_functions() {
            let entry = self.functions.entry((change.name.clone(), change.place.clone()));
            entry.or_insert(Extremes(change.old[0], change.old[0])).include(change.new[0]);
        }
    }

    pub fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let numbers = ["Lowest", "Highest", "Spread"].map(|heading| (Column::Number, heading));
        let cells = |range: Extremes| [range.0, range.1, range.width()].map(|count| grouped(count).into());
        writeln!(out, "\nOver {} seeds:\n", self.runs)?;
        let mut events =
            Table::new([(Column::Text, "Event")].into_iter().chain(numbers).chain([(Column::Number, "")]));
        for (event, &range) in self.first.events.iter().zip(&self.totals) {
            events.push(
                [event.into()].into_iter().chain(cells(range)).chain([percent(range).into()]).collect(),
            );
        }
        events.write(style, out)?;

        let mut moving: Vec<_> = self.functions.iter().filter(|(_, range)| range.width() > 0).collect();
        if moving.is_empty() {
            return writeln!(
                out,
                "\nNo function's Ir depends on the schedule or on randomness: any change means something."
            );
        }
        moving.sort_by_key(|(_, range)| Reverse(range.width()));
        let mut functions =
            Table::new(numbers.into_iter().chain([(Column::Text, "Function"), (Column::Path, "Where")]));
        for ((name, place), range) in moving.into_iter().take(FUNCTIONS_SHOWN) {
            functions.push(cells(*range).into_iter().chain([name.into(), place.into()]).collect());
        }
        writeln!(out, "\nThe functions whose Ir moves most:\n")?;
        functions.write(style, out)?;
        writeln!(
            out,
            "\nA change in Ir of up to {} may be the schedule's or chance's doing.",
            percent(self.totals[0])
        )
    }
}

/// With more digits than a report's shares, as a spread is often tiny.
fn percent(range: Extremes) -> String {
    if range.0 == 0 {
        String::new()
    } else {
        format!("{:.3}%", 100.0 * range.width() as f64 / range.0 as f64)
    }
}
