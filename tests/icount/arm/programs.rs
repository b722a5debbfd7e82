//! ARM programs do under icount what they do under `qemu-user`.

use std::fmt::Write;
use std::fs;

use super::ARM_TARGETS;
use crate::harness::{Fixture, Guest, SIMULATIONS, Target, fixture_path, scratch};

#[test]
fn signal_frames_structures_helpers_and_generated_code_work() {
    for target in ARM_TARGETS {
        for linking in ["-pie", "-static"] {
            let guest = Fixture::new("arm/abi.c").target(target).flags(&[linking]).build();
            let plain = guest.assert_faithful(&[]).success();
            plain.profile.assert_same_counts(&guest.counted(&SIMULATIONS).profile);
        }
    }
}

/// A function of seeded random IT blocks, for `it_blocks.c`. It spans several pages.
fn generate_it_blocks() -> String {
    const CONDITIONS: [[&str; 2]; 5] = [["eq", "ne"], ["cs", "cc"], ["mi", "pl"], ["hi", "ls"], ["ge", "lt"]];
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    let mut code = String::from(
        ".syntax unified\n.thumb\n.globl generated\n.type generated, %function\n\
         generated: push {r0, r4-r8, lr}\nmov r8, r1\nldm r0, {r0-r5}\nmov r7, #0\n",
    );
    for block in 0..600 {
        let (conditions, first) = (CONDITIONS[below(5)], below(2));
        let sides: Vec<_> = (0..=below(4)).map(|index| if index == 0 { 0 } else { below(2) }).collect();
        let pattern: String = sides[1..].iter().map(|&side| ['t', 'e'][side]).collect();
        writeln!(code, "add r6, r8, #{}\nadds r{}, #{}", below(64) * 4096, below(6), below(256)).unwrap();
        writeln!(code, "cmp r{}, r{}\nit{pattern} {}", below(6), below(6), conditions[first]).unwrap();
        for (index, side) in sides.iter().enumerate() {
            let (when, [a, b], offset) = (conditions[first ^ side], [below(6), below(6)], 4 * below(32));
            let line = match below(9) {
                0 => format!("ldr{when} r7, [r6, #{offset}]"),
                1 | 2 => format!("str{when} r{a}, [r6, #{offset}]"),
                3 => format!("strd{when} r{a}, r{b}, [r6, #{offset}]"),
                4 => format!("ldrb{when} r7, [r6, #{offset}]"),
                5 => format!("eor{when} r{a}, r{a}, r{}, ror #{}", (a + 1) % 6, 1 + below(31)),
                6 => format!("cmp{when} r{a}, r{b}"),
                7 if index + 1 == sides.len() => format!("b{when} .Lafter{block}"),
                _ => format!("add{when} r{a}, #{}", below(256)),
            };
            writeln!(code, "{line}").unwrap();
        }
        writeln!(code, "adc r{0}, r{0}, r7\n.Lafter{block}:", below(6)).unwrap();
    }
    code + "pop {r6}\nstm r6, {r0-r5}\npop {r4-r8, pc}\n.section .note.GNU-stack, \"\", %progbits\n"
}

#[test]
fn it_blocks_compute_what_qemu_computes_even_when_they_fault() {
    let folder = scratch();
    let source = folder.path().join("generated.S");
    fs::write(&source, generate_it_blocks()).unwrap();
    let driver = fixture_path("arm/it_blocks.c");
    let guest =
        Fixture::new(&source).hosted().target(Target::Thumb).flags(&[driver.to_str().unwrap()]).build();
    let plain = guest.assert_faithful(&[]).success();
    let simulated = guest.counted(&["--cache-sim=yes", "--branch-sim=yes", "--slice", "50"]);
    assert_eq!(simulated.output.stdout, plain.output.stdout);
    plain.profile.assert_same_counts(&simulated.profile);
}

#[test]
fn a_shell_script_starts_programs_of_both_arm_architectures() {
    let programs = [Target::Aarch64, Target::Thumb]
        .map(|target| Fixture::new("arm/needs_library.cpp").target(target).build());
    let shell = Guest::installed("/bin/sh").args(["-c", "\"$0\" | cat && exec \"$1\""]);
    let counted = shell.args(programs.iter().map(|guest| &guest.program)).assert_repeats(&[]).success();
    assert_eq!(counted.output.stdout, "found\nfound\n");
    let in_main = |guest: &Guest| guest.counted(&[]).profile.function("main")["Ir"];
    let ours = counted.profile.sum(|place| place.function == "main")["Ir"];
    assert!(ours >= programs.iter().map(in_main).sum(), "both programs are in the profile");
}
