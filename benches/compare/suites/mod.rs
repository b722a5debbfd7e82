//! The suites, a file each.

mod names;
mod reports;
mod speed;

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::Suite;

type MakeSuite = fn(&Setup) -> Result<Suite>;

pub const ALL: &[(&str, MakeSuite)] =
    &[("speed", speed::suite), ("names", names::suite), ("reports", reports::suite)];
