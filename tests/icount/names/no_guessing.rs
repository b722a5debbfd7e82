//! Code without a symbol is shown by where it is, never by a neighbour's name.

use std::collections::BTreeMap;

use super::{Full, instructions, tool};
use crate::harness::*;

#[test]
fn symbols_labels_and_gaps() {
    let profile = Guest::build("names/labels.s").counted(&[]).success().profile;
    let named = [("_start", 9), ("inner", 2), ("label", 31), ("outer", 4), ("short", 1)];
    assert_eq!(
        instructions(&profile, |name| !name.contains('+')),
        named.map(|(name, ir)| (name.into(), ir)).into()
    );
    let gaps = instructions(&profile, |name| name.starts_with("labels+0x"));
    assert_eq!(gaps.into_values().collect::<Vec<_>>(), [11, 21, 41]);
}

#[test]
fn a_stripped_program_is_split_by_its_unwind_table() {
    for &target in Target::ALL {
        // Without a frame of its own, an ARM function would share its neighbour's entry.
        let flags = ["-rdynamic", "-funwind-tables", "-fno-optimize-sibling-calls"];
        let guest = Fixture::new("names/shapes.c").target(target).flags(&flags).build();
        let whole = Full::of(&guest, &[]);
        let start = whole
            .code_in("/shapes")
            .into_iter()
            .find(|(_, named)| named.function == "hidden_loop")
            .unwrap()
            .0;
        let folder = scratch();
        tool(folder.path(), &format!("{} {} -o shapes", target.tool("strip"), guest.program.display()));

        let stripped = Full::of(&Guest::for_target(folder.path().join("shapes"), target), &[]);
        let [before, after] = [&whole, &stripped].map(|full| &full.counted.profile);
        assert_eq!(
            after.function(&format!("shapes+{:#x}", start & !1)),
            before.function("hidden_loop"),
            "{target:?}"
        );
        assert_eq!(after.function("exported"), before.function("exported"), "{target:?}");
        let names = whole.code_in("/shapes");
        for (address, named) in
            stripped.code_in("/shapes").into_iter().filter(|(_, it)| !it.function.contains("+0x"))
        {
            assert_eq!(named.function, names[&address].function, "{target:?} at {address:#x}");
        }
        let build_id =
            whole.json["objects"].as_array().unwrap().iter().find(|it| it["kind"] == "program").unwrap();
        let advice = format!(
            "in shapes: install or give --debug-dir its symbols, build id {}",
            build_id["build_id"].as_str().unwrap()
        );
        assert!(
            stripped.view("report", &[]).contains(&advice)
                && stripped.counted.output.stderr.contains(&advice)
        );
    }
}

#[test]
fn stubs_are_named_however_the_linker_lays_them_out() {
    for (flags, stub) in [
        (&["-fcf-protection", "-Wl,-z,ibtplt"][..], "rand@plt"),
        (&["-Wl,-z,now", "-no-pie"], "rand@plt"),
        (&[], "__cxa_finalize@plt"),
        (&["-static"], "strchrnul@plt"),
    ] {
        let full = Full::of(&Fixture::new("names/shapes.c").flags(flags).build(), &[]);
        let names: Vec<String> = full.code_in("/shapes").into_values().map(|named| named.function).collect();
        assert!(names.contains(&stub.into()), "{flags:?}: {names:?}");
        assert_eq!(names.iter().find(|name| name.contains("+0x")), None, "{flags:?}");
    }
}

fn plugin_costs(profile: &Profile) -> BTreeMap<String, u64> {
    instructions(profile, |name| name.ends_with("_plugin") || name.starts_with("[jit"))
}

#[test]
fn a_library_at_the_address_of_an_unloaded_one_keeps_its_own_costs() {
    let guest = Guest::build("names/plugins.c")
        .args("./a.so a_plugin 100 ./b.so b_plugin 7 ./a.so a_plugin 1".split(' '));
    for name in ["a", "b"] {
        tool(guest.folder(), &format!("gcc -shared -DNAME={name}_plugin @plugin.c -o {name}.so"));
    }
    let counted = guest.assert_repeats(&[]).success();
    let addresses: Vec<&str> = counted.output.stdout.lines().collect();
    assert_eq!(addresses, [addresses[0]; 3]);
    assert_eq!(plugin_costs(&counted.profile), [("a_plugin".into(), 204), ("b_plugin".into(), 15)].into());
}

#[test]
fn a_library_inside_an_archive_has_its_symbols() {
    let guest = Guest::build("names/plugins.c").args(["base.apk", "-", "50"]);
    for step in [
        "mkdir lib",
        "gcc -shared -DNAME=a_plugin @plugin.c -o lib/liba.so",
        "zip -q0 base.apk @mixing.h lib/liba.so",
    ] {
        tool(guest.folder(), step);
    }
    let full = Full::of(&guest, &[]);
    assert_eq!(plugin_costs(&full.counted.profile), [("a_plugin".into(), 101)].into());
    assert!(full.view("report", &["--by", "area"]).contains("library: base.apk!/lib/liba.so"));
}

#[test]
fn a_name_that_is_not_utf8_leaves_the_file_valid() {
    let folder = scratch();
    let source = b".globl _start\n_start: nop\n\"caf\xe9\x1b\": mov $60, %eax\nxor %edi, %edi\nsyscall\n";
    std::fs::write(folder.path().join("odd.s"), source).unwrap();
    let counted =
        Fixture::new(folder.path().join("odd.s")).build().args(["two\nlines"]).counted(&[]).success();
    assert_eq!(counted.profile.function("caf\u{fffd}\\u{1b}")["Ir"], 3);
    assert!(counted.profile.command.ends_with(r"two\nlines") && !counted.output.stderr.contains('\x1b'));
}
