//! The engine's side of the log: its cursor, and when it is replayed.
#![allow(unsafe_code)]

use super::NativeEngine;
use super::layout::LOG_SLOTS;
use super::records::ExitId;
use super::replay::{CURSOR_BIAS, Ledger, Marker};
use crate::x86::Decoded;

/// Replaying fewer slots than this is not worth its fixed cost.
const SHORTEST_BATCH: usize = 512;

impl NativeEngine {
    /// How many slots hold whole records.
    fn logged(&mut self) -> usize {
        let (start, logs) = (self.cache.arena.layout.log.0 + CURSOR_BIAS, self.cache.mode().logs());
        if logs { (*self.cache.arena.context().r11() - start) as usize / 8 } else { 0 }
    }

    pub(super) fn set_logged(&mut self, slots: usize) {
        *self.cache.arena.context().r11() = self.cache.arena.layout.log.plus(slots * 8).0 + CURSOR_BIAS;
    }

    pub(super) fn replay_log_if_long(&mut self) {
        if self.logged() >= SHORTEST_BATCH {
            self.replay_log();
        }
    }

    pub(super) fn replay_log(&mut self) {
        let (logged, mode, cache) = (self.logged(), self.cache.mode(), &mut self.cache);
        if logged > 0 {
            let (counters, tracker) = (self.threads.counters(), cache.calls.as_mut());
            let mut ledger = Ledger { records: &cache.records, counters, tracker };
            // SAFETY: the engine starts only on a host that has the vector instructions which this uses.
            unsafe { cache.simulator.replay(cache.arena.log(), logged, &mode, &mut ledger) };
            self.set_logged(0);
        }
    }

    /// Replays the whole records, and moves what there is of the next one to the front.
    pub(super) fn make_room_in_log(&mut self) {
        let logged = self.logged().min(LOG_SLOTS);
        self.replay_log();
        self.cache.arena.log().copy_within(logged..LOG_SLOTS.min(logged + usize::from(u8::MAX)), 0);
    }

    /// If generated code has stopped because the log is full, makes room and gets it ready to go on.
    pub(super) fn emptied_full_log(&mut self) -> bool {
        let (signal, guard) = (self.cache.arena.context().signal, &self.cache.arena.layout.guard);
        let is_full =
            signal.number == libc::SIGSEGV && (guard.start.0..guard.end.0).contains(&signal.address);
        if is_full {
            self.make_room_in_log();
            // The fragment may yet load the cursor from the copy that it has parked.
            let context = self.cache.arena.context();
            (context.entry, context.parked) = (signal.instruction, *context.r11());
        }
        is_full
    }

    /// Counts a run whose record, if there is a log, lacks only the cursor's advance.
    pub(super) fn count_run(&mut self, exit: ExitId) {
        if self.cache.mode().logs() {
            let logged = self.logged();
            let slots = Marker(self.cache.arena.log()[logged]).slots();
            self.set_logged(logged + slots);
        } else {
            *self.threads.counters().run(exit) += 1;
        }
    }

    /// After the run up to the instruction has been counted.
    pub(super) fn touch_before_fault(&mut self, decoded: &Decoded) {
        if self.cache.mode().simulations.caches.is_some() {
            let registers = self.cache.arena.context().registers.clone();
            // SAFETY: as for a replay.
            unsafe { self.cache.simulator.touch_before_fault(decoded, &registers, self.cache.arena.log()) };
        }
    }
}
