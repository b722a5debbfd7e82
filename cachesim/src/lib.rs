//! The events icount counts, its cache model and its branch predictors.
//!
//! The models give the same answers as Cachegrind's. They know addresses and nothing else: which
//! instruction makes which access is the emulator's business.

mod branches;
mod caches;
mod events;
mod geometry;

pub use branches::{CONDITIONAL_HISTORY_BITS, INDIRECT_ENTRIES, Predictors};
pub use caches::{Cache, Caches, Outcome};
pub use events::{Counts, Event};
pub use geometry::{CacheSetup, Geometry, GeometryError};
