//! Instructions that would show the host, or that the CPU model does not offer.

use crate::harness::*;

fn special(names: &[&str]) -> Guest {
    Guest::build("x86/special.c").args(names)
}

#[test]
fn what_the_host_has_beyond_the_model_runs() {
    let features = [
        ("bases", true),
        ("sha", is_x86_feature_detected!("sha")),
        ("aes", is_x86_feature_detected!("aes")),
        ("vaes", is_x86_feature_detected!("vaes")),
        ("xsavec", is_x86_feature_detected!("xsavec")),
        ("xsaveopt", is_x86_feature_detected!("xsaveopt")),
    ];
    let present: Vec<_> =
        features.into_iter().filter_map(|(name, is_present)| is_present.then_some(name)).collect();
    let counted = special(&present).assert_faithful(&["--strict"]).success();
    assert!(counted.output.stdout.starts_with("1 1 42\n"));
}

#[test]
fn the_cpu_is_the_model_and_its_counter_is_the_instruction_count() {
    let guest = special(&["machine"]);
    let printed = guest.assert_repeats(&[]).success().output.stdout;
    assert!(printed.starts_with("GenuineIntel\nv2 1 v3 1 v4 0\nticks 4 cpu 0 0\nrandom "), "{printed}");
    assert_ne!(guest.counted(&["--seed=2"]).output.stdout, printed);
    assert!(guest.counted(&["--cpu=x86-64-v2"]).output.stdout.contains("v2 1 v3 0 v4 0"));
}

#[test]
fn saved_x87_state_holds_no_host_address() {
    let printed = special(&["x87"]).counted(&[]).success().output.stdout;
    assert_eq!(printed, format!("fnstenv {}\nfxsave {}\n", "00".repeat(14), "00".repeat(18)));
}

#[test]
fn avx512_is_named_with_its_address_and_function() {
    let counted = special(&["avx512"]).counted(&[]);
    let output = counted.output.expect_status(128 + 4);
    let named =
        |line: &str| ["vpaddd", "AVX-512", "0x", "wide_vectors"].iter().all(|word| line.contains(word));
    assert!(output.stderr.lines().any(named), "{}", output.stderr);
}

#[test]
fn a_vendor_specific_result_leaves_a_caveat() {
    let counted = special(&["rcpps"]).counted(&["--strict"]);
    assert!(
        counted
            .profile
            .descriptions
            .iter()
            .any(|line| line.contains("rcpps") && line.contains("approximate"))
    );
    counted.output.expect_status(125);
}
