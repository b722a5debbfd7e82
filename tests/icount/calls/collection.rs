//! Counting only part of a run, by function or by Callgrind's requests.

use super::{callgrind, own_callgrind, shapes};
use crate::harness::*;

#[test]
fn a_pattern_collects_what_callgrind_collects() {
    let guest = shapes();
    for patterns in [
        &["--toggle-collect=recursive"][..],
        &["--toggle-collect=tail_calle?"],
        &["--toggle-collect=p*ng", "--toggle-collect=leaper"],
    ] {
        let theirs = callgrind(&guest, patterns).total;
        assert!(theirs > 0);
        assert_eq!(guest.counted(patterns).profile.total("Ir"), theirs, "{patterns:?}");
        assert_eq!(own_callgrind(&guest, patterns).total, theirs, "{patterns:?}");
    }
}

#[test]
fn a_pattern_collects_its_functions_inclusive_cost_on_every_architecture() {
    for &target in Target::ALL {
        let guest = Fixture::new("calls/throwing.cpp").target(target).build();
        let collected = guest.counted(&["--toggle-collect=parse_record(*)"]).profile.total("Ir");
        assert_eq!(collected, own_callgrind(&guest, &[]).inclusive("parse_record(int)"), "{target:?}");
    }
}

#[test]
fn a_pattern_that_matches_nothing_says_so() {
    let stripped = Fixture::new("calls/shapes.c").flags(&["-s"]).build();
    let counted = stripped.counted(&["-q", "--toggle-collect=recursive"]).success();
    assert_eq!(counted.profile.total("Ir"), 0);
    assert!(counted.output.stderr.contains("--toggle-collect=recursive matches no function"));
}
