//! Ways to look at a profile.

mod breakdown;
mod callers;
mod changes;
mod flame;
mod overview;
mod table;
mod unnamed;

pub use breakdown::{By, Row, breakdown};
pub use callers::CallView;
pub use changes::DiffView;
pub(crate) use changes::tone_of;
pub use flame::Flame;
pub(crate) use overview::totals_table;
pub use overview::{Listing, write_report, write_report_json, write_summary};
pub use table::{Cell, Column, Style, Table, Tone};
pub(crate) use unnamed::unnamed_code;
