//! ARM guests and the Unicorn engine.

#[cfg(feature = "unicorn")]
mod counts;
#[cfg(feature = "unicorn")]
mod engines;
#[cfg(feature = "unicorn")]
mod everywhere;
#[cfg(feature = "unicorn")]
mod programs;
#[cfg(feature = "unicorn")]
mod refusals;

use crate::harness::{Fixture, Target};

#[cfg(feature = "unicorn")]
const ARM_TARGETS: [Target; 3] = [Target::Aarch64, Target::Arm, Target::Thumb];

#[test]
fn an_arm_program_needs_the_unicorn_engine() {
    let guest = Fixture::new("arm/compute.c").target(Target::Aarch64).freestanding().build();
    guest.icount(&["run", "--engine", "native"]).expect_refusal(125, &["native engine", "x86_64"]);
    if !cfg!(feature = "unicorn") {
        guest.icount(&["run"]).expect_refusal(125, &["without Unicorn", "--no-default-features"]);
    }
}
