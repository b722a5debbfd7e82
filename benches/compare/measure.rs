//! Times commands.

use std::fs;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::setup::Setup;
use crate::suite::{Runner, Suite, Workload};

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time, of all its processes.
    pub cpu_seconds: f64,
    /// The resident size of its largest process.
    pub peak_mib: f64,
    /// As the runner counted them, if it counts.
    pub instructions: Option<u64>,
}

/// The least cost of each workload under each runner. Runners take turns, so that they share any drift.
pub fn suite(suite: &Suite, setup: &Setup, runs: u32) -> Result<Vec<Vec<Cost>>> {
    let mut rows = Vec::new();
    for workload in &suite.workloads {
        let mut row =
            vec![Cost { cpu_seconds: f64::INFINITY, peak_mib: 0.0, instructions: None }; suite.runners.len()];
        let mut expected = None;
        for _ in 0..runs {
            for (runner, best) in suite.runners.iter().zip(&mut row) {
                let which = format!("{} under {}", workload.name, runner.name);
                let (cost, stdout) = once(runner, workload, setup).with_context(|| which.clone())?;
                eprintln!("{which}: {:.3} s, {:.0} MiB", cost.cpu_seconds, cost.peak_mib);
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
    let time = ["/usr/bin/time", "--format", "%U %S %M", "--output", &figures];
    let output = run(&time, runner, workload, setup)?;
    let figures = fs::read_to_string(figures)?;
    let figures = figures.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [user, system, peak_kib] = figures.try_into().ok().context("GNU time printed something else")?;
    let mut cpu_seconds = user + system;
    if let Some(repeats) = workload.repeats {
        let before = children_cpu_seconds()?;
        (0..repeats).try_for_each(|_| run(&[], runner, workload, setup).map(drop))?;
        cpu_seconds = (children_cpu_seconds()? - before) / f64::from(repeats);
    }
    let instructions = runner.total_label.map(|label| instructions(&output.stderr, label)).transpose()?;
    Ok((Cost { cpu_seconds, peak_mib: peak_kib / 1024.0, instructions }, output.stdout))
}

fn run(wrapper: &[&str], runner: &Runner, workload: &Workload, setup: &Setup) -> Result<Output> {
    let own_words = runner.prefix.iter().chain(&workload.command).map(String::as_str);
    let words: Vec<&str> = wrapper.iter().copied().chain(own_words).collect();
    let output = Command::new(words[0])
        .args(&words[1..])
        .current_dir(workload.folder.clone().unwrap_or_else(|| setup.scratch("")))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .envs(workload.valgrind_options.map(|options| ("VALGRIND_OPTS", options)))
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {}; scripts/bench installs what is needed", words[0]))?;
    ensure!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(output)
}

/// The user and system time of all the processes that this one has waited for.
fn children_cpu_seconds() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let (_, after_name) = status.rsplit_once(')').context("/proc/self/stat has no name in it")?;
    let ticks =
        after_name.split_whitespace().skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// The sum of the numbers that follow `label`. There is none if the program left the tool behind with `execve`.
fn instructions(stderr: &[u8], label: &[&str]) -> Result<u64> {
    let stderr = String::from_utf8_lossy(stderr);
    let words: Vec<&str> = stderr.split_whitespace().collect();
    let totals = words.windows(label.len() + 1).filter_map(|words| words.strip_prefix(label));
    let totals = totals.filter_map(|total| total[0].replace(',', "").parse::<u64>().ok());
    totals.reduce(|sum, total| sum + total).with_context(|| format!("it counted nothing:\n{stderr}"))
}
