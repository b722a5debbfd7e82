//! Judges a benchmark against its baseline, and shows the verdicts.

use std::io::{self, Write};

use super::Measurement;
use crate::Metrics;
use crate::compare::{Diff, Limit, LimitCheck, Presence, make_comparable};
use crate::text::{grouped, markdown, printable, relative, signed};
use crate::views::{Cell, Column, DiffView, Style, Table, Tone, tone_of};

const MOST_FUNCTIONS: usize = 10;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Unchanged,
    WithinLimits,
    OverLimit,
    /// There is no baseline, or none that it can be compared with.
    NoBaseline,
    Failed,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Status::Unchanged => "unchanged",
            Status::WithinLimits => "within limits",
            Status::OverLimit => "OVER THE LIMIT",
            Status::NoBaseline => "NO BASELINE",
            Status::Failed => "FAILED",
        }
    }

    pub fn passes(self) -> bool {
        self <= Status::WithinLimits
    }
}

pub struct Judged {
    pub name: String,
    pub status: Status,
    pub measurement: Option<Measurement>,
    /// The comparison, or why there is none.
    pub(super) outcome: Result<(Diff, Vec<LimitCheck>), String>,
}

impl Judged {
    pub fn new(
        name: &str,
        measured: Result<Measurement, String>,
        baseline: Result<Measurement, String>,
        limits: &[Limit],
    ) -> Self {
        let compare = || {
            let measured = measured.as_ref().map_err(|cause| (Status::Failed, cause.clone()))?;
            let baseline = baseline.map_err(|cause| (Status::NoBaseline, cause))?;
            let (mut old, mut new) = (baseline.to_profile(), measured.abridged_like(&baseline).to_profile());
            make_comparable(&mut old, &mut new, false).map_err(|conflict| {
                (
                    Status::NoBaseline,
                    format!("the baseline does not apply, as {conflict}; renew it with --save"),
                )
            })?;
            let mut diff = Diff::new(&old, &new);
            for change in
                diff.functions.iter_mut().filter(|it| it.presence == Presence::New && baseline.is_abridged())
            {
                change.presence = Presence::NewOrGrown;
            }
            let checks =
                diff.check(limits).map_err(|cause| (Status::Failed, format!("in its limits, {cause}")))?;
            Ok((diff, checks))
        };
        let outcome = compare();
        let status = match &outcome {
            Err((status, _)) => *status,
            Ok((_, checks)) if checks.iter().any(LimitCheck::is_exceeded) => Status::OverLimit,
            Ok((diff, _)) if diff.changed_functions().next().is_some() => Status::WithinLimits,
            Ok(_) => Status::Unchanged,
        };
        Self {
            name: name.into(),
            status,
            measurement: measured.ok(),
            outcome: outcome.map_err(|(_, cause)| cause),
        }
    }

    /// Whether there is more to say than its row in the table does.
    fn has_details(&self) -> bool {
        self.status != Status::Unchanged
            || self.outcome.as_ref().is_ok_and(|(diff, _)| !diff.caveats.is_empty())
    }

    fn show(&self, write: impl FnOnce(Result<DiffView, &str>) -> io::Result<()>) -> io::Result<()> {
        match &self.outcome {
            Ok((diff, checks)) => write(Ok(DiffView {
                diff,
                metrics: &Metrics::all(&diff.events),
                checks,
                most_rows: MOST_FUNCTIONS,
            })),
            Err(cause) => write(Err(cause)),
        }
    }

    pub(super) fn write_details(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        self.show(|view| match view {
            Ok(view) => view.write(style, out),
            Err(cause) => cause.lines().try_for_each(|line| writeln!(out, "{}", printable(line))),
        })
    }
}

fn overview(all: &[Judged]) -> Table {
    let numbers = ["Ir", "Change", "%"].map(|name| (Column::Number, name));
    let mut table = Table::new(
        [(Column::Text, "Benchmark")].into_iter().chain(numbers).chain([(Column::Text, "Verdict")]),
    );
    for judged in all {
        let total = judged.measurement.as_ref().map(|it| grouped(it.totals[0].into())).unwrap_or_default();
        let change = judged.outcome.as_ref().map_or_else(
            |_| Default::default(),
            |(diff, _)| {
                let change = diff.new[0] - diff.old[0];
                [signed(change), relative(change, diff.old[0])].map(|text| Cell::new(text, tone_of(change)))
            },
        );
        let verdict =
            Cell::new(judged.status.word(), if judged.status.passes() { Tone::Good } else { Tone::Bad });
        table
            .push([(&judged.name).into(), total.into()].into_iter().chain(change).chain([verdict]).collect());
    }
    table
}

fn tally(all: &[Judged]) -> String {
    format!(
        "{} of {} benchmarks passed",
        all.iter().filter(|judged| judged.status.passes()).count(),
        all.len()
    )
}

pub fn write_verdicts(all: &[Judged], style: Style, out: &mut dyn Write) -> io::Result<()> {
    for judged in all.iter().filter(|judged| judged.has_details()) {
        writeln!(
            out,
            "{}",
            style.paint(Tone::Strong, &format!("== {}: {}", judged.name, judged.status.word()))
        )?;
        judged.write_details(style, out)?;
        writeln!(out)?;
    }
    overview(all).write(style, out)?;
    writeln!(out, "\n{}", tally(all))
}

pub fn write_markdown(all: &[Judged], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "## icount: {}\n", tally(all))?;
    overview(all).write_markdown(out)?;
    for judged in all.iter().filter(|judged| judged.has_details()) {
        writeln!(out, "\n### {}: {}\n", markdown(&judged.name), judged.status.word())?;
        judged.show(|view| match view {
            Ok(view) => view.write_markdown(out),
            Err(cause) => cause.lines().try_for_each(|line| writeln!(out, "    {}", printable(line))),
        })?;
    }
    Ok(())
}
