//! The suites, a file each.

mod kernel;
mod names;
mod reports;
mod speed;

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::Suite;

type MakeSuite = fn(&Setup) -> Result<Suite>;

pub const ALL: &[(&str, MakeSuite)] = &[
    ("speed", speed::suite),
    ("calls", speed::calls),
    ("threads", kernel::threads),
    ("processes", kernel::processes),
    ("sleep", kernel::sleep),
    ("names", names::suite),
    ("reports", reports::suite),
];
