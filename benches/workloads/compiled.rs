//! Work for the Rust compiler: the standard library's generic collections and sorts.

use std::collections::{BTreeMap, BinaryHeap, HashMap};

pub fn commonest_words(text: &str, most: usize) -> Vec<(usize, String)> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let mut heap: BinaryHeap<_> = counts.into_iter().map(|(word, count)| (count, word)).collect();
    std::iter::from_fn(|| heap.pop()).take(most).collect()
}

pub fn index_by_length(text: &str) -> String {
    let mut index: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for word in text.split(' ') {
        index.entry(word.len()).or_default().push(word);
    }
    index.values_mut().for_each(|words| words.sort_unstable());
    format!("{index:?}")
}
