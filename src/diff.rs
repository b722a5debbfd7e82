//! `icount diff`: what changed between two profiles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, Result, anyhow};
use report::compare::{Diff, Limit, LimitCheck, Substitution, difference, make_comparable};
use report::formats::{Keep, read};
use report::views::{DiffView, Flame};

use crate::viewing::{Columns, NO_STACKS, Rows, SourceArgs, save, save_profile};
use crate::{exit, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount diff before.out after.out
  icount diff before.json after.json --limit Ir=1% --limit Dw=5000 --markdown
  icount diff before.out after.out -o change.out --mod-filename 's/v[0-9]/vN/'")]
pub struct Args {
    /// A profile from --json, or any Cachegrind or Callgrind file
    old: PathBuf,
    new: PathBuf,
    /// Exit with 1 if EVENT grew by more than this: Ir=1% or Ir=5000 (repeatable)
    #[arg(long, value_name = "EVENT=LIMIT")]
    limit: Vec<Limit>,
    /// Also write NEW minus OLD as a Cachegrind file
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print Markdown, for a pull request
    #[arg(long)]
    markdown: bool,
    /// Print every change as JSON, for scripts
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print each stack with its old and new cost, for flame graph tools
    #[arg(long, conflicts_with_all = ["markdown", "json"])]
    folded: bool,
    /// Also write a page with charts, a searchable table, source and assembly
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Rewrite file names before matching them (repeatable)
    #[arg(long, value_name = "s/OLD/NEW/")]
    mod_filename: Vec<Substitution>,
    /// Rewrite function names before matching them (repeatable)
    #[arg(long, value_name = "s/OLD/NEW/")]
    mod_funcname: Vec<Substitution>,
    /// Compare profiles of different model versions, CPUs, caches or events
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    sources: SourceArgs,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let keep = if args.html.is_some() { Keep::Lines } else { Keep::Functions };
    let (mut old, mut new) = (read(&args.old, keep)?, read(&args.new, keep)?);
    make_comparable(&mut old, &mut new, args.force).map_err(|conflict| {
        let hint = if args.force { "" } else { "; --force compares them anyway" };
        anyhow!("cannot compare {} with {}: {conflict}{hint}", args.old.display(), args.new.display())
    })?;
    for profile in [&mut old, &mut new] {
        profile.rename(&args.mod_filename, &args.mod_funcname);
    }
    let metrics = args.columns.of(&new)?;
    let mut diff = Diff::new(&old, &new);
    diff.sort_by(metrics.leading());
    let checks = diff.check(&args.limit).map_err(Error::msg)?;
    let most_rows = args.rows.most(if args.json { usize::MAX } else { 30 });
    let view = DiffView { diff: &diff, metrics: &metrics, checks: &checks, most_rows };

    if let Some(path) = &args.out {
        save_profile(path, &difference(&old, &new, &diff))?;
    }
    if let Some(page) = &args.html {
        let sides =
            [(&old, args.sources.for_profile(&args.old)), (&new, args.sources.for_profile(&args.new))];
        save(page, |out| report::html::write_diff(&view, sides, out))?;
    }
    let flame = args
        .folded
        .then(|| Flame::of_change([&old, &new], &diff, metrics.leading()).context(NO_STACKS))
        .transpose()?;
    terminal::print(|style, out| match flame {
        Some(flame) => flame.write_folded(out),
        _ if args.json => view.write_json(out),
        _ if args.markdown => view.write_markdown(out),
        _ => view.write(style, out),
    })?;
    Ok(if checks.iter().any(LimitCheck::is_exceeded) { exit::DIFFERS.into() } else { ExitCode::SUCCESS })
}
