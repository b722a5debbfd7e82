//! A strict reader of Cachegrind files that shares no code with icount's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;

/// Counts by event name. Indexing it with an event that was not collected panics.
pub type Costs = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: String,
    pub function: String,
    pub line: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub text: String,
    /// What follows each `desc: `.
    pub descriptions: Vec<String>,
    pub command: String,
    pub events: Vec<String>,
    pub lines: BTreeMap<Place, Costs>,
    pub totals: Costs,
}

impl Profile {
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self::parse(
            std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())),
        )
    }

    /// Panics on anything outside the grammar, and on a summary that is not the sum.
    #[track_caller]
    pub fn parse(text: String) -> Self {
        let mut rows = text.lines().peekable();
        let mut header = |key: &str| Some(rows.next_if(|row| row.starts_with(key))?[key.len()..].to_owned());
        let descriptions = std::iter::from_fn(|| header("desc: ")).collect();
        let command = header("cmd: ").expect("a cmd line");
        let events: Vec<_> =
            header("events: ").expect("an events line").split_whitespace().map(String::from).collect();
        let costs = |numbers: &str| -> Costs {
            let numbers: Vec<u64> =
                numbers.split_whitespace().map(|number| number.parse().unwrap()).collect();
            assert_eq!(numbers.len(), events.len(), "one count for each event");
            events.iter().cloned().zip(numbers).collect()
        };
        let totals =
            costs(rows.next_back().and_then(|row| row.strip_prefix("summary:")).expect("a summary line"));
        let (mut file, mut function, mut lines) = (None, None, BTreeMap::new());
        for row in rows {
            if let Some(name) = row.strip_prefix("fl=") {
                file = Some(name);
            } else if let Some(name) = row.strip_prefix("fn=") {
                function = Some(name);
            } else {
                let (line, numbers) = row.split_once(' ').unwrap_or_else(|| panic!("bad row {row:?}"));
                let place = Place {
                    file: file.expect("an fl line").to_owned(),
                    function: function.expect("an fn line").to_owned(),
                    line: line.parse().unwrap_or_else(|_| panic!("bad row {row:?}")),
                };
                add(lines.entry(place).or_default(), &costs(numbers));
            }
        }
        let profile = Self { descriptions, command, events, lines, totals, text };
        assert_eq!(profile.sum(|_| true), profile.totals, "the sums, then the summary");
        profile
    }

    #[track_caller]
    pub fn total(&self, event: &str) -> u64 {
        self.totals[event]
    }

    /// The costs of the places that `keep` accepts.
    pub fn sum(&self, keep: impl Fn(&Place) -> bool) -> Costs {
        let mut sum = self.events.iter().map(|event| (event.clone(), 0)).collect();
        self.lines.iter().filter(|(place, _)| keep(place)).for_each(|(_, costs)| add(&mut sum, costs));
        sum
    }

    /// The costs of a function, which must have run.
    #[track_caller]
    pub fn function(&self, name: &str) -> Costs {
        let mut functions = self.functions();
        match functions.remove(name) {
            Some(costs) => costs,
            None => panic!("no function {name} among {:?}", functions.keys()),
        }
    }

    pub fn functions(&self) -> BTreeMap<String, Costs> {
        let mut functions = BTreeMap::new();
        for (place, costs) in &self.lines {
            add(functions.entry(place.function.clone()).or_default(), costs);
        }
        functions
    }

    /// Checks that every line has the same count of each event that both profiles have.
    #[track_caller]
    pub fn assert_same_counts(&self, other: &Self) {
        self.assert_same(other, &self.lines, &other.lines);
    }

    /// The same for every function.
    #[track_caller]
    pub fn assert_same_functions(&self, other: &Self) {
        self.assert_same(other, &self.functions(), &other.functions());
    }

    #[track_caller]
    fn assert_same<K: Ord + Debug>(
        &self,
        other: &Self,
        left: &BTreeMap<K, Costs>,
        right: &BTreeMap<K, Costs>,
    ) {
        let mut differences = Vec::new();
        for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
            for event in self.events.iter().filter(|event| other.events.contains(event)) {
                let [ours, theirs] = [left, right].map(|side| side.get(key).map_or(0, |costs| costs[event]));
                if ours != theirs {
                    differences.push(format!("{key:?}: {event} {ours} against {theirs}"));
                }
            }
        }
        let shown = &differences[..differences.len().min(20)];
        assert!(shown.is_empty(), "{} counts differ:\n{}", differences.len(), shown.join("\n"));
    }
}

fn add(sum: &mut Costs, costs: &Costs) {
    for (event, count) in costs {
        *sum.entry(event.clone()).or_default() += count;
    }
}
