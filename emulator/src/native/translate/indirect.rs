//! Indirect jumps and calls.

use cachesim::INDIRECT_ENTRIES;
use iced_x86::Register;

use super::copy::operand;
use super::emitter::{Emitter, Onward};
use super::exits::{JUMP_IF_RCX_ZERO, counter_of};
use super::logging::{beside_marker, slot};
use super::ops::{Op, Shape};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::gates::jump_to_door;
use crate::native::layout::{CodeOffset, Plane, TARGET_HISTORIES};
use crate::native::records::{ExitId, ExitKind};

impl Emitter<'_> {
    pub(super) fn indirect_jump(&mut self, op: &Op, shape: &Shape, register: Option<Reg>, onward: Onward) {
        self.load_target(op, shape, register);
        self.predict_target(op.address);
        if let Onward::To(expected) = onward {
            return self.expect_target(expected, ExitKind::IndirectJump);
        }
        let spent = self.count_indirect(ExitKind::IndirectJump);
        self.look_up();
        self.land_poll(spent, self.gates.spent_after_test);
    }

    pub(super) fn indirect_call(&mut self, op: &Op, shape: &Shape, register: Option<Reg>, onward: Onward) {
        self.load_target(op, shape, register);
        self.push_return_address(op.end(shape), R9);
        self.log_push(op, shape);
        self.predict_target(op.address);
        if let Onward::To(expected) = onward {
            self.open_call(op.end(shape), R9);
            return self.expect_target(expected, ExitKind::IndirectCall);
        }
        let spent = self.count_indirect(ExitKind::IndirectCall);
        self.switch_to_return_table(0);
        let lookup = self.in_side(|emitter| {
            emitter.code.load(RSP, R9);
            emitter.look_up();
        });
        self.code.call(lookup);
        self.landing(op.end(shape));
        self.land_poll(spent, self.gates.spent_after_test);
    }

    /// Begins the step, and puts the target in r10.
    fn load_target(&mut self, op: &Op, shape: &Shape, register: Option<Reg>) {
        self.load_registers(shape.registers_read, 0);
        self.free_scratch();
        self.begin_step(None);
        if let Some(register) = register {
            return self.code.load(R10, register);
        }
        let address = self.shapes.access(op, 0).expect("the target is read before anything else").address;
        match operand(&address) {
            Some(operand) if address.segment == Register::None => self.code.load(R10, operand),
            _ => {
                self.address_into(R10, &address);
                self.code.load(R10, R10.at(0));
            }
        }
    }

    /// Lets a path go on if r10 is the address that it follows.
    pub(super) fn expect_target(&mut self, expected: GuestAddr, kind: ExitKind) {
        let elsewhere = self.in_side(|emitter| {
            emitter.code.load(RCX, R9);
            let no_poll = emitter.count_indirect(kind);
            debug_assert!(no_poll.is_none());
            emitter.look_up();
        });
        self.code.load(R9, RCX);
        self.jump_unless_r10_is(expected.0, elsewhere);
    }

    /// With the target in r10.
    pub(super) fn count_indirect(&mut self, kind: ExitKind) -> Option<Forward> {
        self.reclaim_r11();
        let exit = self.new_exit(kind, GuestAddr::NULL);
        if kind != ExitKind::Return && !self.is_path && !self.mode.tracks_calls {
            self.remember_target(exit);
        }
        self.count(exit);
        let spent = self.charge_for(kind);
        self.make_open_calls();
        spent
    }

    /// Keeps what a path needs to guess the target.
    fn remember_target(&mut self, exit: ExitId) {
        let offset = self.tools.target_histories_used % TARGET_HISTORIES * 16;
        self.tools.target_histories_used += 1;
        self.records.exits[exit.index()].site = CodeOffset(offset as u32);
        let latest = self.layout.target_histories.plus(offset);
        self.code.store(latest, R10);
        self.code.load(R9, latest.plus(8));
        self.code.rotate_right(R9, R9, 48);
        self.code.load_sized(Width::Word, R9, R10);
        self.code.store(latest.plus(8), R9);
    }

    /// Simulates the predictor of indirect branches, with the target in r10.
    fn predict_target(&mut self, address: GuestAddr) {
        if !self.mode.simulations.branches {
            return;
        }
        let predicted =
            field!(self.layout, predicted_targets).plus(address.0 as usize % INDIRECT_ENTRIES * 8);
        let misses = counter_of(self.new_exit(ExitKind::Misprediction, GuestAddr::NULL));
        self.code.load(R9, RCX);
        self.code.load(RCX, predicted);
        self.code.store(predicted, R10);
        self.code.not(RCX);
        self.code.lea(RCX, Mem { displacement: 1, ..RCX.plus(R10) });
        if self.mode.tracks_calls {
            // The tracker decides whether it counts. A full log must fault before any other plane is written.
            self.reclaim_r11();
            self.code.store(slot(0), RCX);
            self.code.store(beside_marker(Plane::Misprediction), RCX);
        } else {
            let as_predicted = self.code.short_skip(&[JUMP_IF_RCX_ZERO]);
            self.code.load(RCX, misses);
            self.code.lea(RCX, RCX.at(1));
            self.code.store(misses, RCX);
            self.code.land(as_predicted);
        }
        self.code.load(RCX, R9);
    }

    /// Jumps to the guest address in r10.
    fn look_up(&mut self) {
        self.code.load(R9, RCX);
        jump_to_door(self.code, self.layout);
    }
}
