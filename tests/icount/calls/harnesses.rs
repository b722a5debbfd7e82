//! gungraun and iai from crates.io, unmodified, with icount first on their `PATH`.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::stand_in::alias;
use crate::harness::*;

/// The rows of a harness's report for each benchmark: its instructions, its cache hits, and so on.
type Report = Vec<Vec<(String, u64)>>;

struct Harnesses {
    project: PathBuf,
    stand_in: TempDir,
}

impl Harnesses {
    fn new() -> Self {
        // The harnesses write into their project, so they get a copy.
        let project = guests_folder().join("gungraun/project");
        std::fs::create_dir_all(&project).unwrap();
        run(Command::new("cp").arg("-Rp").arg(fixture_path("harnesses/.")).arg(&project)).success();
        let stand_in = scratch();
        alias(stand_in.path());
        Self { project, stand_in }
    }

    fn bench(&self, valgrind_folder: &Path, arguments: &[&str]) -> Report {
        let (guests, path) = (guests_folder(), env::var_os("PATH").unwrap());
        let folders = [valgrind_folder.to_owned(), guests.join("gungraun/bin")]
            .into_iter()
            .chain(env::split_paths(&path));
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["bench", "--quiet"]).args(arguments).current_dir(&self.project);
        cargo
            .env("PATH", env::join_paths(folders).unwrap())
            .env("CARGO_TARGET_DIR", guests.join("gungraun/target"));
        cargo
            .env("VALGRIND_REQUESTS_VALGRIND_INCLUDE", guests.join("valgrind/include"))
            .env("GUNGRAUN_COLOR", "never");
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut report: Report = Vec::new();
        for (name, rest) in
            String::from_utf8(output.stdout).unwrap().lines().filter_map(|row| row.trim().split_once(':'))
        {
            let Some(Ok(count)) = rest.trim().split(['|', ' ']).next().map(str::parse) else { continue };
            if name == "Instructions" {
                report.push(Vec::new());
            }
            report.last_mut().unwrap().push((name.to_owned(), count));
        }
        report
    }

    /// Checks that two runs under icount give the same numbers.
    fn repeated(&self, arguments: &[&str], benchmarks: usize) -> Report {
        let report = self.bench(self.stand_in.path(), arguments);
        assert_eq!(report.len(), benchmarks, "{arguments:?}");
        assert!(report.iter().all(|rows| rows.len() >= 5 && rows[0].1 > 10_000), "{report:?}");
        assert_eq!(report, self.bench(self.stand_in.path(), arguments), "{arguments:?}");
        report
    }
}

#[test]
fn gungraun_and_iai_run_and_repeat() {
    let harnesses = Harnesses::new();
    let newest = PathBuf::from(Valgrind::newest().tool("").get_program());
    let mut pure_first: Vec<&[&str]> = vec![&["--bench=library"]];
    if guests_folder().join("valgrind/include/valgrind/cachegrind.h").exists() {
        pure_first.push(&["--bench=library", "--features=cachegrind"]);
    } else {
        writeln!(io::stderr(), "Without Valgrind 3.27's headers, gungraun makes no Cachegrind requests")
            .unwrap();
        harnesses.repeated(&["--bench=library", "--", "--default-tool=cachegrind"], 2);
    }
    for arguments in pure_first {
        assert_eq!(
            harnesses.repeated(arguments, 2)[0][0],
            harnesses.bench(&newest, arguments)[0][0],
            "{arguments:?}"
        );
    }
    harnesses.repeated(&["--bench=binary"], 1);
    harnesses.repeated(&["--bench=binary", "--", "--default-tool=cachegrind"], 1);

    // iai reports the difference of two whole processes, whose start-up Valgrind does not repeat exactly.
    let (iai, file) = (["--bench=with_iai"], harnesses.project.join("target/iai/cachegrind.out.pure"));
    let pure_function = || Profile::read(&file).function("harnesses::fibonacci")["Ir"];
    let (reported, ours) = (harnesses.repeated(&iai, 2)[0][0].1, pure_function());
    // It needs a Cachegrind that simulates the caches by default, as Debian's does.
    assert!(reported.abs_diff(harnesses.bench(Path::new("/usr/bin"), &iai)[0][0].1) < 200);
    assert_eq!(ours, pure_function());
}
