//! Random instruction sequences must leave the same registers, flags and memory as on the real CPU.

use super::generator::Generator;
use super::{assert_same_in_every_mode, assert_same_lines};
use crate::harness::*;

const CASES: usize = 120;
const ROUNDS: usize = 4;

fn assert_transparent(seed: u64, link_flags: &[&str]) {
    let folder = scratch();
    let source = folder.path().join("random.s");
    std::fs::write(&source, Generator::new(seed).program(CASES, ROUNDS)).unwrap();
    let guest = Fixture::new(&source).flags(link_flags).build();
    let native = guest.native().success().stdout;
    assert_eq!(native.lines().count(), CASES * ROUNDS);
    // Short slices also stop and resume the guest in the middle of its sequences.
    for options in [&[][..], &["--slice=97"]] {
        let counted = assert_same_in_every_mode(&guest, options).success();
        assert_same_lines(&counted.output.stdout, &native, &format!("seed {seed}, {options:?}"));
    }
}

#[test]
fn random_sequences_at_low_addresses() {
    assert_transparent(1, &[]);
}

#[test]
fn random_sequences_at_high_addresses() {
    assert_transparent(2, &["-Wl,-Ttext-segment=0x123400000000"]);
}

#[test]
fn random_sequences_in_pages_that_are_also_written() {
    assert_transparent(3, &["-Wl,--omagic,--no-warn-rwx-segments"]);
}
