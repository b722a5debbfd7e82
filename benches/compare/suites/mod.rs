//! The suites, a file each.

mod arm;
mod kernel;
mod length;
mod names;
mod reports;
mod speed;

use anyhow::Result;
pub use length::LONGER;

use crate::setup::Setup;
use crate::suite::Suite;

type MakeSuite = fn(&Setup) -> Result<Suite>;

pub const ALL: &[(&str, MakeSuite)] = &[
    ("speed", speed::suite),
    ("startup", length::startup),
    ("scaling", length::scaling),
    ("calls", speed::calls),
    ("trace", speed::trace),
    ("threads", kernel::threads),
    ("processes", kernel::processes),
    ("sleep", kernel::sleep),
    ("names", names::suite),
    ("reports", reports::suite),
    ("aarch64", arm::aarch64),
    ("armv7", arm::armv7),
];
