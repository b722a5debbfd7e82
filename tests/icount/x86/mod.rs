//! The native engine, judged by the real CPU and by Cachegrind.

mod counting;
mod generator;
mod instructions;
mod transparency;

use crate::harness::{Costs, Counted, Guest};

/// The ways to run the engine that must not change what a guest does or what it costs.
const MODES: [&[&str]; 11] = [
    &["--calls"],
    &["--calls", "--cache-sim=yes", "--branch-sim=yes"],
    &["--no-chaining"],
    &["--hot-after=1"],
    &["--hot-after=1", "--cache-sim=yes", "--branch-sim=yes"],
    &["--hot-after=2", "--cache-sim=yes", "--branch-sim=yes", "--code-cache=400000"],
    &["--code-cache=4096"],
    &["--branch-sim=yes"],
    &["--cache-sim=yes"],
    &["--cache-sim=yes", "--branch-sim=yes"],
    &["--cache-sim=yes", "--branch-sim=yes", "--no-chaining", "--code-cache=4096"],
];

/// Checks that every mode prints what the plain one does, and counts what all the others count.
#[track_caller]
fn assert_same_in_every_mode(guest: &Guest, options: &[&str]) -> Counted {
    let mut runs = vec![guest.counted(options)];
    for mode in MODES {
        let run = guest.counted(&[options, mode].concat());
        assert_same_lines(&run.output.stdout, &runs[0].output.stdout, &format!("{mode:?}"));
        assert_eq!(run.output.status, runs[0].output.status, "{mode:?}");
        runs.iter().for_each(|earlier| run.profile.assert_same_counts(&earlier.profile));
        runs.push(run);
    }
    runs.swap_remove(0)
}

#[track_caller]
fn assert_same_lines(actual: &str, expected: &str, context: &str) {
    for (number, (actual, expected)) in actual.lines().zip(expected.lines()).enumerate() {
        assert_eq!(actual, expected, "line {number}, {context}");
    }
    assert_eq!(actual.lines().count(), expected.lines().count(), "{context}");
}

/// `Ir/Dr/Dw/Bc/Bi`.
fn exact_counts(costs: &Costs) -> String {
    ["Ir", "Dr", "Dw", "Bc", "Bi"].map(|event| costs[event].to_string()).join("/")
}
