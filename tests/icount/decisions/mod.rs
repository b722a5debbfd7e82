//! From counts to decisions: `report`, `diff`, `merge`, `check`, the HTML page and the library.

mod call_graphs;
mod check;
mod diff;
mod html;
mod library;
mod manners;
mod regions;
mod valgrind_tools;

use std::path::Path;

/// Writes a Cachegrind file of Ir alone. Each item is a file, a function and its count.
fn write_profile(path: impl AsRef<Path>, descriptions: &[&str], functions: &[(&str, &str, u64)]) {
    let mut text: String = descriptions.iter().map(|description| format!("desc: {description}\n")).collect();
    text += "cmd: demo\nevents: Ir\n";
    text.extend(functions.iter().map(|(file, name, count)| format!("fl={file}\nfn={name}\n1 {count}\n")));
    text += &format!("summary: {}\n", functions.iter().map(|function| function.2).sum::<u64>());
    std::fs::write(path, text).unwrap();
}

#[track_caller]
fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}
