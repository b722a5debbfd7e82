//! The code under test.

use std::collections::HashMap;

#[inline(never)]
pub fn fibonacci(n: u64) -> u64 {
    if n < 2 { 1 } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

/// Its cost depends on the hasher's random keys and on the order in which the threads run.
pub fn count_in_threads(keys: u64) -> usize {
    let counts = std::sync::Mutex::new(HashMap::new());
    std::thread::scope(|scope| {
        for thread in 1..=3 {
            let counts = &counts;
            scope.spawn(move || {
                (0..keys).for_each(|key| *counts.lock().unwrap().entry(key * thread).or_insert(0) += 1)
            });
        }
    });
    let counts: HashMap<u64, u32> = counts.into_inner().unwrap();
    counts.into_iter().collect::<HashMap<_, _>>().len()
}
