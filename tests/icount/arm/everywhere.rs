//! Programs of the other topics, on every architecture and under both engines.

use super::engines::assert_engines_agree;
use crate::harness::{Fixture, Target, icount};

/// Each prints and exits alike everywhere, apart from lines about x86 alone.
const PROGRAMS: [&str; 8] = [
    "kernel/threads.c",
    "kernel/signals.c",
    "kernel/processes.c",
    "kernel/files.c",
    "kernel/sockets.c",
    "kernel/memory.c",
    "names/throwing.cpp",
    "jit.c",
];
const X86_ALONE: [&str; 3] = ["changed_registers", "mapped twice", "own code"];

/// The oracle is the x86_64 build on real hardware: `qemu-user` is not exact enough a kernel for these.
fn assert_runs_as_on_x86(target: Target) {
    for source in PROGRAMS {
        let native = Fixture::new(source).build().native();
        let expected =
            native.stdout.lines().filter(|line| !X86_ALONE.iter().any(|start| line.starts_with(start)));
        let counted = Fixture::new(source).target(target).build().assert_repeats(&[]);
        let output = counted.output.expect_status(native.status);
        assert_eq!(output.stdout.lines().collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{source}");
        assert!(!output.stderr.contains("caveat"), "{source}: {}", output.stderr);
    }
}

#[test]
fn on_aarch64() {
    assert_runs_as_on_x86(Target::Aarch64);
}

#[test]
fn on_armv7() {
    assert_runs_as_on_x86(Target::Thumb);
}

#[test]
fn on_both_x86_engines() {
    for source in PROGRAMS {
        assert_engines_agree(&Fixture::new(source).build(), &["--slice=9973"]);
    }
}

#[test]
fn calls_are_followed_through_exceptions() {
    for target in [Target::X86_64, Target::Aarch64, Target::Arm, Target::Thumb] {
        let fixture = Fixture::new("names/throwing.cpp").flags(&["-fno-reorder-blocks-and-partition"]);
        let guest = fixture.target(target).build();
        let unicorn = ["--engine", "unicorn", "--cpu", "x86-64-v2"];
        let whole =
            guest.counted(&[&unicorn[..], &["--json", "full", "--callgrind", "graph"]].concat()).profile;
        whole.assert_same_counts(&guest.counted(&unicorn).profile);
        let report = icount(guest.folder(), &["report", "full", "--calls", "quiet(int)", "--json"]).success();
        let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
        let (function, own) = (&report["functions"][0], whole.function("quiet(int)")["Ir"]);
        let calls =
            function["callers"].as_array().unwrap().iter().map(|caller| caller["count"].as_u64().unwrap());
        assert_eq!(
            (calls.sum::<u64>(), function["inclusive"]["Ir"].as_u64()),
            (400, Some(own)),
            "{target:?}"
        );
        let toggled = guest.counted(&[&unicorn[..], &["--toggle-collect", "main"]].concat()).profile;
        assert_eq!(toggled.function("quiet(int)")["Ir"], own, "{target:?}");
        assert!(toggled.total("Ir") < whole.total("Ir"), "{target:?}");
        if target == Target::X86_64 {
            guest.counted(&["--cpu", "x86-64-v2", "--callgrind", "native"]);
            let [ours, theirs] = ["graph", "native"].map(|name| {
                icount(guest.folder(), &["report", name, "--calls", "thrower(int)"]).success().stdout
            });
            assert_eq!(ours, theirs);
        }
    }
}
