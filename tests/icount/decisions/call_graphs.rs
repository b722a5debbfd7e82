//! Callgrind files, inclusive costs, folded stacks and traces.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::json;
use crate::harness::*;
use crate::names::Full;

fn throwing() -> Guest {
    Fixture::new("names/throwing.cpp").flags(&["-fno-reorder-blocks-and-partition"]).build()
}

/// The own and inclusive Ir of the function `name` in `file`, and how often each caller called it.
#[track_caller]
fn calls_to(folder: &Path, file: &str, name: &str) -> (u64, u64, BTreeMap<String, u64>) {
    let function =
        &json(&icount(folder, &["report", file, "--calls", name, "--json"]).success().stdout)["functions"][0];
    let callers = function["callers"].as_array().unwrap().iter();
    let callers =
        callers.map(|it| (it["name"].as_str().unwrap().into(), it["count"].as_u64().unwrap())).collect();
    (function["counts"]["Ir"].as_u64().unwrap(), function["inclusive"]["Ir"].as_u64().unwrap(), callers)
}

#[test]
fn callgrind_files_pass_between_icount_and_valgrind() {
    let guest = throwing();
    let folder = guest.folder();
    guest.icount(&["run", "-o", "flat", "--callgrind", "ours", "--json", "full"]).success();
    let (own, inclusive, callers) = calls_to(folder, "full", "quiet(int)");
    assert_eq!((inclusive, &callers), (own, &[("main".into(), 100), ("quiet(int)".into(), 300)].into()));
    let thrower = calls_to(folder, "full", "thrower(int)");
    assert_eq!(calls_to(folder, "ours", "thrower(int)"), thrower);
    assert_eq!(
        json(&icount(folder, &["diff", "ours", "flat", "--json"]).success().stdout)["functions"][0],
        Value::Null
    );

    for valgrind in Valgrind::installed() {
        let annotate = |file: &str| {
            let options = ["--inclusive=yes", "--auto=no", "--show=Ir", "--threshold=100", file];
            let output = run(valgrind.tool("callgrind_annotate").args(options).current_dir(folder)).success();
            assert_eq!(output.stderr, "");
            let line = output.stdout.lines().find(|line| line.contains(":thrower(int)")).unwrap();
            line.split_whitespace().next().unwrap().replace(',', "").parse::<u64>().unwrap()
        };
        assert_eq!(annotate("ours"), thrower.1);
        for options in [
            "--compress-pos=no",
            "--dump-instr=yes --collect-jumps=yes --cache-sim=yes",
            "--combine-dumps=yes --dump-every-bb=200000",
        ] {
            let mut callgrind = valgrind.tool("valgrind");
            callgrind.args(["--tool=callgrind", "--callgrind-out-file=theirs"]).args(options.split(' '));
            guest.under(Some(callgrind)).success();
            assert_eq!(
                calls_to(folder, "theirs", "quiet(int)"),
                (own, inclusive, callers.clone()),
                "{options}"
            );
            if !options.contains("dumps") {
                assert_eq!(calls_to(folder, "theirs", "thrower(int)").1, annotate("theirs"), "{options}");
            }
        }
        assert!(
            icount(folder, &["annotate", "theirs", "quiet"]).success().stdout.contains("return below + 1")
        );
        let text = fs::read_to_string(folder.join("theirs")).unwrap();
        fs::write(folder.join("cut"), &text[..text.rfind("\nfn=").unwrap()]).unwrap();
        icount(folder, &["report", "cut"]).expect_refusal(2, &["cut:", "truncated"]);
    }
}

#[test]
fn the_report_leads_from_the_unwinder_to_the_function_that_throws() {
    let full = Full::of(&throwing(), &["--calls"]);
    let report = full.view("report", &["--calls", "_Unwind_RaiseException"]);
    let stack: Vec<&str> =
        report.split_once("costliest stack").unwrap().1.lines().skip(1).map(str::trim).collect();
    assert_eq!(stack[..4], ["_Unwind_RaiseException", "__cxa_throw", "thrower(int)", "main"], "{report}");

    let rows = &json(&full.view("report", &["--inclusive", "--json"]))["rows"];
    assert_eq!(rows[0]["inclusive"]["Ir"], full.counted.profile.total("Ir"));
    assert_eq!(full.counted.profile.text, throwing().counted(&[]).profile.text);
}

#[test]
fn folded_stacks_add_up_alone_and_as_a_difference() {
    let [old, new] = [throwing(), throwing().args(["twice"])].map(|guest| Full::of(&guest, &["--calls"]));
    let sum = |text: &str, column: usize| -> u64 {
        text.lines().map(|line| line.rsplit(' ').nth(column).unwrap().parse::<u64>().unwrap()).sum()
    };
    let folded = old.view("report", &["--folded"]);
    assert!(folded.contains(";main;quiet(int);quiet(int);quiet(int);quiet(int) "), "{folded}");
    let both = old.view("diff", &[new.folder.path().join("profile.json").to_str().unwrap(), "--folded"]);
    let totals = [&old, &old, &new].map(|full| full.counted.profile.total("Ir"));
    assert_eq!([sum(&folded, 0), sum(&both, 1), sum(&both, 0)], totals);

    let flat = Full::of(&throwing(), &[]);
    icount(&flat.folder, &["report", "profile.json", "--folded"]).expect_refusal(2, &["--calls"]);
    icount(&flat.folder, &["report", "profile.json", "--inclusive"]).expect_refusal(2, &["--callgrind"]);
}

#[test]
fn a_trace_has_the_calls_that_are_long_enough() {
    let guest = throwing();
    let trace = |shortest| {
        guest.icount(&["run", "-o", "flat", "--trace", "trace", "--trace-min-duration", shortest]).success();
        json(&fs::read_to_string(guest.folder().join("trace")).unwrap())["traceEvents"]
            .as_array()
            .unwrap()
            .clone()
    };
    let spans = |events: &[Value], name: &str| -> Vec<(f64, f64)> {
        let named = events.iter().filter(|event| event["name"] == name);
        named.map(|event| (event["ts"].as_f64().unwrap(), event["dur"].as_f64().unwrap())).collect()
    };
    let (all, long) = (trace("0ns"), trace("1us"));
    assert_eq!([&all, &long].map(|events| spans(events, "quiet(int)").len()), [400, 0]);
    let ((start, duration), throws) = (spans(&long, "main")[0], spans(&long, "thrower(int)"));
    assert_eq!((throws.len(), &throws), (100, &spans(&all, "thrower(int)")));
    assert!(throws.iter().all(|&(at, length)| start < at && at + length < start + duration));
    assert!(long.iter().any(|event| event["name"] == "thread_name" && event["args"]["name"] == "throwing"));

    fs::remove_file(guest.folder().join("flat")).unwrap();
    let full_disk = guest.icount(&["run", "-o", "flat", "--trace", "/dev/full"]).expect_status(125);
    assert!(
        full_disk.stderr.contains("No space left") && guest.folder().join("flat").exists(),
        "{}",
        full_disk.stderr
    );
}
