//! What cannot run is named.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::{Fixture, Target, scratch};

const SIGILL_STATUS: i32 = 128 + 4;

#[test]
fn instructions_that_would_be_miscomputed_are_refused_by_name() {
    let cases = [
        (Target::Aarch64, "-march=armv8-a+sve", "ptrue p0.b", ["SVE", "`ptrue`"]),
        (Target::Aarch64, "-march=armv8-a+sve", "ld1w z0.s, p0/z, [sp]", ["SVE", "`ld1w`"]),
        (Target::Aarch64, "-march=armv8-a", ".inst 0x8857ffc3", ["UNPREDICTABLE", "0x8857ffc3"]),
        (Target::Arm, "-march=armv8-a+crc+simd", "crc32w r0, r0, r1", ["ARMv8", "`crc32w`"]),
        (Target::X86_64, "-mavx", "vpaddd %xmm0, %xmm1, %xmm2", ["AVX", "`vpaddd`"]),
        (Target::X86_64, "-mbmi2", "bzhi %eax, %ebx, %ecx", ["BMI2", "`bzhi`"]),
    ];
    for (target, features, instruction, words) in cases {
        let definition = format!("-DINSTRUCTION={instruction}");
        let guest = Fixture::new("arm/refused.S").target(target).flags(&[features, &definition]).build();
        let counted = guest.counted(&["--engine", "unicorn", "--cpu", "x86-64-v2"]);
        let stderr = counted.output.expect_status(SIGILL_STATUS).stderr;
        assert!(words.iter().chain(&["_start"]).all(|word| stderr.contains(word)), "{instruction}: {stderr}");
        assert_eq!(counted.profile.total("Ir"), 1, "{instruction}");
    }
}

#[test]
fn unicorn_does_not_pretend_to_have_avx() {
    let guest = Fixture::new("arm/refused.S").flags(&["-DINSTRUCTION=nop"]).build();
    guest.icount(&["run", "--engine", "unicorn"]).expect_refusal(125, &["--cpu x86-64-v2"]);
}

#[test]
fn a_missing_sysroot_or_library_names_its_package() {
    let guest = Fixture::new("arm/needs_library.cpp").target(Target::Aarch64).build();
    guest.icount(&["run", "--sysroot", "/missing"]).expect_refusal(125, &["/missing", "libc6-arm64-cross"]);

    let sysroot = scratch();
    let path = sysroot.path().to_str().unwrap();
    let words = ["/lib/ld-linux-aarch64.so.1", path, "libc6-arm64-cross"];
    guest.icount(&["run", "--sysroot", path]).expect_refusal(126, &words);
    fs::create_dir(sysroot.path().join("real")).unwrap();
    symlink("/real", sysroot.path().join("lib")).unwrap();
    let add = |name: &str| {
        fs::copy(format!("/usr/aarch64-linux-gnu/lib/{name}"), format!("{path}/real/{name}")).unwrap()
    };
    for name in ["ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1"] {
        add(name);
    }
    let stderr = guest.counted(&["--sysroot", path]).output.expect_status(127).stderr;
    assert!(stderr.contains("libstdc++.so.6") && stderr.contains("libstdc++6-arm64-cross"), "{stderr}");
    let with_prefix = guest.env("QEMU_LD_PREFIX", path);
    with_prefix.counted(&[]).output.expect_status(127);
    add("libstdc++.so.6");
    assert_eq!(with_prefix.counted(&[]).success().output.stdout, "found\n");
}
