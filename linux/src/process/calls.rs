//! The kernel's part in following calls: the functions of each mapping, patterns, and Callgrind's requests.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;

use emulator::GuestAddr;
use emulator::calls::{CallTracker, FunctionRange, FunctionSource};
use recording::{Backing, Isa, Log, Mapping, Visits};
use wildmatch::WildMatch;

use super::Space;
use crate::Config;
use crate::kernel::Kernel;
use crate::task::Task;

const DUMP: u64 = u32::from_be_bytes(*b"CT\0\0") as u64;
const ZERO: u64 = DUMP + 1;
const TOGGLE: u64 = DUMP + 2;
const DUMP_WITH_LABEL: u64 = DUMP + 3;
const START: u64 = DUMP + 4;
const STOP: u64 = DUMP + 5;
const LONGEST_LABEL: usize = 4096;
/// How many visits wait in memory before they go to disk.
const VISITS_IN_BATCH: usize = 1 << 14;

/// Reads the functions in a mapping. `toggles` is given where some pattern might match their names.
pub type FindFunctions = fn(&Mapping, &Config, toggles: Option<&dyn Fn(&str) -> bool>) -> Vec<FunctionRange>;

/// A part of a file, and which version of that.
type FilePart = (OsString, u64, i64, u64, u64);

/// Reads each file once, however many processes map it.
struct Functions {
    find: FindFunctions,
    config: Config,
    /// Each with whether it has matched anything.
    patterns: Vec<(WildMatch, Cell<bool>)>,
    files: RefCell<BTreeMap<FilePart, Rc<[FunctionRange]>>>,
}

impl FunctionSource for Functions {
    fn functions_in(&self, mapping: &Mapping) -> Rc<[FunctionRange]> {
        let Backing::File(file) = &mapping.backing else { return Rc::default() };
        let part = (file.path.clone(), file.size, file.modified_ns, mapping.offset, mapping.len);
        let toggles: &dyn Fn(&str) -> bool = &|name| self.toggles(name);
        let find =
            || (self.find)(mapping, &self.config, (!self.patterns.is_empty()).then_some(toggles)).into();
        Rc::clone(self.files.borrow_mut().entry(part).or_insert_with(find))
    }

    fn toggles(&self, name: &str) -> bool {
        let matching = self.patterns.iter().filter(|(pattern, _)| pattern.matches(name));
        matching.map(|(_, has_matched)| has_matched.set(true)).count() > 0
    }
}

pub struct Calls {
    functions: Rc<Functions>,
    /// `None` once it could not be written.
    visits: Option<Log<Visits>>,
    /// Why it could not.
    failure: Option<String>,
}

impl Calls {
    pub fn new(config: &Config, find: FindFunctions, visits: Log<Visits>) -> Self {
        let patterns = config.calls.iter().flat_map(|calls| &calls.toggle_patterns);
        let patterns = patterns.map(|pattern| (WildMatch::new(pattern), Cell::new(false))).collect();
        let functions = Functions { find, config: config.clone(), patterns, files: RefCell::default() };
        Self { functions: Rc::new(functions), visits: Some(visits), failure: None }
    }

    /// For a program that has just been loaded, if calls are followed at all.
    pub fn tracker(&self, isa: Isa) -> Option<CallTracker> {
        let options = self.functions.config.calls.as_ref()?.options;
        Some(CallTracker::new(isa, options, self.functions.clone()))
    }
}

impl Kernel {
    /// Moves the visits that `space` has gathered to disk, once they are many or `is_last`.
    pub fn store_visits(&mut self, space: &mut Space, is_last: bool) {
        let at_least = if is_last { 1 } else { VISITS_IN_BATCH };
        let Some(visits) = space.engine.calls().and_then(|tracker| tracker.take_visits(at_least)) else {
            return;
        };
        let (pid, started) = space.identity();
        if let Some(Err(error)) =
            self.calls.visits.as_ref().map(|log| log.append(&Visits { pid, started, visits }))
        {
            // The run goes on without a trace, whose room the profile may need.
            self.calls.visits.take().map(|log| log.clear());
            self.calls.failure = Some(format!("cannot keep the trace in a temporary file: {error}"));
        }
    }

    /// At the end of the run.
    pub fn report_on_calls(&mut self) {
        let functions = Rc::clone(&self.calls.functions);
        for (pattern, _) in functions.patterns.iter().filter(|(_, has_matched)| !has_matched.get()) {
            self.caveat(format!(
                "--toggle-collect={pattern} matches no function; a stripped program has no names to match"
            ));
        }
        if let Some(failure) = self.calls.failure.take() {
            self.fail(failure);
        }
    }
}

impl Task<'_> {
    /// Callgrind's requests mean nothing unless calls are followed, as under Cachegrind.
    pub fn answer_callgrind_request(&mut self, request: u64, argument: u64) {
        let slot = self.thread().slot;
        let Some(tracker) = self.space.engine.calls() else { return };
        match request {
            TOGGLE => tracker.toggle_collection(slot),
            START | STOP => self.space.set_instrumented(request == START),
            ZERO => {
                // Visits that are already stored still need their places.
                let places_only = self.space.engine.take_counts().without_costs();
                self.kernel.record_part(self.space, places_only, None);
            }
            DUMP | DUMP_WITH_LABEL => {
                let label = self.space.memory.c_string(GuestAddr(argument), LONGEST_LABEL).ok().flatten();
                let label = String::from_utf8_lossy(label.filter(|_| request != DUMP).unwrap_or_default())
                    .into_owned();
                let code = self.space.engine.take_counts();
                self.kernel.record_part(self.space, code, Some(label));
            }
            _ => {}
        }
    }

    /// After the kernel has pointed the thread at a signal handler.
    pub fn note_handler_start(&mut self, stack_pointer: GuestAddr) {
        let (slot, now) = (self.thread().slot, self.kernel.clock.now);
        if let Some(tracker) = self.space.engine.calls() {
            tracker.handler_starts(slot, now, stack_pointer);
        }
    }

    pub fn note_handler_return(&mut self) {
        let (slot, now) = (self.thread().slot, self.kernel.clock.now);
        if let Some(tracker) = self.space.engine.calls() {
            tracker.handler_returns(slot, now);
        }
    }

    pub fn tracker_for_child(&mut self) -> Option<Box<CallTracker>> {
        let (slot, now) = (self.thread().slot, self.kernel.clock.now);
        self.space.engine.calls().map(|tracker| Box::new(tracker.forked(slot, now)))
    }
}
