//! The profile, its file formats and its views.
//!
//! Everything here works from a [`Profile`] alone, and knows nothing of guests. Names come from users'
//! programs, so each output escapes them in its own way.

pub mod annotate;
mod calls;
mod canonical;
pub mod compare;
mod costs;
pub mod formats;
pub mod gate;
pub mod html;
mod profile;
pub mod text;
pub mod views;

pub use costs::{Costs, Metric, Metrics};
pub use profile::{
    BUILD_ID_DIGITS, Call, CodeBytes, Function, InlinedCall, Instruction, InstructionSet, JIT, Line, Object,
    ObjectKind, Process, Profile, Run, Stack, Thread, Tier, UNKNOWN,
};
