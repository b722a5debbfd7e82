//! `icount verify`.

use std::fs;

use super::shell;
use crate::harness::*;

#[test]
fn a_repeatable_command_is_identical_and_each_run_gets_the_input() {
    let output =
        shell("read word && [ $word = yes ] && date | cat").stdin("yes\n").icount(&["verify"]).success();
    assert!(output.stdout.starts_with("identical: both runs took "), "{}", output.stdout);
    assert_eq!(output.stdout.lines().count(), 1);
}

#[test]
fn a_command_that_changes_its_input_is_shown_where_it_parts() {
    let guest = shell("cat counter; echo 2 > counter");
    let counter = guest.folder().join("counter");
    fs::write(&counter, "1\n").unwrap();
    let stdout = guest.icount(&["verify"]).expect_status(1).stdout;
    assert!(stdout.starts_with("different"), "{stdout}");
    assert!(stdout.contains("run 1: ") && stdout.contains("run 2: "), "{stdout}");
    assert!(stdout.contains(r#"of "counter" changed between the runs"#), "{stdout}");
}

#[test]
fn seeds_show_which_functions_depend_on_chance() {
    let stdout = Guest::build("kernel/noise.c").icount(&["verify", "--seeds=4"]).success().stdout;
    let (_, functions) = stdout.split_once("moves most").expect(&stdout);
    assert!(stdout.contains("Over 4 seeds") && functions.contains("show"), "{stdout}");

    let steady = super::situation(&["works"]).icount(&["verify", "--seeds=3"]).success().stdout;
    assert!(steady.contains("any change means something"), "{steady}");
}

#[test]
fn a_missing_program_is_an_error() {
    icount(scratch().path(), &["verify", "./missing"]).expect_refusal(2, &["./missing"]);
}
