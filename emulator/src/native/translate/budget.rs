//! Charges and polls the [`Budget`](crate::native::context::Budget).
//!
//! A trace charges at its exits, and polls at those where a slice may end. A path pays for all its steps before
//! the first such place, gives back what it does not run, and is refused unless that leaves some budget over.

use super::emitter::Emitter;
use super::exits::{JUMP_IF_ECX_ZERO, counter_of};
use super::ops::{Kind, Op};
use super::shapes::Shapes;
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::records::ExitKind;

/// The step before which a path can pay with ordinary arithmetic, because that step replaces the flags.
pub(super) fn step_with_free_flags(ops: &[Op], shapes: &Shapes) -> Option<u8> {
    let may_end_slice = |op: &Op| match shapes.of(op).kind {
        Kind::Jump | Kind::Call | Kind::Conditional(_) | Kind::OnCount(_) => {
            op.target(shapes.of(op)) <= op.address
        }
        kind => matches!(kind, Kind::Return | Kind::IndirectJump(_) | Kind::IndirectCall(_)),
    };
    let step = ops.iter().take_while(|op| !may_end_slice(op)).position(|op| shapes.of(op).replaces_flags)?;
    Some(step as u8)
}

impl Emitter<'_> {
    pub(super) fn budget(&self) -> Operand {
        if self.mode.logs() { field!(self.layout, budget).into() } else { R11.into() }
    }

    /// Returns the register that holds the budget afterwards, which is `scratch` if it lives in memory.
    #[inline]
    pub(super) fn change_budget(&mut self, scratch: Reg, change: impl FnOnce(Reg) -> Mem) -> Reg {
        if !self.mode.logs() {
            self.code.lea(R11, change(R11));
            return R11;
        }
        self.code.load(scratch, field!(self.layout, budget));
        self.code.lea(scratch, change(scratch));
        self.code.store(field!(self.layout, budget), scratch);
        scratch
    }

    /// Charges the steps so far, less those that have been paid for.
    pub(super) fn charge(&mut self) {
        let steps = i32::from(self.step) + 1 - i32::from(self.prepaid);
        if steps != 0 {
            self.change_budget(R9, |budget| budget.at(steps));
        }
    }

    /// Charges `steps`, moves the guest's rcx to r9, and makes ecx zero if the budget is spent.
    fn charge_and_test(&mut self, steps: u8) {
        self.code.load(R9, RCX);
        let budget = self.change_budget(RCX, |budget| budget.at(steps.into()));
        self.code.rotate_right(RCX, budget, 32);
    }

    /// Charges for an exit of this kind. If a slice may end there, the jump is taken when it does, with the
    /// guest's rcx in r9.
    pub(super) fn charge_for(&mut self, kind: ExitKind) -> Option<Forward> {
        if self.is_path || !kind.may_end_slice() {
            self.charge();
            return None;
        }
        self.charge_and_test(self.step + 1);
        let spent = self.code.short_skip(&JUMP_IF_ECX_ZERO);
        self.code.load(RCX, R9);
        Some(spent)
    }

    /// Sends a poll's jump on to `gate`, from a place that control does not otherwise reach.
    pub(super) fn land_poll(&mut self, spent: Option<Forward>, gate: HostAddr) {
        if let Some(spent) = spent {
            self.code.land(spent);
            self.code.jump(gate);
        }
    }

    /// The way out for a path of `steps` that cannot pay at its entry.
    pub(super) fn refusal(&mut self, start: GuestAddr, steps: u8, gate: HostAddr) -> HostAddr {
        let (address, exit) = (self.code.here(), self.new_exit(ExitKind::Refusal, start));
        self.records.exits[exit.index()].steps = steps;
        self.leave(exit, gate);
        address
    }

    /// At the entry, with `refusal` just before it.
    pub(super) fn prepay_keeping_flags(&mut self, steps: u8, refusal: HostAddr) {
        self.prepaid = steps;
        self.charge_and_test(steps);
        self.code.raw(&JUMP_IF_ECX_ZERO);
        self.code.raw(&[(refusal.0.wrapping_sub(self.code.here().0 + 1)) as u8]);
        self.code.load(RCX, R9);
    }

    /// Before the current step. Counting the runs that pass here is cheaper than counting the main exit.
    pub(super) fn prepay_with_flags(&mut self, ops: &[Op]) {
        let next = ops[usize::from(self.step)].address;
        self.prepaid = ops.len() as u8;
        if !self.mode.logs() {
            self.reclaim_r11();
            self.placement.forget_parked_r11();
        }
        self.code.alu_value(Alu::Add, Width::Qword, self.budget(), self.prepaid.into());
        let refusal = self.in_side(|emitter| match emitter.step.checked_sub(1) {
            Some(previous) => {
                emitter.step = previous;
                emitter.go_to(next, ExitKind::Jump);
                emitter.step += 1;
            }
            None => _ = emitter.refusal(next, emitter.prepaid, emitter.gates.leave),
        });
        self.code.jump_if(Condition::NOT_SIGN, refusal);
        let is_handed_over =
            matches!(self.shapes.of(&ops[ops.len() - 1]).kind, Kind::Syscall | Kind::Intercepted);
        self.counts_passes = !self.mode.logs() && !is_handed_over;
        if self.counts_passes {
            let passes = self.new_exit(ExitKind::Pass, GuestAddr::NULL);
            self.code.alu_value(Alu::Add, Width::Qword, counter_of(passes), 1);
        }
    }
}
