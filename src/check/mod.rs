//! `icount check`: runs the benchmarks of `icount.toml` and compares them with their baselines.

mod config;
mod runner;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use config::Benchmark;
use report::formats::{PendingFile, check_writable};
use report::gate::{self, Judged, Measurement, Results, Status};
use report::text::{grouped, printable};

use crate::viewing::save;
use crate::{exit, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount check --save
  icount check --jobs 4 --markdown summary.md --junit report.xml
  icount check --shard 1/3 --results shard-1.json
  icount check --combine shard-*.json

A minimal icount.toml:
  [benchmarks.parse]
  command = \"./build/parse big.json\"
  limits = { Ir = \"1%\" }")]
pub struct Args {
    /// The file that names the benchmarks
    #[arg(default_value = "icount.toml")]
    config: PathBuf,
    /// Write the baselines instead of comparing with them
    #[arg(long)]
    save: bool,
    /// Run this many benchmarks at once, which does not alter their counts
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Take only this benchmark (repeatable)
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Take only every Nth benchmark, from the Kth on
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    shard: Option<(usize, usize)>,
    /// Write what was measured, for --combine
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Run nothing, and judge these --results files as one
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "shard")]
    combine: Vec<PathBuf>,
    /// Write the verdicts as Markdown, for a job summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write the verdicts as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the totals for github-action-benchmark's customSmallerIsBetter
    #[arg(long, value_name = "FILE")]
    github_benchmark: Option<PathBuf>,
    /// Write the totals in the Bencher Metric Format
    #[arg(long, value_name = "FILE")]
    bencher: Option<PathBuf>,
}

type Export = fn(&[Judged], &mut dyn Write) -> io::Result<()>;

impl Args {
    fn exports(&self) -> impl Iterator<Item = (&Path, Export)> {
        let all: [(_, Export); 4] = [
            (&self.markdown, gate::write_markdown),
            (&self.junit, gate::write_junit),
            (&self.github_benchmark, gate::write_github_benchmark),
            (&self.bencher, gate::write_bencher),
        ];
        all.into_iter().filter_map(|(path, export)| Some((path.as_deref()?, export)))
    }

    fn benchmarks(&self) -> Result<Vec<Benchmark>> {
        let mut all = config::read(&self.config)?;
        if let Some(unknown) = self.only.iter().find(|name| !all.iter().any(|it| it.name == **name)) {
            bail!("{} has no benchmark {unknown}", self.config.display());
        }
        all.retain(|benchmark| self.only.is_empty() || self.only.contains(&benchmark.name));
        let (shard, shards) = self.shard.unwrap_or((1, 1));
        Ok(all.into_iter().skip(shard - 1).step_by(shards).collect())
    }
}

fn parse_shard(text: &str) -> Result<(usize, usize), &'static str> {
    let shard =
        text.split_once('/').and_then(|(shard, shards)| Some((shard.parse().ok()?, shards.parse().ok()?)));
    shard.filter(|&(shard, shards)| (1..=shards).contains(&shard)).ok_or("expected K/N, with K from 1 to N")
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let benchmarks = args.benchmarks()?;
    for path in args.exports().map(|(path, _)| path).chain(args.results.as_deref()) {
        check_writable(path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut results = if args.combine.is_empty() {
        runner::measure_all(&benchmarks, args.jobs.get())
    } else {
        combine(&args.combine)?
    };
    for benchmark in &benchmarks {
        results
            .benchmarks
            .entry(benchmark.name.clone())
            .or_insert_with(|| Err("no shard has a result for it".into()));
    }
    if let Some(path) = &args.results {
        save(path, |out| results.write(out))?;
    }

    let judge = |benchmark: &Benchmark| {
        let measured = results.benchmarks[&benchmark.name].clone();
        let baseline = if args.save { measured.clone() } else { read_baseline(&benchmark.baseline) };
        Judged::new(&benchmark.name, measured, baseline, &benchmark.limits)
    };
    let verdicts: Vec<Judged> = benchmarks.iter().map(judge).collect();
    for (path, export) in args.exports() {
        save(path, |out| export(&verdicts, out))?;
    }
    let worst = verdicts.iter().map(|judged| judged.status).max().unwrap_or(Status::Unchanged);
    if args.save && worst.passes() {
        save_baselines(&benchmarks, &verdicts)?;
        return Ok(ExitCode::SUCCESS);
    }
    terminal::print(|style, out| gate::write_verdicts(&verdicts, style, out))?;
    ensure!(!args.save, "no baseline was saved, because a benchmark failed");
    Ok(match worst {
        Status::Unchanged | Status::WithinLimits => ExitCode::SUCCESS,
        Status::OverLimit => exit::DIFFERS.into(),
        Status::NoBaseline | Status::Failed => exit::ERROR.into(),
    })
}

fn combine(files: &[PathBuf]) -> Result<Results> {
    let mut all = BTreeMap::new();
    for file in files {
        for (name, result) in Results::read(file)?.benchmarks {
            let agrees = all.get(&name).is_none_or(|earlier| *earlier == result);
            ensure!(agrees, "{}: an earlier file has another result for {name}", file.display());
            all.insert(name, result);
        }
    }
    Ok(Results::new(all))
}

fn read_baseline(path: &Path) -> Result<Measurement, String> {
    if !path.exists() {
        return Err(format!("there is no {}; `icount check --save` writes it", path.display()));
    }
    Measurement::read_baseline(path).map_err(|error| error.to_string())
}

/// No old baseline is replaced until every new one is on disk.
fn save_baselines(benchmarks: &[Benchmark], verdicts: &[Judged]) -> Result<()> {
    let measurements = verdicts.iter().filter_map(|judged| judged.measurement.as_ref());
    let all: Vec<(&Path, &Measurement)> =
        benchmarks.iter().map(|it| it.baseline.as_path()).zip(measurements).collect();
    let failure = |path: &Path| format!("cannot write {}", path.display());
    let prepare = |&(path, measurement): &(&Path, &Measurement)| {
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        folder
            .and_then(|()| PendingFile::new(path, |out| measurement.write_baseline(out)))
            .with_context(|| failure(path))
    };
    for (pending, (path, _)) in all.iter().map(prepare).collect::<Result<Vec<_>>>()?.into_iter().zip(&all) {
        pending.publish().with_context(|| failure(path))?;
    }
    terminal::print(|style, out| {
        all.iter().try_for_each(|(path, measurement)| {
            let total = grouped(measurement.totals[0].into());
            writeln!(out, "Saved {}: {total} instructions", printable(&path.to_string_lossy()))?;
            measurement.run.write_doubts(style, out)
        })
    })
}
