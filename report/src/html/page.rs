//! The markup of the page. Users' text reaches it only through `xml` or as JSON data.

use std::io::{self, Write};

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::Metric;
use crate::annotate::Excerpt;
use crate::text::{printable, xml};
use crate::views::{Flame, Table, Tone};

/// The flame graph keeps its widest frames. The others count as their callers' own cost.
const MOST_FRAMES: usize = 100_000;

pub struct Page<'a> {
    pub flame: Option<Flame<'a>>,
    pub title: String,
    pub is_diff: bool,
    pub totals: Table,
    pub syscalls: Option<Table>,
    pub charts: Vec<Chart>,
    pub remarks: Vec<(Tone, String)>,
    /// The headings of each function's `counts`.
    pub columns: Vec<String>,
    pub functions: Vec<FunctionRow>,
}

pub struct Chart {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: String,
    pub value: i128,
    pub label: String,
}

pub struct FunctionRow {
    pub name: String,
    pub place: String,
    /// Shown after the first count.
    pub note: String,
    pub counts: Vec<i128>,
    pub excerpts: Vec<Excerpt>,
}

/// JavaScript's numbers are exact to 53 bits, so larger counts travel as strings.
fn count_json(count: i128) -> Value {
    if count.abs() < 1 << 53 { json!(count as i64) } else { json!(count.to_string()) }
}

/// Only inside strings can JSON hold `<`, which is all that could end a script element.
fn script_data(json: &str) -> String {
    json.replace('<', "\\u003c")
}

fn flame_data(flame: &Flame) -> Value {
    let totals = flame.totals();
    let width = |[old, new]: [i128; 2]| old.max(new);
    let mut widths: Vec<i128> = totals.iter().copied().map(width).collect();
    widths.sort_unstable_by(|a, b| b.cmp(a));
    let too_narrow = widths.get(MOST_FRAMES).copied().unwrap_or(0);
    let (mut names, mut frames) = (IndexSet::new(), Vec::new());
    let mut frame_of: Vec<i64> = Vec::new();
    for (&(parent, name), total) in flame.nodes.keys().zip(totals) {
        frame_of.push(frames.len() as i64);
        if width(total) > too_narrow {
            let name = names.insert_full(printable(flame.names[name as usize])).0;
            frames.push(json!([
                parent.map_or(-1, |at| frame_of[at as usize]),
                name,
                total[0] as i64,
                total[1] as i64
            ]));
        }
    }
    json!({"names": Vec::from_iter(names), "frames": frames})
}

impl Page<'_> {
    /// `metric` is the one shown beside source lines and instructions.
    pub fn write(&self, metric: &Metric, out: &mut dyn Write) -> io::Result<()> {
        let title = xml(&self.title);
        write!(
            out,
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{title} - icount</title>
<style>
{}</style>
</head>
<body>
<h1><span>icount</span> {title}</h1>
<div class="cards">
<section><h2>Totals</h2>
"#,
            include_str!("report.css")
        )?;
        self.totals.write_html(out)?;
        if let Some(syscalls) = &self.syscalls {
            writeln!(out, "<details><summary>Syscalls</summary>")?;
            syscalls.write_html(out)?;
            writeln!(out, "</details>")?;
        }
        writeln!(out, "</section>")?;
        self.charts.iter().try_for_each(|chart| chart.write(self.is_diff, out))?;
        writeln!(out, "</div>")?;
        for (tone, text) in &self.remarks {
            writeln!(out, r#"<p class="remark {}">{}</p>"#, tone.class(), xml(text))?;
        }
        self.flame.iter().try_for_each(|flame| self.write_flame(flame, metric, out))?;
        write!(
            out,
            r#"<main>
<section id="functions">
<header><h2>Functions</h2><output id="matches"></output>
<input id="search" type="search" placeholder="Search names and files" aria-label="Search functions"></header>
<noscript>The list of functions needs JavaScript.</noscript>
<div id="scroller"><table><thead><tr id="headings"></tr></thead><tbody id="rows"></tbody></table></div>
</section>
<section id="detail" aria-live="polite"></section>
</main>
<script id="data" type="application/json">{}</script>
<script type="module">
{}</script>
</body>
</html>
"#,
            script_data(&self.data(metric)),
            include_str!("report.js")
        )
    }

    fn write_flame(&self, flame: &Flame, metric: &Metric, out: &mut dyn Write) -> io::Result<()> {
        let sides = r#"<select id="flame-side" aria-label="Widths"><option value="new">Widths of the new run</option>
<option value="old">Widths of the old run</option></select>"#;
        write!(
            out,
            r#"<section id="stacks">
<header><h2>{} by stack</h2><output id="flame-caption"></output>{}
<input id="flame-search" type="search" placeholder="Highlight" aria-label="Highlight frames"></header>
<div id="flame-window"><div id="flame"></div></div>
</section>
<script id="flame-data" type="application/json">{}</script>
<script type="module">
{}</script>
"#,
            xml(&metric.name),
            if self.is_diff { sides } else { "" },
            script_data(&flame_data(flame).to_string()),
            include_str!("flame.js")
        )
    }

    fn data(&self, metric: &Metric) -> String {
        let excerpt = |excerpt: &Excerpt| {
            let rows = excerpt.rows.iter().map(|row| {
                let count = row.costs.as_ref().map(|costs| count_json(metric.of(costs)));
                json!([count, row.label, printable(&row.text), printable(&row.remark)])
            });
            json!([printable(&excerpt.heading), rows.collect::<Value>()])
        };
        let function = |row: &FunctionRow| {
            let counts: Value = row.counts.iter().map(|&count| count_json(count)).collect();
            let excerpts: Value = row.excerpts.iter().map(excerpt).collect();
            json!([printable(&row.name), printable(&row.place), row.note, counts, excerpts]).to_string()
        };
        let functions: Vec<String> = self.functions.iter().map(function).collect();
        format!(
            r#"{{"isDiff":{},"columns":{},"functions":[{}]}}"#,
            self.is_diff,
            json!(self.columns),
            functions.join(",")
        )
    }
}

impl Chart {
    fn write(&self, is_diff: bool, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, r#"<section><h2>{}</h2><div class="chart">"#, xml(&self.title))?;
        let longest = self.bars.iter().map(|bar| bar.value.abs()).max().unwrap_or(0).max(1);
        for Bar { name, value, label } in &self.bars {
            let tone = if is_diff { crate::views::tone_of(*value) } else { Tone::Plain };
            let (name, width) = (xml(name), 100.0 * value.abs() as f64 / longest as f64);
            write!(out, r#"<span title="{name}">{name}</span>"#)?;
            writeln!(
                out,
                r#"<i class="{}" style="width:{width:.1}%"></i><b>{}</b>"#,
                tone.class(),
                xml(label)
            )?;
        }
        writeln!(out, "</div></section>")
    }
}
