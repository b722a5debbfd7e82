//! Prints a suite's results as Markdown tables.

use crate::measure::Cost;
use crate::suite::Suite;

pub fn print(name: &str, suite: &Suite, costs: &[Vec<Cost>]) {
    let workloads = || suite.workloads.iter().map(|workload| workload.name.as_str());
    let runners: Vec<_> = suite.runners.iter().map(|runner| runner.name.to_owned()).collect();
    let figures = |figure: fn(&Cost) -> f64| costs.iter().map(move |row| row.iter().map(figure).collect());
    println!("\n## {name}");
    table("CPU seconds", &runners, workloads().zip(figures(|cost| cost.cpu_seconds)), 2);
    table("Peak MiB", &runners, workloads().zip(figures(|cost| cost.peak_mib)), 0);

    let column = |name| runners.iter().position(|runner| runner == name);
    let pairs: Vec<_> =
        suite.ratios.iter().filter_map(|&(over, under)| column(over).zip(column(under))).collect();
    if pairs.is_empty() {
        return;
    }
    let titles: Vec<_> =
        pairs.iter().map(|&(over, under)| format!("{} / {}", runners[over], runners[under])).collect();
    let ratios = |row: &Vec<Cost>| -> Vec<_> {
        pairs.iter().map(|&(over, under)| row[over].cpu_seconds / row[under].cpu_seconds).collect()
    };
    let rows: Vec<_> = costs.iter().map(ratios).collect();
    let geometric_mean =
        |pair: usize| (rows.iter().map(|row| row[pair].ln()).sum::<f64>() / rows.len() as f64).exp();
    let means = (0..pairs.len()).map(geometric_mean).collect();
    table("CPU time ratio", &titles, workloads().zip(rows).chain([("geometric mean", means)]), 2);
}

fn table<'a>(
    title: &str,
    columns: &[String],
    rows: impl Iterator<Item = (&'a str, Vec<f64>)>,
    decimals: usize,
) {
    const LABEL: usize = 16;
    println!("\n| {title:LABEL$} | {} |", columns.join(" | "));
    let rules: String = columns.iter().map(|column| "-".repeat(column.len() + 1) + ":|").collect();
    println!("|-{:-<LABEL$}-|{rules}", "");
    for (label, figures) in rows {
        let cell =
            |(figure, column): (&f64, &String)| format!(" {figure:width$.decimals$} |", width = column.len());
        println!("| {label:LABEL$} |{}", figures.iter().zip(columns).map(cell).collect::<String>());
    }
}
