//! A difference between profiles, for a terminal, a pull request or a script.

use std::io::{self, Write};

use serde_json::json;

use super::overview::counts_json;
use super::{Cell, Column, Style, Table, Tone};
use crate::Metrics;
use crate::compare::{Change, Diff, LimitCheck};
use crate::text::{grouped, markdown, printable, relative, signed};

pub struct DiffView<'a> {
    pub diff: &'a Diff,
    pub metrics: &'a Metrics,
    pub checks: &'a [LimitCheck],
    /// The rest share one row.
    pub most_rows: usize,
}

pub(crate) fn tone_of(change: i128) -> Tone {
    match change {
        ..0 => Tone::Good,
        0 => Tone::Plain,
        1.. => Tone::Bad,
    }
}

/// The cells for the change, its share, the old count and the new.
fn change_cells(old: i128, new: i128) -> [Cell; 4] {
    let (change, tone) = (new - old, tone_of(new - old));
    [
        Cell::new(signed(change), tone),
        Cell::new(relative(change, old), tone),
        grouped(old).into(),
        grouped(new).into(),
    ]
}

fn totals_table<'a>(heading: &str, rows: impl Iterator<Item = (&'a str, i128, i128)>) -> Table {
    let numbers = ["Change", "%", "Old", "New"].map(|name| (Column::Number, name));
    let mut table = Table::new([(Column::Text, heading)].into_iter().chain(numbers));
    rows.for_each(|(name, old, new)| {
        table.push([name.into()].into_iter().chain(change_cells(old, new)).collect())
    });
    table
}

impl DiffView<'_> {
    pub(crate) fn totals(&self) -> Table {
        let totals =
            self.metrics.iter().map(|it| (it.name.as_str(), it.of(&self.diff.old), it.of(&self.diff.new)));
        totals_table("Event", totals)
    }

    pub(crate) fn functions(&self) -> Option<Table> {
        let changed: Vec<&Change> = self.diff.changed_functions().collect();
        let leading = self.metrics.leading();
        let others =
            self.metrics[1..].iter().filter(|metric| changed.iter().any(|it| it.in_metric(metric) != 0));
        let others: Vec<_> = others.collect();
        let mut columns = vec![(Column::Number, leading.name.as_str()), (Column::Number, "%")];
        let extras = ["Old", "New"].into_iter().chain(others.iter().map(|metric| metric.name.as_str()));
        columns.extend(extras.map(|name| (Column::ExtraNumber, name)));
        columns.extend([(Column::Text, "Function"), (Column::Path, "Where")]);
        let mut table = Table::new(columns);
        let mut push = |changes: &[&Change], name: Cell, place: &str| {
            let old = changes.iter().map(|change| leading.of(&change.old)).sum();
            let new = changes.iter().map(|change| leading.of(&change.new)).sum();
            let mut cells = change_cells(old, new).to_vec();
            if let [change] = changes
                && !change.presence.mark().is_empty()
            {
                cells[1] = Cell::new(change.presence.mark(), tone_of(new - old));
            }
            let in_others = others.iter().map(|metric| changes.iter().map(|it| it.in_metric(metric)).sum());
            cells.extend(in_others.map(|change| signed(change).into()));
            cells.extend([name, Cell::new(place, Tone::Faint)]);
            table.push(cells);
        };
        let (shown, rest) = changed.split_at(self.most_rows.min(changed.len()));
        shown.iter().for_each(|change| push(&[change], (&change.name).into(), &change.place));
        if !rest.is_empty() {
            push(rest, Cell::new(format!("({} more)", grouped(rest.len() as i128)), Tone::Faint), "");
        }
        (!changed.is_empty()).then_some(table)
    }

    pub(crate) fn syscalls(&self) -> Option<Table> {
        let rows =
            self.diff.syscalls.iter().map(|(name, old, new)| (name.as_str(), (*old).into(), (*new).into()));
        (!self.diff.syscalls.is_empty()).then(|| totals_table("Syscall", rows))
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        [self.totals()].into_iter().chain(self.functions()).chain(self.syscalls())
    }

    pub(crate) fn remarks(&self) -> Vec<(Tone, String)> {
        let mut remarks = Vec::new();
        if self.diff.changed_functions().next().is_none() {
            remarks.push((Tone::Plain, "No function changed.".into()));
        }
        let inputs = self.diff.differing_inputs.iter();
        remarks.extend(inputs.map(|input| (Tone::Plain, format!("Inputs differ in {input}"))));
        remarks.extend(self.diff.caveats.iter().map(|caveat| (Tone::Bad, format!("Caveat: {caveat}"))));
        let verdict = |check: &LimitCheck| {
            (if check.is_exceeded() { Tone::Bad } else { Tone::Good }, check.to_string())
        };
        remarks.extend(self.checks.iter().map(verdict));
        remarks
    }

    pub fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        for table in self.tables() {
            table.write(style, out)?;
            writeln!(out)?;
        }
        self.remarks()
            .iter()
            .try_for_each(|(tone, text)| writeln!(out, "{}", style.paint(*tone, &printable(text))))
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        for (tone, text) in self.remarks().iter().rev() {
            let emphasis = if *tone == Tone::Bad { "**" } else { "" };
            writeln!(out, "- {emphasis}{}{emphasis}", markdown(text))?;
        }
        self.tables().try_for_each(|table| writeln!(out).and_then(|()| table.write_markdown(out)))
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let sides = |old: &crate::Costs, new: &crate::Costs| {
            let mut change = new.clone();
            change -= old;
            let [old, new, change] = [old, new, &change].map(|costs| counts_json(self.metrics, costs));
            json!({"old": old, "new": new, "change": change})
        };
        let function = |change: &Change| {
            let mut function = sides(&change.old, &change.new);
            function["name"] = json!(change.name);
            function["place"] = json!(change.place);
            function["status"] =
                json!(Some(change.presence.mark()).filter(|mark| !mark.is_empty()).unwrap_or("changed"));
            function
        };
        let syscall = |(name, old, new): &(String, u64, u64)| json!({"name": name, "old": old, "new": new});
        let limit = |check: &LimitCheck| json!({"event": check.limit.event, "limit": check.limit.allowance.to_string(), "exceeded": check.is_exceeded()});
        let document = json!({
            "format": "icount-diff",
            "version": 1,
            "totals": sides(&self.diff.old, &self.diff.new),
            "functions": self.diff.changed_functions().take(self.most_rows).map(function).collect::<Vec<_>>(),
            "syscalls": self.diff.syscalls.iter().map(syscall).collect::<Vec<_>>(),
            "differing_inputs": self.diff.differing_inputs,
            "caveats": self.diff.caveats,
            "limits": self.checks.iter().map(limit).collect::<Vec<_>>(),
        });
        serde_json::to_writer_pretty(&mut *out, &document)?;
        writeln!(out)
    }
}
