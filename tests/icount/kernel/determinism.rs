//! Nothing of the host, its load or other runs reaches a guest.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{caveats, icount_run, names_in, shell, situation};
use crate::harness::*;

fn noise() -> Guest {
    Guest::build("kernel/noise.c")
}

#[test]
fn the_machine_is_the_same_everywhere() {
    let guest = noise();
    assert_ne!(guest.native().stdout, guest.native().stdout);
    let stdout = guest.assert_repeats(&[]).success().output.stdout;
    let fixed =
        ["date 2114380800", "cpus 4", "pid 24301", "uid 1000", "host localhost 6.1.0", "stack-limit 8388608"];
    for line in fixed.into_iter().chain(["entries . .. a b c", "modified 2114380800"]) {
        assert!(stdout.lines().any(|printed| printed == line), "{line} is not in\n{stdout}");
    }
}

#[test]
fn options_change_the_machine() {
    let line = |options: &[&str], name: &str| {
        let stdout = noise().counted(options).success().output.stdout;
        stdout.lines().find(|line| line.starts_with(name)).unwrap().to_owned()
    };
    assert_eq!(line(&["--cpus=70"], "cpus"), "cpus 70");
    assert_eq!(line(&["--epoch=2001-09-09T01:46:40Z"], "date"), "date 1000000000");
    assert_eq!(line(&["--epoch=1970-01-02"], "date"), "date 86400");
    assert_ne!(line(&["--seed=1"], "random"), line(&[], "random"));
}

#[test]
fn runs_side_by_side_give_the_profile_of_one_alone() {
    let (guest, outputs) = (noise(), scratch());
    let alone = guest.counted(&[]).success();
    let wrappers: [&[&str]; 4] = [
        &[],
        &["taskset", "--cpu-list", "0"],
        &["prlimit", "--stack=unlimited", "--nofile=256"],
        &["nice", "-n", "5"],
    ];
    let start = |index: usize| {
        let profile = outputs.path().join(index.to_string());
        (Running::start(&mut guest.command(Some(icount_run(wrappers[index % 4], &profile)))), profile)
    };
    for (running, profile) in (0..8).map(start).collect::<Vec<_>>() {
        assert_eq!(running.finish(&[]).success().stdout, alone.output.stdout);
        assert_eq!(Profile::read(profile).text, alone.profile.text);
    }
}

#[test]
fn an_ordinary_user_sees_what_root_sees() {
    let folder = scratch();
    let [program, own_icount, profile] = ["noise", "icount", "profile"].map(|name| folder.path().join(name));
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    run(Command::new("cp").arg(noise().program).arg(ICOUNT).arg(folder.path())).success();
    let guest = Guest::installed(program).in_folder(folder.path());
    let mut wrapper = Command::new(own_icount);
    wrapper.args(["run", "-o"]).arg(&profile);
    let mut command = guest.command(Some(wrapper));
    if rustix::process::geteuid().is_root() {
        command.uid(65_534).gid(65_534);
    }
    let (other, own) = (run(&mut command).success(), guest.counted(&[]));
    assert_eq!(other.stdout, own.output.stdout);
    Profile::read(profile).assert_same_counts(&own.profile);
}

#[test]
fn leftovers_are_kept_and_never_met() {
    let guest = situation(&["leaves-files"]);
    let name = guest.assert_repeats(&[]).success().output.stdout.trim().to_owned();
    assert_eq!(names_in(guest.folder()), [name.as_str(), &format!("{name}.1")]);
    assert_eq!(fs::read_to_string(guest.folder().join(name)).unwrap(), "contents");
}

#[test]
fn files_get_virtual_times_that_never_reach_the_disk() {
    let guest =
        shell("echo > old; sleep 86400; touch new; cp -p new copy; date -ur old +%F; date -ur copy +%F");
    assert_eq!(guest.counted(&[]).success().output.stdout, "2037-01-01\n2037-01-02\n");
    for name in ["old", "new", "copy"] {
        let age = fs::metadata(guest.folder().join(name)).unwrap().modified().unwrap().elapsed();
        assert!(age.is_ok_and(|age| age < Duration::from_secs(3600)), "{name}");
    }
}

#[test]
fn the_timing_of_an_input_pipe_does_not_show() {
    let (guest, outputs) = (situation(&["reads"]), scratch());
    let at_once = guest.clone().stdin([b'x'; 25]).counted(&[]);
    assert_eq!((at_once.output.stdout.as_str(), caveats(&at_once.profile)), ("10 10 5 ", vec![]));

    let profile = outputs.path().join("profile");
    let mut running = Running::start(&mut guest.command(Some(icount_run(&[], &profile))));
    let started = Instant::now();
    for step in 1..=25 {
        running.child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
        std::thread::sleep(Duration::from_millis(20 * step).saturating_sub(started.elapsed()));
    }
    assert_eq!(running.finish(&[]).stdout, at_once.output.stdout);
    assert_eq!(Profile::read(profile).text, at_once.profile.text);
}

#[test]
fn a_symbolic_link_does_not_lead_to_the_hosts_proc() {
    let output = shell("ln -s /proc/self/stat link; read pid rest < link; echo $pid").counted(&[]).output;
    assert_eq!(output.success().stdout, "24301\n");
}

#[test]
fn an_earlier_profile_in_the_working_directory_does_not_show() {
    let guest = shell("ls -a; date -ur . +%F");
    for _ in 0..2 {
        assert_eq!(guest.icount(&["run"]).success().stdout, ".\n..\n2037-01-01\n");
    }
    assert_eq!(fs::read_dir(guest.folder()).unwrap().count(), 2);
}

#[test]
fn a_private_name_hides_nothing_else() {
    let script = "mkdir a b; echo kept > a/Secret1; cp -a a/. b; made=$(mktemp -p b); ln -s ${made#b/} b/link
        echo linked > b/link; cp $made a; mv b c; cat a/Secret1 c/Secret1 a/tmp.* c/tmp.*; rm c/link";
    let guest = shell(script);
    assert_eq!(guest.counted(&[]).success().output.stdout, "kept\nkept\nlinked\nlinked\n");
    let names = |folder: &str| names_in(&guest.folder().join(folder));
    assert_eq!(names("a"), names("c"));
}

#[test]
fn no_length_of_slice_starves_a_thread_that_waits_for_a_lock() {
    for slice in (1000..1140).step_by(7) {
        situation(&["contends"])
            .counted(&[&format!("--slice={slice}"), "--max-instructions=20000000"])
            .success();
    }
}
