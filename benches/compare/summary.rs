//! The headline figures, from whichever of their suites and runners were measured.

use crate::measure::Cost;
use crate::suite::Suite;
use crate::suites::LONGER;
use crate::table::geometric_mean;

/// The programs that spend their time in a small, fixed body of code.
const STEADY: [&str; 3] = ["lua", "sqlite", "zstd"];
/// Cachegrind's runner and icount's, for counts and with the simulations.
const MODES: [(&str, &str, &str); 2] =
    [("counts", "cachegrind", "icount"), ("simulations", "cachegrind-sim", "icount-sim")];

pub struct Measured {
    pub name: &'static str,
    pub suite: Suite,
    /// By workload and runner.
    pub costs: Vec<Vec<Cost>>,
}

/// What a figure is of, and the figure.
type Labelled = (String, f64);

impl Measured {
    fn column(&self, runner: &str) -> Vec<(&str, Cost)> {
        let column = self.suite.runners.iter().position(|it| it.name == runner);
        let rows = self.suite.workloads.iter().zip(&self.costs);
        rows.filter_map(|(workload, row)| Some((workload.name.as_str(), row[column?]))).collect()
    }

    fn ratios(&self, over: &str, under: &str, figure: fn(&Cost) -> f64) -> Vec<Labelled> {
        let pairs = self.column(over).into_iter().zip(self.column(under));
        pairs.map(|((name, over), (_, under))| (name.to_owned(), figure(&over) / figure(&under))).collect()
    }
}

pub fn print(measured: &[Measured]) {
    let rows: Vec<Labelled> = measured
        .iter()
        .flat_map(|measured| match measured.name {
            "speed" => speed(measured),
            "startup" => startup(measured),
            "scaling" => scaling(measured),
            _ => Vec::new(),
        })
        .collect();
    let Some(width) = rows.iter().map(|(label, _)| label.len()).max() else { return };
    println!("\n## summary\n\n| {:width$} |  Ratio |\n|-{:-<width$}-|-------:|", "", "");
    rows.iter().for_each(|(label, ratio)| println!("| {label:width$} | {ratio:6.2} |"));
}

fn time(cost: &Cost) -> f64 {
    cost.cpu_seconds
}

fn memory(cost: &Cost) -> f64 {
    cost.peak_mib
}

fn mean(title: &str, ratios: &[Labelled]) -> Option<Labelled> {
    let label = format!("{title} (geometric mean of {})", ratios.len());
    (!ratios.is_empty()).then(|| (label, geometric_mean(ratios.iter().map(|(_, ratio)| *ratio))))
}

fn speed(measured: &Measured) -> Vec<Labelled> {
    let (mut rows, mut speeds, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for (mode, theirs, ours) in MODES {
        let in_mode = |(name, ratio): Labelled| (format!("{name}, {mode}"), ratio);
        let faster = measured.ratios(theirs, ours, time);
        rows.extend(mean(&format!("Times faster than Cachegrind, {mode}"), &faster));
        speeds.extend(faster.into_iter().map(in_mode));
        sizes.extend(measured.ratios(ours, theirs, memory).into_iter().map(in_mode));
    }
    let slowest = speeds.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    rows.extend(slowest.map(|(name, ratio)| (format!("Times faster at worst ({name})"), *ratio)));

    let mut steady = measured.ratios("icount", "native", time);
    steady.retain(|(name, _)| STEADY.contains(&name.as_str()));
    rows.extend(mean("Counts over native time, on Lua, SQLite and zstd", &steady));

    rows.extend(mean("Peak memory over Cachegrind's", &sizes));
    let largest = sizes.iter().max_by(|a, b| a.1.total_cmp(&b.1));
    rows.extend(largest.map(|(name, ratio)| (format!("Peak memory at worst ({name})"), *ratio)));
    rows
}

fn startup(measured: &Measured) -> Vec<Labelled> {
    let faster = measured.ratios("cachegrind", "icount", time).into_iter();
    faster.map(|(name, ratio)| (format!("Times faster to start {name}"), ratio)).collect()
}

fn scaling(measured: &Measured) -> Vec<Labelled> {
    let mut rows = Vec::new();
    for (mode, _, runner) in MODES {
        let costs = measured.column(runner);
        for (name, short) in &costs {
            let Some((_, long)) = costs.iter().find(|(it, _)| it.strip_suffix(LONGER) == Some(name)) else {
                continue;
            };
            let label = |figure| format!("Ten times as long: {figure} ({name}, {mode})");
            rows.push((label("time"), time(long) / time(short)));
            rows.push((label("peak memory"), memory(long) / memory(short)));
        }
    }
    rows
}
