//! What the kernel's own work costs: syscalls, switches, threads and processes.

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::{Runner, Suite, Workload};

/// A million of anything that takes a second takes a microsecond each.
pub fn threads(setup: &Setup) -> Result<Suite> {
    let program = setup.compiled("kernel")?;
    Ok(Suite {
        runners: vec![
            Runner::native(),
            Runner::cachegrind("cachegrind", setup, &["--max-threads=1100"]),
            Runner::icount("icount", setup, &[]),
        ],
        ratios: vec![("cachegrind", "icount"), ("icount", "native")],
        workloads: vec![
            Workload::new("10M-syscalls", &[&program, "syscalls", "10000000"]),
            Workload::new("1M-switches", &[&program, "switches", "1000000"]),
            Workload::new("100-threads", &[&program, "threads", "100"]),
            Workload::new("1000-threads", &[&program, "threads", "1000"]),
        ],
    })
}

pub fn processes(setup: &Setup) -> Result<Suite> {
    Ok(Suite {
        runners: vec![
            Runner::native(),
            Runner::cachegrind(
                "cachegrind",
                setup,
                &["--trace-children=yes", "--cachegrind-out-file=/dev/null"],
            ),
            Runner::icount("icount", setup, &[]),
        ],
        ratios: vec![("cachegrind", "icount"), ("icount", "native")],
        workloads: vec![Workload::new(
            "1000-programs",
            &["sh", "-c", "for i in $(seq 1000); do /bin/true; done"],
        )],
    })
}

/// Anything else would take a minute.
pub fn sleep(setup: &Setup) -> Result<Suite> {
    let workloads = vec![Workload::new("sleep-60", &["sleep", "60"])];
    Ok(Suite { runners: vec![Runner::icount("icount", setup, &[])], ratios: Vec::new(), workloads })
}
