//! How the commands behave at a terminal and in a pipe.

use std::process::Command;

use super::write_profile;
use crate::harness::*;

fn shell(folder: &TempDir, script: &str) -> Output {
    let mut bash = Command::new("bash");
    bash.args(["-o", "pipefail", "-c", script]).env_remove("NO_COLOR").env_remove("COLUMNS");
    run(bash.env("ICOUNT", ICOUNT).env("TERM", "xterm").current_dir(folder)).success()
}

#[test]
fn colour_and_width_are_for_terminals_only() {
    let (folder, long) = (scratch(), "long".repeat(50));
    write_profile(folder.path().join("p"), &[], &[("a.c", &long, 1_234_567), ("b.c", "\x1b]0;title\x07", 1)]);
    let on_terminal = |setting| {
        shell(&folder, &format!("script -qec 'stty cols 60; {setting} $ICOUNT report p' /dev/null")).stdout
    };
    assert!(on_terminal("").contains("\x1b[1m") && !on_terminal("").contains("\x1b]"));
    let plain = on_terminal("NO_COLOR=1");
    assert!(!plain.contains('\x1b') && plain.lines().all(|line| line.chars().count() <= 60), "{plain}");
    let piped = icount(&folder, &["report", "p"]).success().stdout;
    assert!(piped.contains(&long) && piped.contains("1,234,567") && !piped.contains('\x1b'), "{piped}");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (folder, names) =
        (scratch(), (0..20_000).map(|index| format!("function{index}")).collect::<Vec<_>>());
    write_profile(
        folder.path().join("p"),
        &[],
        &names.iter().map(|name| ("a.c", name.as_str(), 1)).collect::<Vec<_>>(),
    );
    for command in ["report p --all", "report p --json", "annotate p --all", "merge p -o /dev/stdout"] {
        assert_eq!(shell(&folder, &format!("$ICOUNT {command} | head -1")).stderr, "", "{command}");
    }
}

#[test]
fn help_completions_and_the_manual_cover_each_command() {
    let folder = scratch();
    let completions = shell(&folder, "$ICOUNT completions bash | tee script; bash -n script").stdout;
    let manual = icount(&folder, &["man"]).success().stdout;
    for command in ["run", "report", "annotate", "diff", "merge", "check"] {
        assert!(
            icount(&folder, &[command, "--help"]).success().stdout.contains(&format!("  icount {command} ")),
            "{command}"
        );
        assert!(
            completions.contains(command) && manual.contains(&format!("ICOUNT {}", command.to_uppercase()))
        );
    }
    assert!(manual.contains(r"\-\-mod\-filename") && completions.contains("--mod-filename"));
}
