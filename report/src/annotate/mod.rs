//! A function's source and assembly, with a cost beside each line.

mod assembly;
mod source;

use std::io::{self, Write};

pub use assembly::Disassembler;
pub use source::Sources;

use crate::text::{grouped, share};
use crate::views::{Cell, Column, Style, Table, Tone};
use crate::{Costs, Function, Metric, Metrics, Profile};

/// Lines of one source file, or instructions. The rows' costs add up to the function's cost there.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub heading: String,
    pub rows: Vec<ExcerptRow>,
}

#[derive(Clone, Debug, Default)]
pub struct ExcerptRow {
    pub costs: Option<Costs>,
    /// A line number or an address. Empty in a row that stands for what is left out.
    pub label: String,
    pub text: String,
    /// An instruction's source line.
    pub remark: String,
}

/// The indexes of the functions called `pattern`, or failing that of those whose names contain it.
/// Costliest first.
pub fn find_functions(profile: &Profile, pattern: Option<&str>, metric: &Metric) -> Vec<usize> {
    let matching = |test: &dyn Fn(&str) -> bool| {
        (0..profile.functions.len()).filter(|&index| test(&profile.functions[index].name)).collect()
    };
    let mut found: Vec<usize> = matching(&|name| pattern.is_none_or(|pattern| name == pattern));
    if let (Some(pattern), true) = (pattern, found.is_empty()) {
        found = matching(&|name| name.contains(pattern));
    }
    found.sort_by_cached_key(|&index| -metric.of(&profile.costs_of(&profile.functions[index])).abs());
    found
}

/// `total` is that of the whole profile in the leading metric.
pub fn write_annotated(
    (profile, function): (&Profile, &Function),
    excerpts: &[Excerpt],
    (metrics, total): (&Metrics, i128),
    style: Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (leading, own) = (metrics.leading(), metrics.leading().of(&profile.costs_of(function)));
    let name = style.paint(Tone::Strong, &function.name);
    writeln!(
        out,
        "{name}: {} {}, {} of the total",
        grouped(own),
        style.paint(Tone::Plain, &leading.name),
        share(own, total)
    )?;
    for excerpt in excerpts {
        writeln!(out, "{}", style.paint(Tone::Faint, &format!("-- {}", excerpt.heading)))?;
        let mut columns = vec![(Column::Number, leading.name.as_str()), (Column::Number, "Share")];
        columns.extend(metrics[1..].iter().map(|metric| (Column::ExtraNumber, metric.name.as_str())));
        columns.extend([(Column::Number, ""), (Column::Code, ""), (Column::Path, "")]);
        let mut table = Table::new(columns);
        for row in &excerpt.rows {
            let count = |metric: &Metric| row.costs.as_ref().map(|costs| metric.of(costs));
            let is_hot = count(leading).is_some_and(|count| count.abs() * 20 >= own.abs());
            let tone = if is_hot { Tone::Bad } else { Tone::Plain };
            let mut cells: Vec<Cell> =
                metrics.iter().map(|it| count(it).map(grouped).unwrap_or_default().into()).collect();
            cells.insert(
                1,
                Cell::new(count(leading).map(|count| share(count, own)).unwrap_or_default(), tone),
            );
            cells.extend([
                Cell::new(&row.label, Tone::Faint),
                (&row.text).into(),
                Cell::new(&row.remark, Tone::Faint),
            ]);
            table.push(cells);
        }
        table.write(style, out)?;
    }
    writeln!(out)
}
