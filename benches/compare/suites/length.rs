//! Runs that are over at once, and runs that go on and on.

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::{Runner, SIMULATIONS, Suite, Workload};

/// Ends the name of a workload that is ten times another.
pub const LONGER: &str = "-10x";

pub fn startup(setup: &Setup) -> Result<Suite> {
    Ok(Suite {
        runners: vec![Runner::cachegrind("cachegrind", setup, &[]), Runner::icount("icount", setup, &[])],
        ratios: vec![("cachegrind", "icount")],
        workloads: vec![
            Workload::new("true", &["/bin/true"]).repeated(50),
            Workload::new("node", &["node", "-e", "0"]).repeated(5),
        ],
    })
}

/// Time must grow as the run does, and memory only by the counts of new code.
pub fn scaling(setup: &Setup) -> Result<Suite> {
    let generator = setup.compiled("generator")?;
    let mut workloads = Vec::new();
    for (suffix, times) in [("", 1), (LONGER, 10)] {
        let script = format!("for _ = 1, {times} do dofile('mixed.lua') collectgarbage() end");
        let lua = Workload::new(&format!("lua{suffix}"), &["lua5.4", "-e", &script]);
        workloads.push(lua.in_folder(setup.workload("")));
        let functions = (20_000 * times).to_string();
        let generating = |how| Workload::new(&format!("{how}{suffix}"), &[&generator, how, &functions]);
        workloads.extend(["remap", "overwrite"].map(generating));
    }
    workloads.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Suite {
        runners: vec![
            Runner::icount("icount", setup, &[]),
            Runner::icount("icount-sim", setup, &SIMULATIONS),
        ],
        ratios: Vec::new(),
        workloads,
    })
}
