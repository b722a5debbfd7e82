//! `icount annotate`: source lines or instructions, with their counts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use report::annotate::{Disassembler, find_functions, write_annotated};
use report::formats::{Keep, read};

use crate::terminal;
use crate::viewing::{Columns, Rows, SourceArgs};

const MOST_FUNCTIONS: usize = 10;
const MOST_INSTRUCTIONS: usize = 120;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount annotate cachegrind.out.1234
  icount annotate profile.json parse_line -I ~/src/project
  icount annotate profile.json buildTree --asm --show Ir")]
pub struct Args {
    /// A profile from --json, or any Cachegrind or Callgrind file
    file: PathBuf,
    /// A function's name, or part of one [default: the ten costliest]
    function: Option<String>,
    /// Show the hottest instructions instead of source lines; with --all, every one that ran
    #[arg(long)]
    asm: bool,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    sources: SourceArgs,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let (profile, file) = (read(&args.file, Keep::Lines)?, args.file.display());
    let metrics = args.columns.of(&profile)?;
    let functions = find_functions(&profile, args.function.as_deref(), metrics.leading());
    if let (Some(pattern), []) = (&args.function, &functions[..]) {
        bail!("{file}: no function that ran has `{pattern}` in its name");
    }
    ensure!(
        profile.has_code() || !args.asm,
        "{file}: this profile records no instructions; one from `icount run --json FILE` does"
    );

    let (shown, rest) = functions.split_at(args.rows.most(MOST_FUNCTIONS).min(functions.len()));
    let most_instructions = if args.rows.all { usize::MAX } else { MOST_INSTRUCTIONS };
    let total = metrics.leading().of(&profile.totals());
    let (mut sources, mut disassembler) = (args.sources.for_profile(&args.file), Disassembler::new(&profile));
    terminal::print(|style, out| {
        for function in shown.iter().map(|&index| &profile.functions[index]) {
            let excerpts = match args.asm {
                true => Vec::from_iter(disassembler.excerpt(function, metrics.leading(), most_instructions)),
                false => sources.excerpts(&profile, function),
            };
            write_annotated((&profile, function), &excerpts, (&metrics, total), style, out)?;
        }
        if !rest.is_empty() {
            writeln!(
                out,
                "{} cheaper functions are not shown: name one, or use --top or --all.",
                rest.len()
            )?;
        }
        profile.run.write_doubts(style, out)
    })?;
    Ok(ExitCode::SUCCESS)
}
