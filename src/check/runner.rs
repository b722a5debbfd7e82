//! Runs benchmarks, each under an `icount run` of its own.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use report::formats::{Keep, read};
use report::gate::{Measurement, Results};

use super::config::Benchmark;

/// How much of a failed benchmark's stderr is shown.
const LAST_LINES: usize = 10;

pub fn measure_all(benchmarks: &[Benchmark], jobs: usize) -> Results {
    let progress = indicatif::ProgressBar::new(benchmarks.len() as u64);
    let waiting = Mutex::new(benchmarks.iter());
    let work = || {
        let turns = std::iter::from_fn(|| waiting.lock().ok()?.next());
        let measured = turns.map(|it| (it.name.clone(), measure(it).map_err(|error| format!("{error:#}"))));
        measured.inspect(|_| progress.inc(1)).collect::<Vec<_>>()
    };
    progress.tick();
    let measured = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(benchmarks.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_default()).collect()
    });
    progress.finish_and_clear();
    Results::new(measured)
}

/// The kinds of the standard streams are inputs of a run, so they are the same wherever `check` runs.
fn measure(benchmark: &Benchmark) -> Result<Measurement> {
    ensure!(benchmark.folder.is_dir(), "there is no folder {}", benchmark.folder.display());
    let input = benchmark.input.as_ref().map_or(Ok(Stdio::null()), |path| {
        File::open(path).map(Stdio::from).with_context(|| format!("cannot read the input {}", path.display()))
    })?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let profile = scratch.path().join("profile");
    let output = Command::new(std::env::current_exe()?)
        .args(["run", "--quiet", "--clean-env", "--out"])
        .arg(profile.to_string_lossy().replace('%', "%%"))
        .args(benchmark.env.iter().map(|(name, value)| format!("--env={name}={value}")))
        .args(&benchmark.options)
        .arg("--")
        .args(&benchmark.command)
        .current_dir(&benchmark.folder)
        .stdin(input)
        .stdout(Stdio::null())
        .output()
        .context("cannot start icount")?;
    let status =
        output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap_or_default();
    if status != i32::from(benchmark.status) || !profile.exists() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<&str> = stderr.lines().collect();
        let last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
        bail!("`{}` exited with status {status}\n{last_lines}", benchmark.command.join(" "));
    }
    Ok(Measurement::of(&read(&profile, Keep::Functions)?))
}
