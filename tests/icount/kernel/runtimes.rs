//! Real programs with default flags print what they print natively, repeat, and leave no caveat.

use std::process::Command;

use super::{caveats, shell};
use crate::harness::*;

fn source(name: &str) -> String {
    fixture_path("kernel/runtimes").join(name).display().to_string()
}

#[track_caller]
fn assert_clean(guest: &Guest) {
    let counted = guest.assert_faithful(&[]).success();
    assert!(!counted.output.stdout.is_empty());
    assert_eq!(caveats(&counted.profile), [""; 0]);
}

#[test]
fn node() {
    assert_clean(&Guest::installed("node").args([source("everything.js")]));
}

#[test]
fn python() {
    assert_clean(&Guest::installed("python3").args([source("everything.py")]));
}

#[test]
fn java() {
    let guest = Guest::installed("java").args(["Streams"]);
    run(Command::new("javac").arg("-d").arg(guest.folder()).arg(source("Streams.java"))).success();
    assert_clean(&guest);
}

#[test]
fn go() {
    let guest = Guest::installed("./trees");
    run(Command::new("go").args(["build", "-o"]).arg(guest.folder()).arg(source("trees.go"))).success();
    assert_clean(&guest);
}

#[test]
fn luajit() {
    let script = "local t = {} for i = 1, 2e5 do t['k' .. i % 1000] = i * 0.5 end print(t.k7)";
    assert_clean(&Guest::installed("luajit").args(["-e", script]));
}

#[test]
fn rustc() {
    let sysroot = run(Command::new("rustc").args(["--print", "sysroot"])).success().stdout;
    let arguments = ["-O", "--crate-type=lib", "--emit=asm", "-o", "-", &source("words.rs")];
    assert_clean(&Guest::installed(format!("{}/bin/rustc", sysroot.trim())).args(arguments));
}

#[test]
fn make_with_gcc() {
    assert_clean(&Guest::installed("make").args(["-j4", "-f", &source("parts.mk")]));
}

#[test]
fn a_pipeline_that_ends_in_head() {
    assert_clean(&shell("seq 1000000000 | grep 77 | tr 7 x | head -1"));
}
