//! ARM counts, against QEMU's trace and against what the fixtures work out line by line.

use std::fs;

use super::ARM_TARGETS;
use crate::harness::{Fixture, Guest, Profile, SIMULATIONS, Target, fixture_path};

fn rules(target: Target) -> &'static str {
    if target == Target::Aarch64 { "arm/rules_aarch64.S" } else { "arm/rules_arm.S" }
}

/// How many instructions `qemu-user` steps through.
fn trace_length(guest: &Guest) -> u64 {
    let log = guest.folder().join("trace");
    let mut qemu = guest.target.qemu().unwrap();
    qemu.args(["-singlestep", "-d", "exec,nochain", "-D"]).arg(&log);
    guest.under(Some(qemu));
    fs::read_to_string(log).unwrap().lines().filter(|line| line.starts_with("Trace")).count() as u64
}

/// Checks each line of `source` whose comment `expectations` understands, and returns how many there were.
fn check_lines(source: &str, profile: &Profile, expectations: impl Fn(&str) -> Vec<(&str, u64)>) -> usize {
    let text = fs::read_to_string(fixture_path(source)).unwrap();
    let mut checked = 0;
    for (number, line) in (1..).zip(text.lines()) {
        let Some((_, comment)) = line.split_once("\t// ").filter(|(code, _)| !code.is_empty()) else {
            continue;
        };
        let costs = profile.sum(|place| place.line == number);
        for (event, count) in expectations(comment) {
            assert_eq!(costs[event], count, "{event} at {source}:{number}: {line}");
        }
        checked += 1;
    }
    checked
}

#[test]
fn ir_is_the_length_of_qemus_trace() {
    for target in ARM_TARGETS {
        let compute = |level| Fixture::new("arm/compute.c").freestanding().flags(&[level]);
        for fixture in
            [Fixture::new(rules(target)), Fixture::new("arm/misses.S"), compute("-O2"), compute("-Os")]
        {
            let guest = fixture.clone().target(target).build();
            assert_eq!(
                guest.assert_faithful(&[]).profile.total("Ir"),
                trace_length(&guest),
                "{target:?} {fixture:?}"
            );
        }
    }
}

#[test]
fn each_rule_holds_with_and_without_simulation() {
    for target in ARM_TARGETS {
        let guest = Fixture::new(rules(target)).target(target).build();
        for options in [&[][..], &SIMULATIONS[..1], &SIMULATIONS[1..], &SIMULATIONS] {
            let checked = check_lines(rules(target), &guest.counted(options).success().profile, |comment| {
                let (state, counts) = comment.split_once("= ").unwrap();
                let applies = state.is_empty() || state.trim().eq_ignore_ascii_case(&format!("{target:?}"));
                let counts = counts.split(' ').map(|count| if applies { count.parse().unwrap() } else { 0 });
                ["Ir", "Dr", "Dw", "Bc", "Bi"].into_iter().zip(counts).collect()
            });
            assert!(checked > 50, "only {checked} lines were checked");
        }
    }
}

#[test]
fn misses_are_as_worked_out() {
    for target in ARM_TARGETS {
        let profile =
            Fixture::new("arm/misses.S").target(target).build().counted(&SIMULATIONS).success().profile;
        let checked = check_lines("arm/misses.S", &profile, |comment| {
            let pairs = comment.split(", ").map(|pair| pair.split_once(" = ").unwrap());
            pairs.map(|(event, count)| (event, count.parse().unwrap())).collect()
        });
        assert_eq!(checked, 11);
    }
}

#[test]
fn the_counter_ticks_once_for_each_instruction_and_requests_are_answered() {
    for target in ARM_TARGETS {
        let guest = Fixture::new("arm/counter.c").target(target).build();
        let ticks = if target == Target::Arm { 3 } else { 4 };
        let [plain, simulated] = [&[][..], &SIMULATIONS].map(|options| guest.counted(options).success());
        assert_eq!(plain.output.stdout, format!("{ticks} ticks at 1000000000 Hz\n3 answers\n"), "{target:?}");
        assert_eq!(simulated.output.stdout, plain.output.stdout);
        plain.profile.assert_same_counts(&simulated.profile);
    }
}
