//! Writes what the simulations and the shadow stacks need into the log. See [`replay`](crate::native::replay).

use iced_x86::Register;

use super::copy::{host_register, operand, registers_of};
use super::emitter::Emitter;
use super::ops::{Op, Shape};
use crate::GuestAddr;
use crate::native::assembler::*;
use crate::native::layout::{PLANE_SLOTS, Plane};
use crate::native::records::{ExitId, Probe, ProbeKind};
use crate::native::replay::{CODE_PADDING, CURSOR_BIAS, Fetch, Marker, Summary, branch_code, flips_for};
use crate::x86::DataAccess;

/// The record that a run of the fragment writes, as far as the current step.
#[derive(Default)]
pub(super) struct Record {
    summary: Summary,
    /// The first of the fragment's exits.
    first_exit: usize,
    slots: u8,
    last_is_flipped: bool,
    /// Each branch's probe and code, which go after those of the slots.
    branches: Vec<(Probe, u8)>,
    /// The lines that have been fetched, latest last.
    lines: Vec<u64>,
}

impl Record {
    pub fn summary(&self) -> Summary {
        Summary { flips: flips_for(self.summary.conditionals, self.last_is_flipped), ..self.summary }
    }
}

pub(super) fn slot(index: u8) -> Mem {
    R11.at(i32::from(index) * 8 - CURSOR_BIAS as i32)
}

pub(super) fn beside_marker(plane: Plane) -> Mem {
    R11.at((plane as usize * PLANE_SLOTS * 8) as i32 - CURSOR_BIAS as i32)
}

impl Emitter<'_> {
    pub(super) fn begin_record(&mut self) {
        let (record, probes) = (&mut self.tools.record, self.records.probes.len());
        record.summary = Summary { first_probe: probes as u32, ..Summary::default() };
        (record.first_exit, record.slots) = (self.records.exits.len(), 0);
        record.lines.clear();
        self.records.probe_codes.resize(probes, 0);
    }

    pub(super) fn end_record(&mut self) {
        if !self.mode.simulates() {
            return;
        }
        let (records, record) = (&mut *self.records, &mut self.tools.record);
        let (first_fetch, first_branch) = (record.summary.first_fetch, records.probes.len() as u32);
        for summary in &mut records.summaries[record.first_exit..] {
            (summary.first_fetch, summary.first_branch) = (first_fetch, first_branch);
        }
        for (probe, code) in record.branches.drain(..) {
            records.probes.push(probe);
            records.probe_codes.push(code);
        }
        records.probe_codes.extend_from_slice(&[0; CODE_PADDING]);
    }

    pub(super) fn add_probe(&mut self, kind: ProbeKind, code: u8) {
        self.records.probes.push(Probe { step: self.step, kind });
        self.records.probe_codes.push(code);
    }

    fn next_slot(&mut self) -> Mem {
        self.tools.record.slots += 1;
        slot(self.tools.record.slots - 1)
    }

    /// A line that is the latest of its set to be fetched is sure to hit, and changes nothing.
    #[inline]
    pub(super) fn log_fetch(&mut self, address: GuestAddr, len: u8) {
        let Some(i1) = self.mode.simulations.caches.map(|caches| caches.i1) else { return };
        let (last_byte, line_bits) = (address + u64::from(len - 1), i1.line().trailing_zeros());
        let latest = self.tools.record.lines.last().copied();
        if latest == Some(address.0 >> line_bits) && latest == Some(last_byte.0 >> line_bits) {
            return;
        }
        let mut code =
            if address.0 >> line_bits == last_byte.0 >> line_bits { Fetch::Within } else { Fetch::RunsOn };
        for byte in [address, last_byte] {
            let (line, lines) = (byte.0 >> line_bits, &mut self.tools.record.lines);
            let in_set = lines.iter().rev().find(|&&other| (other ^ line) & u64::from(i1.sets() - 1) == 0);
            if in_set == Some(&line) {
                code = Fetch::RunsIn;
                continue;
            }
            lines.push(line);
            self.add_probe(ProbeKind::Fetch, std::mem::replace(&mut code, Fetch::RunsInAgain) as u8);
            let (value, slot) = (self.codes.as_mut().map_or(0, |codes| codes.fetch(byte)), self.next_slot());
            // The first slot is the marker's.
            if self.tools.record.slots == 1 {
                self.tools.record.summary.first_fetch = value;
            } else {
                self.reclaim_r11();
                self.code.store_value(Width::Qword, slot, value);
            }
        }
    }

    fn add_data_slot(&mut self, access: &DataAccess) -> Mem {
        let code = self.codes.as_mut().map_or(0, |codes| codes.data(access.size));
        self.add_probe(if access.is_write { ProbeKind::Write } else { ProbeKind::Read }, code);
        self.next_slot()
    }

    /// Before the step, but for a push.
    #[inline]
    pub(super) fn log_accesses(&mut self, op: &Op, shape: &Shape) {
        for index in (0..2).filter(|_| shape.has_accesses) {
            let Some(access) = self.shapes.access(op, index) else { return };
            if !(shape.pushes && access.is_write) {
                let slot = self.add_data_slot(&access);
                self.log_address(&access, slot, shape.registers_read);
            }
        }
    }

    /// After the step, when the stack pointer is the address.
    #[inline]
    pub(super) fn log_push(&mut self, op: &Op, shape: &Shape) {
        if shape.pushes && self.mode.simulations.caches.is_some() {
            let written = self.shapes.access(op, 1).or(self.shapes.access(op, 0)).expect("a push writes");
            let slot = self.add_data_slot(&written);
            self.reclaim_r11();
            self.code.store(slot, RSP);
        }
    }

    /// `wanted` are the registers that the step is about to read.
    pub(super) fn log_address(&mut self, access: &DataAccess, slot: Mem, wanted: u16) {
        let address = &access.address;
        let is_flat = address.segment == Register::None && !address.narrow;
        self.load_registers(registers_of(address), 0);
        match (operand(address), i32::try_from(address.displacement as i64)) {
            (Some(Mem { base: Some(base), index: None, displacement: 0, .. }), _)
                if is_flat && base != R11 =>
            {
                self.reclaim_r11();
                self.code.store(slot, base);
            }
            (None, Ok(small)) if is_flat => {
                self.reclaim_r11();
                self.code.store_value(Width::Qword, slot, small);
            }
            _ => {
                let scratch = self.take_scratch(wanted);
                self.address_into(scratch, address);
                self.reclaim_r11();
                self.code.store(slot, scratch);
            }
        }
        if let Some(bit_number) = host_register(access.bit_offset) {
            self.add_bit_offset(slot, bit_number, access.bit_offset.size());
        }
    }

    fn add_bit_offset(&mut self, slot: Mem, bit_number: Reg, size: usize) {
        let width = match size {
            2 => Width::Word,
            4 => Width::Dword,
            _ => Width::Qword,
        };
        self.load_registers(bit_number.bit(), 0);
        self.free(R10);
        self.code.load_signed(width, R10, bit_number);
        self.reclaim_r11();
        self.save_flags();
        self.code.shift_right_signed(R10, 3);
        self.code.alu_into(Alu::Add, slot, R10);
        self.restore_flags();
    }

    /// A conditional branch, with the way that it goes unless the fragment is left by a side exit.
    #[inline]
    pub(super) fn note_conditional(&mut self, address: GuestAddr, is_taken: bool) {
        if self.mode.simulations.branches {
            let probe = Probe { step: self.step, kind: ProbeKind::Conditional };
            self.tools.record.branches.push((probe, branch_code(address, is_taken)));
            self.tools.record.summary.conditionals += 1;
        }
    }

    /// Writes the side exit of the latest conditional branch, for which that may count as going the other way.
    #[inline]
    pub(super) fn on_other_way(&mut self, differs: bool, write: impl FnOnce(&mut Self)) -> HostAddr {
        self.tools.record.last_is_flipped = differs && self.mode.simulations.branches;
        let side = self.in_side(write);
        self.tools.record.last_is_flipped = false;
        side
    }

    /// Completes the record.
    pub(super) fn log_run(&mut self, exit: ExitId) {
        self.log_marker(Marker::new(exit, self.tools.record.slots.max(1)));
    }

    pub(super) fn log_marker(&mut self, marker: Marker) {
        self.code.store_value(Width::Qword, slot(0), marker.0 as i32);
        if self.mode.tracks_calls {
            self.code.store(beside_marker(Plane::StackPointer), RSP);
        }
    }

    pub(super) fn advance_cursor(&mut self) {
        self.code.lea(R11, R11.at(i32::from(self.tools.record.slots.max(1)) * 8));
    }
}
