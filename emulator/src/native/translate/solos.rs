//! Instructions whose accesses vary in number: repeated string instructions, gathers and masked moves.

use super::emitter::Emitter;
use super::exits::{JUMP_IF_ECX_ZERO, JUMP_IF_RCX_ZERO, counter_of};
use super::logging::slot;
use super::ops::{Op, Shape};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::context::field;
use crate::native::records::{ExitId, ExitKind, ProbeKind};
use crate::native::replay::{Marker, solo_slots};
use crate::x86::{DataAccess, Decoded, Flow, Lanes};

const MMX_SIGNS_OF_BYTES: &[u8] = &[0x0f, 0xd7];
const SWAP_BYTES_OF_RCX: &[u8] = &[0x48, 0x0f, 0xc9];

impl Emitter<'_> {
    pub(super) fn solo(&mut self, op: &Op, shape: &Shape) {
        let decoded = self.decode(op);
        let first_exit = ExitId::new(self.records.exits.len());
        let access = decoded.accesses[0].expect("a solo has accesses");
        self.records.solos.insert(first_exit, decoded);
        match (decoded.lanes, decoded.flow) {
            (Some(lanes), _) => self.masked(op, shape, &decoded, lanes),
            (_, Flow::Repeat { while_equal: None }) if !access.address.narrow => {
                self.repeat_at_once(&decoded)
            }
            _ => self.repeat_by_element(op, shape, &decoded),
        }
    }

    /// The exit that counts the amount, and the probes that `replay` expects of a solo.
    fn begin_amount(&mut self, decoded: &Decoded) -> ExitId {
        if self.mode.simulates() {
            let kind = |access: Option<DataAccess>| match access {
                Some(DataAccess { is_write: true, .. }) => ProbeKind::Write,
                _ => ProbeKind::Read,
            };
            let [first, second] = decoded.accesses.map(kind);
            for kind in [ProbeKind::Fetch, first, second, ProbeKind::Conditional] {
                self.add_probe(kind, 0);
            }
        }
        self.new_exit(ExitKind::Amount, GuestAddr::NULL)
    }

    /// Makes the exit that follows `amount`, and counts a run to it.
    fn end_amount(&mut self, decoded: &Decoded, amount: ExitId) -> ExitId {
        self.settle();
        let exit = self.new_exit(ExitKind::Jump, decoded.end());
        if self.mode.logs() {
            self.log_marker(Marker::solo(amount));
            self.code.lea(R11, R11.at(i32::from(solo_slots::COUNT) * 8));
        } else {
            self.count(exit);
        }
        self.charge();
        exit
    }

    /// Lets the host run all the elements. A fault works out from rcx how many it did.
    fn repeat_at_once(&mut self, decoded: &Decoded) {
        let amount = self.begin_amount(decoded);
        let log_access = |emitter: &mut Self, index: usize, to: u8| {
            if let Some(access) = decoded.accesses[index].filter(|_| emitter.mode.logs()) {
                emitter.log_address(&access, slot(to), 0);
            }
        };
        self.code.store(field!(self.layout, amount), RCX);
        log_access(self, 0, solo_slots::ADDRESSES);
        log_access(self, 1, solo_slots::ADDRESSES + 1);
        self.begin_step(None);
        self.encode(&decoded.instruction);
        log_access(self, 0, solo_slots::FINAL_ADDRESS);
        self.code.load(R10, field!(self.layout, amount));
        if self.mode.logs() {
            self.code.store(slot(solo_slots::AMOUNT), R10);
        } else {
            self.code.load(R9, counter_of(amount));
            self.code.lea(R9, R9.plus(R10));
            self.code.store(counter_of(amount), R9);
        }
        self.change_budget(R9, |budget| budget.plus(R10));
        let exit = self.end_amount(decoded, amount);
        self.jump_unless_overdrawn(exit);
    }

    /// Runs one element, and then goes to the same instruction again.
    fn repeat_by_element(&mut self, op: &Op, shape: &Shape, decoded: &Decoded) {
        let narrow = decoded.accesses[0].is_some_and(|access| access.address.narrow);
        self.log_fetch(op.address, decoded.len);
        self.note_conditional(op.address, true);
        let finished = self.on_other_way(true, |emitter| emitter.go_to(decoded.end(), ExitKind::Jump));
        self.short_branch(if narrow { &JUMP_IF_ECX_ZERO } else { &[JUMP_IF_RCX_ZERO] }, finished);
        if self.mode.simulations.caches.is_some() {
            self.log_accesses(op, shape);
        }
        let mut element = decoded.instruction;
        element.set_has_rep_prefix(false);
        element.set_has_repne_prefix(false);
        self.begin_step(None);
        self.encode(&element);
        self.code.lea(RCX, Mem { narrow, ..RCX.at(-1) });
        if let Flow::Repeat { while_equal: Some(while_equal) } = decoded.flow {
            self.note_conditional(op.address, true);
            let stopped = self.on_other_way(true, |emitter| emitter.go_to(decoded.end(), ExitKind::Element));
            self.code.jump_if(if while_equal { Condition::NOT_EQUAL } else { Condition::EQUAL }, stopped);
        }
        let again = self.new_exit(ExitKind::Element, op.address);
        self.count(again);
        self.charge();
        self.jump_unless_overdrawn(again);
    }

    /// No slice ends inside a `rep`, but the budget must be renewed before its upper half rises above zero.
    fn jump_unless_overdrawn(&mut self, exit: ExitId) {
        self.code.load(R9, RCX);
        self.code.load(RCX, self.budget());
        self.code.lea(RCX, RCX.at(i32::MIN));
        self.code.not(RCX);
        self.code.raw(SWAP_BYTES_OF_RCX);
        self.code.load_byte(RCX, RCX);
        let in_credit = self.code.short_skip(&[JUMP_IF_RCX_ZERO]);
        self.leave(exit, self.gates.leave_after_test);
        self.code.land(in_credit);
        self.code.load(RCX, R9);
        self.linkable_jump(exit);
    }

    /// Keeps the mask, which a gather destroys, and counts its lanes unless the instruction faults.
    fn masked(&mut self, op: &Op, shape: &Shape, decoded: &Decoded, lanes: Lanes) {
        let (amount, access) =
            (self.begin_amount(decoded), decoded.accesses[0].expect("a solo has accesses"));
        let mask = Reg(lanes.mask.number() as u8);
        let signs = match access.size {
            1 => Vex::SIGNS_OF_BYTES,
            4 => Vex::SIGNS_OF_DWORDS,
            _ => Vex::SIGNS_OF_QWORDS,
        };
        if lanes.mask.is_mm() {
            self.code.encode(Width::Dword, MMX_SIGNS_OF_BYTES, R9.0, mask.into(), &[]);
        } else {
            self.code.vex(signs, lanes.mask.is_ymm(), [R9.0, 0], mask, &[]);
        }
        if self.mode.logs() {
            self.code.store(slot(solo_slots::AMOUNT), R9);
            if lanes.index_size.is_some() {
                let indices = access.address.index;
                self.code.vex(
                    Vex::STORE,
                    indices.is_ymm(),
                    [indices.number() as u8, 0],
                    slot(solo_slots::INDICES),
                    &[],
                );
            }
            self.log_address(&access, slot(solo_slots::ADDRESSES), 0);
            self.copy(op, shape);
        } else {
            self.code.store(field!(self.layout, amount), R9);
            self.copy(op, shape);
            self.free(R10);
            self.save_flags();
            self.code.load(R10, field!(self.layout, amount));
            self.code.alu_value(Alu::And, Width::Dword, R10, (1 << lanes.count) - 1);
            self.code.count_ones(R10, R10);
            self.code.alu_into(Alu::Add, counter_of(amount), R10);
            self.restore_flags();
        }
        let exit = self.end_amount(decoded, amount);
        self.linkable_jump(exit);
    }
}
