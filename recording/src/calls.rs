//! Who called whom, as the shadow stacks saw it.

use std::collections::BTreeMap;

use cachesim::Counts;
use serde::{Deserialize, Serialize};

use crate::Stretch;

/// Stacks deeper than this are folded: what runs deeper is the own cost of the deepest frame kept.
pub const DEEPEST_STACK: usize = 512;
/// Once a process has this many distinct stacks, the cheaper half are folded into those that they grew from.
pub const MOST_STACKS: usize = 200_000;

/// A key of [`CallGraph::places`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PlaceId(pub u32);

/// The ids and the order of its parts depend on the engine, and must not show in a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallGraph {
    /// Each is one instruction, without counts, to be named like any other. A function is given by the first
    /// of its instructions that ran, so several places may turn out to have one name.
    pub places: BTreeMap<PlaceId, Stretch>,
    pub calls: Vec<Calls>,
    /// Empty unless they were asked for. A parent comes before its children.
    pub stacks: Vec<StackNode>,
    /// Whether [`DEEPEST_STACK`] or [`MOST_STACKS`] was reached. `calls` is exact either way.
    pub is_folded: bool,
}

/// The calls from one instruction to one function. A tail call is a call, and a PLT stub is its caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calls {
    /// An index into [`Image::threads`](crate::Image::threads).
    pub thread: u32,
    pub site: PlaceId,
    pub callee: PlaceId,
    pub count: u64,
    /// Leaves out the calls made while the callee was already on the stack, so that the calls to a function
    /// add up to its inclusive cost even under recursion.
    pub inclusive: Counts,
}

/// One distinct stack: that of `parent` with `function` on top.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackNode {
    pub thread: u32,
    /// An index into [`CallGraph::stacks`]. Only a thread's entry point has none.
    pub parent: Option<u32>,
    pub function: PlaceId,
    /// What was spent with exactly this stack.
    pub own: Counts,
}

/// One stay in a function, in virtual nanoseconds since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    pub thread: u32,
    pub function: PlaceId,
    pub start: u64,
    pub duration: u64,
}

/// Some visits of the image with this `pid` and `started`, in the order they ended. Their places are in the
/// call graphs of that image's parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visits {
    pub pid: u32,
    pub started: u64,
    pub visits: Vec<Visit>,
}
