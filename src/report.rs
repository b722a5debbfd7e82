//! `icount report`: where a profile's cost lies.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use report::formats::{Keep, read};
use report::views::{self, Listing, breakdown, write_report, write_report_json};

use crate::terminal;
use crate::viewing::{Columns, Rows, SourceArgs, save};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount report cachegrind.out.1234
  icount report profile.json --by area
  icount report profile.json --sort D1mr --show Dr,D1mr --top 10
  icount report profile.json --html profile.html")]
pub struct Args {
    /// A profile from --json, or any Cachegrind file
    file: PathBuf,
    /// How to divide the cost
    #[arg(long, value_enum, default_value_t = By::Function)]
    by: By,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    rows: Rows,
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
    let metrics = args.columns.of(&profile)?;
    if let Some(page) = &args.html {
        save(page, |out| {
            report::html::write_profile(&profile, &metrics, args.sources.for_profile(&args.file), out)
        })?;
        return Ok(ExitCode::SUCCESS);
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
    let rows = breakdown(&profile, by, metrics.leading())
        .map_err(|why| anyhow!("{}: {why}", args.file.display()))?;
    let most_rows = args.rows.most(if args.json { usize::MAX } else { 30 });
    let listing = Listing { by, rows: &rows, metrics: &metrics, most_rows };
    terminal::print(|style, out| match args.json {
        true => write_report_json(&profile, &listing, out),
        false => write_report(&profile, &listing, style, out),
    })?;
    Ok(ExitCode::SUCCESS)
}
