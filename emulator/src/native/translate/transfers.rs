//! Direct jumps and conditional branches.

use super::emitter::{Emitter, Onward};
use super::ops::{Kind, Op, Shape};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::records::ExitKind;

const SHORT_JUMP: u8 = 0xeb;

impl Emitter<'_> {
    fn take(&mut self, op: &Op, target: GuestAddr) {
        self.go_to(target, if target <= op.address { ExitKind::BackwardJump } else { ExitKind::Jump });
    }

    pub(super) fn jump(&mut self, op: &Op, shape: &Shape, onward: Onward) {
        self.begin_step(None);
        if let Onward::Out { .. } = onward {
            self.take(op, op.target(shape));
        }
    }

    pub(super) fn conditional(&mut self, op: &Op, shape: &Shape, onward: Onward) {
        let (target, end) = (op.target(shape), op.end(shape));
        let main_is_taken = match onward {
            Onward::To(next) => next != end,
            Onward::Out { is_mostly_taken } => is_mostly_taken && target != end,
        };
        let follow = |emitter: &mut Self, is_taken: bool| match is_taken {
            true => emitter.take(op, target),
            false => emitter.go_to(end, ExitKind::Jump),
        };
        self.begin_step(None);
        self.note_conditional(op.address, main_is_taken);
        // For the predictor, a branch to the next instruction is never taken.
        let side = self.on_other_way(target != end, |emitter| follow(emitter, !main_is_taken));
        match shape.kind {
            Kind::Conditional(condition) if main_is_taken => self.code.jump_if(condition.inverted(), side),
            Kind::Conditional(condition) => self.code.jump_if(condition, side),
            Kind::OnCount(opcode) if main_is_taken => {
                let taken = self.code.short_skip(&opcode);
                self.code.jump(side);
                self.code.land(taken);
            }
            Kind::OnCount(opcode) => self.short_branch(&opcode, side),
            _ => unreachable!("the step is a conditional branch"),
        }
        if let Onward::Out { .. } = onward {
            follow(self, main_is_taken);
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
}
