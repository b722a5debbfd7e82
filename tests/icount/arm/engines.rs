//! The native engine and Unicorn give the same profile of the same x86_64 program.

use std::fs;

use crate::harness::{Fixture, Guest, SIMULATIONS, fixture_path, scratch};

#[track_caller]
pub fn assert_engines_agree(guest: &Guest, options: &[&str]) {
    let [native, unicorn] = ["native", "unicorn"].map(|engine| {
        guest.counted(&[&["--engine", engine, "--cpu", "x86-64-v2"], &SIMULATIONS[..], options].concat())
    });
    assert_eq!(unicorn.output.stdout, native.output.stdout, "{:?}\n{}", guest.program, unicorn.output.stderr);
    assert_eq!(unicorn.output.status, native.output.status, "{:?}\n{}", guest.program, unicorn.output.stderr);
    assert_eq!(native.profile.events.len(), 13);
    unicorn.profile.assert_same_counts(&native.profile);
}

#[test]
fn on_assembly_less_its_avx() {
    let (folder, includes) = (scratch(), format!("-I{}", fixture_path("x86").display()));
    for name in ["conflicts.s", "counts.s", "faulting.s", "strings.s"] {
        let text = fs::read_to_string(fixture_path("x86").join(name))
            .unwrap()
            .replace(": vmovdqu %y", ": movdqu %x");
        let kept: String = text
            .lines()
            .filter(|line| !line.contains("\"v"))
            .flat_map(|line| {
                [
                    line, "
",
                ]
            })
            .collect();
        let source = folder.path().join(name);
        fs::write(&source, kept).unwrap();
        assert_engines_agree(&Fixture::new(source).flags(&[&includes]).build(), &[]);
    }
}

#[test]
fn on_compiled_code() {
    assert_engines_agree(&Fixture::new("x86/algorithms.c").freestanding().flags(&["-DSCALE=1"]).build(), &[]);
    assert_engines_agree(&Guest::build("x86/special.c").args(["bases", "rcpps"]), &[]);
}

#[test]
fn on_lua() {
    let script = "local t = {} for i = 1, 3000 do t[i] = ('%x'):format(i * 7919 % 10007) .. i / 7 end \
                  table.sort(t) print(t[100], #table.concat(t), pcall(error, math.sqrt(2)))";
    assert_engines_agree(&Guest::installed("lua5.4").args(["-e", script]), &[]);
}

#[test]
fn on_sqlite() {
    let script = "create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500) \
                  select i * 7919 % 1009 a, hex(i) b, i * 0.5 c from n; \
                  create index tb on t(b); select a % 10, avg(c), max(b) from t group by 1;";
    assert_engines_agree(&Guest::installed("sqlite3").args([":memory:", script]), &[]);
}
