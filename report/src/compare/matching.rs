//! Recognises a function or file of one build in another.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::base_name;
use crate::{Function, JIT, UNKNOWN};

/// The words that compilers put after a dot when they copy, split or privatise a function.
const CLONE_WORDS: [&str; 10] = [
    "constprop",
    "isra",
    "part",
    "cold",
    "llvm",
    "lto_priv",
    "localalias",
    "__uniq",
    "specialized",
    "argprom",
];
const V8_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "Script", "Eval", "InterpretedFunction"];

/// `name` without whatever a rebuild changes at random.
pub fn stable_name(name: &str) -> Cow<'_, str> {
    if name.starts_with("[jit 0x") {
        return JIT.into();
    }
    // Callgrind names unknown code by its address.
    if name.starts_with("0x") {
        return UNKNOWN.into();
    }
    if let Some(object) = Function::object_in_name(name) {
        return format!("{object} (unnamed code)").into();
    }
    if name.split_once(':').is_some_and(|(kind, rest)| V8_KINDS.contains(&kind) && !rest.starts_with(':'))
        && let Some((function, place)) = name.split_once(' ')
    {
        let script = base_name(place).trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
        return format!("{function} {script}").into();
    }
    if let Some((class, rest)) = name.split_once("$$Lambda") {
        return format!("{class}$$Lambda{}", rest.find('.').map_or("", |dot| &rest[dot..])).into();
    }
    let mut name = name.split_once(" [clone .").map_or(name, |(plain, _)| plain);
    name = name.split_once("@@").map_or(name, |(plain, _)| plain);
    // Go numbers closures with dots too, but its functions have a dot before that.
    while let Some((stem, word)) = name.rsplit_once('.') {
        let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let numbers_a_clone =
            is_number && stem.rsplit_once('.').is_some_and(|(_, it)| CLONE_WORDS.contains(&it));
        let numbers_a_local = !stem.contains('.') && word.parse::<u64>().is_ok();
        if !(numbers_a_clone || numbers_a_local || CLONE_WORDS.contains(&word)) {
            break;
        }
        name = stem;
    }
    match name.rsplit_once("::h") {
        Some((path, hash)) if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            path.into()
        }
        _ => name.into(),
    }
}

fn tails(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

/// The name of each `old` file in the new build: its own, or the one new path that ends most like it.
pub fn moved_files<'a>(old: &'a [String], new: &'a [String]) -> Vec<&'a str> {
    let set = |paths: &'a [String]| paths.iter().map(String::as_str).collect::<FxHashSet<&str>>();
    let (in_old, in_new) = (set(old), set(new));
    // `None` where several paths share a tail.
    let mut by_tail: FxHashMap<&str, Option<&str>> = FxHashMap::default();
    for path in new.iter().filter(|path| !in_old.contains(path.as_str())) {
        for tail in tails(path) {
            by_tail.entry(tail).and_modify(|only| *only = None).or_insert(Some(path));
        }
    }
    let moved = |path: &'a str| tails(path).find_map(|tail| by_tail.get(tail).copied())?;
    old.iter()
        .map(|path| if in_new.contains(path.as_str()) { path } else { moved(path).unwrap_or(path) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stable_names() {
        for (name, stable) in [
            ("sort.constprop.0.isra.12", "sort"),
            ("sort.part.0.cold", "sort"),
            ("helper.1234", "helper"),
            ("a::b(int) [clone .constprop.3] [clone .cold]", "a::b(int)"),
            ("core::fmt::write::h0123456789abcdef.llvm.9A42", "core::fmt::write"),
            ("[jit 0x7000]", "[jit]"),
            ("libz.so.1+0x1a2b0", "libz.so.1 (unnamed code)"),
            ("JS:*walk /build/a/tree.js:12:5", "JS:*walk tree.js"),
            ("void A$$Lambda$7/0x0000000800c01000.run()", "void A$$Lambda.run()"),
        ] {
            assert_eq!(stable_name(name), stable);
        }
        for name in ["main.main.func1.2", "runtime.add", "puts@plt", "Script::Run(a, b/c)", "???", ".plt"] {
            assert_eq!(stable_name(name), name);
        }
    }

    #[test]
    fn files_match_by_their_longest_unique_tail() {
        let paths = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let old = paths("/a/x/mod.rs /a/y/mod.rs /a/z/mod.rs /rustc/11/vec.rs same.c");
        let new = paths("/b/x/mod.rs /b/y/mod.rs /rustc/22/vec.rs same.c /b/same.c");
        assert_eq!(
            moved_files(&old, &new),
            paths("/b/x/mod.rs /b/y/mod.rs /a/z/mod.rs /rustc/22/vec.rs same.c")
        );
    }
}
