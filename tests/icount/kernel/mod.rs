//! The kernel that guests run on, and the commands `run` and `verify`.

mod conformance;
mod determinism;
mod endings;
mod options;
mod outside;
mod runtimes;
mod verify;

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// The fixture that gets into the situation that `arguments` name.
fn situation(arguments: &[&str]) -> Guest {
    Guest::build("kernel/situations.c").args(arguments)
}

fn shell(script: &str) -> Guest {
    Guest::installed("sh").args(["-c", script])
}

/// `icount run`, inside `wrapper` if that is not empty, writing the profile to the file `profile`.
fn icount_run(wrapper: &[&str], profile: &Path) -> Command {
    let words = [wrapper, &[ICOUNT, "run", "-o"]].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).arg(profile);
    command
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

fn caveats(profile: &Profile) -> Vec<&str> {
    let is_caveat = |line: &&str| line.to_lowercase().starts_with("caveat");
    profile.descriptions.iter().map(String::as_str).filter(is_caveat).collect()
}

#[track_caller]
fn assert_caveat(profile: &Profile, words: &str) {
    assert!(caveats(profile).iter().any(|caveat| caveat.contains(words)), "{:?}", profile.descriptions);
}
