//! Finds, links and invalidates traces.

use std::collections::BTreeMap;
use std::ops::Range;

use recording::Simulations;
use rustc_hash::FxHashMap;

use super::arena::Arena;
use super::assembler::{HostAddr, JUMP_BYTES, jump_bytes, relative};
use super::busy_pages::BusyPages;
use super::call_log;
use super::counters::MOST_COUNTERS;
use super::layout::{LOOKUP_ROTATION, TABLE_ENTRIES};
use super::records::{Exit, ExitId, Records, TraceId, Validity};
use super::translate::{Door, MOST_COUNTERS_IN_TRACE, Selector, Translator};
use crate::calls::CallTracker;
use crate::{CodeChange, EngineError, GUEST_END, GuestAddr, Memory, PAGE_SIZE, Protection, Stop};

/// How control came to leave generated code for an address, and so what can be linked to its trace.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    Dispatched,
    Exit(ExitId),
    Indirect,
}

pub struct CodeCache {
    pub arena: Arena,
    pub records: Records,
    pub selector: Selector,
    pub busy_pages: BusyPages,
    pub calls: Option<CallTracker>,
    translator: Translator,
    chains: bool,
    /// The traces that are not dead.
    by_address: FxHashMap<GuestAddr, TraceId>,
    by_page: BTreeMap<GuestAddr, Vec<TraceId>>,
    call_doors: FxHashMap<GuestAddr, HostAddr>,
}

fn pages(range: &Range<GuestAddr>) -> impl Iterator<Item = GuestAddr> + use<> {
    (range.start.page_start().0..range.end.0).step_by(PAGE_SIZE as usize).map(GuestAddr)
}

impl CodeCache {
    pub fn new(arena: Arena, simulations: Simulations, chains: bool) -> Self {
        Self {
            translator: Translator::new(&arena.layout, simulations, false),
            calls: None,
            arena,
            records: Records::default(),
            selector: Selector::default(),
            busy_pages: BusyPages::default(),
            chains,
            by_address: FxHashMap::default(),
            by_page: BTreeMap::new(),
            call_doors: FxHashMap::default(),
        }
    }

    pub fn keeps_flags_in_slot(&self) -> bool {
        self.translator.keeps_flags_in_slot()
    }

    pub fn is_full(&self) -> bool {
        !self.translator.has_room(&self.arena.layout)
            || self.records.counters.len() + MOST_COUNTERS_IN_TRACE > MOST_COUNTERS
    }

    /// Forgets every trace. Their counters must have been drained.
    pub fn clear(&mut self, simulations: Simulations) {
        self.translator = Translator::new(&self.arena.layout, simulations, self.calls.is_some());
        self.arena.reset_tables();
        self.records = Records::default();
        self.by_address.clear();
        self.by_page.clear();
        self.call_doors.clear();
    }

    /// The host code for `address`, or the reason why the guest cannot run there. The cache is not full.
    pub fn entry(
        &mut self,
        address: GuestAddr,
        arrival: Arrival,
        memory: &mut Memory,
        now: u64,
    ) -> Result<Result<HostAddr, Stop>, EngineError> {
        // A door comes first, so that a new trace follows it without a jump.
        let from = self.exit_to_link(address, arrival);
        let id = match self.valid_trace(address, memory)? {
            Some(id) => id,
            None => match self.translate(address, memory, now) {
                Ok(id) => {
                    self.watch(id, memory)?;
                    id
                }
                Err(stop) => return Ok(Err(stop)),
            },
        };
        if let Some(from) = from {
            self.link_jump(from, id);
        }
        Ok(Ok(self.records.trace(id).entry))
    }

    fn exit_to_link(&mut self, target: GuestAddr, arrival: Arrival) -> Option<ExitId> {
        match arrival {
            _ if !self.chains => None,
            Arrival::Dispatched => None,
            Arrival::Indirect => {
                let index = (target.0 >> LOOKUP_ROTATION) as usize % TABLE_ENTRIES;
                let next = HostAddr(self.arena.lookup_table()[index]);
                let (door, exit) =
                    self.translator.door(&mut self.arena, &mut self.records, Door::Indirect { next }, target);
                self.arena.lookup_table()[index] = door.0;
                Some(exit)
            }
            Arrival::Exit(exit) => {
                let Exit::Call { site, .. } = self.records.exits[exit.0 as usize] else { return Some(exit) };
                let mut new_exit = None;
                let door = *self.call_doors.entry(target).or_insert_with(|| {
                    let (door, exit) =
                        self.translator.door(&mut self.arena, &mut self.records, Door::Call, target);
                    new_exit = Some(exit);
                    door
                });
                self.link_call(site, door);
                new_exit
            }
        }
    }

    fn valid_trace(
        &mut self,
        address: GuestAddr,
        memory: &mut Memory,
    ) -> Result<Option<TraceId>, EngineError> {
        let Some(&id) = self.by_address.get(&address) else { return Ok(None) };
        if self.records.trace(id).validity == Validity::Valid {
            return Ok(Some(id));
        }
        if !self.is_unchanged(id, memory) {
            self.kill(id);
            return Ok(None);
        }
        self.records.trace_mut(id).validity = Validity::Valid;
        self.watch(id, memory)?;
        Ok(Some(id))
    }

    fn is_unchanged(&self, id: TraceId, memory: &Memory) -> bool {
        let trace = self.records.trace(id);
        let len = usize::from(trace.len);
        let Some((_, region)) = memory.region_at(trace.start) else { return false };
        region.mapping.id == trace.mapping.id
            && memory.accessible_len(trace.start, len, Protection::EXECUTE) == len
            && (trace.checks_itself || !pages(&trace.range()).any(|page| self.busy_pages.contains(page)))
            && self
                .records
                .bytes_of(trace)
                .is_some_and(|bytes| memory.readable(trace.start, len) == Ok(bytes))
    }

    fn watch(&mut self, id: TraceId, memory: &mut Memory) -> Result<(), EngineError> {
        let trace = self.records.trace(id);
        if !trace.checks_itself {
            pages(&trace.range()).try_for_each(|page| memory.watch(page))?;
        }
        Ok(())
    }

    fn translate(&mut self, address: GuestAddr, memory: &Memory, now: u64) -> Result<TraceId, Stop> {
        let limit = match (&mut self.calls, memory.region_at(address)) {
            (Some(tracker), Some((_, region))) => tracker.function_end(&region.mapping, address),
            _ => GUEST_END,
        };
        let selection =
            self.selector.select(memory, address, limit, |page| self.busy_pages.contains(page))?;
        self.arena.context().uses_x87 |=
            u64::from(selection.instructions.iter().any(|decoded| decoded.uses_x87));
        let first_exit = self.records.exits.len();
        let id = self.translator.trace(&mut self.arena, &mut self.records, &selection, now);
        if let Some(tracker) = &mut self.calls {
            call_log::take_notes(tracker, &mut self.records, id, &selection);
        }
        self.by_address.insert(address, id);
        for page in pages(&self.records.trace(id).range()) {
            self.by_page.entry(page).or_default().push(id);
        }
        if self.chains {
            (first_exit..self.records.exits.len()).for_each(|exit| self.link_if_known(ExitId(exit as u32)));
        }
        Ok(id)
    }

    /// Linking now is far cheaper than leaving generated code to do it later.
    fn link_if_known(&mut self, exit: ExitId) {
        match self.records.exits[exit.0 as usize] {
            Exit::Jump { target, .. } => {
                let known = self.by_address.get(&target).copied();
                if let Some(id) = known.filter(|&id| self.records.trace(id).validity == Validity::Valid) {
                    self.link_jump(exit, id);
                }
            }
            Exit::Call { target, site } => {
                if let Some(&door) = self.call_doors.get(&target) {
                    self.link_call(site, door);
                }
            }
            _ => {}
        }
    }

    fn link_call(&mut self, site: HostAddr, door: HostAddr) {
        self.arena.write(site.plus(1), &relative(site.plus(JUMP_BYTES), door));
    }

    fn link_jump(&mut self, exit: ExitId, to: TraceId) {
        let trace = &mut self.records.traces[to.0 as usize];
        if let Exit::Jump { site, next_incoming, .. } = &mut self.records.exits[exit.0 as usize] {
            *next_incoming = trace.incoming.replace(exit);
            self.arena.write(*site, &jump_bytes(*site, trace.entry));
        }
    }

    fn unlink(&mut self, id: TraceId, validity: Validity) {
        let trace = self.records.trace_mut(id);
        trace.validity = validity;
        let mut incoming = trace.incoming.take();
        while let Some(&Exit::Jump { site, stub, next_incoming, .. }) =
            incoming.map(|exit| &self.records.exits[exit.0 as usize])
        {
            self.arena.write(site, &jump_bytes(site, stub));
            incoming = next_incoming;
        }
    }

    pub fn kill(&mut self, id: TraceId) {
        self.unlink(id, Validity::Dead);
        let range = self.records.trace(id).range();
        self.by_address.remove(&range.start);
        for page in pages(&range) {
            let Some(traces) = self.by_page.get_mut(&page) else { continue };
            traces.retain(|&other| other != id);
            if traces.is_empty() {
                self.by_page.remove(&page);
            }
        }
    }

    pub fn apply(&mut self, change: &CodeChange) {
        let (CodeChange::Suspect(range) | CodeChange::Replaced(range)) = change;
        let on_pages = self.by_page.range(range.start.page_start()..range.end).flat_map(|(_, traces)| traces);
        let overlaps = |id: &TraceId| {
            let traced = self.records.trace(*id).range();
            traced.start < range.end && range.start < traced.end
        };
        for id in on_pages.copied().filter(overlaps).collect::<Vec<_>>() {
            match (change, self.records.trace(id).validity) {
                (_, Validity::Dead) => {}
                (CodeChange::Suspect(_), _) => self.unlink(id, Validity::Suspect),
                (CodeChange::Replaced(_), _) => self.kill(id),
            }
        }
        if matches!(change, CodeChange::Replaced(_)) {
            self.busy_pages.forget(range);
        }
    }
}
