//! The outside tools that judge icount work on this machine, and the harness understands them.

use crate::harness::{Fixture, Guest, Target, project_path};

#[test]
fn the_example_prints_the_same_on_every_target() {
    let example = Fixture::new(project_path("examples/matrix.c"));
    let expected = example.build().native().success().stdout;
    assert!(expected.starts_with("checksum"), "{expected}");
    for target in [Target::Aarch64, Target::Arm, Target::Thumb] {
        assert_eq!(example.clone().target(target).build().native().success().stdout, expected, "{target:?}");
    }
}

#[test]
fn cachegrind_counts_all_events() {
    let profile = Guest::installed("/bin/true").cachegrind(&[]).success().profile;
    assert_eq!(profile.events.join(" "), "Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw Bc Bcm Bi Bim");
    assert!(profile.total("Ir") > profile.total("Dr") && profile.total("Dr") > 0);
}
