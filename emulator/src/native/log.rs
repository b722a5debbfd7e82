//! The engine's side of the log: when it is replayed, and the records that generated code leaves unfinished.
#![allow(unsafe_code)]

use super::NativeEngine;
use super::layout::{LOG_SLOTS, PLANE_SLOTS, Plane};
use super::records::{Exit, ExitId, ExitKind, FragmentId, FragmentKind, ProbeKind};
use super::replay::{CURSOR_BIAS, Ledger, Marker, Summary, cut_note, flips_for, solo_slots};
use crate::x86::Decoded;
use crate::{GuestAddr, X86Registers};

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
    fn make_room_in_log(&mut self) {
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
            self.cache.arena.context().entry = signal.instruction;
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

    /// Counts a run of `fragment` that ended before `step`, and replays the log.
    pub(super) fn count_unfinished_run(&mut self, fragment: FragmentId, step: u8) {
        let stack_pointer = self.cache.arena.context().registers.general[X86Registers::RSP];
        if self.cache.mode().logs() {
            self.make_room_in_log();
        }
        if step > 0 {
            let (exit, slots) = self.cut(fragment, step);
            if self.cache.mode().logs() {
                let log = self.cache.arena.log();
                (log[0], log[Plane::StackPointer as usize * PLANE_SLOTS]) =
                    (Marker::new(exit, slots).0, stack_pointer);
            }
            self.count_run(exit);
            self.replay_log();
        } else if let Some(tracker) = &mut self.cache.calls {
            let note = cut_note(&self.cache.records, fragment, 0);
            let is_collected = note.enter(tracker);
            note.leave(tracker, is_collected, stack_pointer);
        }
    }

    /// The exit for runs that end after `steps`, and the slots of their records.
    fn cut(&mut self, fragment: FragmentId, steps: u8) -> (ExitId, u8) {
        let (mode, records) = (self.cache.mode(), &mut self.cache.records);
        let probes =
            records.probes[records.probe_numbers(fragment)].iter().filter(|probe| probe.step < steps);
        let conditionals = probes.clone().filter(|probe| probe.kind == ProbeKind::Conditional).count() as u8;
        let slots = (probes.count() - usize::from(conditionals)).max(1) as u8;
        let next = ExitId::new(records.exits.len());
        let exit = *records.cuts.entry((fragment, steps)).or_insert(next);
        if exit == next {
            let (model, target) = (records.first_counted_exit(fragment), GuestAddr(fragment.index() as u64));
            records.exits.push(Exit {
                target,
                steps,
                kind: ExitKind::Cut,
                next_incoming: None,
                ..records.exit(model)
            });
            if mode.simulates() {
                let summary = records.summaries[model.index()];
                records.summaries.push(Summary {
                    conditionals,
                    flips: flips_for(conditionals, false),
                    ..summary
                });
            }
            if mode.tracks_calls {
                let note = cut_note(records, fragment, steps);
                records.notes.resize(records.exits.len(), note);
            }
        }
        (exit, slots)
    }

    /// If `fragment` is a `rep` that the host was running in one go, counts the elements that it finished.
    pub(super) fn count_finished_elements(&mut self, fragment: FragmentId) -> u64 {
        let records = &self.cache.records;
        let exit = records.first_counted_exit(fragment);
        if records.fragment(fragment).kind != FragmentKind::Solo
            || records.exit(exit).kind != ExitKind::Amount
        {
            return 0;
        }
        let Decoded { lanes: None, accesses: [Some(first_access), _], .. } = *records.solo(fragment) else {
            return 0;
        };
        let context = self.cache.arena.context();
        let finished = context.amount - context.registers.general[X86Registers::RCX];
        let final_address = first_access.evaluate(&context.registers);
        if self.cache.mode().logs() {
            self.make_room_in_log();
            let log = self.cache.arena.log();
            log[0] = Marker::unfinished_solo(exit).0;
            log[usize::from(solo_slots::AMOUNT)] = finished;
            log[usize::from(solo_slots::FINAL_ADDRESS)] = final_address.0;
            self.set_logged(solo_slots::COUNT.into());
        } else {
            *self.threads.counters().run(exit) += finished;
        }
        finished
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
