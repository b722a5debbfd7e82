//! The routines that all translated code shares: into it, out of it, and the indirect look-up.

use super::assembler::*;
use super::context::{LOOKUP_MISSED, SPENT_AT_INDIRECT, field};
use super::layout::{LOOKUP_ROTATION, Layout};
use crate::VectorState;

const CALLEE_SAVED: [Reg; 6] = [RBX, RBP, Reg(12), Reg(13), Reg(14), Reg(15)];
/// The host registers that translated code keeps for itself: two for scratch, and one for the budget or
/// the log's cursor.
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

/// Flags-free tests work on rcx alone, so the gates that they lead to take the guest's rcx in r9.
#[derive(Clone, Copy, Debug)]
pub struct Gates {
    pub enter: HostAddr,
    /// Takes the exit's number in r10.
    pub leave: HostAddr,
    pub leave_after_test: HostAddr,
    /// Where a call leads until it is linked.
    pub leave_from_call: HostAddr,
    /// Takes the target of an indirect branch in r10, as do the rest.
    pub spent_after_test: HostAddr,
    pub lookup_after_test: HostAddr,
    /// The end of every chain of doors.
    pub lookup_missed: HostAddr,
    /// Where a return lands when no call has filled its entry.
    pub return_missed: HostAddr,
}

impl Gates {
    pub fn assemble(code: &mut Assembler, layout: &Layout) -> Self {
        let enter = code.here();
        assemble_enter(code, layout);
        let leave_after_test = code.here();
        code.load(RCX, R9);
        let leave = code.here();
        assemble_leave(code, layout);
        let leave_from_call = code.here();
        code.load(RSP, R9);
        code.jump(leave);
        let [lookup_missed, spent_after_test] = [LOOKUP_MISSED, SPENT_AT_INDIRECT].map(|reason| {
            let gate = code.here();
            if reason == LOOKUP_MISSED {
                code.rotate_right(R10, R10, 64 - LOOKUP_ROTATION);
            }
            code.store(field!(layout, target), R10);
            code.set(R10, reason);
            code.jump(leave_after_test);
            gate
        });
        let return_missed = code.here();
        code.load(RSP, R9);
        code.load(R9, RCX);
        let lookup_after_test = code.here();
        jump_to_door(code, layout);
        Self {
            enter,
            leave,
            leave_after_test,
            leave_from_call,
            spent_after_test,
            lookup_after_test,
            lookup_missed,
            return_missed,
        }
    }
}

/// Jumps to the first door that may be that of the guest address in r10, which it leaves rotated. The guest's
/// rcx is in r9.
pub fn jump_to_door(code: &mut Assembler, layout: &Layout) {
    code.rotate_right(R10, R10, LOOKUP_ROTATION);
    code.set(RCX, layout.lookup_table.0 / 8);
    code.load_sized(Width::Word, RCX, R10);
    code.jump_through(Mem::scaled(RCX, 8, 0));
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
    code.pop(RAX);
    code.jump_through(RAX);
}
