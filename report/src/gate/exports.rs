//! The verdicts in the formats of other CI tools.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::{Judged, Status};
use crate::Metrics;
use crate::text::xml;
use crate::views::Style;

pub fn write_junit(all: &[Judged], out: &mut dyn Write) -> io::Result<()> {
    let failures = all.iter().filter(|judged| judged.status == Status::OverLimit).count();
    let errors = all.iter().filter(|judged| judged.status > Status::OverLimit).count();
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>")?;
    writeln!(
        out,
        r#"<testsuite name="icount" tests="{}" failures="{failures}" errors="{errors}">"#,
        all.len()
    )?;
    for judged in all {
        let mut details = Vec::new();
        judged.write_details(Style::default(), &mut details)?;
        let details: Vec<String> = String::from_utf8_lossy(&details).lines().map(xml).collect();
        let (element, attributes) = match &judged.outcome {
            Ok((_, checks)) => match checks.iter().find(|check| check.is_exceeded()) {
                Some(check) => ("failure", format!(r#" message="{}""#, xml(&check.to_string()))),
                None => ("system-out", String::new()),
            },
            Err(cause) => {
                ("error", format!(r#" message="{}""#, xml(cause.lines().next().unwrap_or_default())))
            }
        };
        writeln!(out, r#"<testcase classname="icount" name="{}">"#, xml(&judged.name))?;
        writeln!(out, "<{element}{attributes}>{}</{element}>\n</testcase>", details.join("\n"))?;
    }
    writeln!(out, "</testsuite>\n</testsuites>")
}

/// Each benchmark that ran, with the total of each of its metrics.
fn totals(all: &[Judged]) -> impl Iterator<Item = (&str, Vec<(String, u64)>)> {
    all.iter().filter_map(|judged| {
        let measurement = judged.measurement.as_ref()?;
        let metrics = Metrics::all(&measurement.events);
        let totals =
            metrics.iter().map(|metric| (metric.name.clone(), metric.of(&measurement.totals) as u64));
        Some((judged.name.as_str(), totals.collect()))
    })
}

fn write_json(document: Value, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

/// For `github-action-benchmark`'s tool `customSmallerIsBetter`.
pub fn write_github_benchmark(all: &[Judged], out: &mut dyn Write) -> io::Result<()> {
    let entries = totals(all).flat_map(|(name, totals)| {
        let entry =
            move |(event, value)| json!({"name": format!("{name}: {event}"), "unit": event, "value": value});
        totals.into_iter().map(entry)
    });
    write_json(entries.collect(), out)
}

/// The Bencher Metric Format.
pub fn write_bencher(all: &[Judged], out: &mut dyn Write) -> io::Result<()> {
    let measures = |totals: Vec<(String, u64)>| {
        let measure = |(event, value): (String, u64)| match event.as_str() {
            "Ir" => ("instructions".into(), json!({"value": value})),
            "Cycles" => ("estimated-cycles".into(), json!({"value": value})),
            _ => (event.to_lowercase(), json!({"value": value})),
        };
        Value::Object(totals.into_iter().map(measure).collect::<Map<_, _>>())
    };
    write_json(
        Value::Object(totals(all).map(|(name, totals)| (name.into(), measures(totals))).collect()),
        out,
    )
}
