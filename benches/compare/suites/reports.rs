//! `report` and `diff` beside `cg_annotate` and `cg_diff`, on files of two sizes.

use std::fmt::Write;
use std::fs;

use anyhow::Result;

use crate::setup::Setup;
use crate::suite::{Runner, Suite, Workload};

/// A profile with all 13 events, 20 functions in a file and about 25 lines in a function, as real ones have.
fn profile(megabytes: usize, seed: u64) -> Result<String> {
    let mut text = String::from(
        "desc: generated\ncmd: demo\nevents: Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw Bc Bcm Bi Bim\n",
    );
    let (mut random, mut totals) = (fastrand::Rng::with_seed(seed), [0; 13]);
    for function in (0..).take_while(|&function| function < megabytes * 1080) {
        if function % 20 == 0 {
            writeln!(text, "fl=/build/project/src/module{}/file{}.cc", function / 1000, function / 20)?;
        }
        writeln!(text, "fn=project::Class{}::method{function}(int, char const*)", function / 20)?;
        for line in 0..random.u32(1..50) {
            write!(text, "{}", function % 20 * 50 + line as usize + 1)?;
            for (event, total) in totals.iter_mut().enumerate() {
                let digits = if event % 3 == 0 { random.u32(..6) } else { random.u32(..2) };
                let count = random.u64(..10u64.pow(digits));
                *total += count;
                write!(text, " {count}")?;
            }
            text.push('\n');
        }
    }
    writeln!(text, "summary: {}", totals.map(|total| total.to_string()).join(" "))?;
    Ok(text)
}

pub fn suite(setup: &Setup) -> Result<Suite> {
    let mut workloads = Vec::new();
    for megabytes in [10, 100] {
        let (name, path) = (format!("{megabytes}MB"), setup.scratch(&format!("{megabytes}MB")));
        fs::write(&path, profile(megabytes, 1)?)?;
        fs::write(format!("{path}.new"), profile(megabytes, 2)?)?;
        workloads.push(Workload::new(&name, &[&path]));
    }
    let tool = |name, program: &str, arguments: &str| {
        Runner::new(name, &["sh", "-c", &format!(r#"exec "$0" {arguments} >/dev/null"#), program])
    };
    let (icount, valgrind) = (env!("CARGO_BIN_EXE_icount"), setup.guest("valgrind/bin"));
    Ok(Suite {
        runners: vec![
            tool("cg_annotate", &format!("{valgrind}/cg_annotate"), r#"--auto=no "$1""#),
            tool("report", icount, r#"report "$1""#),
            tool("cg_diff", &format!("{valgrind}/cg_diff"), r#""$1" "$1.new""#),
            tool("diff", icount, r#"diff "$1" "$1.new""#),
        ],
        ratios: vec![("cg_annotate", "report"), ("cg_annotate", "diff"), ("cg_diff", "diff")],
        workloads,
    })
}
