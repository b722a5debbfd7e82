//! Turns guest code into host code that does the same and counts it.
//!
//! Guest instructions are copied as they are, with guest registers in the host's own. Three registers are
//! borrowed: r9 and r10 for scratch, and r11 for the budget or the log's cursor. Between fragments the guest's
//! values of these are in the context, and a fragment loads them when it needs them. What is added to the
//! guest's code leaves the flags alone.

mod budget;
mod copy;
mod emitter;
mod exits;
mod heads;
mod indirect;
mod logging;
mod ops;
mod placement;
mod relocation;
mod returns;
mod selection;
mod shapes;
mod solos;
mod transfers;

use std::ops::Range;

use iced_x86::Encoder;

use super::arena::Arena;
use super::assembler::{Assembler, HostAddr};
use super::layout::{CodeAreas, Layout};
use super::mode::Mode;
use super::records::{ExitId, Fragment, FragmentId, FragmentKind, Records, Segment, Validity};
use super::replay::ProbeCodes;
use crate::GuestAddr;
use crate::x86::Decoder;
use emitter::Emitter;
pub use exits::{CALL_ENTRY_BYTES, unlinked_site};
pub use ops::{Kind, Op};
pub use selection::{Selection, Selector};
pub use shapes::Shapes;

/// No fragment takes more than this in any code area.
pub const LARGEST_FRAGMENT_BYTES: usize = 60 << 10;
/// Nor has it more exits or probes than this.
pub const MOST_IN_FRAGMENT: usize = 1024;

/// What a translation is written to.
pub struct Target<'a> {
    pub arena: &'a mut Arena,
    pub records: &'a mut Records,
    pub codes: Option<&'a mut ProbeCodes>,
}

/// The hot traces to translate as one.
pub struct Route<'a> {
    pub segments: &'a [Segment],
    pub ops: &'a [Op],
    pub shapes: &'a Shapes,
    /// Whether a conditional branch at the end is mostly taken.
    pub ends_taken: bool,
    /// If it is to have a door, the one to try after that.
    pub next_door: Option<HostAddr>,
}

/// A few instructions in front of a fragment, which let an indirect branch in if it is meant for there.
#[derive(Clone, Copy, Debug)]
pub struct Door {
    pub address: HostAddr,
    pub exit: ExitId,
}

struct Areas {
    main: Assembler,
    side: Assembler,
}

impl Areas {
    fn new(areas: &CodeAreas) -> Self {
        Self { main: Assembler::new(areas.main.start), side: Assembler::new(areas.side.start) }
    }

    fn has_room(&self, areas: &CodeAreas) -> bool {
        self.main.here().plus(LARGEST_FRAGMENT_BYTES) <= areas.main.end
            && self.side.here().plus(LARGEST_FRAGMENT_BYTES) <= areas.side.end
    }
}

/// What an emitter borrows so as not to make its own.
struct Tools {
    decoder: Decoder,
    encoder: Encoder,
    record: logging::Record,
    open_calls: Vec<returns::OpenCall>,
    /// `loop` is one operation on AMD's CPUs, and many on Intel's.
    is_loop_fast: bool,
    target_histories_used: usize,
}

pub struct Translator {
    traces: Areas,
    paths: Areas,
    tools: Tools,
    pub mode: Mode,
}

impl Translator {
    /// Starts at the beginning of the code areas.
    pub fn new(layout: &Layout, mode: Mode) -> Self {
        let tools = Tools {
            decoder: Decoder::default(),
            encoder: Encoder::new(64),
            record: logging::Record::default(),
            open_calls: Vec::new(),
            is_loop_fast: is_x86_feature_detected!("sse4a"),
            target_histories_used: 0,
        };
        Self { traces: Areas::new(&layout.traces), paths: Areas::new(&layout.paths), tools, mode }
    }

    pub fn has_room(&self, layout: &Layout) -> bool {
        self.traces.has_room(&layout.traces) && self.paths.has_room(&layout.paths)
    }

    /// The parts of the code areas that have been written, hottest first.
    pub fn written(&self) -> [Range<HostAddr>; 4] {
        let areas = [&self.paths.main, &self.paths.side, &self.traces.main, &self.traces.side];
        areas.map(|code| code.area_start()..code.here())
    }

    fn emit<T>(
        &mut self,
        target: &mut Target,
        shapes: &Shapes,
        is_path: bool,
        write: impl FnOnce(&mut Emitter) -> T,
    ) -> T {
        let areas = if is_path { &mut self.paths } else { &mut self.traces };
        let result = write(&mut Emitter::new(areas, &mut self.tools, &self.mode, target, shapes));
        for code in [&mut areas.main, &mut areas.side] {
            target.arena.install(code);
            code.move_on();
        }
        result
    }

    /// Other addresses with the same index in the look-up table go on to `next`.
    pub fn door(&mut self, mut target: Target, shapes: &Shapes, address: GuestAddr, next: HostAddr) -> Door {
        self.emit(&mut target, shapes, false, |emitter| emitter.door(address, next))
    }

    pub fn trace(&mut self, mut target: Target, selection: &Selection, now: u64) -> FragmentId {
        let is_solo = matches!(selection.shapes.of(&selection.ops[0]).kind, Kind::Repeat | Kind::Lanes);
        let trace = Fragment {
            since: now,
            first_part: target.records.bytes.len() as u32,
            mapping: target.records.mapping_index(selection.mapping),
            len: selection.bytes.len() as u16,
            kind: if is_solo { FragmentKind::Solo } else { FragmentKind::Trace },
            keeps_bytes: selection.may_change,
            checks_itself: selection.checks_itself,
            ..next_fragment(target.records, selection.ops)
        };
        if selection.may_change {
            target.records.bytes.extend_from_slice(selection.bytes);
        }
        let entry = self.emit(&mut target, selection.shapes, false, |emitter| emitter.trace(selection));
        add_fragment(&mut target, trace, entry)
    }

    pub fn path(&mut self, mut target: Target, route: &Route) -> (FragmentId, Option<Door>) {
        let path = next_fragment(target.records, route.ops);
        target.records.segments.extend_from_slice(route.segments);
        let (entry, door, paying_step) =
            self.emit(&mut target, route.shapes, true, |emitter| emitter.path(route));
        (add_fragment(&mut target, Fragment { paying_step, ..path }, entry), door)
    }
}

/// The record of a path that is about to be emitted.
fn next_fragment(records: &Records, ops: &[Op]) -> Fragment {
    Fragment {
        start: ops[0].address,
        since: 0,
        entry: Default::default(),
        first_step: records.steps.len() as u32,
        first_exit: records.exits.len() as u32,
        first_probe: records.probes.len() as u32,
        first_part: records.segments.len() as u32,
        mapping: 0,
        incoming: None,
        path: None,
        len: 0,
        step_count: ops.len() as u8,
        paying_step: 0,
        kind: FragmentKind::Path,
        validity: Validity::Valid,
        keeps_bytes: false,
        checks_itself: false,
        has_door: false,
    }
}

fn add_fragment(target: &mut Target, fragment: Fragment, entry: HostAddr) -> FragmentId {
    let id = FragmentId::new(target.records.fragments.len());
    target.records.by_entry[usize::from(fragment.kind == FragmentKind::Path)].push(id);
    target.records.fragments.push(Fragment { entry: target.arena.layout.offset_of(entry), ..fragment });
    id
}
