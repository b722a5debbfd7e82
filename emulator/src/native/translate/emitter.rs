//! Writes one fragment, step by step. The emitter's methods are spread over this module's files by subject.

use super::budget::step_with_free_flags;
use super::ops::{Kind, Op};
use super::placement::Placement;
use super::shapes::Shapes;
use super::{Areas, Door, Route, Selection, Target, Tools};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::gates::Gates;
use crate::native::layout::Layout;
use crate::native::mode::Mode;
use crate::native::records::{ExitKind, Mark, Records};
use crate::native::replay::ProbeCodes;

/// Where the guest goes after a step, as far as the fragment follows it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Onward {
    To(GuestAddr),
    /// The step is the last. If it is a conditional branch, its likelier way is the main one.
    Out {
        is_mostly_taken: bool,
    },
}

pub(super) struct Emitter<'a> {
    /// The area being written: the main one, or for a while the side one.
    pub code: &'a mut Assembler,
    aside: &'a mut Assembler,
    pub tools: &'a mut Tools,
    pub mode: &'a Mode,
    pub layout: &'a Layout,
    pub gates: &'a Gates,
    pub records: &'a mut Records,
    pub codes: Option<&'a mut ProbeCodes>,
    pub shapes: &'a Shapes,
    pub placement: Placement,
    entry: HostAddr,
    pub step: u8,
    pub is_path: bool,
    pub is_aside: bool,
    /// The steps that a path has paid for so far: none, and then all.
    pub prepaid: u8,
    /// Whether the main exit's count follows from that of an [`ExitKind::Pass`].
    pub counts_passes: bool,
}

impl<'a> Emitter<'a> {
    pub fn new(
        areas: &'a mut Areas,
        tools: &'a mut Tools,
        mode: &'a Mode,
        target: &'a mut Target,
        shapes: &'a Shapes,
    ) -> Self {
        tools.open_calls.clear();
        Self {
            entry: areas.main.here(),
            code: &mut areas.main,
            aside: &mut areas.side,
            tools,
            mode,
            layout: &target.arena.layout,
            gates: &target.arena.gates,
            records: target.records,
            codes: target.codes.as_deref_mut(),
            shapes,
            placement: Placement::default(),
            step: 0,
            is_path: false,
            is_aside: false,
            prepaid: 0,
            counts_passes: false,
        }
    }

    /// Returns the entry.
    pub fn trace(&mut self, selection: &Selection) -> HostAddr {
        self.begin_record();
        self.begin_fragment();
        let (first, last) = (&selection.ops[0], &selection.ops[selection.ops.len() - 1]);
        if selection.checks_itself {
            self.compare_bytes(first.address, selection.bytes);
        }
        // A backward branch is probably a loop's.
        let shape = self.shapes.of(last);
        let loops = matches!(shape.kind, Kind::Conditional(_)) && last.target(shape) <= last.address;
        self.steps(selection.ops, loops, None);
        self.entry
    }

    /// Returns the entry, the door, and the step before which it pays.
    pub fn path(&mut self, route: &Route) -> (HostAddr, Option<Door>, u8) {
        let (start, steps) = (route.ops[0].address, route.ops.len() as u8);
        let paying_step = step_with_free_flags(route.ops, self.shapes);
        self.is_path = true;
        self.begin_record();
        let refusal = paying_step.is_none().then(|| self.refusal(start, steps, self.gates.leave_after_test));
        let door = route.next_door.map(|next| self.door_before_entry(start, next));
        self.begin_fragment();
        if let Some(refusal) = refusal {
            self.prepay_keeping_flags(steps, refusal);
        }
        self.steps(route.ops, route.ends_taken, paying_step);
        (self.entry, door, paying_step.unwrap_or(0))
    }

    /// A call enters one instruction earlier, with the guest's stack pointer in r9.
    fn begin_fragment(&mut self) {
        self.code.load(RSP, R9);
        self.entry = self.code.here();
    }

    fn steps(&mut self, ops: &[Op], is_mostly_taken: bool, paying_step: Option<u8>) {
        for (step, op) in ops.iter().enumerate() {
            let shape = self.shapes.of(op);
            let onward =
                ops.get(step + 1).map_or(Onward::Out { is_mostly_taken }, |next| Onward::To(next.address));
            self.step = step as u8;
            if paying_step == Some(self.step) {
                self.prepay_with_flags(ops);
            }
            self.records.steps.push(shape.step);
            if self.mode.simulations.caches.is_some() && !matches!(shape.kind, Kind::Repeat | Kind::Lanes) {
                self.log_fetch(op.address, shape.step.size());
                self.log_accesses(op, shape);
            }
            match shape.kind {
                Kind::Plain | Kind::Relative(_) | Kind::RelativeLea { .. } | Kind::Awkward => {
                    self.copy(op, shape);
                    self.log_push(op, shape);
                    if let Onward::Out { .. } = onward {
                        self.go_to(op.end(shape), ExitKind::Jump);
                    }
                }
                Kind::Conditional(_) | Kind::OnCount(_) => self.conditional(op, shape, onward),
                Kind::Jump => self.jump(op, shape, onward),
                Kind::Call => self.call(op, shape, onward),
                Kind::IndirectJump(register) => self.indirect_jump(op, shape, register, onward),
                Kind::IndirectCall(register) => self.indirect_call(op, shape, register, onward),
                Kind::Return => self.ret(op, shape, onward),
                Kind::Repeat | Kind::Lanes => self.solo(op, shape),
                Kind::Syscall => self.hand_over(ExitKind::Syscall, op.end(shape)),
                Kind::Intercepted => self.hand_over(ExitKind::Intercept, op.address),
            }
        }
        self.end_record();
    }

    /// Leaves with nothing counted if the guest's bytes are no longer those translated.
    fn compare_bytes(&mut self, start: GuestAddr, bytes: &[u8]) {
        self.save_flags();
        let stale = self.in_side(|emitter| {
            emitter.restore_flags();
            let exit = emitter.new_exit(ExitKind::Stale, start);
            emitter.leave(exit, emitter.gates.leave);
        });
        self.code.set(R10, start.0);
        let (width, len) = if bytes.len() < 4 { (Width::Byte, 1) } else { (Width::Dword, 4) };
        for offset in (0..bytes.len()).step_by(len).map(|offset| offset.min(bytes.len() - len)) {
            let value =
                bytes[offset..][..len].iter().rev().fold(0, |value, &byte| value << 8 | i32::from(byte));
            self.code.alu_value(Alu::Cmp, width, R10.at(offset as i32), value);
            self.code.jump_if(Condition::NOT_EQUAL, stale);
        }
        self.restore_flags();
    }

    /// Marks the current step. What is emitted from here on may fault, and must not move guest state.
    #[inline]
    pub fn begin_step(&mut self, spilled: Option<Reg>) {
        let host_offset = (self.code.here().0 - self.entry.0) as u16;
        self.records.marks.push(Mark { host_offset, displaced: self.placement.displaced(spilled) });
    }

    /// Writes a way that branches off here into the side area, and returns its address.
    pub fn in_side(&mut self, write: impl FnOnce(&mut Self)) -> HostAddr {
        let (start, placement) = (self.aside.here(), self.placement);
        std::mem::swap(&mut self.code, &mut self.aside);
        self.is_aside = true;
        write(self);
        self.is_aside = false;
        std::mem::swap(&mut self.code, &mut self.aside);
        self.placement = placement;
        start
    }
}
