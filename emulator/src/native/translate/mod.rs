//! Turns guest code into host code that does the same and counts it.
//!
//! Guest instructions are copied as they are, with guest registers in the host's own. Three registers are
//! borrowed: r9 and r10 for scratch and r11 for the budget. Between traces the guest's values of these are in
//! the context, and a trace loads them when it needs them.

mod copy;
mod placement;
mod selection;
mod simulate;
mod strings;
mod transfers;

use cachesim::Event;
use iced_x86::Encoder;
use recording::Simulations;

use super::arena::Arena;
use super::assembler::*;
use super::call_log::{self, Value};
use super::gates::Gates;
use super::layout::Layout;
use super::records::{
    Counter, CounterId, Exit, ExitId, Meaning, Records, Step, StepKind, Trace, TraceId, Validity,
};
use crate::GuestAddr;
use crate::x86::{Decoded, Flow};
use placement::Placement;
pub use selection::{Selection, Selector};

/// No trace takes more than this in any code area.
pub const LARGEST_TRACE_BYTES: usize = 60 << 10;
pub const MOST_COUNTERS_IN_TRACE: usize = 8 * selection::MOST_STEPS;

/// How control reaches a door, a few instructions in front of a guest address's current trace.
#[derive(Clone, Copy, Debug)]
pub enum Door {
    /// From a direct call, which arrives with the stack pointer in r9.
    Call,
    /// From the look-up table. Other targets with the same index go on to `next`.
    Indirect { next: HostAddr },
}

pub struct Translator {
    hot: Assembler,
    side: Assembler,
    cold: Assembler,
    encoder: Encoder,
    simulations: Simulations,
    logs_counters: bool,
}

impl Translator {
    /// Starts at the beginning of the code areas.
    pub fn new(layout: &Layout, simulations: Simulations, logs_counters: bool) -> Self {
        let [hot, side, cold] = [&layout.hot, &layout.side, &layout.cold].map(|area| {
            let mut code = Assembler::default();
            code.restart(area.start);
            code
        });
        Self { hot, side, cold, encoder: Encoder::new(64), simulations, logs_counters }
    }

    /// Simulation needs the host's flags at almost every step, so with it the guest's stay in their slot
    /// between traces. Without it they stay in the host's, and the counting code leaves them alone.
    pub fn keeps_flags_in_slot(&self) -> bool {
        self.simulations != Simulations::default()
    }

    pub fn has_room(&self, layout: &Layout) -> bool {
        [(&self.hot, &layout.hot), (&self.side, &layout.side), (&self.cold, &layout.cold)]
            .into_iter()
            .all(|(code, area)| code.here().plus(LARGEST_TRACE_BYTES) <= area.end)
    }

    fn emit(
        &mut self,
        arena: &mut Arena,
        records: &mut Records,
        write: impl FnOnce(&mut Emitter),
    ) -> HostAddr {
        let (entry, flags_in_slot) = (self.hot.here(), self.keeps_flags_in_slot());
        write(&mut Emitter {
            code: &mut self.hot,
            aside: &mut self.side,
            cold: &mut self.cold,
            encoder: &mut self.encoder,
            layout: &arena.layout,
            gates: &arena.gates,
            records,
            simulations: &self.simulations,
            logs_counters: self.logs_counters,
            flags_rest_in_slot: flags_in_slot,
            placement: Placement::between_traces(flags_in_slot),
            entry,
            step: 0,
            fetched_line: None,
        });
        for code in [&mut self.hot, &mut self.side, &mut self.cold] {
            arena.install(code);
            code.restart(code.here());
        }
        entry
    }

    /// Returns the door's address, and its exit to `target`.
    pub fn door(
        &mut self,
        arena: &mut Arena,
        records: &mut Records,
        door: Door,
        target: GuestAddr,
    ) -> (HostAddr, ExitId) {
        let exit = ExitId(records.exits.len() as u32);
        (self.emit(arena, records, |emitter| emitter.door(door, target)), exit)
    }

    pub fn trace(
        &mut self,
        arena: &mut Arena,
        records: &mut Records,
        selection: &Selection,
        now: u64,
    ) -> TraceId {
        let id = TraceId(records.traces.len() as u32);
        let (first_step, first_counter) =
            (records.steps.len() as u32, CounterId(records.counters.len() as u32));
        let entry = self.emit(arena, records, |emitter| emitter.trace(id, selection));
        let bytes_at = selection.may_change.then_some(records.bytes.len() as u32);
        if selection.may_change {
            records.bytes.extend_from_slice(selection.bytes);
        }
        records.traces.push(Trace {
            start: selection.start,
            len: selection.bytes.len() as u16,
            entry,
            first_step,
            step_count: selection.instructions.len() as u8,
            first_counter,
            bytes_at,
            mapping: selection.mapping.clone(),
            since: now,
            checks_itself: selection.checks_itself,
            validity: Validity::Valid,
            incoming: None,
        });
        id
    }
}

/// Writes one trace or door. Its methods are spread over this module's files by subject.
struct Emitter<'a> {
    /// The area being written: the hot one, or for a while the side one.
    code: &'a mut Assembler,
    aside: &'a mut Assembler,
    cold: &'a mut Assembler,
    encoder: &'a mut Encoder,
    layout: &'a Layout,
    gates: &'a Gates,
    records: &'a mut Records,
    simulations: &'a Simulations,
    /// Whether counters go to the call log.
    logs_counters: bool,
    flags_rest_in_slot: bool,
    placement: Placement,
    entry: HostAddr,
    step: u8,
    /// The simulated line that this trace fetched last.
    fetched_line: Option<u64>,
}

impl Emitter<'_> {
    fn trace(&mut self, id: TraceId, selection: &Selection) {
        if selection.checks_itself {
            self.compare_bytes(id, selection);
        }
        for (step, decoded) in selection.instructions.iter().enumerate() {
            self.step = step as u8;
            let is_last = step + 1 == selection.instructions.len();
            self.simulate_fetch(decoded);
            if !matches!(decoded.flow, Flow::Repeat { .. }) {
                self.simulate_accesses(decoded);
            }
            match decoded.flow {
                Flow::Next => {
                    self.copy(decoded, selection.bytes_of(decoded));
                    if is_last {
                        self.go_to(decoded.end(), Meaning::Ran);
                    }
                }
                Flow::Conditional(target) => self.conditional(decoded, target, is_last),
                Flow::Jump(target) => self.jump(decoded, target),
                Flow::Call(target) => self.call(decoded, target),
                Flow::IndirectJump => self.indirect_jump(decoded),
                Flow::IndirectCall => self.indirect_call(decoded),
                Flow::Return => self.ret(decoded),
                Flow::Repeat { while_equal } => self.repeat(decoded, while_equal),
                Flow::Syscall => self.hand_over(decoded, |_| Exit::Syscall { next: decoded.end() }),
                Flow::Intercepted(_) => {
                    self.hand_over(decoded, |counter| Exit::Intercept { address: decoded.address(), counter })
                }
            }
        }
    }

    /// Leaves with nothing counted if the guest's bytes are no longer those translated.
    fn compare_bytes(&mut self, id: TraceId, selection: &Selection) {
        self.free_flags();
        let stale = self.in_side(|emitter| {
            emitter.settle();
            let exit = emitter.records.add_exit(Exit::Stale { trace: id });
            leave(emitter.code, emitter.gates, exit);
        });
        self.code.set(R10, selection.start.0);
        let bytes = selection.bytes;
        if bytes.len() < 8 {
            for (offset, &byte) in bytes.iter().enumerate() {
                self.code.alu_value(Alu::Cmp, Width::Byte, R10.at(offset as i32), byte.into());
                self.code.jump_if(Condition::NOT_EQUAL, stale);
            }
            return;
        }
        for offset in (0..bytes.len()).step_by(8).map(|offset| offset.min(bytes.len() - 8)) {
            self.code.set(R9, u64::from_le_bytes(std::array::from_fn(|at| bytes[offset + at])));
            self.code.alu(Alu::Cmp, R9, R10.at(offset as i32));
            self.code.jump_if(Condition::NOT_EQUAL, stale);
        }
    }

    /// Records the current step. What is emitted from here on may fault, and must not move guest state.
    fn begin_step(&mut self, decoded: &Decoded, spilled: Option<Reg>) {
        let (reads, writes) = if decoded.lanes.is_some() { (0, 0) } else { decoded.reads_and_writes() };
        let kind = match decoded.flow {
            Flow::Conditional(_) => StepKind::Conditional,
            Flow::IndirectJump | Flow::IndirectCall => StepKind::Indirect,
            Flow::Repeat { while_equal: None } => StepKind::Repeat,
            Flow::Repeat { while_equal: Some(_) } => StepKind::RepeatWhile,
            _ => StepKind::Plain,
        };
        let host_offset = (self.code.here().0 - self.entry.0) as u16;
        let displaced = self.placement.displaced(spilled);
        self.records.steps.push(Step { len: decoded.len, reads, writes, kind, host_offset, displaced });
    }

    fn new_counter(&mut self, meaning: Meaning) -> CounterId {
        self.records.counters.push(Counter { step: self.step, meaning });
        CounterId(self.records.counters.len() as u32 - 1)
    }

    fn event_counter(&mut self, event: Event) -> CounterId {
        self.new_counter(Meaning::Event(event))
    }

    /// Overwrites r9.
    fn log(&mut self, counter: CounterId, value: Value) {
        call_log::append(self.code, self.layout, Value::Constant(counter.offset()), value);
    }

    fn log_unless(&mut self, condition: Condition, counter: CounterId) {
        let nothing = self.code.skip_if(condition);
        self.log(counter, Value::Constant(1));
        self.code.land(nothing);
    }

    /// Writes a path that branches off here into the side area, and returns its address.
    fn in_side(&mut self, write: impl FnOnce(&mut Self)) -> HostAddr {
        let (start, placement) = (self.aside.here(), self.placement);
        std::mem::swap(&mut self.code, &mut self.aside);
        write(self);
        std::mem::swap(&mut self.code, &mut self.aside);
        self.placement = placement;
        start
    }
}

fn counter_place(counter: CounterId) -> Mem {
    Mem { displacement: counter.offset(), ..Mem::default() }.in_gs()
}

fn leave(code: &mut Assembler, gates: &Gates, exit: ExitId) {
    code.set(R10, exit.0.into());
    code.jump(gates.leave);
}
