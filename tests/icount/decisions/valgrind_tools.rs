//! `report`, `diff` and `merge` beside `cg_annotate`, `cg_diff` and `cg_merge`, in each version.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::json;
use crate::harness::*;

/// Leaves `old` and `new`, which are Cachegrind's own, and `ours-old` and `ours-new`.
fn profiles(valgrind: &Valgrind) -> TempDir {
    let folder = scratch();
    for (name, arguments) in [("old", &[][..]), ("new", &["twice"])] {
        let guest = Guest::build("names/shapes.c").args(arguments).in_folder(folder.path());
        let mut cachegrind = valgrind.oracle();
        cachegrind.arg(format!("--cachegrind-out-file={name}"));
        guest.under(Some(cachegrind)).success();
        guest.icount(&["run", "--cache-sim", "-o", &format!("ours-{name}")]).success();
    }
    folder
}

/// Runs one of Valgrind's tools, which must not complain.
#[track_caller]
fn use_tool(valgrind: &Valgrind, folder: &Path, name: &str, arguments: &[&str]) -> String {
    let output = run(valgrind.tool(name).args(arguments).current_dir(folder)).success();
    let mut complaints = output.stderr.lines().filter(|line| !line.contains("cg_merge: "));
    assert_eq!(complaints.next(), None, "{name} {arguments:?}");
    assert!(!output.stdout.to_lowercase().contains("warning"), "{name} {arguments:?}\n{}", output.stdout);
    output.stdout
}

/// The counts of each function in each file, where they are not all zero.
fn by_function(text: &str) -> BTreeMap<(String, String), Vec<i64>> {
    let (mut sums, mut place) = (BTreeMap::new(), (String::new(), String::new()));
    for line in text.lines() {
        match line.split_once('=') {
            Some(("fl", file)) => place.0 = file.into(),
            Some(("fn", name)) => place.1 = name.into(),
            _ if line.starts_with(|c: char| c.is_ascii_digit()) => {
                let counts: Vec<i64> =
                    line.split_whitespace().skip(1).map(|count| count.parse().unwrap()).collect();
                let sum = sums.entry(place.clone()).or_insert(vec![0; counts.len()]);
                sum.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
            _ => (),
        }
    }
    sums.retain(|_, counts| counts.iter().any(|&count| count != 0));
    sums
}

#[test]
fn icount_and_valgrind_agree_on_each_others_files() {
    for valgrind in Valgrind::installed() {
        let folder = profiles(&valgrind);
        let tool = |name, arguments: &[&str]| use_tool(&valgrind, folder.path(), name, arguments);
        let file = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        for [old, new] in [["old", "new"], ["ours-old", "ours-new"]] {
            icount(&folder, &["diff", old, new, "-o", "change"]).success();
            let theirs = by_function(&tool("cg_diff", &[old, new]));
            assert!(theirs.len() >= 2);
            assert_eq!(by_function(&file("change")), theirs);

            icount(&folder, &["merge", old, new, old, "-o", "sum"]).success();
            tool("cg_merge", &["-o", "their-sum", old, new, old]);
            Profile::parse(file("sum")).assert_same_counts(&Profile::parse(file("their-sum")));
            for name in ["change", "sum"] {
                tool("cg_annotate", &["--auto=no", name]);
            }

            let annotated =
                tool("cg_annotate", &["--auto=no", "--threshold=0", "--show=Ir", "--show-percs=no", old]);
            // Valgrind 3.19 lists `file:function`. Later versions list functions too, each after a `>`.
            let by = if annotated.contains("\n> ") { "function" } else { "file-function" };
            let report = json(&icount(&folder, &["report", old, "--by", by, "--json"]).success().stdout);
            for row in report["rows"].as_array().unwrap() {
                let (name, place) = (row["name"].as_str().unwrap(), row["place"].as_str().unwrap());
                let label = if by == "function" { format!("{name}:") } else { format!("{place}:{name}") };
                let is_row = |line: &str| {
                    let Some((count, rest)) = line.trim_start_matches(['>', ' ']).split_once(' ') else {
                        return false;
                    };
                    count.replace(',', "").parse().ok() == row["counts"]["Ir"].as_i64()
                        && rest.trim_start().starts_with(&label)
                };
                assert!(annotated.lines().any(is_row), "cg_annotate has no {row}");
            }
        }
    }
}
