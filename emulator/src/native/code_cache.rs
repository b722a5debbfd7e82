//! Finds or makes the fragment for an address, and links the exit that led there.

use super::arena::Arena;
use super::assembler::HostAddr;
use super::busy_pages::BusyPages;
use super::code_pages::CodePages;
use super::layout::{LOOKUP_ENTRIES, LOOKUP_ROTATION};
use super::links::{divert, link};
use super::mode::Mode;
use super::records::{ExitId, FragmentId, MOST_EXITS, MOST_PROBES, Records, Segment, Validity};
use super::replay::{self, Simulator};
use super::translate::{Door, MOST_IN_FRAGMENT, Route, Selector, Target, Translator};
use crate::calls::CallTracker;
use crate::{EngineError, GUEST_END, GuestAddr, Memory, Stop, Turn};

/// Starting over is worth it once this many steps are stale, and more than are not.
const MOST_STALE_STEPS: usize = 200_000;

/// How control came to leave generated code for an address, and so what can be linked to its fragment.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    Dispatched,
    Exit(ExitId),
    Indirect,
    /// The instruction is about to write to a page of code, which no path may have protected again.
    BeforeWrite,
}

pub struct CodeCache {
    pub arena: Arena,
    pub records: Records,
    pub selector: Selector,
    pub simulator: Simulator,
    pub pages: CodePages,
    pub busy_pages: BusyPages,
    pub calls: Option<CallTracker>,
    /// The steps of the fragments that are not valid.
    pub stale_steps: usize,
    /// The steps of the traces that check themselves and are newer than the last sweep.
    pub unswept_steps: usize,
    pub chains: bool,
    translator: Translator,
}

fn lookup_index(address: GuestAddr) -> usize {
    (address.0 >> LOOKUP_ROTATION) as usize % LOOKUP_ENTRIES
}

impl CodeCache {
    pub fn new(arena: Arena, mode: Mode, chains: bool) -> Self {
        Self {
            translator: Translator::new(&arena.layout, mode),
            arena,
            records: Records::default(),
            selector: Selector::default(),
            simulator: Simulator::new(mode.simulations.caches),
            pages: CodePages::default(),
            busy_pages: BusyPages::default(),
            calls: None,
            stale_steps: 0,
            unswept_steps: 0,
            chains,
        }
    }

    pub fn mode(&self) -> Mode {
        self.translator.mode
    }

    pub fn is_full(&self) -> bool {
        !self.translator.has_room(&self.arena.layout)
            || self.records.exits.len() + MOST_IN_FRAGMENT > MOST_EXITS
            || self.records.probes.len() + MOST_IN_FRAGMENT > MOST_PROBES
            || self.simulator.is_out_of_codes()
            || self.stale_steps > MOST_STALE_STEPS.max(self.records.steps.len() / 2)
    }

    /// Forgets every fragment. Their counters must have been drained.
    pub fn clear(&mut self, mode: Mode) {
        self.translator = Translator::new(&self.arena.layout, mode);
        self.arena.reset_tables();
        self.simulator.renew_codes();
        (self.records, self.pages, self.stale_steps, self.unswept_steps) = Default::default();
    }

    /// Large programs are short of TLB entries, and only a long run repays the copying.
    pub fn use_huge_pages(&mut self) {
        for code in self.translator.written() {
            self.arena.use_huge_pages(code);
        }
        self.records.summaries.use_huge_pages();
        self.records.probe_codes.use_huge_pages();
    }

    /// The host code for `address`, or the reason why the guest cannot run there. The cache is not full.
    pub fn entry(
        &mut self,
        address: GuestAddr,
        arrival: Arrival,
        memory: &mut Memory,
        turn: &Turn,
    ) -> Result<Result<HostAddr, Stop>, EngineError> {
        let trace = match self.pages.trace_at(address) {
            Some(trace) if self.revalidate_trace(trace, memory)? => trace,
            _ => match self.translate(address, memory, turn.clock) {
                Ok(trace) => {
                    self.watch(trace, memory)?;
                    trace
                }
                Err(stop) => return Ok(Err(stop)),
            },
        };
        let known_path = self.records.fragment(trace).path;
        let path = match known_path {
            Some(path)
                if !matches!(arrival, Arrival::BeforeWrite) && self.revalidate_path(path, memory)? =>
            {
                Some(path)
            }
            _ => None,
        };
        let from = match arrival {
            Arrival::Exit(exit) if self.chains => Some(exit),
            Arrival::Indirect if self.chains => Some(self.add_door(trace)),
            _ => None,
        };
        if let Some(from) = from {
            link(&mut self.arena, &mut self.records, from, path.unwrap_or(trace));
        }
        // The last instructions of a slice run in traces, which poll the budget wherever the slice may end.
        let affordable = path.filter(|&path| turn.budget > self.records.fragment(path).step_count.into());
        Ok(Ok(self.arena.layout.address_at(self.records.fragment(affordable.unwrap_or(trace)).entry)))
    }

    fn first_door(&mut self, address: GuestAddr) -> HostAddr {
        HostAddr(self.arena.lookup_table()[lookup_index(address)])
    }

    fn put_first(&mut self, door: Door, address: GuestAddr) -> ExitId {
        self.arena.lookup_table()[lookup_index(address)] = door.address.0;
        door.exit
    }

    fn add_door(&mut self, trace: FragmentId) -> ExitId {
        let address = self.records.fragment(trace).start;
        let next = self.first_door(address);
        self.records.fragment_mut(trace).has_door = true;
        let target =
            Target { arena: &mut self.arena, records: &mut self.records, codes: self.simulator.codes() };
        let door = self.translator.door(target, &self.selector.shapes, address, next);
        self.put_first(door, address)
    }

    fn translate(&mut self, address: GuestAddr, memory: &Memory, now: u64) -> Result<FragmentId, Stop> {
        let limit = self
            .calls
            .as_mut()
            .and_then(|tracker| Some(tracker.function_end(&memory.region_at(address)?.1.mapping, address)));
        let is_busy = |page| self.busy_pages.contains(page);
        let selection = self.selector.select(memory, address, limit.unwrap_or(GUEST_END), is_busy)?;
        self.unswept_steps += if selection.checks_itself { selection.ops.len() } else { 0 };
        self.arena.context().uses_x87 |= u64::from(selection.uses_x87);
        let target =
            Target { arena: &mut self.arena, records: &mut self.records, codes: self.simulator.codes() };
        let trace = self.translator.trace(target, &selection, now);
        if let Some(tracker) = &mut self.calls {
            replay::take_notes(tracker, &mut self.records, trace, &selection);
        }
        self.pages.insert(address, trace);
        self.link_known_exits(trace);
        Ok(trace)
    }

    /// Translates valid traces as one path, which takes the place of the first. The cache is not full.
    pub fn add_path(&mut self, segments: &[Segment], ends_taken: bool, memory: &Memory) {
        let head = self.records.fragment(segments[0].trace);
        let (start, has_door) = (head.start, head.has_door);
        let next_door = has_door.then(|| self.first_door(start));
        let starts =
            segments.iter().map(|segment| (self.records.fragment(segment.trace).start, segment.steps));
        let Some((ops, shapes)) = self.selector.reselect(memory, starts) else { return };
        let target =
            Target { arena: &mut self.arena, records: &mut self.records, codes: self.simulator.codes() };
        let (path, door) =
            self.translator.path(target, &Route { segments, ops, shapes, ends_taken, next_door });
        for segment in segments {
            let paths = &mut self.pages.page(self.records.fragment(segment.trace).start).paths;
            if paths.last() != Some(&path) {
                paths.push(path);
            }
        }
        if let Some(door) = door {
            self.put_first(door, start);
        }
        self.records.fragment_mut(segments[0].trace).path = Some(path);
        divert(&mut self.arena, &mut self.records, segments[0].trace, Some(path));
        self.link_known_exits(path);
    }

    /// Linking now is far cheaper than leaving generated code to do it later.
    fn link_known_exits(&mut self, fragment: FragmentId) {
        for id in self.records.exit_numbers(fragment).map(ExitId::new).filter(|_| self.chains) {
            let exit = self.records.exit(id);
            if !exit.kind.is_linkable() {
                continue;
            }
            let Some(trace) = self.pages.trace_at(exit.target) else { continue };
            let best = self.records.fragment(trace).path.unwrap_or(trace);
            if self.records.fragment(best).validity == Validity::Valid {
                link(&mut self.arena, &mut self.records, id, best);
            }
        }
    }
}
