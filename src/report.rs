//! `icount report`: where a profile's cost lies.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use report::annotate::find_functions;
use report::formats::{Keep, read};
use report::views::{self, CallView, Flame, Listing, breakdown, write_report, write_report_json};
use report::{Metrics, Profile};

use crate::terminal;
use crate::viewing::{Columns, NO_STACKS, Rows, SourceArgs, save};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount report cachegrind.out.1234
  icount report profile.json --by area
  icount report profile.json --sort D1mr --show Dr,D1mr --top 10
  icount report callgrind.out --calls malloc
  icount report profile.json --html profile.html")]
pub struct Args {
    /// A profile from --json, or any Cachegrind or Callgrind file
    file: PathBuf,
    /// How to divide the cost
    #[arg(long, value_enum, default_value_t = By::Function)]
    by: By,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    rows: Rows,
    /// Sort functions by their cost with all that they call
    #[arg(long, conflicts_with = "by")]
    inclusive: bool,
    /// Show the callers and callees of the functions with this name, or with this in their names
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["by", "html"])]
    calls: Option<String>,
    /// Print each stack on a line, for flame graph tools
    #[arg(long, conflicts_with_all = ["by", "calls", "json", "html"])]
    folded: bool,
    /// Print every row as JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Write a page with charts, a searchable table, source and assembly instead
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Function,
    Inlined,
    FileFunction,
    File,
    Object,
    Area,
    Thread,
    Process,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let profile = read(&args.file, if args.html.is_some() { Keep::Lines } else { Keep::Functions })?;
    let (metrics, file) = (args.columns.of(&profile)?, args.file.display());
    if let Some(page) = &args.html {
        save(page, |out| {
            report::html::write_profile(&profile, &metrics, args.sources.for_profile(&args.file), out)
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.folded {
        let flame = Flame::of(&profile, metrics.leading()).with_context(|| format!("{file}: {NO_STACKS}"))?;
        return terminal::print(|_, out| flame.write_folded(out)).map(|()| ExitCode::SUCCESS);
    }
    let needs_calls = args.inclusive || args.calls.is_some();
    ensure!(
        profile.has_calls() || !needs_calls,
        "{file}: this profile has no calls; one from `icount run --callgrind FILE` has"
    );
    if let Some(pattern) = &args.calls {
        return show_calls(args, &profile, &metrics, pattern).map(|()| ExitCode::SUCCESS);
    }
    let by = match args.by {
        By::Function => views::By::Function,
        By::Inlined => views::By::Inlined,
        By::FileFunction => views::By::FileFunction,
        By::File => views::By::File,
        By::Object => views::By::Object,
        By::Area => views::By::Area,
        By::Thread => views::By::Thread,
        By::Process => views::By::Process,
    };
    let mut rows = breakdown(&profile, by, metrics.leading()).map_err(|why| anyhow!("{file}: {why}"))?;
    if args.inclusive {
        rows.sort_by_cached_key(|row| row.inclusive.as_ref().map(|costs| -metrics.leading().of(costs)));
    }
    let most_rows = args.rows.most(if args.json { usize::MAX } else { 30 });
    let listing = Listing { by, rows: &rows, metrics: &metrics, most_rows };
    terminal::print(|style, out| match args.json {
        true => write_report_json(&profile, &listing, out),
        false => write_report(&profile, &listing, style, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn show_calls(args: &Args, profile: &Profile, metrics: &Metrics, pattern: &str) -> Result<()> {
    let mut functions = find_functions(profile, Some(pattern), metrics.leading());
    ensure!(
        !functions.is_empty(),
        "{}: no function that ran has `{pattern}` in its name",
        args.file.display()
    );
    let view = CallView::new(profile, metrics);
    view.rank(&mut functions);
    let most = args.rows.most(10);
    terminal::print(|style, out| {
        if args.json {
            return view.write_json(&functions, out);
        }
        functions.iter().take(most).try_for_each(|&function| view.write(function, most, style, out))?;
        if functions.len() > most {
            writeln!(out, "{} cheaper functions are not shown: use --top or --all.", functions.len() - most)?;
        }
        profile.run.write_doubts(style, out)
    })
}
