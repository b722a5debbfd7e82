//! Runs real programs under icount and under its peers in turn, and prints what each run cost.
//!
//! `scripts/bench` installs the guests and runs this.

mod measure;
mod setup;
mod suite;
mod suites;
mod summary;
mod table;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::setup::Setup;
use crate::summary::Measured;

#[derive(Parser)]
struct Options {
    /// What to run, as SUITE or SUITE/WORKLOAD [default: everything]
    selection: Vec<String>,
    /// Run everything this often, and keep the least CPU time
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Only the runners with these names
    #[arg(long, value_delimiter = ',')]
    runners: Vec<String>,
    /// List the workloads and run nothing
    #[arg(long)]
    list: bool,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let setup = Setup::new()?;
    let (mut found, mut measured) = (false, Vec::new());
    for (name, make) in suites::ALL {
        let wants = |workload: &str| {
            let matches = |wanted: &String| wanted == name || *wanted == format!("{name}/{workload}");
            options.selection.is_empty() || options.selection.iter().any(matches)
        };
        if !wants("") && !options.selection.iter().any(|wanted| wanted.starts_with(&format!("{name}/"))) {
            continue;
        }
        let mut suite = make(&setup)?;
        suite.workloads.retain(|workload| wants(&workload.name));
        suite.runners.retain(|runner| {
            options.runners.is_empty() || options.runners.iter().any(|name| name == runner.name)
        });
        if suite.workloads.is_empty() || suite.runners.is_empty() {
            continue;
        }
        found = true;
        if options.list {
            suite.workloads.iter().for_each(|workload| println!("{name}/{}", workload.name));
        } else {
            let costs = measure::suite(&suite, &setup, options.runs)?;
            table::print(name, &suite, &costs);
            measured.push(Measured { name, suite, costs });
        }
    }
    ensure!(found, "no such suite, workload or runner; --list names the workloads");
    summary::print(&measured);
    Ok(())
}
