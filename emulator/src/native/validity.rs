//! Keeps fragments true to guest code that changes.

use super::code_cache::CodeCache;
use super::links::divert;
use super::records::{FragmentId, FragmentKind, Validity};
use crate::{CodeChange, EngineError, GuestAddr, Memory, PAGE_SIZE};

/// A sweep is due after this many new steps that check themselves, or a quarter of all steps if that is more.
const MOST_UNSWEPT_STEPS: usize = 50_000;

impl CodeCache {
    /// The first and the last page that a trace was made from.
    fn pages_of(&self, trace: FragmentId) -> [GuestAddr; 2] {
        let range = self.records.fragment(trace).range();
        [range.start.page_start(), (range.end - 1).page_start()]
    }

    /// Makes sure that a write to a trace's bytes will be noticed.
    pub(super) fn watch(&mut self, trace: FragmentId, memory: &mut Memory) -> Result<(), EngineError> {
        let [first, last] = self.pages_of(trace);
        let pages = [first].into_iter().chain((last != first).then_some(last));
        for page in pages.filter(|_| !self.records.fragment(trace).checks_itself) {
            if !std::mem::replace(&mut self.pages.page(page).is_watched, true) {
                memory.watch(page)?;
            }
        }
        Ok(())
    }

    fn set_validity(&mut self, id: FragmentId, validity: Validity) {
        let fragment = self.records.fragment_mut(id);
        let (before, steps) =
            (std::mem::replace(&mut fragment.validity, validity), usize::from(fragment.step_count));
        match (before, validity) {
            (Validity::Valid, _) => {
                self.stale_steps += steps;
                divert(&mut self.arena, &mut self.records, id, None);
            }
            (_, Validity::Valid) => self.stale_steps -= steps,
            _ => {}
        }
    }

    pub(super) fn kill(&mut self, id: FragmentId) {
        self.set_validity(id, Validity::Dead);
        let fragment = self.records.fragment(id);
        if fragment.kind == FragmentKind::Path {
            let head = self.records.segments[fragment.first_part as usize].trace;
            self.records.fragment_mut(head).path = None;
        } else {
            self.pages.remove(fragment.start);
        }
    }

    /// Whether the trace may run. If it may not, it is dead.
    pub(super) fn revalidate_trace(
        &mut self,
        id: FragmentId,
        memory: &mut Memory,
    ) -> Result<bool, EngineError> {
        match self.records.fragment(id).validity {
            Validity::Suspect if self.is_unchanged(id, memory) => {
                self.set_validity(id, Validity::Valid);
                self.watch(id, memory)?;
            }
            Validity::Suspect => self.kill(id),
            Validity::Valid | Validity::Dead => {}
        }
        Ok(self.records.fragment(id).validity == Validity::Valid)
    }

    /// The same for a path that is not dead.
    pub(super) fn revalidate_path(
        &mut self,
        id: FragmentId,
        memory: &mut Memory,
    ) -> Result<bool, EngineError> {
        if self.records.fragment(id).validity == Validity::Suspect {
            for segment in self.records.segments_of(id).collect::<Vec<_>>() {
                if !self.revalidate_trace(segment.trace, memory)? {
                    self.kill(id);
                    return Ok(false);
                }
            }
            self.set_validity(id, Validity::Valid);
        }
        Ok(true)
    }

    fn is_unchanged(&self, id: FragmentId, memory: &Memory) -> bool {
        let trace = self.records.fragment(id);
        let Some((bytes, region, _)) = memory.code_at(trace.start, trace.len.into()) else { return false };
        region.mapping.id == self.records.mapping_of(trace).id
            && self.records.bytes_of(trace) == Some(bytes)
            && (trace.checks_itself
                || !self.pages_of(id).into_iter().any(|page| self.busy_pages.contains(page)))
    }

    /// A trace that checks itself finds out that it is stale only if it runs again, which most never do.
    pub(super) fn sweep_if_due(&mut self, memory: &Memory) {
        if self.unswept_steps <= MOST_UNSWEPT_STEPS.max(self.records.steps.len() / 4) {
            return;
        }
        self.unswept_steps = 0;
        for id in (0..self.records.fragments.len()).map(FragmentId::new) {
            let trace = self.records.fragment(id);
            if trace.checks_itself && trace.validity == Validity::Valid && !self.is_unchanged(id, memory) {
                self.kill(id);
            }
        }
    }

    pub(super) fn apply(&mut self, change: &CodeChange) {
        let (CodeChange::Suspect(range) | CodeChange::Replaced(range)) = change;
        let is_replaced = matches!(change, CodeChange::Replaced(_));
        // A trace may reach into the range from the page before.
        for page in self.pages.overlapping(&(GuestAddr(range.start.0.saturating_sub(PAGE_SIZE))..range.end)) {
            self.pages.page(page).is_watched &= page + PAGE_SIZE <= range.start;
            let overlaps = |&trace: &FragmentId| {
                let traced = self.records.fragment(trace).range();
                traced.start < range.end && range.start < traced.end
            };
            let changed: Vec<_> = self.pages.page(page).traces().filter(overlaps).collect();
            for &trace in &changed {
                if is_replaced { self.kill(trace) } else { self.set_validity(trace, Validity::Suspect) }
            }
            if !changed.is_empty() {
                self.doubt_paths(page);
            }
        }
        if is_replaced {
            self.busy_pages.forget(range);
        }
    }

    /// Unlinks the paths through `page` that have a trace which is no longer valid.
    fn doubt_paths(&mut self, page: GuestAddr) {
        let mut paths = std::mem::take(&mut self.pages.page(page).paths);
        paths.retain(|&path| self.records.fragment(path).validity != Validity::Dead);
        for &path in &paths {
            let validity = |trace| self.records.fragment(trace).validity;
            if self.records.segments_of(path).any(|segment| validity(segment.trace) != Validity::Valid) {
                self.set_validity(path, Validity::Suspect);
            }
        }
        self.pages.page(page).paths = paths;
    }
}
