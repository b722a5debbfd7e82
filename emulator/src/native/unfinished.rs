//! Counts the runs that a fault ends half-way.

use super::NativeEngine;
use super::layout::{PLANE_SLOTS, Plane};
use super::records::{Exit, ExitId, ExitKind, FragmentId, FragmentKind, ProbeKind};
use super::replay::{Marker, Summary, cut_note, flips_for, solo_slots};
use crate::x86::Decoded;
use crate::{GuestAddr, X86Registers};

impl NativeEngine {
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
}
