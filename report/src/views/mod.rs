//! Ways to look at a profile.

mod breakdown;
mod overview;
mod table;
mod unnamed;

pub use breakdown::{By, Row, breakdown};
pub use overview::{Listing, write_report, write_report_json, write_summary};
pub use table::{Cell, Column, Style, Table, Tone};
