//! The summary after a run, and the tables of `icount report`.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::breakdown::costliest;
use super::unnamed::unnamed_code;
use super::{By, Cell, Column, Row, Style, Table, Tone};
use crate::text::{grouped, printable, share};
use crate::{Costs, Metric, Metrics, Profile, Run};

/// What a report lists.
pub struct Listing<'a> {
    pub by: By,
    pub rows: &'a [Row<'a>],
    pub metrics: &'a Metrics,
    /// The rest share one row.
    pub most_rows: usize,
}

fn meaning(event: &str) -> &'static str {
    match event {
        "Ir" => "instructions",
        "Cycles" => "estimated cycles",
        "I1mr" => "fetches that missed I1",
        "ILmr" => "fetches that missed LL",
        "Dr" => "data reads",
        "D1mr" => "reads that missed D1",
        "DLmr" => "reads that missed LL",
        "Dw" => "data writes",
        "D1mw" => "writes that missed D1",
        "DLmw" => "writes that missed LL",
        "Bc" => "conditional branches",
        "Bcm" => "of those mispredicted",
        "Bi" => "indirect branches",
        "Bim" => "of those mispredicted",
        _ => "",
    }
}

/// The event of which a miss is a share.
fn attempts(event: &str) -> &'static str {
    match event {
        "I1mr" | "ILmr" => "Ir",
        "D1mr" | "DLmr" => "Dr",
        "D1mw" | "DLmw" => "Dw",
        "Bcm" => "Bc",
        "Bim" => "Bi",
        _ => "",
    }
}

pub fn totals_table(profile: &Profile) -> Table {
    let (metrics, totals) = (Metrics::all(&profile.events), profile.totals());
    let mut table = Table::new([(Column::Text, "Event"), (Column::Number, "Total"), (Column::Text, "")]);
    for metric in metrics.iter() {
        let total = metric.of(&totals);
        let rate = metrics.named(attempts(&metric.name)).map(|all| share(total, all.of(&totals)));
        let remark = match rate {
            Ok(rate) if !rate.is_empty() => format!("{} ({rate})", meaning(&metric.name)),
            _ => meaning(&metric.name).into(),
        };
        table.push(vec![(&metric.name).into(), grouped(total).into(), Cell::new(remark, Tone::Faint)]);
    }
    table
}

fn listing_table(listing: &Listing, metrics: &[Metric], totals: &Costs) -> Table {
    let [name, place] = listing.by.headings();
    let mut columns = vec![(Column::Number, metrics[0].name.as_str()), (Column::Number, "Share")];
    let has_inclusive = listing.rows.iter().any(|row| row.inclusive.is_some());
    columns.extend(
        ["Inclusive", "Share"].map(|name| (Column::Number, name)).into_iter().filter(|_| has_inclusive),
    );
    columns.extend(metrics[1..].iter().map(|metric| (Column::ExtraNumber, metric.name.as_str())));
    columns.extend([
        (if listing.by == By::File { Column::Path } else { Column::Text }, name),
        (Column::Path, place),
    ]);
    let mut table = Table::new(columns);
    let mut push = |costs: &Costs, inclusive: Option<&Costs>, name: Cell, place: &str| {
        let mut cells: Vec<Cell> = metrics.iter().map(|metric| grouped(metric.of(costs)).into()).collect();
        cells.insert(1, share(metrics[0].of(costs), metrics[0].of(totals)).into());
        if has_inclusive {
            let cost = inclusive.map(|costs| metrics[0].of(costs));
            let texts =
                cost.map(|cost| [grouped(cost), share(cost, metrics[0].of(totals))]).unwrap_or_default();
            cells.splice(2..2, texts.map(Cell::from));
        }
        cells.extend([name, Cell::new(place, Tone::Faint)]);
        table.push(cells);
    };
    let (shown, rest) = listing.rows.split_at(listing.most_rows.min(listing.rows.len()));
    shown.iter().for_each(|row| push(&row.costs, row.inclusive.as_ref(), (&row.name).into(), &row.place));
    if !rest.is_empty() {
        let name = Cell::new(format!("({} more)", grouped(rest.len() as i128)), Tone::Faint);
        push(&Costs::sum(totals.len(), rest.iter().map(|row| &row.costs)), None, name, "");
    }
    table
}

fn write_paragraph(lines: &[String], out: &mut dyn Write) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out)?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

impl Run {
    /// Writes each caveat and warning on a line.
    pub fn write_doubts(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let caveats = self.caveats.iter().map(|caveat| ("caveat:", caveat));
        caveats.chain(self.warnings.iter().map(|warning| ("warning:", warning))).try_for_each(
            |(label, text)| writeln!(out, "{} {}", style.paint(Tone::Bad, label), printable(text)),
        )
    }

    pub(crate) fn syscall_table(&self, most_rows: usize) -> Table {
        let mut counts: Vec<_> =
            self.syscalls.iter().map(|(name, &count)| (i128::from(count), name)).collect();
        counts.sort_by_key(|&(count, _)| -count);
        let mut table = Table::new([(Column::Number, "Calls"), (Column::Text, "Syscall")]);
        let (shown, rest) = counts.split_at(most_rows.min(counts.len()));
        shown.iter().for_each(|&(count, name)| table.push(vec![grouped(count).into(), name.into()]));
        if !rest.is_empty() {
            let name = Cell::new(format!("({} more)", rest.len()), Tone::Faint);
            table.push(vec![grouped(rest.iter().map(|(count, _)| count).sum()).into(), name]);
        }
        table
    }
}

/// The totals, the ten costliest functions, and what has no name if that is much.
pub fn write_summary(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let metrics = Metrics::all(&profile.events);
    totals_table(profile).write(style, out)?;
    writeln!(out)?;
    let most_rows = 10;
    let rows = costliest(profile, By::Function, metrics.leading(), most_rows).map_err(io::Error::other)?;
    let listing = Listing { by: By::Function, rows: &rows, metrics: &metrics, most_rows };
    listing_table(&listing, &metrics[..1], &profile.totals()).write(style, out)?;
    write_paragraph(&unnamed_code(profile, 0.05), out)
}

pub fn write_report(
    profile: &Profile,
    listing: &Listing,
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}\n", style.paint(Tone::Strong, &profile.run.command))?;
    totals_table(profile).write(style, out)?;
    writeln!(out)?;
    listing_table(listing, listing.metrics, &profile.totals()).write(style, out)?;
    if !profile.run.syscalls.is_empty() {
        writeln!(out)?;
        let most_rows =
            if listing.most_rows == usize::MAX { usize::MAX } else { listing.most_rows.div_ceil(3) };
        profile.run.syscall_table(most_rows).write(style, out)?;
    }
    match unnamed_code(profile, 0.0) {
        lines if lines.is_empty() => writeln!(out, "\nAll code has a name.")?,
        lines => write_paragraph(&lines, out)?,
    }
    profile.run.write_doubts(style, out)
}

/// The counts by name, for scripts.
pub(crate) fn counts_json(metrics: &[Metric], costs: &Costs) -> Value {
    let number =
        |count: i128| serde_json::Number::from_i128(count).map_or(json!(count as f64), Value::Number);
    Value::Object(
        metrics.iter().map(|metric| (metric.name.clone(), number(metric.of(costs)))).collect::<Map<_, _>>(),
    )
}

pub fn write_report_json(profile: &Profile, listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let row = |row: &Row| {
        let mut fields =
            json!({"name": row.name, "place": row.place, "counts": counts_json(listing.metrics, &row.costs)});
        if let Some(inclusive) = &row.inclusive {
            fields["inclusive"] = counts_json(listing.metrics, inclusive);
        }
        fields
    };
    let report = json!({
        "format": "icount-report",
        "version": 1,
        "run": profile.run,
        "totals": counts_json(listing.metrics, &profile.totals()),
        "rows": listing.rows.iter().take(listing.most_rows).map(row).collect::<Vec<_>>(),
    });
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
