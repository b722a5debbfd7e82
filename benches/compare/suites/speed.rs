//! The native engine beside Cachegrind, with and without the simulations.

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::{Runner, SIMULATIONS, Suite, Workload};

pub fn suite(setup: &Setup) -> Result<Suite> {
    let octane = setup.guest("octane");
    let d8 = [&setup.guest("d8/d8"), &setup.workload("octane.js"), "--", "mandreel", "code-load"];
    Ok(Suite {
        runners: vec![
            Runner::native(),
            Runner::cachegrind("cachegrind", setup, &[]),
            Runner::icount("icount", setup, &[]),
            Runner::cachegrind("cachegrind-sim", setup, &SIMULATIONS),
            Runner::icount("icount-sim", setup, &SIMULATIONS),
        ],
        ratios: vec![
            ("cachegrind", "icount"),
            ("cachegrind-sim", "icount-sim"),
            ("icount", "native"),
            ("icount-sim", "native"),
        ],
        workloads: vec![
            Workload::new("lua", &["lua5.4", &setup.workload("mixed.lua")]),
            Workload::new("sqlite", &["sqlite3", ":memory:", ".read mixed.sql"])
                .in_folder(setup.workload("")),
            Workload::new("zstd", &["zstd", "-T2", "-12", "--stdout", &format!("{octane}/mandreel.js")]),
            Workload::new("python", &["/usr/bin/python3", &setup.workload("mixed.py")]),
            Workload::new("d8", &d8).in_folder(octane),
        ],
    })
}
