//! Prints a suite's results as Markdown tables.

use crate::measure::Cost;
use crate::suite::Suite;

/// How many times as many instructions one tool may see as another.
const FAIR_SPREAD: f64 = 2.0;

pub fn print(name: &str, suite: &Suite, costs: &[Vec<Cost>]) {
    let workloads = || suite.workloads.iter().map(|workload| workload.name.as_str());
    let runners: Vec<_> = suite.runners.iter().map(|runner| runner.name.to_owned()).collect();
    let figures = |figure: fn(&Cost) -> f64| costs.iter().map(move |row| row.iter().map(figure).collect());
    let decimals = if suite.workloads.iter().any(|workload| workload.repeats.is_some()) { 3 } else { 2 };
    println!("\n## {name}");
    table("CPU seconds", &runners, workloads().zip(figures(|cost| cost.cpu_seconds)), decimals);
    table("Peak MiB", &runners, workloads().zip(figures(|cost| cost.peak_mib)), 0);
    print_instructions(suite, costs);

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
    let means = (0..pairs.len()).map(|pair| geometric_mean(rows.iter().map(|row| row[pair]))).collect();
    table("CPU time ratio", &titles, workloads().zip(rows).chain([("geometric mean", means)]), 2);
}

/// Shows whether the tools did the same work. A program that watches the clock does more under a slower one.
fn print_instructions(suite: &Suite, costs: &[Vec<Cost>]) {
    let counting = suite.runners.iter().filter(|runner| runner.total_label.is_some());
    let counting: Vec<_> = counting.map(|runner| runner.name.to_owned()).collect();
    if counting.is_empty() {
        return;
    }
    let millions = |row: &Vec<Cost>| -> Vec<f64> {
        row.iter().filter_map(|cost| Some(cost.instructions? as f64 / 1e6)).collect()
    };
    let rows =
        || suite.workloads.iter().map(|workload| workload.name.as_str()).zip(costs.iter().map(millions));
    table("Million Ir", &counting, rows(), 1);
    for (workload, totals) in rows() {
        if totals.iter().any(|most| totals.iter().any(|least| *most > least * FAIR_SPREAD)) {
            println!(
                "\nThe runs of {workload} differ too much in instructions for their times to be compared."
            );
        }
    }
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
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
