//! `icount merge`: the sum of profiles.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use report::compare::{differing_inputs, make_comparable};
use report::formats::{Keep, read};
use report::text::printable;

use crate::terminal;
use crate::viewing::save_profile;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  icount merge cachegrind.out.* -o all.out
  icount merge first.json second.json -o both.json")]
pub struct Args {
    /// Profiles from --json, or any Cachegrind or Callgrind files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where the sum goes: as JSON if the name ends in .json, otherwise as a Cachegrind file
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Add profiles of different model versions, CPUs, caches or events
    #[arg(long)]
    force: bool,
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let first = &args.files[0];
    let mut sum = read(first, Keep::Lines)?;
    let first_run = sum.run.clone();
    for path in &args.files[1..] {
        let mut profile = read(path, Keep::Lines)?;
        make_comparable(&mut sum, &mut profile, args.force).map_err(|conflict| {
            let hint = if args.force { "" } else { "; --force adds them anyway" };
            anyhow!("cannot add {} to {}: {conflict}{hint}", path.display(), first.display())
        })?;
        for input in differing_inputs(&first_run, &profile.run) {
            let warning = format!("{} and {} differ in {input}", first.display(), path.display());
            terminal::remark(|_, out| writeln!(out, "warning: {}", printable(&warning)));
        }
        sum.absorb(profile);
    }
    save_profile(&args.out, &sum)?;
    Ok(ExitCode::SUCCESS)
}
