use std::hint::black_box;

fn pure() -> u64 {
    harnesses::fibonacci(black_box(18))
}

fn threaded() -> usize {
    harnesses::count_in_threads(black_box(2000))
}

iai::main!(pure, threaded);
