//! Programs that check Linux's behaviour, which must pass natively and under icount alike.

use std::fs;

use super::{caveats, situation};
use crate::harness::*;

/// `status` is how the fixture ends once all of its checks have passed.
#[track_caller]
fn assert_conforms(name: &str, status: i32) {
    let guest = Guest::build(&format!("kernel/{name}.c"));
    guest.native().expect_status(status);
    for options in [&[][..], &["--slice=997", "--seed=3"]] {
        let counted = guest.assert_faithful(options);
        assert_eq!(caveats(&counted.profile), [""; 0]);
    }
}

#[test]
fn threads() {
    assert_conforms("threads", 3);
}

#[test]
fn signals() {
    assert_conforms("signals", 134);
}

#[test]
fn processes() {
    assert_conforms("processes", 0);
}

#[test]
fn files() {
    assert_conforms("files", 0);
}

#[test]
fn sockets() {
    assert_conforms("sockets", 0);
}

#[test]
fn memory() {
    assert_conforms("memory", 0);
}

#[test]
fn a_process_tree_counts_each_instruction_once() {
    let alone = situation(&["works"]).counted(&[]).success().profile.function("work")["Ir"];
    let tree = situation(&["forks"]).assert_faithful(&[]).profile;
    assert_eq!(tree.function("work")["Ir"], 3 * alone);
}

/// `ICOUNT_BLESS=1` rewrites the page.
#[test]
fn the_docs_list_the_syscall_table() {
    let path = project_path("docs/syscalls.md");
    let page = fs::read_to_string(&path).unwrap();
    let (start, end) = (page.find("| Family |").unwrap(), page.find("\n## Where").unwrap());
    let expected = [&page[..start], &linux::support_table(), &page[end..]].concat();
    if std::env::var_os("ICOUNT_BLESS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), expected, "ICOUNT_BLESS=1 rewrites the page");
}
