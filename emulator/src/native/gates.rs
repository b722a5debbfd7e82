//! The routines that all translated code shares: into it, out of it, and the indirect look-up.

use super::assembler::*;
use super::cache_routines;
use super::context::{LOOKUP_MISSED, field};
use super::layout::{LOOKUP_ROTATION, Layout};
use crate::VectorState;

const CALLEE_SAVED: [Reg; 6] = [RBX, RBP, Reg(12), Reg(13), Reg(14), Reg(15)];
/// The host registers that translated code keeps for itself: two for scratch, and the budget.
pub const BORROWED: [Reg; 3] = [R9, R10, R11];

const PUSH_FLAGS: &[u8] = &[0x9c];
const POP_FLAGS: &[u8] = &[0x9d];
const ZERO_UPPER_HALVES: &[u8] = &[0xc5, 0xf8, 0x77];
const READ_FS_BASE_TO_RAX: &[u8] = &[0xf3, 0x48, 0x0f, 0xae, 0xc0];
const WRITE_FS_BASE_FROM_RAX: &[u8] = &[0xf3, 0x48, 0x0f, 0xae, 0xd0];
const WRITE_GS_BASE_FROM_RAX: &[u8] = &[0xf3, 0x48, 0x0f, 0xae, 0xd8];

/// The instructions that share the opcode `0f ae`.
#[derive(Clone, Copy)]
enum StateTransfer {
    Fxsave = 0,
    Fxrstor = 1,
    Ldmxcsr = 2,
    Stmxcsr = 3,
}

#[derive(Clone, Copy, Debug)]
pub struct Gates {
    pub enter: HostAddr,
    /// Takes the exit's number in r10.
    pub leave: HostAddr,
    /// Takes a guest address in r10.
    pub lookup: HostAddr,
    pub lookup_missed: HostAddr,
    /// Where a return lands when no call has filled its slot.
    pub return_missed: HostAddr,
    pub simulate_fetch: HostAddr,
    pub simulate_data: HostAddr,
}

impl Gates {
    pub fn assemble(code: &mut Assembler, layout: &Layout) -> Self {
        let enter = code.here();
        assemble_enter(code, layout);
        let lookup_missed = code.here();
        code.store(field!(layout, missed_target), R10);
        code.set(R10, LOOKUP_MISSED);
        let leave = code.here();
        assemble_leave(code, layout);
        let return_missed = code.here();
        code.load(RSP, R9);
        let lookup = code.here();
        jump_to_door(code, layout);
        let [simulate_fetch, simulate_data] = layout.caches.map_or([HostAddr(0); 2], |caches| {
            [caches.i1, caches.d1]
                .map(|first_level| cache_routines::assemble(code, layout, first_level, caches.ll))
        });
        Self { enter, leave, lookup, lookup_missed, return_missed, simulate_fetch, simulate_data }
    }
}

/// Jumps to the first door that may be that of the guest address in r10, which it leaves rotated.
pub fn jump_to_door(code: &mut Assembler, layout: &Layout) {
    code.rotate_right(R10, R10, LOOKUP_ROTATION);
    code.set(R9, layout.lookup_table.0 / 8);
    code.load_sized(Width::Word, R9, R10);
    code.jump_through(Mem::scaled(R9, 8, 0));
}

fn transfer(code: &mut Assembler, transfer: StateTransfer, place: HostAddr) {
    code.encode(Width::Qword, &[0x0f, 0xae], transfer as u8, place.into(), &[]);
}

/// Moves the SSE state piece by piece, unless the guest uses x87 too: `whole` is a fifth of a syscall's cost.
fn transfer_legacy_state(
    code: &mut Assembler,
    layout: &Layout,
    whole: StateTransfer,
    (xmm, mxcsr): (Vex, StateTransfer),
) {
    let legacy = field!(layout, registers.vector.legacy);
    code.alu_value(Alu::Cmp, Width::Qword, field!(layout, uses_x87), 0);
    let sse_only = code.skip_if(Condition::EQUAL);
    transfer(code, whole, legacy);
    let done = code.skip();
    code.land(sse_only);
    for register in 0..16 {
        code.vex(
            xmm,
            false,
            [register, 0],
            legacy.plus(VectorState::XMM_OFFSET + usize::from(register) * 16),
            &[],
        );
    }
    transfer(code, mxcsr, legacy.plus(VectorState::MXCSR_OFFSET));
    code.land(done);
}

fn guest_owned() -> impl Iterator<Item = Reg> {
    (0..16).map(Reg).filter(|register| !BORROWED.contains(register))
}

fn borrowed(layout: &Layout) -> impl Iterator<Item = (Reg, HostAddr)> {
    let start = field!(layout, borrowed);
    BORROWED.into_iter().enumerate().map(move |(index, register)| (register, start.plus(index * 8)))
}

fn upper_halves(layout: &Layout) -> impl Iterator<Item = (u8, HostAddr)> {
    let start = field!(layout, registers.vector.upper);
    (0..16).map(move |register| (register, start.plus(usize::from(register) * 16)))
}

fn assemble_enter(code: &mut Assembler, layout: &Layout) {
    CALLEE_SAVED.into_iter().for_each(|register| code.push(register));
    code.store(field!(layout, host_stack), RSP);
    transfer(code, StateTransfer::Stmxcsr, field!(layout, host_mxcsr));
    code.raw(READ_FS_BASE_TO_RAX);
    code.store(field!(layout, host_fs), RAX);
    code.load(RAX, field!(layout, registers.fs_base));
    code.raw(WRITE_FS_BASE_FROM_RAX);
    code.load(RAX, field!(layout, counters));
    code.raw(WRITE_GS_BASE_FROM_RAX);

    // Loading upper halves that are all zero would slow the guest's SSE code on Intel's CPUs.
    for (register, half) in upper_halves(layout).step_by(2) {
        code.vex(if register == 0 { Vex::LOAD } else { Vex::OR }, true, [0, 0], half, &[]);
    }
    code.vex(Vex::TEST, true, [0, 0], Reg(0), &[]);
    code.set_if(Condition::EQUAL, RAX);
    code.raw(ZERO_UPPER_HALVES);
    transfer_legacy_state(code, layout, StateTransfer::Fxrstor, (Vex::LOAD, StateTransfer::Ldmxcsr));
    code.test_value(RAX, 1);
    let all_zero = code.skip_if(Condition::NOT_EQUAL);
    for (register, half) in upper_halves(layout) {
        code.vex(Vex::INSERT_HALF, true, [register, register], half, &[1]);
    }
    code.land(all_zero);

    code.push(field!(layout, registers.rflags));
    code.raw(POP_FLAGS);
    guest_owned().for_each(|register| code.load(register, layout.home(register)));
    borrowed(layout).for_each(|(register, place)| code.load(register, place));
    code.jump_through(field!(layout, entry));
}

fn assemble_leave(code: &mut Assembler, layout: &Layout) {
    guest_owned().for_each(|register| code.store(layout.home(register), register));
    borrowed(layout).for_each(|(register, place)| code.store(place, register));
    code.load(RSP, field!(layout, host_stack));
    code.raw(PUSH_FLAGS);
    code.pop(RAX);
    code.store(field!(layout, registers.rflags), RAX);
    // The host's code needs the direction and alignment-check flags clear, and `popf` is slow.
    code.test_value(RAX, 0x4_0400);
    let harmless = code.skip_if(Condition::EQUAL);
    code.push_value(0);
    code.raw(POP_FLAGS);
    code.land(harmless);

    transfer_legacy_state(code, layout, StateTransfer::Fxsave, (Vex::STORE, StateTransfer::Stmxcsr));
    for (register, half) in upper_halves(layout) {
        code.vex(Vex::EXTRACT_HALF, true, [register, 0], half, &[1]);
    }
    code.raw(ZERO_UPPER_HALVES);
    transfer(code, StateTransfer::Ldmxcsr, field!(layout, host_mxcsr));
    code.load(RAX, field!(layout, host_fs));
    code.raw(WRITE_FS_BASE_FROM_RAX);
    CALLEE_SAVED.into_iter().rev().for_each(|register| code.pop(register));
    code.ret();
}
