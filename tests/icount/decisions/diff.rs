//! `diff` and `merge`.

use std::fs;

use serde_json::{Value, json};

use super::write_profile;
use crate::harness::*;
use crate::names::{Full, tool};

fn pair(old: &[(&str, &str, u64)], new: &[(&str, &str, u64)]) -> TempDir {
    let folder = scratch();
    write_profile(folder.path().join("old"), &[], old);
    write_profile(folder.path().join("new"), &[], new);
    folder
}

/// The name, status and change in Ir of each function that changed.
#[track_caller]
fn changes(folder: &TempDir, options: &[&str]) -> Value {
    let diff =
        super::json(&icount(folder, &[&["diff", "old", "new", "--json"], options].concat()).success().stdout);
    diff["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["status"], it["change"]["Ir"]]))
        .collect()
}

#[test]
fn functions_are_listed_by_size_of_change() {
    let folder = pair(
        &[("a.c", "same", 5), ("a.c", "gone", 30), ("a.c", "grew", 100)],
        &[("a.c", "same", 5), ("a.c", "fresh", 7), ("a.c", "grew", 200)],
    );
    assert_eq!(
        changes(&folder, &[]),
        json!([["grew", "changed", 100], ["gone", "vanished", -30], ["fresh", "new", 7]])
    );
    let renamed = changes(&folder, &["--mod-funcname", "s/gone|fresh/other/"]);
    assert_eq!(renamed, json!([["grew", "changed", 100], ["other", "changed", -23]]));
    for (limit, status) in [("Ir=57%", 1), ("Ir=58%", 0), ("Ir=76", 1), ("Ir=77", 0)] {
        icount(&folder, &["diff", "old", "new", "--limit", "Ir=100%", "--limit", limit])
            .expect_status(status);
    }
    icount(&folder, &["diff", "new", "old", "--limit", "Ir=0"]).success();
    icount(&folder, &["diff", "old", "new", "--limit", "Dr=1%"]).expect_refusal(2, &["no event Dr"]);
    icount(&folder, &["diff", "old", "new", "--limit", "Ir=much"]).expect_refusal(2, &["much"]);
}

#[test]
fn what_a_rebuild_renames_is_no_change() {
    let folder = pair(
        &[
            ("/rustc/aaaa/library/vec.rs", "grow.llvm.123", 10),
            ("/build/one/src/a.c", "sort.constprop.0", 20),
            ("/build/one/src/a.c", "sort.constprop.1", 21),
            ("[jit]", "[jit 0x1000]", 30),
            ("[jit]", "[jit 0x2000]", 31),
            ("???", "libz.so+0x100", 40),
        ],
        &[
            ("/rustc/bbbb/library/vec.rs", "grow.llvm.456", 10),
            ("/home/two/src/a.c", "sort.constprop.1", 20),
            ("/home/two/src/a.c", "sort.constprop.0", 21),
            ("[jit]", "[jit 0x3000]", 61),
            ("???", "libz.so+0x180", 40),
        ],
    );
    assert_eq!(changes(&folder, &["-o", "change"]), json!([]));
    let change = fs::read_to_string(folder.path().join("change")).unwrap();
    assert_eq!(
        change.lines().filter(|line| line.starts_with("0 ")).collect::<Vec<_>>(),
        ["0 0"; 4],
        "{change}"
    );
}

#[test]
fn a_build_in_another_folder_has_no_new_functions() {
    let [old, new] = ["one", "somewhere/else"].map(|place| {
        let root = scratch();
        let folder = root.path().join(place);
        fs::create_dir_all(&folder).unwrap();
        for step in ["cp @templates.cpp .", "g++ -O2 -g templates.cpp -o templates"] {
            tool(&folder, step);
        }
        Full::of(&Guest::installed("./templates").in_folder(folder), &[])
    });
    let diff = old.view("diff", &[new.folder.path().join("profile.json").to_str().unwrap(), "--json"]);
    assert_eq!(super::json(&diff)["functions"], json!([]));
}

#[test]
fn inputs_that_differ_are_named_and_models_are_not_mixed() {
    let guest = Guest::build("names/shapes.c");
    let count = |guest: Guest, options: &[&str]| guest.icount(&[&["run"], options].concat()).success();
    count(guest.clone().env("TOKEN", "hunter2"), &["-o", "old"]);
    count(guest.clone().env("TOKEN", "hunter3").env("EXTRA", ""), &["-o", "new", "--seed", "5"]);
    count(guest.clone(), &["-o", "small", "--cache-sim", "--D1=16384,8,64"]);
    count(guest.clone(), &["-o", "large", "--cache-sim"]);
    assert!(!fs::read_to_string(guest.folder().join("old")).unwrap().contains("hunter"));

    let icount = |line: &str| icount(guest.folder(), &line.split(' ').collect::<Vec<_>>());
    for said in [icount("diff old new").success().stdout, icount("merge old new -o sum").success().stderr] {
        assert!(
            said.contains("environment: EXTRA (added), TOKEN") && said.contains("seed: 0, then 5"),
            "{said}"
        );
    }
    icount("diff small large").expect_refusal(2, &["D1 caches differ", "--force"]);
    icount("merge old large -o sum").expect_refusal(2, &["events differ", "--force"]);
    assert!(icount("diff small large --force").success().stdout.contains("Cycles"));
    icount("merge old large -o sum --force").success();
    assert_eq!(Profile::read(guest.folder().join("sum")).events, ["Ir", "Dr", "Dw", "Bc", "Bi"]);

    write_profile(guest.folder().join("later"), &["Settings: model=999"], &[("a.c", "f", 1)]);
    icount("diff old later").expect_refusal(2, &["model versions differ"]);
}

#[test]
fn full_profiles_merge_into_a_full_one() {
    let full = Full::of(&Guest::build("names/shapes.c"), &[]);
    full.view("merge", &["profile.json", "-o", "twice.json"]);
    let assembly = icount(&full.folder, &["annotate", "twice.json", "hidden_loop", "--asm"]).success().stdout;
    assert!(
        assembly.lines().any(|line| line.starts_with("40,000") && line.contains("in rotate")),
        "{assembly}"
    );
    let diff = super::json(&full.view("diff", &["twice.json", "--json"]));
    assert_eq!(diff["totals"]["change"], diff["totals"]["old"]);
    assert!(
        diff["syscalls"].as_array().unwrap().contains(&json!({"name": "exit_group", "old": 1, "new": 2}))
    );
}
