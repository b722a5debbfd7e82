//! A small crate for the compiler to work on.

use std::collections::BTreeMap;

pub fn count_words(text: &str) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for word in text.split(' ') {
        *counts.entry(word).or_default() += 1;
    }
    counts
}
