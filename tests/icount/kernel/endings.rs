//! However a run ends, it leaves its profile and nothing else.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{assert_caveat, icount_run, names_in, shell, situation};
use crate::harness::*;

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let list = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap();
    list.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
}

fn is_running(pid: &Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Starts a guest and waits until it is ready. Also gives the worker's processes, the oldest first.
fn start_until_ready(guest: &Guest) -> (Running, PathBuf, Vec<Pid>) {
    let profile = guest.folder().join("profile");
    // A shell's background job ignores Ctrl-C, and so would icount.
    let running =
        Running::start(&mut guest.command(Some(icount_run(&["env", "--default-signal"], &profile))));
    wait_until(|| guest.folder().join("ready").exists());
    let mut workers = children(Pid::from_child(&running.child));
    workers.extend(children(workers[0]));
    (running, profile, workers)
}

#[test]
fn a_signal_from_outside_ends_the_tree_and_keeps_the_counts() {
    for (signal, to_group) in [(Signal::INT, true), (Signal::TERM, false)] {
        let guest = situation(&["spins"]);
        let (running, profile, workers) = start_until_ready(&guest);
        assert_eq!(workers.len(), 3);
        if to_group {
            kill_process_group(Pid::from_child(&running.child), signal).unwrap();
        } else {
            running.signal(signal);
        }
        running.finish(&[]).expect_status(128 + signal.as_raw());
        let profile = Profile::read(profile);
        assert!(profile.function("work")["Ir"] > 3_000_000);
        assert_caveat(&profile, "came from outside the run");
        assert!(!workers.iter().any(is_running));
        assert_eq!(names_in(guest.folder()), ["profile", "ready"]);
    }
}

#[test]
fn a_process_killed_from_outside_loses_only_its_own_counts() {
    for victim in [1, 2] {
        let guest = situation(&["waits-for-spinner"]);
        let (running, profile, workers) = start_until_ready(&guest);
        kill_process(workers[victim], Signal::KILL).unwrap();
        if victim == 1 {
            running.signal(Signal::TERM);
        }
        let (output, profile) = (running.finish(&[]), Profile::read(profile));
        assert_eq!(
            (output.status, output.stdout.as_str()),
            if victim == 1 { (137, "") } else { (0, "137\n") }
        );
        assert!(profile.function("work")["Ir"] > 100_000);
        assert_caveat(&profile, "killed from outside");
    }
}

#[test]
fn killing_icount_itself_leaves_no_process() {
    let guest = situation(&["spins"]);
    let (running, _, workers) = start_until_ready(&guest);
    running.signal(Signal::KILL);
    running.finish(&[]).expect_status(137);
    wait_until(|| !workers.iter().any(is_running));
    assert_eq!(names_in(guest.folder()), ["ready"]);
}

#[test]
fn a_crash_keeps_the_counts() {
    let counted = situation(&["crashes"]).assert_faithful(&[]);
    assert_eq!(counted.output.status, 139);
    assert!(counted.profile.function("work")["Ir"] > 100_000);
}

#[test]
fn the_instruction_limit_stops_every_process() {
    let counted = situation(&["spins"]).assert_repeats(&["--max-instructions=5000000"]);
    assert_eq!(counted.output.status, 124);
    assert!((5_000_000..5_000_100).contains(&counted.profile.total("Ir")));
}

#[test]
fn a_deadlock_is_reported_with_what_each_thread_waits_for() {
    let output = situation(&["deadlock"]).counted(&[]).output.expect_status(125);
    for words in [
        "icount: deadlock",
        "thread 24301 (situations) of process 24301 waits in read for descriptor 3",
        "thread 24302 (locker) of process 24301 waits in futex for the futex at 0x",
    ] {
        assert!(output.stderr.contains(words), "{}", output.stderr);
    }
}

#[test]
fn the_run_lasts_until_its_last_process_ends() {
    let output = shell("(sleep 60; echo late) & exit 7").counted(&[]).output;
    assert_eq!(output.expect_status(7).stdout, "late\n");
    let stuck = shell("sleep infinity &").counted(&[]).success();
    assert_caveat(&stuck.profile, "outlived the program");
}

#[test]
fn an_unsupported_syscall_is_a_caveat_and_a_probe_is_not() {
    let counted = situation(&["unsupported"]).counted(&["--strict"]);
    assert_eq!(super::caveats(&counted.profile).len(), 1);
    assert_caveat(&counted.profile, "mq_unlink is not supported");
    counted.output.expect_status(125);
}

#[test]
fn the_limit_on_threads_is_refused_clearly() {
    let counted = situation(&["many-threads"]).counted(&[]).success();
    assert_eq!(counted.output.stdout, "10000\n");
    assert_caveat(&counted.profile, "limit of 10000 threads");
}

#[test]
fn a_child_that_cannot_be_emulated_is_named() {
    let guest = shell("./foreign");
    let mut header = fs::read("/bin/true").unwrap();
    header[18] = 243;
    fs::write(guest.folder().join("foreign"), header).unwrap();
    fs::set_permissions(guest.folder().join("foreign"), fs::metadata("/bin/true").unwrap().permissions())
        .unwrap();
    let counted = guest.counted(&[]);
    assert_caveat(&counted.profile, "cannot run ./foreign");
    assert!(counted.output.expect_status(126).stderr.contains("RISC-V"));
}
