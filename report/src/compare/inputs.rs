//! Whether two profiles measure the same thing, and which of their inputs differed.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Costs, Profile, Run};

const CACHES: [&str; 3] = ["I1", "D1", "LL"];

/// Refuses profiles whose counts mean different things. With `force`, keeps the events that both have.
pub fn make_comparable(old: &mut Profile, new: &mut Profile, force: bool) -> Result<(), String> {
    if let Some(conflict) = conflict(old, new).filter(|_| !force) {
        return Err(conflict);
    }
    let shared: Vec<String> = old.events.iter().filter(|event| new.events.contains(event)).cloned().collect();
    if shared.is_empty() {
        return Err("the profiles have no event in common".into());
    }
    old.keep_events(&shared);
    new.keep_events(&shared);
    Ok(())
}

/// Why the counts of two profiles mean different things, if they do.
pub fn conflict(old: &Profile, new: &Profile) -> Option<String> {
    let differs = |what: &str, name: &str| {
        let [old, new] =
            [old, new].map(|profile| profile.run.settings.get(name).map_or("none", String::as_str));
        (old != new).then(|| format!("the {what} differ: {old} and {new}"))
    };
    // Valgrind 3.19 describes the host's caches even when it does not simulate them.
    let caches = CACHES.iter().filter(|_| old.events.iter().any(|event| event == "I1mr"));
    let events = || format!("the events differ: {} and {}", old.events.join(" "), new.events.join(" "));
    differs("model versions", "model")
        .or_else(|| differs("CPUs", "cpu"))
        .or_else(|| (old.events != new.events).then(events))
        .or_else(|| caches.into_iter().find_map(|cache| differs(&format!("{cache} caches"), cache)))
}

/// Each key whose value is not the same in both maps, with the two values.
pub(super) fn differences<'a, T: PartialEq>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a str, Option<&'a T>, Option<&'a T>)> {
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    names
        .into_iter()
        .map(|name| (name.as_str(), old.get(name), new.get(name)))
        .filter(|(_, old, new)| old != new)
}

/// A line for each kind of input that differs.
pub fn differing_inputs(old: &Run, new: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    if old.command != new.command {
        lines.push(format!("command: `{}`, then `{}`", old.command, new.command));
    }
    for (name, old, new) in differences(&old.settings, &new.settings) {
        let [old, new] = [old, new].map(|value| value.map_or("not set", String::as_str));
        lines.push(format!("option {name}: {old}, then {new}"));
    }
    for (label, old, new) in
        [("environment", &old.environment, &new.environment), ("binaries", &old.binaries, &new.binaries)]
    {
        let names = differences(old, new).map(|difference| match difference {
            (name, None, _) => format!("{name} (added)"),
            (name, _, None) => format!("{name} (removed)"),
            (name, ..) => name.into(),
        });
        let names: Vec<String> = names.collect();
        lines.extend((!names.is_empty()).then(|| format!("{label}: {}", names.join(", "))));
    }
    lines
}

impl Profile {
    /// `events` are some of its own.
    pub fn keep_events(&mut self, events: &[String]) {
        if self.events == events {
            return;
        }
        let kept: Vec<usize> =
            events.iter().filter_map(|name| self.events.iter().position(|it| it == name)).collect();
        let project = |costs: &mut Costs| *costs = kept.iter().map(|&event| costs[event]).collect();
        for function in &mut self.functions {
            function.lines.iter_mut().for_each(|line| project(&mut line.costs));
            function.calls.iter_mut().for_each(|call| project(&mut call.inclusive));
            function
                .code
                .iter_mut()
                .for_each(|it| it.counts = kept.iter().map(|&event| it.counts[event]).collect());
        }
        let threads = self.processes.iter_mut().flat_map(|process| &mut process.threads);
        threads.flat_map(|thread| &mut thread.functions).for_each(|(_, costs)| project(costs));
        self.stacks.iter_mut().for_each(|stack| project(&mut stack.own));
        self.events = events.into();
    }
}
