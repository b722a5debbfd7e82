//! Times commands.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::setup::Setup;
use crate::suite::{Runner, Suite, Workload};

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time, of all its processes.
    pub cpu_seconds: f64,
    /// The resident size of its largest process.
    pub peak_mib: f64,
}

/// The least cost of each workload under each runner. Runners take turns, so that they share any drift.
pub fn suite(suite: &Suite, setup: &Setup, runs: u32) -> Result<Vec<Vec<Cost>>> {
    let mut rows = Vec::new();
    for workload in &suite.workloads {
        let mut row = vec![Cost { cpu_seconds: f64::INFINITY, peak_mib: 0.0 }; suite.runners.len()];
        let mut expected = None;
        for _ in 0..runs {
            for (runner, best) in suite.runners.iter().zip(&mut row) {
                let which = format!("{} under {}", workload.name, runner.name);
                let (cost, stdout) = once(runner, workload, setup).with_context(|| which.clone())?;
                eprintln!("{which}: {:.2} s, {:.0} MiB", cost.cpu_seconds, cost.peak_mib);
                ensure!(
                    *expected.get_or_insert_with(|| stdout.clone()) == stdout,
                    "{which} prints something else"
                );
                if cost.cpu_seconds < best.cpu_seconds {
                    *best = cost;
                }
            }
        }
        rows.push(row);
    }
    Ok(rows)
}

fn once(runner: &Runner, workload: &Workload, setup: &Setup) -> Result<(Cost, Vec<u8>)> {
    let figures = setup.scratch("time");
    let output = Command::new("/usr/bin/time")
        .args(["--format", "%U %S %M", "--output", &figures])
        .args(runner.prefix.iter().chain(&workload.command))
        .current_dir(workload.folder.clone().unwrap_or_else(|| setup.scratch("")))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::null())
        .output()
        .context("cannot start GNU time; scripts/bench installs it and the guests")?;
    ensure!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    let figures = fs::read_to_string(figures)?;
    let figures = figures.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [user, system, peak_kib] = figures.try_into().ok().context("GNU time printed something else")?;
    Ok((Cost { cpu_seconds: user + system, peak_mib: peak_kib / 1024.0 }, output.stdout))
}
