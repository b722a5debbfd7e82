use gungraun::{Command, binary_benchmark, binary_benchmark_group, main};

#[binary_benchmark]
fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_harnesses")).build()
}

binary_benchmark_group!(name = all; benchmarks = program);
main!(binary_benchmark_groups = all);
