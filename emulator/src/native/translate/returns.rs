//! Calls and returns.
//!
//! A guest call is a host call whose return address goes to the return table, and a guest return is a host
//! return from there. The place that it lands on checks that the guest meant to go there. A path that follows
//! a call to its return does neither, unless it is left in between.

use super::emitter::{Emitter, Onward};
use super::ops::{Op, Shape};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::records::ExitKind;

/// A call that the path has followed, and not yet returned from.
#[derive(Clone, Copy, Debug)]
pub(super) struct OpenCall {
    returns_to: GuestAddr,
    landing: Option<HostAddr>,
}

impl Emitter<'_> {
    pub(super) fn call(&mut self, op: &Op, shape: &Shape, onward: Onward) {
        let (target, returns_to) = (op.target(shape), op.end(shape));
        let scratch = self.take_scratch(0);
        self.begin_step(None);
        self.push_return_address(returns_to, scratch);
        self.log_push(op, shape);
        if let Onward::To(_) = onward {
            return self.open_call(returns_to, scratch);
        }
        self.settle();
        let kind = if target <= op.address { ExitKind::BackwardCall } else { ExitKind::Call };
        let exit = self.new_exit(kind, target);
        self.count(exit);
        self.code.set(R10, exit.index() as u64);
        let spent = self.charge_for(kind);
        self.make_open_calls();
        self.switch_to_return_table(0);
        self.place_site(exit, 0);
        self.code.call(self.gates.leave_from_call);
        self.landing(returns_to);
        self.land_poll(spent, self.gates.leave_after_test);
    }

    /// Follows a call whose return address has been pushed.
    pub(super) fn open_call(&mut self, returns_to: GuestAddr, scratch: Reg) {
        self.code.rotate_right(scratch, RSP, 61);
        self.code.store_sized(Width::Dword, self.open_call_index(self.tools.open_calls.len()), scratch);
        self.tools.open_calls.push(OpenCall { returns_to, landing: None });
    }

    pub(super) fn ret(&mut self, op: &Op, shape: &Shape, onward: Onward) {
        self.free_scratch();
        self.begin_step(None);
        self.code.pop(R10);
        let arguments = i32::from(op.immediate(shape) as u16);
        if arguments != 0 {
            self.code.lea(RSP, RSP.at(arguments));
        }
        if let Onward::To(expected) = onward {
            self.tools.open_calls.pop();
            return self.expect_target(expected, ExitKind::Return);
        }
        let spent = self.count_indirect(ExitKind::Return);
        // The call saw the stack pointer below the return address, and pushed below its own index.
        self.switch_to_return_table(-8 - arguments - 1);
        self.code.ret();
        self.land_poll(spent, self.gates.spent_after_test);
    }

    pub(super) fn push_return_address(&mut self, address: GuestAddr, scratch: Reg) {
        if let Ok(small) = i32::try_from(address.0) {
            self.code.push_value(small);
        } else {
            self.code.set(scratch, address.0);
            self.code.push(scratch);
        }
    }

    /// Moves the guest's stack pointer to r9, and points the host's at the entry for that plus `offset`.
    pub(super) fn switch_to_return_table(&mut self, offset: i32) {
        self.code.load(R9, RSP);
        self.code.lea(RSP, self.layout.return_table);
        self.code.encode(Width::Word, &[0x8d], RSP.0, Mem::scaled(R9, 8, offset * 8).into(), &[]);
    }

    fn open_call_index(&self, depth: usize) -> HostAddr {
        field!(self.layout, open_calls).plus(depth * 4)
    }

    /// Makes up for the host calls that a path has left out. Leaves r10 alone.
    #[inline]
    pub(super) fn make_open_calls(&mut self) {
        if self.tools.open_calls.is_empty() {
            return;
        }
        self.code.load(R9, RSP);
        for depth in 0..self.tools.open_calls.len() {
            self.code.lea(RSP, self.layout.return_table);
            self.code.load_sized(Width::Word, RSP, self.open_call_index(depth));
            let called = self.code.skip_by_call();
            match self.tools.open_calls[depth] {
                OpenCall { landing: Some(landing), .. } => self.code.jump(landing),
                OpenCall { returns_to, .. } => {
                    self.tools.open_calls[depth].landing = Some(self.code.here());
                    self.landing(returns_to);
                }
            }
            self.code.land(called);
        }
        self.code.load(RSP, R9);
    }

    /// Where the host returns to. Any return may end up here, so it checks that this one was meant.
    pub(super) fn landing(&mut self, expected: GuestAddr) {
        self.code.load(RSP, R9);
        self.code.load(R9, RCX);
        self.jump_unless_r10_is(expected.0, self.gates.lookup_after_test);
        let exit = self.new_exit(ExitKind::Passage, expected);
        self.linkable_jump(exit);
    }
}
