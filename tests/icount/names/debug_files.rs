//! Debug information gives the same names and lines wherever it lives, and a broken file costs only its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Full, Named, tool};
use crate::harness::*;

const BUILD: &str = "gcc -O2 -g @shapes.c -o shapes";

/// Runs `steps`, separated by semicolons, in a new folder, and then the `shapes` that they leave.
#[track_caller]
fn profile_after(steps: &str, options: &[&str]) -> Full {
    let folder = scratch();
    steps.split("; ").for_each(|step| drop(tool(folder.path(), step)));
    profile_in(folder.path(), options)
}

#[track_caller]
fn profile_in(folder: &Path, options: &[&str]) -> Full {
    Full::of(&Guest::installed(folder.join("shapes")).in_folder(folder), options)
}

fn plain() -> BTreeMap<u64, Named> {
    let code = profile_after(BUILD, &[]).code_in("/shapes");
    let deepest = code.values().max_by_key(|named| named.inlined.len()).unwrap();
    assert_eq!((deepest.function.as_str(), deepest.line), ("hidden_loop", 3));
    assert_eq!(deepest.inlined, [("rotate".to_owned(), 8), ("mix".to_owned(), 10)]);
    code
}

#[track_caller]
fn assert_like_plain(cases: &[(&str, &[&str])]) {
    let expected = plain();
    for (steps, options) in cases {
        let full = profile_after(steps, options);
        assert_eq!(full.warnings(), [""; 0], "{steps}");
        assert_eq!(full.code_in("/shapes"), expected, "{steps}");
    }
}

#[test]
fn every_version_and_compression_of_dwarf() {
    let flags = ["-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf64", "-gz=zlib", "-gz=zlib-gnu"];
    let mut builds = flags.map(|flag| format!("{BUILD} {flag}")).to_vec();
    builds.push(format!("{BUILD}; objcopy --compress-debug-sections=zstd shapes"));
    assert_like_plain(&builds.iter().map(|build| (build.as_str(), &[][..])).collect::<Vec<_>>());
}

#[test]
fn split_dwarf() {
    assert_like_plain(&[
        (&format!("{BUILD} -gsplit-dwarf"), &[]),
        (&format!("{BUILD} -gsplit-dwarf -gdwarf-4; dwp -e shapes; rm shapes.dwo"), &[]),
        (&format!("{BUILD} -gsplit-dwarf; mkdir moved; mv shapes.dwo moved"), &["--debug-dir", "moved"]),
    ]);
}

#[test]
fn separate_files() {
    let split = "objcopy --only-keep-debug shapes kept; strip shapes";
    let linked = format!("{split}; objcopy --add-gnu-debuglink=kept shapes");
    let by_id = format!(
        "{BUILD} -Wl,--build-id=0xab{0}; {split}; mkdir -p root/usr/lib/debug/.build-id/ab; \
                         mv kept root/usr/lib/debug/.build-id/ab/{0}.debug",
        "c".repeat(38)
    );
    assert_like_plain(&[
        (&format!("{BUILD}; {linked}"), &[]),
        (&format!("{BUILD}; {linked}; mkdir .debug; mv kept .debug"), &[]),
        (&by_id, &["--debug-dir", "root/usr/lib/debug"]),
        (&by_id, &["--sysroot", "root"]),
        (
            &format!("{BUILD}; mkdir -p all/deep; cp shapes all/deep/renamed; strip shapes"),
            &["--debug-dir", "all"],
        ),
    ]);
}

#[test]
fn separate_files_without_a_build_id() {
    let build = format!("{BUILD} -Wl,--build-id=none");
    let expected = profile_after(&build, &[]).code_in("/shapes");
    let linked =
        "objcopy --only-keep-debug shapes kept; strip shapes; objcopy --add-gnu-debuglink=kept shapes";
    assert_eq!(profile_after(&format!("{build}; {linked}"), &[]).code_in("/shapes"), expected);
    let copied =
        profile_after(&format!("{build}; mkdir all; cp shapes all; strip shapes"), &["--debug-dir", "all"]);
    assert_eq!(copied.code_in("/shapes"), expected);
}

#[test]
fn dwz_supplements() {
    assert_like_plain(&[
        (&format!("{BUILD} -gdwarf-4; cp shapes twin; dwz -m shared shapes twin"), &[]),
        (&format!("{BUILD}; cp shapes twin; dwz -m shared shapes twin"), &[]),
        (&format!("{BUILD}; cp shapes twin; dwz -5 -m shared shapes twin"), &[]),
    ]);
}

#[test]
fn mini_debug_info_has_the_names() {
    let steps = "objcopy --only-keep-debug shapes mini; objcopy --strip-debug mini; xz mini; strip shapes; \
                 objcopy --add-section .gnu_debugdata=mini.xz shapes";
    let names =
        |code: BTreeMap<u64, Named>| code.into_values().map(|named| named.function).collect::<Vec<_>>();
    assert_eq!(names(profile_after(&format!("{BUILD}; {steps}"), &[]).code_in("/shapes")), names(plain()));
}

#[test]
fn another_build_is_refused_with_a_warning() {
    let steps = format!("{BUILD}; strip shapes; mkdir all; gcc -O1 -g @shapes.c -o all/shapes");
    let full = profile_after(&steps, &["--debug-dir", "all", "-q"]);
    assert!(
        matches!(full.warnings()[..], [warning] if warning.contains("all/shapes") && warning.contains("build id"))
    );
    assert!(full.counted.output.stderr.contains("warning: all/shapes"), "{}", full.counted.output.stderr);
    assert!(full.code_in("/shapes").values().all(|named| named.function != "hidden_loop" && named.line == 0));
}

#[test]
fn corrupt_sections_cost_no_counts() {
    let folder = scratch();
    tool(folder.path(), BUILD);
    let (program, good) = (folder.path().join("shapes"), profile_in(folder.path(), &[]).counted.profile);
    let original = fs::read(&program).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    for section in ["line", "info", "abbrev", "str", "line_str", "rnglists", "aranges"] {
        tool(folder.path(), &format!("objcopy --dump-section .debug_{section}=bytes shapes copy"));
        let bytes = fs::read(folder.path().join("bytes")).unwrap();
        let start = original.windows(bytes.len()).rposition(|window| window == bytes).unwrap();
        for damage in [bytes.len(), 12, 3] {
            let mut broken = original.clone();
            (0..damage).for_each(|_| broken[start + random.usize(..bytes.len())] = random.u8(..));
            fs::write(&program, broken).unwrap();
            let full = profile_in(folder.path(), &[]);
            assert_eq!(full.counted.profile.functions(), good.functions(), "{section}");
            let is_noticed = (section, damage) == ("line", bytes.len());
            assert!((usize::from(is_noticed)..=1).contains(&full.warnings().len()), "{:?}", full.warnings());
            assert!(full.warnings().iter().all(|warning| warning.starts_with(program.to_str().unwrap())));
        }
        fs::write(&program, &original).unwrap();
    }
}
