//! The CI gate: baselines, and the verdict of comparing benchmarks with them.

mod exports;
mod measurement;
mod toml_file;
mod verdict;

pub use exports::{write_bencher, write_github_benchmark, write_junit};
pub use measurement::{Measurement, Results};
pub use toml_file::read_toml;
pub use verdict::{Judged, Status, write_markdown, write_verdicts};
