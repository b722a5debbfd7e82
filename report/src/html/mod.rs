//! A profile or a difference as one HTML file that needs no network.
//!
//! What is small is written as HTML. The functions travel as JSON, and `report.js` draws only the rows in
//! view, so that the page stays quick however many there are.

mod page;

use std::collections::BTreeMap;
use std::io::{self, Write};

use page::{Bar, Chart, FunctionRow, Page};

use crate::annotate::{Disassembler, Excerpt, ExcerptRow, Sources, find_functions};
use crate::text::{base_name, grouped, share, signed};
use crate::views::{By, CallView, DiffView, Flame, Tone, breakdown, totals_table, unnamed_code};
use crate::{Function, Metric, Metrics, Profile};

/// Functions get their source and assembly, costliest first, until the page holds this many lines.
const MOST_LINES: usize = 150_000;
const MOST_INSTRUCTIONS: usize = 300;
const MOST_CALLS: usize = 12;
const MOST_BARS: usize = 10;

struct Annotator<'a> {
    profile: &'a Profile,
    sources: Sources,
    disassembler: Disassembler<'a>,
    lines_left: usize,
}

impl<'a> Annotator<'a> {
    fn new(profile: &'a Profile, sources: Sources, lines_left: usize) -> Self {
        Self { profile, sources, disassembler: Disassembler::new(profile), lines_left }
    }

    fn excerpts(&mut self, function: &Function, metric: &Metric) -> Vec<Excerpt> {
        if self.lines_left == 0 {
            return Vec::new();
        }
        let mut excerpts = self.sources.excerpts(self.profile, function);
        excerpts.extend(self.disassembler.excerpt(function, metric, MOST_INSTRUCTIONS));
        if excerpts.len() > 1 {
            excerpts.retain(|excerpt| excerpt.rows.iter().any(|row| !row.label.is_empty()));
        }
        self.lines_left =
            self.lines_left.saturating_sub(excerpts.iter().map(|excerpt| excerpt.rows.len()).sum());
        excerpts
    }
}

/// A chart of each division that all of `profiles` have, with each profile's costs times its sign.
fn charts(profiles: &[(i128, &Profile)], metric: &Metric, label: impl Fn(i128) -> String) -> Vec<Chart> {
    let chart = |(by, noun): (By, &str)| {
        let mut sums: BTreeMap<String, i128> = BTreeMap::new();
        for &(sign, profile) in profiles {
            for row in breakdown(profile, by, metric).ok()? {
                let name = if by == By::File { base_name(&row.name) } else { &row.name };
                *sums.entry(name.into()).or_default() += sign * metric.of(&row.costs);
            }
        }
        let mut sums: Vec<(String, i128)> = sums.into_iter().filter(|&(_, sum)| sum != 0).collect();
        sums.sort_by_key(|&(_, sum)| -sum.abs());
        if sums.len() > MOST_BARS {
            let rest = sums.split_off(MOST_BARS - 1);
            sums.push((format!("({} more)", rest.len()), rest.iter().map(|&(_, sum)| sum).sum()));
        }
        let bars = sums.into_iter().map(|(name, value)| Bar { name, value, label: label(value) });
        Some(Chart { title: format!("{} by {noun}", metric.name), bars: bars.collect() })
    };
    let by_object = || chart((By::Object, "object")).or_else(|| chart((By::File, "file")));
    chart((By::Area, "area")).into_iter().chain(by_object()).filter(|chart| !chart.bars.is_empty()).collect()
}

fn call_excerpts(profile: &Profile, calls: &CallView, function: usize) -> Vec<Excerpt> {
    let sides = [("Called by", &calls.callers[function]), ("Calls", &calls.callees[function])];
    let excerpts = sides.into_iter().filter(|(_, edges)| !edges.is_empty()).map(|(heading, edges)| {
        let rows = edges.iter().take(MOST_CALLS).map(|edge| ExcerptRow {
            costs: Some(edge.inclusive.clone()),
            label: format!("{}×", grouped(edge.count)),
            text: profile.functions[edge.other as usize].name.clone(),
            remark: String::new(),
        });
        let more = if edges.len() > MOST_CALLS {
            format!(" (the costliest of {})", edges.len())
        } else {
            String::new()
        };
        Excerpt { heading: format!("{heading}{more}"), rows: rows.collect() }
    });
    excerpts.collect()
}

pub fn write_profile(
    profile: &Profile,
    metrics: &Metrics,
    sources: Sources,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (leading, total) = (metrics.leading(), metrics.leading().of(&profile.totals()));
    let mut annotator = Annotator::new(profile, sources, MOST_LINES);
    let calls = profile.has_calls().then(|| CallView::new(profile, metrics));
    let row = |index: usize| {
        let function = &profile.functions[index];
        let costs = profile.costs_of(function);
        let mut counts: Vec<i128> = metrics.iter().map(|metric| metric.of(&costs)).collect();
        counts.splice(1..1, calls.iter().map(|calls| leading.of(&calls.inclusive[index])));
        let mut excerpts =
            calls.as_ref().map(|calls| call_excerpts(profile, calls, index)).unwrap_or_default();
        excerpts.extend(annotator.excerpts(function, leading));
        let (name, place) = (function.name.clone(), profile.place_of(function).into());
        FunctionRow { name, place, note: share(leading.of(&costs), total), counts, excerpts }
    };
    let mut columns: Vec<String> = metrics.iter().map(|metric| metric.name.clone()).collect();
    columns.splice(1..1, calls.iter().map(|_| "Inclusive".into()));
    let mut remarks: Vec<(Tone, String)> =
        unnamed_code(profile, 0.0).into_iter().map(|it| (Tone::Plain, it)).collect();
    remarks.extend(profile.run.caveats.iter().map(|caveat| (Tone::Bad, format!("Caveat: {caveat}"))));
    remarks.extend(profile.run.warnings.iter().map(|warning| (Tone::Bad, format!("Warning: {warning}"))));
    let syscalls = (!profile.run.syscalls.is_empty()).then(|| profile.run.syscall_table(usize::MAX));
    let page = Page {
        title: profile.run.command.clone(),
        is_diff: false,
        totals: totals_table(profile),
        syscalls,
        charts: charts(&[(1, profile)], leading, |cost| {
            format!("{} ({})", grouped(cost), share(cost, total))
        }),
        remarks,
        columns,
        flame: Flame::of(profile, leading),
        functions: find_functions(profile, None, leading).into_iter().map(row).collect(),
    };
    page.write(leading, out)
}

/// `sides` are the old and the new profile of `view`.
pub fn write_diff(view: &DiffView, sides: [(&Profile, Sources); 2], out: &mut dyn Write) -> io::Result<()> {
    let leading = view.metrics.leading();
    let charts = charts(&[(-1, sides[0].0), (1, sides[1].0)], leading, signed);
    let flame = Flame::of_change([sides[0].0, sides[1].0], view.diff, leading);
    let mut annotators = sides.map(|(profile, sources)| Annotator::new(profile, sources, MOST_LINES / 2));
    let functions = view.diff.changed_functions().map(|change| {
        let mut excerpts = Vec::new();
        for is_new in [true, false] {
            let annotator = &mut annotators[usize::from(is_new)];
            for &(_, index) in change.members.iter().filter(|member| member.0 == is_new) {
                for mut excerpt in annotator.excerpts(&annotator.profile.functions[index as usize], leading) {
                    excerpt.heading.insert_str(0, if is_new { "New: " } else { "Old: " });
                    excerpts.push(excerpt);
                }
            }
        }
        let mut counts: Vec<i128> = view.metrics.iter().map(|metric| change.in_metric(metric)).collect();
        let note = match change.presence.mark() {
            "" => crate::text::relative(counts[0], leading.of(&change.old)),
            mark => mark.into(),
        };
        counts.splice(1..1, [leading.of(&change.old), leading.of(&change.new)]);
        FunctionRow { name: change.name.clone(), place: change.place.clone(), note, counts, excerpts }
    });
    let mut columns: Vec<String> = view.metrics.iter().map(|metric| format!("Δ {}", metric.name)).collect();
    columns.splice(1..1, ["Old".into(), "New".into()]);
    let [old, new] = &view.diff.commands;
    let page = Page {
        title: if old == new { format!("Change in {new}") } else { format!("{old} → {new}") },
        is_diff: true,
        totals: view.totals(),
        syscalls: view.syscalls(),
        charts,
        remarks: view.remarks(),
        flame,
        columns,
        functions: functions.collect(),
    };
    page.write(leading, out)
}
