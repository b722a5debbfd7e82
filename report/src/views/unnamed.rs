//! Says how much of a profile has no name, where, and what would give it one.

use std::collections::BTreeMap;

use crate::text::share;
use crate::{BUILD_ID_DIGITS, Function, JIT, Profile};

const MOST_OBJECTS: usize = 5;

/// A heading and a line for each object, or nothing if at most `tolerated` of the first event is unnamed.
pub fn unnamed_code(profile: &Profile, tolerated: f64) -> Vec<String> {
    let size = |function: &Function| function.lines.iter().map(|line| line.costs[0]).sum::<i128>().abs();
    let mut places: BTreeMap<(&str, Option<&str>), i128> = BTreeMap::new();
    for function in profile.functions.iter().filter(|function| function.unnamed) {
        let place = match profile.object_of(function) {
            _ if profile.is_generated(function) => (JIT, None),
            Some(object) => (object.name(), object.build_id.as_deref()),
            None => (Function::object_in_name(&function.name).unwrap_or_default(), None),
        };
        *places.entry(place).or_default() += size(function);
    }
    let total: i128 = profile.functions.iter().map(size).sum();
    let unnamed: i128 = places.values().sum();
    if unnamed as f64 <= tolerated * total as f64 {
        return Vec::new();
    }
    let mut places: Vec<_> = places.into_iter().collect();
    places.sort_by_key(|&(_, cost)| std::cmp::Reverse(cost));
    let shown = places.iter().take(MOST_OBJECTS).enumerate();
    let shown = shown.filter(|&(rank, &(_, cost))| rank == 0 || cost * 1000 >= total);

    let mut lines = vec![format!("{} of {} has no name:", share(unnamed, total), profile.events[0])];
    lines.extend(shown.map(|(_, &(place, cost))| {
        let advice = match place {
            (JIT, _) if profile.run.settings.contains_key("jit-names") => {
                "generated code that the runtime did not name".into()
            }
            (JIT, _) => "generated code: run with --jit-names, or have the runtime write a perf map".into(),
            ("", _) => "unknown objects: `icount run` tells them apart".into(),
            (name, Some(id)) => format!("{name}: install or give --debug-dir its symbols, build id {id}"),
            (name, None) => match profile.run.binaries.get(name).filter(|it| it.len() == BUILD_ID_DIGITS) {
                Some(id) => format!("{name}: install or give --debug-dir its symbols, build id {id}..."),
                None => format!("{name}: install or give --debug-dir its symbols, or do not strip it"),
            },
        };
        format!("  {:>6} in {advice}", share(cost, total))
    }));
    lines
}
