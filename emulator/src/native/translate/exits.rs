//! The ways out of a fragment: how each is counted and linked.

use super::Door;
use super::emitter::Emitter;
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::layout::{CodeOffset, LOOKUP_ROTATION};
use crate::native::records::{Exit, ExitId, ExitKind};

/// How far before a fragment's entry a call comes in.
pub const CALL_ENTRY_BYTES: u64 = 3;
pub(super) const JUMP_IF_RCX_ZERO: u8 = 0xe3;
pub(super) const JUMP_IF_ECX_ZERO: [u8; 2] = [0x67, JUMP_IF_RCX_ZERO];
const LOOP: u8 = 0xe2;
const SET_R10: [u8; 2] = [0x41, 0xba];

/// The first bytes at a jump's site while it leads to the dispatcher.
pub fn unlinked_site(id: ExitId, exit: &Exit, site: HostAddr) -> [u8; JUMP_BYTES] {
    let [a, b, c, _] = (id.index() as u32).to_le_bytes();
    match exit.stub {
        0 => [SET_R10[0], SET_R10[1], a, b, c],
        stub => branch_bytes(JUMP, site, HostAddr(site.0.wrapping_add_signed(stub.into()))),
    }
}

pub(super) fn counter_of(exit: ExitId) -> Mem {
    Mem { displacement: exit.index() as i32 * 8, ..Mem::default() }.in_gs()
}

impl Emitter<'_> {
    /// An exit after the current step.
    #[inline]
    pub(super) fn new_exit(&mut self, kind: ExitKind, target: GuestAddr) -> ExitId {
        let (site, steps) = (CodeOffset::default(), self.step + 1);
        self.records.exits.push(Exit {
            target,
            site,
            next_incoming: None,
            steps,
            kind,
            stub: 0,
            is_of_path: self.is_path,
        });
        if self.mode.simulates() {
            self.records.summaries.push(self.tools.record.summary());
        }
        ExitId::new(self.records.exits.len() - 1)
    }

    /// Makes what comes next the exit's site.
    pub(super) fn place_site(&mut self, exit: ExitId, stub: i8) {
        let exit = &mut self.records.exits[exit.index()];
        (exit.site, exit.stub) = (self.layout.offset_of(self.code.here()), stub);
    }

    #[inline]
    pub(super) fn leave(&mut self, exit: ExitId, gate: HostAddr) {
        self.code.raw(&SET_R10);
        self.code.raw(&(exit.index() as u32).to_le_bytes());
        self.code.jump(gate);
    }

    pub(super) fn linkable_jump(&mut self, exit: ExitId) {
        self.place_site(exit, 0);
        self.leave(exit, self.gates.leave);
    }

    /// Counts a run of the steps so far. Leaves r10 alone.
    pub(super) fn count(&mut self, exit: ExitId) {
        if self.mode.logs() {
            self.log_run(exit);
            self.advance_cursor();
        } else if self.is_aside || !self.counts_passes {
            self.code.load(R9, counter_of(exit));
            self.code.lea(R9, R9.at(1));
            self.code.store(counter_of(exit), R9);
        }
    }

    /// Leaves by a direct jump.
    pub(super) fn go_to(&mut self, target: GuestAddr, kind: ExitKind) {
        self.settle();
        let exit = self.new_exit(kind, target);
        self.count(exit);
        let spent = self.charge_for(kind);
        self.make_open_calls();
        let Some(spent) = spent else { return self.linkable_jump(exit) };
        self.place_site(exit, JUMP_BYTES as i8);
        self.code.jump(self.code.here().plus(JUMP_BYTES));
        self.code.land(spent);
        self.leave(exit, self.gates.leave_after_test);
    }

    /// Ends the fragment with a step that the engine carries out, and counts if it does not fault.
    pub(super) fn hand_over(&mut self, kind: ExitKind, target: GuestAddr) {
        self.begin_step(None);
        self.settle();
        let exit = self.new_exit(kind, target);
        if self.mode.logs() {
            self.log_run(exit);
        }
        self.charge();
        self.make_open_calls();
        self.leave(exit, self.gates.leave);
    }

    /// With the guest's rcx in r9, which goes back unless the jump is taken.
    pub(super) fn jump_unless_r10_is(&mut self, expected: u64, otherwise: HostAddr) {
        let uses_loop = self.is_path && self.tools.is_loop_fast;
        let addend = u64::from(uses_loop).wrapping_sub(expected);
        if let Ok(small) = i32::try_from(addend as i64) {
            self.code.lea(RCX, R10.at(small));
        } else {
            self.code.set(RCX, addend);
            self.code.lea(RCX, RCX.plus(R10));
        }
        if uses_loop {
            // The expected case takes no branch: it runs through a `nop` whose last five bytes are the jump.
            self.code.raw(&[LOOP, 3, NOP_OVER_THREE[0], NOP_OVER_THREE[1], NOP_OVER_THREE[2]]);
        } else {
            self.code.raw(&[JUMP_IF_RCX_ZERO, JUMP_BYTES as u8]);
        }
        self.code.jump(otherwise);
        self.code.load(RCX, R9);
    }

    pub fn door(&mut self, target: GuestAddr, next: HostAddr) -> Door {
        let door = Door { address: self.code.here(), exit: self.new_exit(ExitKind::Passage, target) };
        self.jump_unless_r10_is(target.0.rotate_right(LOOKUP_ROTATION), next);
        self.linkable_jump(door.exit);
        door
    }

    /// Its site ends where the fragment begins, so that linking them takes no jump.
    pub(super) fn door_before_entry(&mut self, target: GuestAddr, next: HostAddr) -> Door {
        let (stub, exit) = (self.code.here(), self.new_exit(ExitKind::Passage, target));
        self.leave(exit, self.gates.leave);
        let address = self.code.here();
        self.jump_unless_r10_is(target.0.rotate_right(LOOKUP_ROTATION), next);
        self.place_site(exit, stub.0.wrapping_sub(self.code.here().0) as i8);
        self.code.jump(stub);
        Door { address, exit }
    }
}
