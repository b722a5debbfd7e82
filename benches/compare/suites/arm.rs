//! ARM guests beside `qemu-user`, which counts nothing.

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::{Runner, SIMULATIONS, Suite, Workload};

// A fifth of the size of the x86_64 workloads, since emulation is that much slower.
const LUA: &str = "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end \
    local t, h = {}, {} for i = 1, 50000 do t[i] = i * 1103515245 % 2147483647 h['k' .. t[i]] = i end \
    table.sort(t) print(fib(27), t[1000], h['k' .. t[1]])";
const SQL: &str = "create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000) \
    select i * 7919 % 100003 a, printf('%08x', i * 2654435761 % 4294967296) b, i * 0.5 c from n; \
    create index tb on t(b); \
    select count(*), sum(c) from t x where exists(select 1 from t y where y.b = x.b and y.a % 3 = 0); \
    select a % 100, avg(c) from t group by 1 order by 2 desc limit 1;";

pub fn aarch64(setup: &Setup) -> Result<Suite> {
    Ok(suite(setup, "qemu-aarch64", "arm64", "node-arm64/node"))
}

pub fn armv7(setup: &Setup) -> Result<Suite> {
    Ok(suite(setup, "qemu-arm", "armhf", "node-armv7l/node"))
}

fn suite(setup: &Setup, qemu: &str, architecture: &str, node: &str) -> Suite {
    let sysroot = setup.guest(architecture);
    let program = |name| format!("{sysroot}/usr/bin/{name}");
    Suite {
        runners: vec![
            Runner::new("qemu", &[qemu, "-L", &sysroot]),
            Runner::icount("icount", setup, &["--sysroot", &sysroot]),
            Runner::icount("icount-sim", setup, &[&["--sysroot", &sysroot], &SIMULATIONS[..]].concat()),
        ],
        ratios: vec![("icount", "qemu"), ("icount-sim", "qemu")],
        workloads: vec![
            Workload::new("lua", &[&program("lua5.4"), "-e", LUA]),
            Workload::new("sqlite", &[&program("sqlite3"), ":memory:", SQL]),
            Workload::new(
                "zstd",
                &[&program("zstd"), "-T2", "-6", "--stdout", &setup.guest("octane/mandreel.js")],
            ),
            Workload::new("node", &[&setup.guest(node), &setup.workload("mixed.js")]),
        ],
    }
}
