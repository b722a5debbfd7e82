//! The native engine beside Cachegrind and Callgrind, with and without the simulations.

use std::fs;

use anyhow::{Context, Result};

use crate::setup::{Setup, output_of};
use crate::suite::{CACHES, Runner, SIMULATIONS, Suite, Workload};

/// Without it Valgrind starves a JIT's compiler threads, and java runs four times as many instructions.
const FAIR: &str = "--fair-sched=yes";
/// HotSpot's code goes on after a fault, so there Valgrind must keep all registers up to date.
const PRECISE: &str = "--px-default=allregs-at-mem-access";

pub fn suite(setup: &Setup) -> Result<Suite> {
    Ok(Suite {
        runners: vec![
            Runner::native(),
            Runner::cachegrind("cachegrind", setup, &[FAIR]),
            Runner::icount("icount", setup, &[]),
            Runner::cachegrind("cachegrind-sim", setup, &[&[FAIR][..], &SIMULATIONS].concat()),
            Runner::icount("icount-sim", setup, &SIMULATIONS),
        ],
        ratios: vec![
            ("cachegrind", "icount"),
            ("cachegrind-sim", "icount-sim"),
            ("icount", "native"),
            ("icount-sim", "native"),
        ],
        workloads: workloads(setup)?,
    })
}

pub fn calls(setup: &Setup) -> Result<Suite> {
    let (theirs, ours) = (setup.scratch("callgrind.out.%p"), setup.scratch("icount.callgrind"));
    let theirs = format!("--callgrind-out-file={theirs}");
    let callgrind = |name, simulation| {
        Runner::new(
            name,
            &[&[&setup.valgrind(), "--tool=callgrind", simulation, &theirs], &CACHES[..]].concat(),
        )
    };
    Ok(Suite {
        runners: vec![
            callgrind("callgrind", "--cache-sim=no"),
            Runner::icount("icount", setup, &["--callgrind", &ours]),
            callgrind("callgrind-sim", "--cache-sim=yes"),
            Runner::icount("icount-sim", setup, &["--callgrind", &ours, "--cache-sim"]),
        ],
        ratios: vec![("callgrind", "icount"), ("callgrind-sim", "icount-sim")],
        workloads: basic_workloads(setup),
    })
}

/// Its memory must not grow with the number of calls.
pub fn trace(setup: &Setup) -> Result<Suite> {
    let program = setup.compiled("calls")?;
    Ok(Suite {
        runners: vec![Runner::icount("icount", setup, &["--trace=/dev/null", "--trace-min-duration=0ns"])],
        ratios: Vec::new(),
        workloads: vec![
            Workload::new("1M-calls", &[&program, "1000000"]),
            Workload::new("100M-calls", &[&program, "100000000"]),
        ],
    })
}

fn basic_workloads(setup: &Setup) -> Vec<Workload> {
    let octane = setup.guest("octane");
    let d8 = [&setup.guest("d8/d8"), &setup.workload("octane.js"), "--", "mandreel", "code-load"];
    vec![
        Workload::new("lua", &["lua5.4", &setup.workload("mixed.lua")]),
        Workload::new("sqlite", &["sqlite3", ":memory:", ".read mixed.sql"]).in_folder(setup.workload("")),
        Workload::new("zstd", &["zstd", "-T2", "-12", "--stdout", &format!("{octane}/mandreel.js")]),
        Workload::new("python", &["/usr/bin/python3", &setup.workload("mixed.py")]),
        Workload::new("octane", &d8).in_folder(octane),
    ]
}

fn workloads(setup: &Setup) -> Result<Vec<Workload>> {
    let (script, classes) = (setup.workload("mixed.js"), setup.scratch("classes"));
    output_of(&["/usr/bin/javac", "-d", &classes, &setup.workload("Mixed.java")])?;
    // These are the programs themselves: Valgrind does not follow a wrapper, and under it a program that is
    // started through a link does not find the libraries beside it.
    let java = fs::canonicalize("/usr/bin/java").context("cannot find java")?;
    let cc1 = output_of(&["gcc", "-print-prog-name=cc1"])?;
    let rustc = output_of(&["rustc", "--print=sysroot"])? + "/bin/rustc";
    let compiling = |name, command: &[&str]| Workload::new(name, command).in_folder(setup.workload(""));
    let mut workloads = basic_workloads(setup);
    workloads.extend([
        Workload::new("d8", &[&setup.guest("d8/d8"), &script]),
        Workload::new("node", &["node", &script]),
        Workload::new("java", &[&java.to_string_lossy(), "-cp", &classes, "Mixed"])
            .with_valgrind_options(PRECISE),
        compiling("cc1", &[&cc1, "-quiet", "-O2", "-nostdinc", "compiled.c", "-o", "-"]),
        compiling("rustc", &[&rustc, "-O", "--crate-type=lib", "--emit=asm", "-o", "-", "compiled.rs"]),
    ]);
    Ok(workloads)
}
