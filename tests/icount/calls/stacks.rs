//! The shadow stack stays right however control moves.

use std::collections::BTreeMap;
use std::process::Command;

use super::{CallgrindFile, Stacks, callgrind, own_callgrind, shapes};
use crate::harness::*;

/// How often each of `functions` calls anything, at every level of recursion.
fn calls_from(file: &CallgrindFile, functions: &[&str]) -> BTreeMap<(String, String), u64> {
    let plain = |name: &str| name.split(['\'', '@']).next().unwrap().to_owned();
    let mut counts = BTreeMap::new();
    for ((caller, callee), (count, _)) in &file.calls {
        if functions.contains(&plain(caller).as_str()) {
            *counts.entry((plain(caller), plain(callee))).or_default() += count;
        }
    }
    counts
}

#[test]
fn call_counts_and_inclusive_costs_equal_callgrinds() {
    let without_library = [
        "leaf",
        "tail_callee",
        "tail_caller",
        "indirect_tail_caller",
        "recursive",
        "ping",
        "pong",
        "compare",
        "leap",
        "after_leap",
        "leaper",
    ];
    let guest = shapes();
    let (ours, theirs) = (own_callgrind(&guest, &[]), callgrind(&guest, &[]));
    let callers = [&without_library[..], &["main", "through_library"]].concat();
    assert_eq!(calls_from(&ours, &callers), calls_from(&theirs, &callers));
    assert_eq!(ours.calls[&("main".into(), "tail_caller".into())].0, 10);
    for function in without_library {
        assert_eq!(ours.inclusive(function), theirs.inclusive(function), "{function}");
    }
}

#[test]
fn a_lazily_bound_call_goes_to_its_function() {
    let calls = own_callgrind(&Fixture::new("calls/shapes.c").flags(&["-Wl,-z,lazy"]).build(), &[]);
    let made = calls_from(&calls, &["through_library"]);
    assert_eq!(made[&("through_library".into(), "qsort".into())], 3, "{made:?}");
}

#[test]
fn tail_calls_and_longjmp_keep_their_stacks_on_every_architecture() {
    for &target in Target::ALL {
        let stacks = Stacks::of(&Fixture::new("calls/shapes.c").target(target).build(), &SIMULATIONS);
        let found = stacks.ending_in("leaf", &["main"]);
        let plain: Vec<_> =
            found.keys().filter(|stack| !stack.contains("recursive") && !stack.contains("ping")).collect();
        let expected = [
            "main;indirect_tail_caller;leaf",
            "main;indirect_tail_caller;tail_callee;leaf",
            "main;leaper;after_leap;leaf",
            "main;tail_caller;tail_callee;leaf",
        ];
        assert_eq!(plain, expected, "{target:?}");
    }
}

#[test]
fn stacks_beyond_the_cap_are_folded_and_calls_stay_exact() {
    let guest = shapes().args(["3000"]);
    let deepest = Stacks::of(&guest, &[]).0.keys().map(|stack| stack.split(';').count()).max();
    assert_eq!(deepest, Some(512));
    assert_eq!(own_callgrind(&guest, &[]).calls[&("deep".into(), "deep".into())].0, 3000);
}

#[test]
fn too_many_stacks_fold_the_cheap_ones_and_keep_the_costly() {
    let stacks = Stacks::of(&Guest::build("calls/branching.c"), &[]);
    assert!((50_000..200_000).contains(&stacks.0.len()), "{} stacks", stacks.0.len());
    assert_eq!(stacks.ending_in("latecomer", &["main"]).into_keys().collect::<Vec<_>>(), ["main;latecomer"]);
}

#[test]
fn the_unwinder_leads_to_the_function_that_throws() {
    for &target in Target::ALL {
        let stacks = Stacks::of(&Fixture::new("calls/throwing.cpp").target(target).build(), &[]);
        let raising: Vec<_> =
            stacks.0.keys().filter(|stack| stack.contains("_Unwind_RaiseException")).collect();
        assert!(!raising.is_empty());
        for stack in raising {
            assert!(stack.contains("main;parse_all(int);parse_record(int);parse_field(int);"), "{stack}");
        }
        let recovered = stacks
            .ending_in("recover(int)", &["main"])
            .into_keys()
            .map(|stack| stack.replace(";parse_all(int) [clone .cold]", ""));
        assert_eq!(recovered.collect::<Vec<_>>(), ["main;parse_all(int);recover(int)"], "{target:?}");
    }
}

/// How often `work` runs with each stack.
fn work_by_stack(target: Target, detour: &str, roots: &[&str]) -> Vec<(String, u64)> {
    let guest = Fixture::new("calls/detours.c").target(target).build().args([detour]);
    let once = own_callgrind(&guest, &[]);
    let calls: u64 =
        once.calls.iter().filter(|((_, callee), _)| callee == "work").map(|(_, (count, _))| count).sum();
    let each = once.own["work"] / calls;
    let stacks = Stacks::of(&guest, &["--slice=300"]).ending_in("work", roots);
    stacks.into_iter().map(|(stack, count)| (stack, count / each)).collect()
}

#[track_caller]
fn assert_work(detour: &str, roots: &[&str], expected: &[(&str, u64)]) {
    for &target in Target::ALL {
        let found = work_by_stack(target, detour, roots);
        let found: Vec<_> = found.iter().map(|(stack, count)| (stack.as_str(), *count)).collect();
        assert_eq!(found, expected, "{target:?}");
    }
}

#[test]
fn a_signal_handler_sits_on_what_it_interrupts() {
    let expected = [
        ("crash;handler;in_handler;work", 5),
        ("handler;in_handler;work", 5),
        ("main;signals;after_escape;work", 5),
        ("main;signals;after_signal;work", 5),
    ];
    for &target in Target::ALL {
        // What lies between `raise` and the handler is the C library's own business.
        let shorten = |stack: String| match stack.contains("raise") {
            true => stack[stack.find("handler;").unwrap()..].to_owned(),
            false => stack,
        };
        let mut found = BTreeMap::new();
        for (stack, count) in work_by_stack(target, "signals", &["main", "crash"]) {
            *found.entry(shorten(stack)).or_default() += count;
        }
        assert_eq!(found, expected.map(|(stack, count)| (stack.to_owned(), count)).into(), "{target:?}");
    }
}

#[test]
fn each_coroutine_has_a_stack_of_its_own() {
    let expected =
        [("blue;in_blue;work", 7), ("main;coroutines;between_turns;work", 7), ("red;in_red;work", 7)];
    assert_work("coroutines", &["main", "red", "blue"], &expected);
    let guest = Guest::build("calls/detours.c").args(["coroutines"]);
    assert!(Stacks::of(&guest, &[]).0.keys().all(|stack| stack.matches("pass").count() <= 1));
}

#[test]
fn threads_and_forked_children_have_their_stacks() {
    assert_work("threads", &["thread"], &[("thread;in_thread;work", 3)]);
    assert_work("children", &["main"], &[("main;children;in_child;work", 1)]);
}

#[test]
fn goroutines_keep_their_stacks_when_those_move() {
    let folder = scratch();
    let program = folder.path().join("growing");
    let mut go = Command::new("go");
    go.env("GOCACHE", std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    run(go.args(["build", "-o"]).arg(&program).arg(fixture_path("calls/growing.go"))).success();
    let stacks = Stacks::of(&Guest::installed(program), &[]);
    let only = |function: &str| stacks.ending_in(function, &["main.task"]).into_keys().collect::<Vec<_>>();
    assert_eq!(only("main.afterwards"), ["main.task;main.afterwards"]);
    assert_eq!(only("main.bottom"), [format!("main.task;{}main.bottom", "main.descend;".repeat(101))]);
}

#[test]
fn javascript_keeps_its_callers_through_deoptimisation() {
    let guest = Guest::installed("node").args([fixture_path("calls/deoptimising.js")]);
    let stacks = Stacks::of(&guest, &["--jit-names"]).0;
    let in_script = |name: &str| stacks.keys().filter(|stack| stack.contains(name)).collect::<Vec<_>>();
    assert!(!in_script("Deoptimiz").is_empty());
    assert_eq!(in_script("Prologue;JS:").first(), None);
    // The engine is entered in the same way for the script's first compiled function and for its last.
    let entries = |name| in_script(name).iter().map(|stack| stack.matches("JSEntryTrampoline").count()).min();
    assert!(entries("sum ").is_some_and(|count| count > 0));
    assert_eq!(entries("afterwards "), entries("sum "));
    let depths = |name: &str| {
        let depth = |stack: &String| stack[..stack.find(name).unwrap()].matches(';').count();
        in_script(name).into_iter().map(depth).collect::<Vec<_>>()
    };
    let all = [depths("sum "), depths("afterwards ")].concat();
    assert!(all.iter().max().unwrap() - all.iter().min().unwrap() < 20, "{all:?}");
}

#[test]
fn the_call_graph_does_not_depend_on_how_code_is_translated() {
    let guest = Guest::build("calls/throwing.cpp");
    let plain = own_callgrind(&guest, &SIMULATIONS).text;
    assert!(
        plain
            == own_callgrind(&guest, &[&SIMULATIONS[..], &["--code-cache=100000", "--no-chaining"]].concat())
                .text
    );
}
