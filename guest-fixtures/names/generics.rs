//! Much inlined and mangled code from the standard library.

use std::collections::BTreeMap;

#[inline(never)]
fn tally(words: &[String]) -> usize {
    let mut seen = BTreeMap::new();
    for word in words {
        *seen.entry(word).or_insert(0) += 1;
    }
    seen.len()
}

fn main() {
    let words: Vec<String> = (0..500).map(|number| (number * 7919 % 101).to_string()).collect();
    println!("{}", tally(&words));
}
