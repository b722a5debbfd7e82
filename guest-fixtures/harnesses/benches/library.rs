use std::hint::black_box;

use gungraun::{library_benchmark, library_benchmark_group, main};

#[library_benchmark]
fn pure() -> u64 {
    black_box(harnesses::fibonacci(black_box(18)))
}

#[library_benchmark]
fn threaded() -> usize {
    black_box(harnesses::count_in_threads(black_box(2000)))
}

library_benchmark_group!(name = all; benchmarks = pure, threaded);
main!(library_benchmark_groups = all);
