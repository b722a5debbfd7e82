//! `report` and `annotate` on a full profile.

use serde_json::Value;

use super::{Full, tool};
use crate::harness::*;

#[test]
fn every_view_adds_up_to_the_same_total() {
    let full = Full::of(&Guest::build("names/jit.c").args(["aA1fbF2a1"]), &SIMULATIONS);
    for by in ["function", "inlined", "file-function", "file", "object", "area", "thread", "process"] {
        let view: Value = serde_json::from_str(&full.view("report", &["--by", by, "--json"])).unwrap();
        let rows = view["rows"].as_array().unwrap();
        assert!(rows.len() >= 2, "{by}");
        for (event, total) in &full.counted.profile.totals {
            let sum: u64 = rows.iter().map(|row| row["counts"][event].as_u64().unwrap()).sum();
            assert_eq!(sum, *total, "{event} by {by}");
        }
    }
}

#[test]
fn both_files_of_a_run_hold_the_same_counts_and_repeat() {
    let guest = Guest::build("names/templates.cpp");
    let (first, second) = (Full::of(&guest, &SIMULATIONS), Full::of(&guest, &SIMULATIONS));
    assert!(first.json == second.json);
    assert_eq!(first.counted.profile.text, guest.counted(&SIMULATIONS).profile.text);
    first.view("merge", &["-o", "converted"]);
    assert_eq!(Profile::read(first.folder.path().join("converted")).text, first.counted.profile.text);
}

#[test]
fn a_report_shows_inlined_functions_and_syscalls() {
    let report = Full::of(&Guest::build("names/shapes.c"), &[]).view("report", &["--by", "inlined", "--all"]);
    let has_row = |words: &[&str]| report.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(has_row(&["20,000", "rotate [inlined]", "mixing.h"]) && has_row(&["1  exit_group"]), "{report}");
}

#[test]
fn annotate_sets_counts_beside_source_and_instructions() {
    for &target in Target::ALL {
        let full = Full::of(&Fixture::new("names/shapes.c").target(target).build(), &[]);
        let source = full.view("annotate", &["hidden_loop", "--show", "Ir"]);
        assert!(
            source.lines().any(|line| line.contains("0,00") && line.ends_with("* 2654435761u;")),
            "{source}"
        );
        let assembly = full.view("annotate", &["hidden", "--asm"]);
        assert!(
            assembly.lines().any(|line| line.starts_with("20,000") && line.contains("mul")),
            "{assembly}"
        );
        assert!(full.view("annotate", &["exported", "--asm"]).contains("<hidden_loop>"), "{target:?}");
        icount(&full.folder, &["annotate", "profile.json", "absent"]).expect_refusal(2, &["absent"]);
    }
}

#[test]
fn a_rebuilt_binary_does_not_change_what_is_disassembled() {
    let folder = scratch();
    for step in ["cp @shapes.c @mixing.h .", "gcc -O2 -g shapes.c -o shapes"] {
        tool(folder.path(), step);
    }
    let full = Full::of(&Guest::installed(folder.path().join("shapes")), &[]);
    let before = full.view("annotate", &["hidden_loop", "--asm"]);
    for step in
        ["gcc -O0 -g shapes.c -o shapes", "touch -d tomorrow shapes.c", "mkdir moved", "mv mixing.h moved"]
    {
        tool(folder.path(), step);
    }
    assert_eq!(full.view("annotate", &["hidden_loop", "--asm"]), before);
    let source = full.view("annotate", &["hidden_loop"]);
    assert!(
        source.contains("shapes.c (changed since") && source.contains("mixing.h (not found)"),
        "{source}"
    );
    let moved = folder.path().join("moved");
    assert!(full.view("annotate", &["hidden_loop", "-I", moved.to_str().unwrap()]).contains("2654435761u"));
}

#[test]
fn output_names_are_expanded_and_checked_first() {
    let guest = Guest::build("names/shapes.c").env("TAG", "blue");
    guest.icount(&["run", "-o", "%q{TAG}.100%%"]).success();
    assert!(guest.folder().join("blue.100%").exists());
    for (name, cause) in
        [("%q{UNSET}", "UNSET"), ("%x", "%"), ("%q{TAG", "brace"), ("no/such", "no/such"), (".", "directory")]
    {
        guest.icount(&["run", "-o", name]).expect_refusal(125, &[cause]);
    }
}
