//! The inline parts of the cache and branch simulations, and the accesses of masked lanes.
//!
//! An access to the line that its set saw last changes nothing, so only the others call the simulator.

use cachesim::{CONDITIONAL_HISTORY_BITS, Event, INDIRECT_ENTRIES};
use iced_x86::Register;

use super::copy::host_register;
use super::{Emitter, counter_place};
use crate::native::assembler::*;
use crate::native::call_log::Value;
use crate::native::context::field;
use crate::native::layout::{PREDICTOR_ROW_BYTES, SimulatedCaches};
use crate::native::records::CounterId;
use crate::x86::{Address, DataAccess, Decoded, Lanes};

const MMX_SIGNS_OF_BYTES: &[u8] = &[0x0f, 0xd7];

impl Emitter<'_> {
    fn caches(&self) -> Option<SimulatedCaches> {
        self.simulations.caches.and(self.layout.caches)
    }

    fn miss_counters(&mut self, events: [Event; 2]) -> CounterId {
        events.map(|event| self.event_counter(event))[0]
    }

    /// Emits a call of a cache routine into the cold area, whose caller has put the address in r9.
    fn call_simulator(&mut self, routine: HostAddr, size: u32, misses: CounterId) {
        let budget = self.budget();
        self.cold.store(field!(self.layout, guest_stack), RSP);
        self.cold.lea(RSP, field!(self.layout, simulator_stack).plus(16 * 8));
        self.cold.push(budget);
        self.cold.push_value(size as i32 - 1);
        self.cold.set(R10, misses.offset() as u64);
        self.cold.call(routine);
        self.cold.load(RSP, field!(self.layout, guest_stack));
        self.cold.jump(self.code.here());
    }

    pub(super) fn simulate_fetch(&mut self, decoded: &Decoded) {
        let Some(caches) = self.caches() else { return };
        let line_mask = !u64::from(caches.i1.geometry.line() - 1);
        let (first, last) = (decoded.address().0 & line_mask, (decoded.end().0 - 1) & line_mask);
        let known = self.fetched_line.replace(last);
        if known == Some(last) {
            return;
        }
        self.free_flags();
        self.free_scratch();
        let slow = self.cold.here();
        for line in [first].into_iter().filter(|&first| first != last && known != Some(first)).chain([last]) {
            if let Ok(small) = i32::try_from(line) {
                self.code.alu_value(Alu::Cmp, Width::Qword, caches.i1.row_of(line), small);
            } else {
                self.code.set(R9, line);
                self.code.alu(Alu::Cmp, R9, caches.i1.row_of(line));
            }
            self.code.jump_if(Condition::NOT_EQUAL, slow);
        }
        self.cold.set(R9, decoded.address().0);
        let misses = self.miss_counters([Event::I1mr, Event::ILmr]);
        self.call_simulator(self.gates.simulate_fetch, decoded.len.into(), misses);
    }

    pub(super) fn simulate_accesses(&mut self, decoded: &Decoded) {
        let Some(caches) = self.caches().filter(|_| decoded.lanes.is_none()) else { return };
        for access in decoded.accesses.iter().flatten() {
            self.address_into_r9(access);
            let misses = self.data_miss_counters(access);
            self.simulate_r9(caches, access.size, misses);
        }
    }

    fn data_miss_counters(&mut self, access: &DataAccess) -> CounterId {
        self.miss_counters(if access.is_write {
            [Event::D1mw, Event::DLmw]
        } else {
            [Event::D1mr, Event::DLmr]
        })
    }

    /// Frees the flags and both scratch registers, and computes where `access` begins.
    pub(super) fn address_into_r9(&mut self, access: &DataAccess) {
        let address = &access.address;
        self.free_flags();
        let bit = |register: Register| host_register(register).map_or(0, Reg::bit);
        self.load_registers(bit(address.base) | bit(address.index), 0);
        self.free_scratch();
        if address.index == Register::AL {
            self.code.load_byte(R9, RAX);
            self.code.lea(R9, Mem { narrow: address.narrow, ..RBX.plus(R9) });
        } else {
            self.offset_into(R9, address);
        }
        if let Some(bit_offset) = host_register(access.bit_offset) {
            let width = match access.bit_offset.size() {
                2 => Width::Word,
                4 => Width::Dword,
                _ => Width::Qword,
            };
            self.load_registers(bit_offset.bit() & R11.bit(), 0);
            let is_scratch = matches!(bit_offset, R9 | R10);
            let source: Operand =
                if is_scratch { self.layout.home(bit_offset).into() } else { bit_offset.into() };
            self.code.load_signed(width, R10, source);
            self.code.shift(Shift::RightSigned, R10, 3);
            self.code.alu(Alu::Add, R9, R10);
        }
        match address.segment {
            Register::FS => self.code.alu(Alu::Add, R9, field!(self.layout, registers.fs_base)),
            Register::GS => self.code.alu(Alu::Add, R9, field!(self.layout, registers.gs_base)),
            _ => {}
        }
    }

    /// One subtraction and comparison find both another line and a straddled one.
    fn simulate_r9(&mut self, caches: SimulatedCaches, size: u32, misses: CounterId) {
        let (d1, size) = (caches.d1, size.min(caches.smallest_line));
        let line = d1.geometry.line();
        self.code.load_sized(Width::Dword, R10, R9);
        self.code.alu_value(Alu::And, Width::Dword, R10, ((d1.geometry.sets() - 1) * line) as i32);
        if d1.stride != line {
            self.code.shift(Shift::Left, R10, (d1.stride / line).ilog2());
        }
        self.code.alu(Alu::Add, R10, field!(self.layout, d1_rows));
        self.code.alu(Alu::Sub, R9, R10.at(0));
        self.code.alu_value(Alu::Cmp, Width::Qword, R9, (line - size) as i32);
        self.code.jump_if(Condition::ABOVE, self.cold.here());
        self.cold.alu(Alu::Add, R9, R10.at(0));
        self.call_simulator(self.gates.simulate_data, size, misses);
    }

    /// Before a gather or masked move: keeps its mask, which a gather destroys, and simulates its lanes.
    pub(super) fn note_active_lanes(&mut self, decoded: &Decoded) {
        let (Some(lanes), Some(access)) = (decoded.lanes, decoded.accesses[0]) else { return };
        self.free_flags();
        self.free_scratch();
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
        self.code.alu_value(Alu::And, Width::Dword, R9, (1 << lanes.count) - 1);
        self.code.store(field!(self.layout, amount), R9);
        if let Some(caches) = self.caches() {
            self.simulate_lanes(caches, lanes, &access);
        }
    }

    fn simulate_lanes(&mut self, caches: SimulatedCaches, lanes: Lanes, access: &DataAccess) {
        let (mut base, indices) = (*access, field!(self.layout, gather_indices));
        if lanes.index_size.is_some() {
            let vector = access.address.index;
            self.code.vex(Vex::STORE, vector.is_ymm(), [vector.number() as u8, 0], indices, &[]);
            base.address = Address { index: Register::None, ..access.address };
        }
        let misses = self.data_miss_counters(access);
        for lane in 0..lanes.count {
            self.address_into_r9(&base);
            self.code.test_value(field!(self.layout, amount), 1 << lane);
            let inactive = self.code.skip_if(Condition::EQUAL);
            if let Some(index_size) = lanes.index_size {
                let width = if index_size == 4 { Width::Dword } else { Width::Qword };
                self.code.load_signed(width, R10, indices.plus((lane * index_size) as usize));
                self.code.lea(R9, Mem { index: Some((R10, access.address.scale)), ..R9.at(0) });
            } else {
                self.code.lea(R9, R9.at((lane * access.size) as i32));
            }
            self.simulate_r9(caches, access.size, misses);
            self.code.land(inactive);
        }
    }

    /// After a gather or masked move, so that one that faults counts nothing.
    pub(super) fn count_active_lanes(&mut self, decoded: &Decoded) {
        let (Some(_), Some(access)) = (decoded.lanes, decoded.accesses[0]) else { return };
        self.free_scratch();
        self.code.count_ones(R10, field!(self.layout, amount));
        let accesses = self.event_counter(if access.is_write { Event::Dw } else { Event::Dr });
        if self.logs_counters {
            self.log(accesses, Value::In(R10));
        } else {
            self.code.alu_into(Alu::Add, counter_place(accesses), R10);
        }
    }

    /// On the path where the outcome is known. It has no branch of its own, which the host would mispredict
    /// whenever the simulated predictor does.
    pub(super) fn predict_conditional(&mut self, decoded: &Decoded, taken: bool) {
        if !self.simulations.branches {
            return;
        }
        self.free_flags();
        self.free_scratch();
        // The history is kept doubled in a byte, which drops its oldest bit by overflowing.
        let history = field!(self.layout, branch_history);
        let row = decoded.address().0 as usize % (1 << CONDITIONAL_HISTORY_BITS);
        let misses = self.event_counter(Event::Bcm);
        self.code.load_byte(R9, history);
        self.code.lea(R10, self.layout.conditional_predictor.plus(row * PREDICTOR_ROW_BYTES));
        self.code.alu(Alu::Add, R10, R9);
        self.code.lea(R9, Mem { displacement: if taken { 2 } else { 0 }, ..R9.plus(R9) });
        self.code.store_sized(Width::Byte, history, R9);
        self.code.load_byte(R9, R10.at(0));
        self.code.alu_value(Alu::Cmp, Width::Dword, R9, 2);
        if self.logs_counters {
            self.log_unless(if taken { Condition::BELOW.inverted() } else { Condition::BELOW }, misses);
            self.code.load_byte(R9, R10.at(0));
        } else if taken {
            self.code.alu_value(Alu::Adc, Width::Qword, counter_place(misses), 0);
        } else {
            self.code.alu_value(Alu::Sbb, Width::Qword, counter_place(misses), -1);
        }
        if taken {
            self.code.alu_value(Alu::Cmp, Width::Dword, R9, 3);
            self.code.alu_value(Alu::Adc, Width::Dword, R9, 0);
        } else {
            self.code.alu_value(Alu::Cmp, Width::Dword, R9, 1);
            self.code.alu_value(Alu::Adc, Width::Dword, R9, -1);
        }
        self.code.store_sized(Width::Byte, R10.at(0), R9);
    }

    /// With the target in r10.
    pub(super) fn predict_indirect(&mut self, decoded: &Decoded) {
        if !self.simulations.branches {
            return;
        }
        let entry = self.layout.indirect_predictor.plus(decoded.address().0 as usize % INDIRECT_ENTRIES * 8);
        let misses = self.event_counter(Event::Bim);
        self.code.set(R9, 0);
        self.code.alu(Alu::Cmp, R10, entry);
        if self.logs_counters {
            self.log_unless(Condition::EQUAL, misses);
        } else {
            self.code.set_if(Condition::NOT_EQUAL, R9);
            self.code.alu_into(Alu::Add, counter_place(misses), R9);
        }
        self.code.store(entry, R10);
    }
}
