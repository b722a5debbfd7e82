//! `icount valgrind`, beside the real one.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use super::{CallgrindFile, shapes};
use crate::harness::*;

/// icount under the name `valgrind`, in `folder`.
pub fn alias(folder: &Path) -> Command {
    std::os::unix::fs::symlink(ICOUNT, folder.join("valgrind")).unwrap();
    Command::new(folder.join("valgrind"))
}

/// Runs the guest under both, each time in a new folder, which is returned with the output.
fn under_both(guest: &Guest, options: &[&str]) -> [(TempDir, Output); 2] {
    let tools = scratch();
    [alias(tools.path()), Valgrind::newest().tool("valgrind")].map(|mut valgrind| {
        let folder = scratch();
        valgrind.args(options);
        let output = guest.clone().in_folder(folder.path()).under(Some(valgrind));
        (folder, output)
    })
}

/// The names of the files with something in them, with each pid as `PID`.
fn files(folder: &TempDir) -> Vec<String> {
    let entries = folder
        .path()
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.metadata().unwrap().len() > 0);
    let without_pid = |name: String| {
        let parts = name
            .split('.')
            .map(|part| if part.len() > 1 && part.parse::<u64>().is_ok() { "PID" } else { part });
        parts.collect::<Vec<_>>().join(".")
    };
    let mut names: Vec<_> =
        entries.map(|entry| without_pid(entry.file_name().into_string().unwrap())).collect();
    names.sort();
    names
}

#[test]
fn cachegrinds_columns_and_summary_labels_are_kept() {
    let guest = Guest::build("x86/conflicts.s");
    let sizes = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64", "--cachegrind-out-file=out"];
    for simulations in
        [["--cache-sim=no", "--branch-sim=no"], ["--cache-sim=no", "--branch-sim=yes"], SIMULATIONS]
    {
        let options =
            [&["--tool=cachegrind", "--vex-guest-chase=no", "--vex-iropt-level=0"], &sizes[..], &simulations]
                .concat();
        let [ours, theirs] = under_both(&guest, &options).map(|(folder, output)| {
            let profile = Profile::read(folder.path().join("out"));
            let rows = output
                .stderr
                .lines()
                .filter(|row| row.contains("refs:") || row.contains("miss") || row.contains("Mispred"));
            let rows = rows
                .filter(|row| row.starts_with("=="))
                .map(|row| row.split_whitespace().skip(1).collect::<String>());
            (profile.events, profile.totals, rows.collect::<Vec<_>>())
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
fn requests_and_dumps_give_callgrinds_files() {
    let guest = Guest::build("calls/requests.c");
    let options = [
        "--tool=callgrind",
        "--compress-strings=no",
        "--compress-pos=no",
        "--instr-atstart=no",
        "--callgrind-out-file=out",
    ];
    let [ours, theirs] = under_both(&guest, &options).map(|(folder, output)| {
        output.success();
        let part = |name: &String| {
            let file = CallgrindFile::read(folder.path().join(name));
            let trigger = file.text.lines().find(|row| row.starts_with("desc: Trigger")).unwrap().to_owned();
            let ran = file.own.into_iter().filter(|(name, count)| name.starts_with("phase_") && *count > 0);
            (name.clone(), trigger, ran.collect::<Vec<_>>())
        };
        files(&folder).iter().map(part).collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
    let ran: BTreeSet<_> = ours.iter().flat_map(|(_, _, ran)| ran).map(|(name, _)| name.as_str()).collect();
    assert_eq!(ran, ["phase_first", "phase_last", "phase_second"].into());
}

#[test]
fn there_is_a_file_for_each_process_or_thread() {
    let detours = Guest::build("calls/detours.c");
    let script = Guest::installed("sh").args(["-c", "/bin/true; /bin/true; exit 3"]);
    let cases: [(Guest, &[&str], usize); 4] = [
        (detours.clone().args(["children"]), &["--tool=cachegrind", "--log-file=log.%p"], 4),
        (detours.args(["threads"]), &["--tool=callgrind", "--callgrind-out-file=out"], 1),
        (script.clone(), &["--tool=cachegrind"], 1),
        (script, &["--tool=cachegrind", "--trace-children=yes"], 3),
    ];
    for (guest, options, count) in cases {
        let [ours, theirs] =
            under_both(&guest, options).map(|(folder, output)| (files(&folder), output.status));
        assert_eq!((ours.0.len(), &ours), (count, &theirs), "{options:?}");
    }
    let threads = Guest::build("calls/detours.c").args(["threads"]);
    threads
        .icount(&["valgrind", "--tool=callgrind", "--separate-threads=yes", "--callgrind-out-file=out"])
        .success();
    let works = (1..=4).map(|thread| {
        CallgrindFile::read(threads.folder().join(format!("out-0{thread}"))).own.contains_key("work")
    });
    assert_eq!(works.collect::<Vec<_>>(), [false, true, true, true]);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let guest = shapes();
    guest.icount(&["valgrind"]).expect_refusal(125, &["memcheck"]);
    guest.icount(&["valgrind", "--tool=massif"]).expect_refusal(125, &["massif"]);
    guest
        .icount(&["valgrind", "--tool=callgrind", "--simulate-wb=yes"])
        .expect_refusal(125, &["--simulate-wb=yes"]);
    guest.icount(&["valgrind", "--tool=cachegrind", "--D1=100,3,7"]).expect_refusal(125, &["line size"]);
    guest
        .icount(&["valgrind", "--tool=cachegrind", "--log-file=none/log"])
        .expect_refusal(125, &["none/log"]);
    let ignored = ["--simulate-wb=no", "--smc-check=all", "--vgdb=no", "--memcheck:leak-check=full", "-q"];
    assert_eq!(
        guest.icount(&[&["valgrind", "--tool=callgrind"], &ignored[..]].concat()).success().stderr,
        ""
    );
    assert!(
        icount(".", &["valgrind", "--tool=cachegrind", "--version"])
            .success()
            .stdout
            .starts_with("valgrind-3.")
    );
}
