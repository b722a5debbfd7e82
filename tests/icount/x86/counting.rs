//! What each instruction costs.

use super::{assert_same_in_every_mode, exact_counts};
use crate::harness::*;

const GEOMETRIES: [[&str; 3]; 7] = [
    ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"],
    ["--I1=256,2,64", "--D1=4096,4,64", "--LL=16384,8,64"],
    ["--I1=256,1,32", "--D1=3072,3,32", "--LL=8192,2,128"],
    ["--I1=512,2,64", "--D1=16384,4,128", "--LL=4096,4,32"],
    ["--I1=128,4,32", "--D1=1024,16,64", "--LL=40960,20,64"],
    ["--I1=1024,1,64", "--D1=2048,1,64", "--LL=4096,32,128"],
    ["--I1=2048,2,256", "--D1=4096,2,512", "--LL=3145728,12,256"],
];

fn algorithms(flags: &[&str]) -> Guest {
    Fixture::new("x86/algorithms.c").freestanding().flags(flags).build()
}

#[test]
fn each_case_costs_what_its_line_says() {
    let guest = Guest::build("x86/counts.s");
    let ours = assert_same_in_every_mode(&guest, &[]).success().profile.functions();
    let theirs = guest.cachegrind(&[]).success().profile.functions();
    let source = std::fs::read_to_string(fixture_path("x86/counts.s")).unwrap();
    let cases: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("CASE ")).collect();
    assert_eq!(cases.len(), 158);
    for case in cases {
        let name = format!("c_{}", case.split(',').next().unwrap());
        let expected: Vec<_> = case.rsplit_once("# ").unwrap().1.split(' ').collect();
        assert_eq!(exact_counts(&ours[&name]), expected[0], "icount on {case}");
        assert_eq!(exact_counts(&theirs[&name]), *expected.last().unwrap(), "Cachegrind on {case}");
    }
}

#[test]
fn all_thirteen_events_equal_cachegrinds_on_every_line() {
    let guests = [
        Guest::build("x86/conflicts.s"),
        Guest::build("x86/strings.s"),
        algorithms(&["-O0"]),
        algorithms(&["-O2"]),
        algorithms(&["-O3", "-mavx2", "-mbmi2"]),
    ];
    for guest in guests {
        for geometry in GEOMETRIES {
            let ours = guest.counted(&[&SIMULATIONS[..], &geometry].concat());
            let theirs = guest.cachegrind(&[&geometry[..], &["--show-below-main=yes"]].concat());
            assert_eq!(ours.output.status, theirs.output.status);
            assert_eq!(ours.profile.events.len(), 13);
            ours.profile.assert_same_counts(&theirs.profile);
            let in_paths = guest.counted(&[&SIMULATIONS[..], &geometry, &["--hot-after=1"]].concat());
            in_paths.profile.assert_same_counts(&theirs.profile);
        }
    }
}

#[test]
fn a_log_that_fills_up_loses_nothing() {
    let guest = Guest::build("x86/long_runs.s");
    assert_same_in_every_mode(&guest, &[]).success();
    for geometry in &GEOMETRIES[..3] {
        let ours = guest.counted(&[&SIMULATIONS[..], geometry].concat());
        let theirs = guest.cachegrind(&[&geometry[..], &["--show-below-main=yes"]].concat());
        ours.profile.assert_same_counts(&theirs.profile);
    }
}

#[test]
fn hot_code_that_changes_its_ways_counts_the_same_and_ends_its_slices_alike() {
    let guest = Fixture::new("x86/changing_ways.c").flags(&["-O2", "-pthread"]).build();
    let counted = assert_same_in_every_mode(&guest, &["--slice=1009"]).success();
    assert_eq!(counted.output.stdout.lines().next(), guest.native().success().stdout.lines().next());
}

#[test]
fn ir_equals_the_cpus_own_single_steps() {
    let stepper = Guest::build("x86/step.c");
    for guest in [Guest::build("x86/conflicts.s"), algorithms(&["-DSCALE=1"])] {
        let steps = stepper.clone().args([&guest.program]).native().success().stdout;
        assert_eq!(guest.counted(&[]).profile.total("Ir").to_string(), steps.trim());
    }
}

#[test]
fn a_faulting_instruction_counts_nothing_and_those_before_it_count() {
    let guest = Guest::build("x86/faulting.s");
    guest.native().success();
    assert_same_in_every_mode(&guest, &[]).success();
    let functions = guest.counted(&SIMULATIONS).profile.functions();
    let expected = [
        ("load", "2/1/0/0/0", 1),
        ("store", "1/0/0/0/0", 0),
        ("divide", "2/0/0/0/0", 0),
        ("illegal", "1/0/0/0/0", 0),
        ("misaligned", "1/0/0/0/0", 0),
        ("indirect", "1/0/0/0/0", 0),
        ("save", "1/0/0/0/0", 0),
        ("fill", "10/0/10/10/0", 1),
        ("scan", "10/10/0/20/0", 0),
    ];
    for (name, counts, data_misses) in expected {
        let costs = &functions[name];
        assert_eq!(
            (exact_counts(costs).as_str(), costs["D1mr"] + costs["D1mw"]),
            (counts, data_misses),
            "{name}"
        );
    }
}

#[test]
fn generated_code_runs_and_has_a_region_for_a_name() {
    let guest = Guest::build("jit.c");
    let counted = assert_same_in_every_mode(&guest, &[]).success();
    assert_eq!(counted.output.stdout, guest.native().stdout);
    let generated =
        counted.profile.sum(|place| place.file == "[jit]" && place.function.starts_with("[jit 0x"));
    let calls = 3 * (300 + 20 + 20 + 12 + 4 + 5 + 10);
    assert_eq!(generated["Ir"], calls * 2 + 3 * (3 + 9 * 3));
}

#[test]
fn a_real_program_counts_the_same_in_every_mode() {
    let script =
        "local t = {} for i = 1, 30 do t[i] = tostring(i * 7919 % 1009) end table.sort(t) print(t[9])";
    let guest = Guest::installed("lua5.4").args(["-e", script]);
    let counted = assert_same_in_every_mode(&guest, &["--slice=5000"]).success();
    assert_eq!(counted.output.stdout, guest.native().stdout);
}
