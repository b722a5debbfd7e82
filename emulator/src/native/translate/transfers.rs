//! Branches, calls and returns: the places where a trace is counted and left.

use iced_x86::{Code, OpKind, Register};

use super::copy::host_register;
use super::{Door, Emitter, counter_place, leave};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::call_log::Value;
use crate::native::gates::jump_to_door;
use crate::native::layout::LOOKUP_ROTATION;
use crate::native::records::{CounterId, Exit, Meaning};
use crate::x86::Decoded;

pub(super) const JUMP_IF_RCX_ZERO: u8 = 0xe3;
const SHORT_JUMP: u8 = 0xeb;

impl Emitter<'_> {
    /// Counts a run of the steps so far and charges the budget. Leaves r10 alone.
    fn count_run(&mut self, meaning: Meaning) -> CounterId {
        let counter = self.new_counter(meaning);
        if self.logs_counters {
            self.log(counter, Value::In(RSP));
        } else if self.flags_rest_in_slot {
            self.code.increment(counter_place(counter));
        } else {
            self.code.load(R9, counter_place(counter));
            self.code.lea(R9, R9.at(1));
            self.code.store(counter_place(counter), R9);
        }
        self.code.lea(R11, R11.at(-i32::from(self.step) - 1));
        counter
    }

    /// Faults if the budget is spent. The guest then goes on at `target`, or else at r10.
    fn poll(&mut self, target: Option<GuestAddr>) {
        self.code.rotate_right(R9, R11, 32);
        if let Some(target) = target {
            self.records.poll_targets.insert(self.code.here().0, target);
        }
        self.code.load_byte(R9, Mem { narrow: true, ..R9.at(0).in_gs() });
    }

    fn poll_if_backward(&mut self, decoded: &Decoded, target: GuestAddr) {
        if target <= decoded.address() {
            self.poll(Some(target));
        }
    }

    fn linkable_jump(&mut self, target: GuestAddr) {
        let (site, stub) = (self.code.here(), self.cold.here());
        let exit = self.records.add_exit(Exit::Jump { target, site, stub, next_incoming: None });
        leave(self.cold, self.gates, exit);
        self.code.jump(stub);
    }

    /// Ends a path at a point where no slice may end.
    pub(super) fn go_to(&mut self, target: GuestAddr, meaning: Meaning) {
        self.settle();
        self.count_run(meaning);
        self.linkable_jump(target);
    }

    fn take(&mut self, decoded: &Decoded, target: GuestAddr) {
        self.settle();
        self.count_run(Meaning::Ran);
        self.poll_if_backward(decoded, target);
        self.linkable_jump(target);
    }

    pub(super) fn jump(&mut self, decoded: &Decoded, target: GuestAddr) {
        self.begin_step(decoded, None);
        self.take(decoded, target);
    }

    /// Ends the trace with a step that the engine carries out.
    pub(super) fn hand_over(&mut self, decoded: &Decoded, exit: impl FnOnce(CounterId) -> Exit) {
        self.begin_step(decoded, None);
        self.settle();
        let counter = self.count_run(Meaning::Ran);
        let exit = self.records.add_exit(exit(counter));
        leave(self.code, self.gates, exit);
    }

    pub(super) fn conditional(&mut self, decoded: &Decoded, target: GuestAddr, is_last: bool) {
        let instruction = &decoded.instruction;
        self.load_flags();
        if self.flags_rest_in_slot {
            self.save_flags();
        }
        self.begin_step(decoded, None);
        let taken = |emitter: &mut Self| {
            emitter.predict_conditional(decoded, target != decoded.end());
            emitter.take(decoded, target);
        };
        let not_taken = |emitter: &mut Self| {
            emitter.predict_conditional(decoded, false);
            if is_last {
                emitter.go_to(decoded.end(), Meaning::Ran);
            }
        };
        if !instruction.is_jcc_short_or_near() {
            let side = self.in_side(taken);
            self.short_branch(&counting_opcode(instruction.code()), side);
            return not_taken(self);
        }
        let condition = Condition(instruction.condition_code() as u8 - 1);
        // A backward branch is probably a loop's, and taken.
        if target <= decoded.address() {
            let side = self.in_side(not_taken);
            self.code.jump_if(condition.inverted(), side);
            taken(self);
        } else {
            let side = self.in_side(taken);
            self.code.jump_if(condition, side);
            not_taken(self);
        }
    }

    /// Branches to `target` with an instruction that has only an 8-bit displacement.
    pub(super) fn short_branch(&mut self, opcode: &[u8], target: HostAddr) {
        let taken = self.code.short_skip(opcode);
        let not_taken = self.code.short_skip(&[SHORT_JUMP]);
        self.code.land(taken);
        self.code.jump(target);
        self.code.land(not_taken);
    }

    pub(super) fn call(&mut self, decoded: &Decoded, target: GuestAddr) {
        self.settle();
        self.begin_step(decoded, None);
        self.push_return_address(decoded);
        self.count_run(Meaning::Ran);
        self.poll_if_backward(decoded, target);
        self.switch_to_return_slot(9);
        let (site, stub) = (self.code.here(), self.cold.here());
        let exit = self.records.add_exit(Exit::Call { target, site });
        self.cold.load(RSP, R9);
        leave(self.cold, self.gates, exit);
        self.code.call(stub);
        self.landing(decoded.end());
    }

    pub(super) fn indirect_jump(&mut self, decoded: &Decoded) {
        self.load_target(decoded);
        self.count_indirect(decoded);
        jump_to_door(self.code, self.layout);
    }

    pub(super) fn indirect_call(&mut self, decoded: &Decoded) {
        self.load_target(decoded);
        self.push_return_address(decoded);
        self.count_indirect(decoded);
        self.switch_to_return_slot(9);
        let lookup = self.in_side(|emitter| {
            emitter.code.load(RSP, R9);
            jump_to_door(emitter.code, emitter.layout);
        });
        self.code.call(lookup);
        self.landing(decoded.end());
    }

    pub(super) fn ret(&mut self, decoded: &Decoded) {
        self.settle();
        self.begin_step(decoded, None);
        self.code.pop(R10);
        let arguments = decoded.instruction.stack_pointer_increment() - 8;
        if arguments != 0 {
            self.code.lea(RSP, RSP.at(arguments));
        }
        self.count_run(Meaning::Ran);
        self.poll(None);
        self.switch_to_return_slot(-arguments);
        self.code.ret();
    }

    fn count_indirect(&mut self, decoded: &Decoded) {
        self.restore_budget();
        self.predict_indirect(decoded);
        self.count_run(Meaning::Ran);
        self.poll(None);
    }

    /// Begins the step, and puts the target of an indirect jump or call in r10.
    fn load_target(&mut self, decoded: &Decoded) {
        self.settle_flags();
        self.load_registers(decoded.registers_read, 0);
        self.free_scratch();
        self.begin_step(decoded, None);
        let instruction = &decoded.instruction;
        if instruction.op0_kind() == OpKind::Register {
            return self.code.load(R10, Reg(instruction.op0_register().number() as u8));
        }
        let address = decoded.accesses[0].expect("the target is read before anything else").address;
        let (base, index) = (host_register(address.base), host_register(address.index));
        if address.segment == Register::None && base.is_some() {
            let (index, displacement) =
                (index.map(|index| (index, address.scale)), address.displacement as i32);
            return self
                .code
                .load(R10, Mem { base, index, displacement, behind_gs: false, narrow: address.narrow });
        }
        self.offset_into(R10, &address);
        match address.segment {
            Register::GS => self.add_gs_base(R10),
            Register::FS => self.code.raw(&[0x64]),
            _ => {}
        }
        self.code.load(R10, R10.at(0));
    }

    fn push_return_address(&mut self, decoded: &Decoded) {
        if let Ok(small) = i32::try_from(decoded.end().0) {
            self.code.push_value(small);
        } else {
            self.code.set(R9, decoded.end().0);
            self.code.push(R9);
        }
    }

    /// Moves the guest's stack pointer to r9, and points the host's at the return table's entry for that
    /// plus `offset`. A call passes 9: 8 for the pop that will precede the return, 1 for the host's own push.
    fn switch_to_return_slot(&mut self, offset: i32) {
        self.code.load(R9, RSP);
        self.code.set(RSP, self.layout.return_table.0 / 8);
        if offset == 0 {
            self.code.load_sized(Width::Word, RSP, R9);
        } else {
            self.code.encode(Width::Word, &[0x8d], RSP.0, R9.at(offset).into(), &[]);
        }
        self.code.rotate_right(RSP, RSP, 61);
    }

    /// Where the host returns to. Any return may end up here, so it checks that this one was meant.
    fn landing(&mut self, expected: GuestAddr) {
        self.code.load(RSP, R9);
        self.expect_in_r10(expected.0, self.gates.lookup);
        self.linkable_jump(expected);
    }

    pub(super) fn door(&mut self, door: Door, target: GuestAddr) {
        match door {
            Door::Call => self.code.load(RSP, R9),
            Door::Indirect { next } => self.expect_in_r10(target.0.rotate_right(LOOKUP_ROTATION), next),
        }
        self.linkable_jump(target);
    }

    fn expect_in_r10(&mut self, expected: u64, otherwise: HostAddr) {
        if self.flags_rest_in_slot {
            self.code.set(R9, expected);
            self.code.alu(Alu::Cmp, R9, R10);
            return self.code.jump_if(Condition::NOT_EQUAL, otherwise);
        }
        self.code.load(R9, RCX);
        self.code.set(RCX, expected.wrapping_neg());
        self.code.lea(RCX, RCX.plus(R10));
        let equal = self.code.short_skip(&[JUMP_IF_RCX_ZERO]);
        self.code.load(RCX, R9);
        self.code.jump(otherwise);
        self.code.land(equal);
        self.code.load(RCX, R9);
    }
}

/// The bytes before the displacement of a branch on rcx, the first of which is a prefix for ecx or padding.
fn counting_opcode(code: Code) -> [u8; 2] {
    let is_narrow = matches!(
        code,
        Code::Jecxz_rel8_64 | Code::Loop_rel8_64_ECX | Code::Loope_rel8_64_ECX | Code::Loopne_rel8_64_ECX
    );
    let opcode = match code.mnemonic() {
        iced_x86::Mnemonic::Loopne => 0xe0,
        iced_x86::Mnemonic::Loope => 0xe1,
        iced_x86::Mnemonic::Loop => 0xe2,
        _ => JUMP_IF_RCX_ZERO,
    };
    [if is_narrow { 0x67 } else { 0x90 }, opcode]
}
