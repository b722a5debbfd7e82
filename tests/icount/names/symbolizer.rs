//! Names, lines and inlined calls agree with `llvm-symbolizer` at every address that ran.

use std::process::Command;

use serde_json::Value;

use super::{Full, tool};
use crate::harness::*;

/// Also gives the names of the functions.
#[track_caller]
fn assert_agrees(guest: &Guest) -> Vec<String> {
    let full = Full::of(guest, &[]);
    assert_eq!(full.warnings(), [""; 0]);
    let code = full.code_in(guest.program.to_str().unwrap());
    let thumb_bit = u64::from(matches!(guest.target, Target::Arm | Target::Thumb));
    let addresses: String = code.keys().map(|address| format!("{:#x}\n", address & !thumb_bit)).collect();
    let mut symbolizer = Command::new("llvm-symbolizer");
    symbolizer.args(["--output-style=JSON", "--no-demangle", "--obj"]).arg(&guest.program);
    let answers = Running::start(&mut symbolizer).finish(addresses.as_bytes()).success().stdout;
    assert_eq!(answers.lines().count(), code.len());

    let mut with_lines = 0;
    for ((address, ours), answer) in code.iter().zip(answers.lines()) {
        let answer: Value = serde_json::from_str(answer).unwrap();
        let frames = answer["Symbol"].as_array().unwrap();
        let lines: Vec<u64> = frames.iter().map(|frame| frame["Line"].as_u64().unwrap()).collect();
        let our_lines: Vec<u64> =
            [ours.line].into_iter().chain(ours.inlined.iter().map(|call| call.1)).collect();
        assert_eq!(our_lines, lines, "at {address:#x}: {ours:?}\n{answer}");
        if ours.line != 0 {
            with_lines += 1;
            assert_eq!(ours.file, frames[0]["FileName"], "at {address:#x}");
            let symbol = frames.last().unwrap()["FunctionName"].as_str().unwrap();
            assert!(
                symbol == ours.function || symbol.starts_with('_'),
                "at {address:#x}: {ours:?}\n{answer}"
            );
        }
    }
    assert!(with_lines > 10, "{with_lines} of {} addresses have lines", code.len());
    code.into_values().map(|named| named.function).collect()
}

#[test]
fn c_from_gcc() {
    for &target in Target::ALL {
        let names = assert_agrees(&Fixture::new("names/shapes.c").target(target).build());
        for name in ["main", "exported", "hidden_loop", "rand@plt", "printf@plt", "_start"] {
            assert!(names.contains(&name.into()), "{target:?} has no {name}");
        }
    }
}

#[test]
fn cpp_from_gcc_and_clang() {
    let folder = scratch();
    for compiler in ["g++ -gdwarf-4 -ffunction-sections -Wl,--gc-sections", "clang++-14 -fuse-ld=lld-14"] {
        tool(folder.path(), &format!("{compiler} -O2 -g @templates.cpp -o templates"));
        let names = assert_agrees(&Guest::installed(folder.path().join("templates")));
        assert!(names.iter().any(|name| name.starts_with("words::count(std::vector<")), "{compiler}");
        assert!(names.contains(&"operator new(unsigned long)@plt".into()), "{compiler}");
    }
}

/// Each linker leaves the line sequences of the copies that it drops in a way of its own.
#[test]
fn units_that_share_code() {
    let folder = scratch();
    tool(folder.path(), "g++ -O1 -g -ffunction-sections -c @templates.cpp");
    for linker in ["g++", "clang++-14 -fuse-ld=lld-14"] {
        tool(
            folder.path(),
            &format!("{linker} -Wl,--gc-sections,-z,muldefs templates.o templates.o -o twice"),
        );
        assert_agrees(&Guest::installed(folder.path().join("twice")));
    }
}

/// Only a full profile, which the others here check, is named instruction by instruction.
#[test]
fn a_cachegrind_file_is_the_same_with_or_without_a_full_profile() {
    let guest = Fixture::new("names/templates.cpp").build();
    let options = ["--cache-sim", "--branch-sim"];
    guest.counted(&options).profile.assert_same_counts(&Full::of(&guest, &options).counted.profile);
}

#[test]
fn rust_without_hashes() {
    let names = assert_agrees(&Guest::build("names/generics.rs"));
    assert!(names.contains(&"generics::tally".into()));
    assert_eq!(
        names
            .iter()
            .find(|name| name.starts_with("_ZN") || name.starts_with("_R") || name.contains(".llvm.")),
        None
    );
}

#[test]
fn go() {
    let folder = scratch();
    let source = "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(fmt.Sprint(1, 2.5)) }\n";
    std::fs::write(folder.path().join("hello.go"), source).unwrap();
    tool(folder.path(), "go build -o hello hello.go");
    assert!(assert_agrees(&Guest::installed(folder.path().join("hello"))).contains(&"main.main".into()));
}
