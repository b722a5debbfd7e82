//! The options of `icount run` that concern the guest, and bad input to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{shell, situation};
use crate::harness::*;

#[test]
fn a_program_that_cannot_run_gets_one_line_and_no_profile() {
    let (folder, elf) = (scratch(), fs::read("/bin/true").unwrap());
    let mut for_i386 = elf.clone();
    (for_i386[4], for_i386[18]) = (1, 3);
    let programs: [(&str, &[u8], u32, &str); 5] = [
        ("./plain", &elf, 0o644, "executable"),
        ("./short", &elf[..100], 0o755, "truncated"),
        ("./narrow", &for_i386, 0o755, "32-bit x86"),
        ("./text", b"hello\n", 0o755, "ELF"),
        ("./script", b"#!/no/such/shell\n", 0o755, "/no/such/shell"),
    ];
    for (name, contents, mode, cause) in programs {
        fs::write(folder.path().join(name), contents).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
        icount(&folder, &["run", name]).expect_refusal(126, &[name, cause]);
    }
    for name in ["./missing", "no-such-program"] {
        icount(&folder, &["run", name]).expect_refusal(127, &[name]);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), programs.len());
}

#[test]
fn a_bad_option_is_refused_before_the_guest_starts() {
    let guest = shell("echo > started");
    for (option, cause) in [
        ("--D1=1000,8,64", "power of two"),
        ("--slice=0", "--slice"),
        ("--cpus=0", "--cpus"),
        ("--epoch=soon", "2037-01-01"),
        ("--env==x", "names no variable"),
        ("--sysroot=/no/such/folder", "/no/such/folder"),
        ("--out=/no/such/folder/profile", "/no/such/folder"),
    ] {
        guest.icount(&["run", option]).expect_refusal(125, &[cause]);
    }
    assert!(!guest.folder().join("started").exists());
}

#[test]
fn options_end_at_the_program() {
    let guest = Guest::installed("echo").args(["--seed", "two\nlines", "--", "-q"]);
    assert_eq!(guest.icount(&["run", "-o", "out"]).success().stdout, "--seed two\nlines -- -q\n");
    assert!(Profile::read(guest.folder().join("out")).total("Ir") > 0);
}

#[test]
fn the_environment_is_sorted_and_steady() {
    let guest = Guest::installed("env").env("ZED", "z").env("SHLVL", "3").env("A", "a=b");
    let printed = |options: &[&str]| guest.counted(options).success().output.stdout;
    assert_eq!(printed(&[]), "A=a=b\nPATH=/usr/bin:/bin\nZED=z\n");
    assert_eq!(
        printed(&["--clean-env", "--env", "ZED", "--env", "UNSET", "--env=HOME=/home"]),
        "HOME=/home\nLANG=C.UTF-8\nPATH=/usr/local/bin:/usr/bin:/bin\nTZ=UTC0\nZED=z\n"
    );
}

#[test]
fn reserved_paths_start_and_stop_counting() {
    let once = situation(&["works"]).counted(&[]).profile.function("work")["Ir"];
    let work =
        |options: &[&str]| situation(&["marks"]).counted(options).success().profile.function("work")["Ir"];
    assert_eq!((work(&["--instr-at-start=no"]), work(&[])), (once, 2 * once));
}

#[test]
fn the_syscall_trace_repeats() {
    let guest = shell("echo hi | cat; cat missing");
    let trace =
        || guest.icount(&["run", "-q", "-o", "/dev/null", "--trace-syscalls"]).expect_status(1).stderr;
    let first = trace();
    for line in [
        r#"[24302] write(1, "hi\n", 3) = 3"#,
        r#"execve("/usr/bin/cat", ["cat", "missing"], "#,
        r#"openat(-100, "missing", 0x0, 0) = -1 ENOENT"#,
        "[24301] --- SIGCHLD ---",
    ] {
        assert!(first.contains(line), "{line} is not in\n{first}");
    }
    assert_eq!(first, trace());
}
