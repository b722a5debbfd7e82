//! Generated code is charged to the function that was there when it ran. `names/jit.c` explains the scripts.

use std::collections::BTreeMap;

use super::{Full, instructions};
use crate::harness::*;

fn run_script(script: &str) -> Full {
    Full::of(&Guest::build("names/jit.c").args([script]), &[])
}

/// The Ir of `alpha`, of `beta`, and of generated code without a name.
fn generated(profile: &Profile) -> [u64; 3] {
    ["alpha", "beta", "[jit 0x"]
        .map(|prefix| instructions(profile, |name| name.starts_with(prefix)).values().sum())
}

#[test]
fn two_functions_at_one_address_get_exactly_their_own_counts() {
    for (script, expected) in [
        ("aA1bB2", [2001, 6001, 0]),
        ("a1Ab2B", [2001, 6001, 0]),
        ("Aa1Bb2", [2001, 6001, 0]),
        ("aA1bB2aA3", [8002, 6001, 0]),
        ("daA1bB2", [2001, 6001, 0]),
        ("aS1bS2", [2001, 6001, 0]),
        ("aS1M2", [6002, 0, 0]),
        // The same bytes under a new name.
        ("aA1B2", [2001, 4001, 0]),
        ("aAf1", [2001, 0, 0]),
        ("a1b2", [0, 0, 8002]),
        // Lines that arrive together cannot be dated.
        ("haA1bB2", [0, 0, 8002]),
    ] {
        assert_eq!(generated(&run_script(script).counted.profile), expected, "{script}");
    }
}

#[test]
fn a_jitdump_gives_source_lines() {
    let profile = run_script("aF1").counted.profile;
    let lines = profile.lines.iter().filter(|(place, _)| place.function == "alpha");
    let lines: Vec<_> = lines.map(|(place, costs)| (place.file.as_str(), place.line, costs["Ir"])).collect();
    assert_eq!(lines, [("toy.src", 7, 2000), ("toy.src", 9, 1)]);
}

#[test]
fn an_entry_that_fits_no_mapping_is_dropped_with_a_caveat() {
    let full = run_script("aAw1");
    assert_eq!(generated(&full.counted.profile), [2001, 0, 0]);
    assert_eq!(instructions(&full.counted.profile, |name| name == "x"), BTreeMap::new());
    let caveats = &full.json["run"]["caveats"];
    assert!(caveats[0].as_str().unwrap().contains("`x` at 0x7..") && caveats[1].is_null(), "{caveats}");
}

#[test]
fn an_entry_never_overrides_a_symbol() {
    let profile = run_script("eaA1").counted.profile;
    assert_eq!(instructions(&profile, |name| name == "usurper"), BTreeMap::new());
    assert_eq!(generated(&profile), [2001, 0, 0]);
}

#[test]
fn junk_costs_only_its_own_names() {
    for (script, file) in [("jaAj1", "/tmp/perf-"), ("aS1T", "jit-")] {
        let full = run_script(script);
        assert_eq!(generated(&full.counted.profile), [2001, 0, 0], "{script}");
        assert!(matches!(full.warnings()[..], [warning] if warning.contains(file)), "{:?}", full.warnings());
    }
}

#[test]
fn generated_code_is_disassembled_as_it_ran() {
    let full = run_script("aA1bB2");
    let (alpha, beta) =
        (full.view("annotate", &["alpha", "--asm"]), full.view("annotate", &["beta", "--asm"]));
    assert!(alpha.lines().any(|line| line.starts_with("1,000") && line.ends_with("dec rdi")), "{alpha}");
    assert!(beta.lines().any(|line| line.starts_with("2,000") && line.ends_with("dec edi")), "{beta}");
}

#[test]
fn copied_builtins_count_as_the_originals() {
    let profile = Guest::build("names/copied_builtins.c").counted(&[]).success().profile;
    let expected = [("Builtins_First".into(), 3 * 41), ("Builtins_Last".into(), 21)];
    assert_eq!(instructions(&profile, |name| name.starts_with("Builtins_")), expected.into());
    assert_eq!(generated(&profile), [0, 0, 1]);
}

#[test]
fn node_names_its_functions_when_asked() {
    let node = Guest::installed("node").args([fixture_path("names/tree.js")]);
    let path = std::env::var_os("PATH").unwrap();
    let node = node.env("PATH", path);
    let untouched = node.counted(&[]).success();
    assert!(untouched.output.stderr.contains("run with --jit-names"), "{}", untouched.output.stderr);

    let named = node.assert_repeats(&["--jit-names"]).success();
    assert_eq!(named.output.stdout, untouched.output.stdout);
    assert!(named.profile.descriptions.iter().any(|line| line.contains("--perf-basic-prof")));
    for function in ["*buildTree ", "*countNodes "] {
        assert!(!instructions(&named.profile, |name| name.contains(function)).is_empty(), "no {function}");
    }
    assert!(generated(&named.profile)[2] * 50 < named.profile.total("Ir"));
    assert_eq!(node.folder().read_dir().unwrap().count(), 0, "the runtime left a file behind");
}
