//! What naming costs. The programs do almost nothing, so a whole run is an upper bound on it.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::setup::Setup;
use crate::suite::{Runner, Suite, Workload};

pub fn suite(setup: &Setup) -> Result<Suite> {
    let large = setup.guest("large-dwarf");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/build-large-dwarf");
    ensure!(Command::new(script).arg(&large).status()?.success(), "{script} failed");
    Ok(Suite {
        runners: vec![
            Runner::cachegrind("cachegrind", setup, &[]),
            Runner::icount("icount", setup, &[]),
            Runner::icount("icount-json", setup, &["--json", &setup.scratch("profile.json")]),
        ],
        ratios: vec![("cachegrind", "icount"), ("cachegrind", "icount-json")],
        workloads: vec![Workload::new("node", &["node", "-e", "0"]), Workload::new("300MB-dwarf", &[&large])],
    })
}
