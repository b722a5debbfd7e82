//! The page of routines that Linux offers every 32-bit ARM program at fixed addresses.
//!
//! One thread runs at a time, so the atomic ones need no barriers.

use emulator::{GuestAddr, PAGE_SIZE};

pub const PAGE: GuestAddr = GuestAddr(0xffff_0000);
/// Where handlers return to, unless they name a restorer: without `SA_SIGINFO`, and with it.
pub const SIGNAL_RETURNS: [GuestAddr; 2] = [GuestAddr(0xffff_0500), GuestAddr(0xffff_0508)];

/// Replaces the 64 bits at r2 with those at r1 if they equal those at r0. Success is zero and a set carry.
const COMPARE_EXCHANGE_64: &[u32] = &[
    0xe92d_00f0, // push {r4, r5, r6, r7}
    0xe1c0_40d0, // ldrd r4, r5, [r0]
    0xe1c1_60d0, // ldrd r6, r7, [r1]
    0xe1b2_0f9f, // 1: ldrexd r0, r1, [r2]
    0xe050_3004, // subs r3, r0, r4
    0x0151_0005, // cmpeq r1, r5
    0x1a00_0002, // bne 2f
    0xe1a2_3f96, // strexd r3, r6, r7, [r2]
    0xe353_0000, // cmp r3, #0
    0x1aff_fff8, // bne 1b
    0x13a0_3001, // 2: movne r3, #1
    0xe273_0000, // rsbs r0, r3, #0
    0xe8bd_00f0, // pop {r4, r5, r6, r7}
    0xe12f_ff1e, // bx lr
];

/// The same for one word, with the values in r1 and r0.
const COMPARE_EXCHANGE: &[u32] = &[
    0xe192_3f9f, // 1: ldrex r3, [r2]
    0xe053_3000, // subs r3, r3, r0
    0x1a00_0002, // bne 2f
    0xe182_3f91, // strex r3, r1, [r2]
    0xe353_0000, // cmp r3, #0
    0x1aff_fff9, // bne 1b
    0xe273_0000, // 2: rsbs r0, r3, #0
    0xe12f_ff1e, // bx lr
];

const MEMORY_BARRIER: &[u32] = &[
    0xf57f_f05b, // dmb ish
    0xe12f_ff1e, // bx lr
];

const GET_TLS: &[u32] = &[
    0xee1d_0f70, // mrc p15, 0, r0, c13, c0, 3
    0xe12f_ff1e, // bx lr
];

const RETURN_FROM_SIGNAL: &[u32] = &[
    0xe3a0_7077, // mov r7, #119
    0xef00_0000, // svc #0
    0xe3a0_70ad, // mov r7, #173
    0xef00_0000, // svc #0
];

/// How many slots of 32 bytes the routines take.
const VERSION: &[u32] = &[5];

pub fn page() -> Vec<u32> {
    let mut words = vec![0; PAGE_SIZE as usize / 4];
    let contents = [
        ((SIGNAL_RETURNS[0] - PAGE) as usize, RETURN_FROM_SIGNAL),
        (0xf60, COMPARE_EXCHANGE_64),
        (0xfa0, MEMORY_BARRIER),
        (0xfc0, COMPARE_EXCHANGE),
        (0xfe0, GET_TLS),
        (0xffc, VERSION),
    ];
    for (offset, code) in contents {
        words[offset / 4..][..code.len()].copy_from_slice(code);
    }
    words
}
