//! What the engine remembers about the code it has generated.
//!
//! A *fragment* is a sequence of guest instructions, its *steps*, with one entry and an exit for each way out.
//! Only exits are counted: a step ran as often as the exits at or after it were taken. All code first runs in
//! *traces*, whose steps are consecutive. A *path* is a second translation of hot traces, end to end.

mod exits;
mod steps;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::rc::Rc;

use recording::{Mapping, Step};
use rustc_hash::FxHashMap;

use super::layout::CodeOffset;
use super::list::List;
use super::replay::{Note, Summary};
use crate::GuestAddr;
use crate::x86::Decoded;
pub use exits::{Exit, ExitKind};
pub use steps::{Displaced, Mark, Probe, ProbeKind};

macro_rules! index_type {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index as u32))
            }

            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}
index_type!(FragmentId);
index_type!(ExitId);

/// An exit's number fits in a record's marker, and each thread has address space for this many counters.
pub const MOST_EXITS: usize = 8 << 20;
pub const MOST_PROBES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Fragment {
    pub start: GuestAddr,
    pub since: u64,
    pub entry: CodeOffset,
    pub first_step: u32,
    pub first_exit: u32,
    pub first_probe: u32,
    /// Where a path's segments begin, or the guest bytes of a trace that keeps them.
    pub first_part: u32,
    /// An index into [`Records::mappings`].
    pub mapping: u32,
    /// The head of the list of exits that lead straight here.
    pub incoming: Option<ExitId>,
    /// The path that runs in this trace's place.
    pub path: Option<FragmentId>,
    /// Of a trace's guest bytes.
    pub len: u16,
    pub step_count: u8,
    /// The step before which a path charges all its steps to the budget.
    pub paying_step: u8,
    pub kind: FragmentKind,
    pub validity: Validity,
    /// Whether the bytes may be other than those of a file.
    pub keeps_bytes: bool,
    /// Whether it compares its guest bytes on every entry, because writes to them go unnoticed.
    pub checks_itself: bool,
    /// Whether an indirect branch has led here.
    pub has_door: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FragmentKind {
    Trace,
    /// A trace of one instruction whose accesses vary in number: a `rep`, a gather or a masked move.
    Solo,
    Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// Unlinked until its bytes have been compared again.
    Suspect,
    /// Kept for its counts alone.
    Dead,
}

impl Fragment {
    pub fn range(&self) -> Range<GuestAddr> {
        self.start..self.start + self.len.into()
    }
}

/// The part of a path that is the first `steps` of a trace.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub trace: FragmentId,
    pub steps: u8,
}

/// Fragments are in the order of their steps, exits and probes.
#[derive(Default)]
pub struct Records {
    pub fragments: List<Fragment>,
    pub steps: List<Step>,
    /// One for each step.
    pub marks: List<Mark>,
    pub exits: List<Exit>,
    /// One for each exit, while anything is simulated.
    pub summaries: List<Summary>,
    /// One for each exit, while calls are tracked.
    pub notes: List<Note>,
    /// A fragment's cache probes come in the order of its record's slots, and then its branches.
    pub probes: List<Probe>,
    /// What the simulator needs of each probe, and padding so that it can copy whole vectors.
    pub probe_codes: List<u8>,
    pub segments: Vec<Segment>,
    pub bytes: List<u8>,
    pub mappings: Vec<Rc<Mapping>>,
    /// The instruction of each solo, by its first counted exit.
    pub solos: FxHashMap<ExitId, Decoded>,
    /// By fragment and steps run.
    pub cuts: BTreeMap<(FragmentId, u8), ExitId>,
    /// The traces and the paths, each in the order of their host addresses.
    pub by_entry: [List<FragmentId>; 2],
    mapping_indexes: FxHashMap<u32, u32>,
}

impl Records {
    pub fn fragment(&self, id: FragmentId) -> &Fragment {
        &self.fragments[id.index()]
    }

    pub fn fragment_mut(&mut self, id: FragmentId) -> &mut Fragment {
        &mut self.fragments[id.index()]
    }

    pub fn exit(&self, id: ExitId) -> Exit {
        self.exits[id.index()]
    }

    pub fn mapping_index(&mut self, mapping: &Rc<Mapping>) -> u32 {
        *self.mapping_indexes.entry(mapping.id).or_insert_with(|| {
            self.mappings.push(mapping.clone());
            self.mappings.len() as u32 - 1
        })
    }

    pub fn mapping_of(&self, trace: &Fragment) -> &Mapping {
        &self.mappings[trace.mapping as usize]
    }

    pub fn steps_of(&self, fragment: &Fragment) -> &[Step] {
        &self.steps[fragment.first_step as usize..][..fragment.step_count.into()]
    }

    pub fn bytes_of(&self, trace: &Fragment) -> Option<&[u8]> {
        trace.keeps_bytes.then(|| &self.bytes[trace.first_part as usize..][..trace.len.into()])
    }

    /// A trace is its own only segment.
    pub fn segments_of(&self, id: FragmentId) -> impl Iterator<Item = Segment> {
        let fragment = self.fragment(id);
        let (mut left, mut next) = (fragment.step_count, fragment.first_part as usize);
        std::iter::from_fn(move || {
            let segment = match fragment.kind {
                _ if left == 0 => return None,
                FragmentKind::Path => self.segments[next],
                _ => Segment { trace: id, steps: left },
            };
            (left, next) = (left - segment.steps, next + 1);
            Some(segment)
        })
    }

    /// The trace that a step belongs to, and the step's address.
    pub fn locate(&self, id: FragmentId, mut step: u8) -> (&Fragment, GuestAddr) {
        let is_inside = |segment: &Segment| step.checked_sub(segment.steps).map(|rest| step = rest).is_none();
        let segment = self.segments_of(id).find(is_inside).expect("the step is one of the fragment's");
        (self.fragment(segment.trace), self.end_of(Segment { steps: step, ..segment }))
    }

    /// The address that follows a segment's last step.
    pub fn end_of(&self, segment: Segment) -> GuestAddr {
        let trace = self.fragment(segment.trace);
        let steps = &self.steps_of(trace)[..segment.steps.into()];
        trace.start + steps.iter().map(|step| u64::from(step.size())).sum::<u64>()
    }

    pub fn owner(&self, exit: ExitId) -> FragmentId {
        let Exit { kind, target, .. } = self.exit(exit);
        FragmentId::new(match kind {
            ExitKind::Cut => target.0 as usize,
            _ => self.fragments.partition_point(|fragment| fragment.first_exit as usize <= exit.index()) - 1,
        })
    }

    fn span(&self, id: FragmentId, first: fn(&Fragment) -> u32, total: usize) -> Range<usize> {
        let end = self.fragments.get(id.index() + 1).map_or(total, |next| first(next) as usize);
        first(self.fragment(id)) as usize..end
    }

    /// Doors and other fragments' cuts may lie among them.
    pub fn exit_numbers(&self, id: FragmentId) -> Range<usize> {
        self.span(id, |fragment| fragment.first_exit, self.exits.len())
    }

    /// The exits that count its runs or amounts, in the order of their steps.
    pub fn counted_exits(&self, id: FragmentId) -> impl Iterator<Item = (ExitId, Exit)> {
        let exits = self.exit_numbers(id).map(|index| (ExitId::new(index), self.exits[index]));
        exits.filter(|(_, exit)| exit.kind.is_counted())
    }

    pub fn first_counted_exit(&self, id: FragmentId) -> ExitId {
        self.counted_exits(id).next().expect("every fragment ends").0
    }

    pub fn solo(&self, id: FragmentId) -> &Decoded {
        &self.solos[&self.first_counted_exit(id)]
    }

    /// The address and the length of the instruction that a probe belongs to.
    pub fn probed_instruction(&self, probe: u32) -> (GuestAddr, u8) {
        let id =
            FragmentId::new(self.fragments.partition_point(|fragment| fragment.first_probe <= probe) - 1);
        let step = self.probes[probe as usize].step;
        (self.locate(id, step).1, self.steps_of(self.fragment(id))[usize::from(step)].size())
    }

    pub fn probe_numbers(&self, id: FragmentId) -> Range<usize> {
        self.span(id, |fragment| fragment.first_probe, self.probes.len())
    }

    /// The fragment and step that a host instruction belongs to.
    pub fn step_at(&self, instruction: CodeOffset) -> Option<(FragmentId, u8)> {
        let latest_before = |ids: &List<FragmentId>| {
            let after = ids.partition_point(|&id| self.fragment(id).entry <= instruction);
            ids[..after].last().copied()
        };
        let id = self.by_entry.iter().filter_map(latest_before).max_by_key(|&id| self.fragment(id).entry)?;
        let fragment = self.fragment(id);
        let offset = u16::try_from(instruction.0 - fragment.entry.0).ok()?;
        let marks = &self.marks[fragment.first_step as usize..][..fragment.step_count.into()];
        let step = marks.partition_point(|mark| { mark.host_offset } <= offset).checked_sub(1)?;
        Some((id, step as u8))
    }
}
