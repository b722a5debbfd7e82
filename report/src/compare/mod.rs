//! Differences and sums of profiles.

mod diff;
mod inputs;
mod limits;
mod matching;
mod merge;
mod rename;

pub use diff::{Change, Diff, Presence, difference};
pub use inputs::{conflict, differing_inputs, make_comparable};
pub use limits::{Allowance, Limit, LimitCheck};
pub(crate) use matching::stable_name;
pub use rename::Substitution;
