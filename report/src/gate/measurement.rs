//! What one benchmark cost, as a baseline stores it and as shards pass it on.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::read_toml;
use crate::compare::stable_name;
use crate::formats::{Flaw, MOST_EVENTS, ReadError, newer_version};
use crate::{Costs, Function, Line, Profile, Run, UNKNOWN};

const VERSION: u32 = 1;
/// A baseline names about this many functions, so that it stays small.
const MOST_FUNCTIONS: usize = 300;
/// The name under which it adds up the others.
const CHEAPER: &str = "(cheaper functions)";

/// Holds no path, so that it is the same wherever the project is built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    version: u32,
    pub events: Vec<String>,
    pub totals: Vec<u64>,
    pub run: Run,
    functions: BTreeMap<String, Vec<u64>>,
}

fn add(sum: &mut Vec<u64>, counts: impl ExactSizeIterator<Item = u64>) {
    sum.resize(counts.len(), 0);
    sum.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
}

impl Measurement {
    /// `profile` is that of a run, so it has no negative counts.
    pub fn of(profile: &Profile) -> Self {
        let mut functions = BTreeMap::new();
        for function in &profile.functions {
            // The names of scripts' functions hold paths, and those of generated code addresses.
            let is_placed = profile.is_generated(function);
            let name = if is_placed { stable_name(&function.name).into() } else { function.name.clone() };
            add(
                functions.entry(name).or_default(),
                profile.costs_of(function).iter().map(|&count| count as u64),
            );
        }
        let run = Run { warnings: Vec::new(), ..profile.run.clone() };
        let totals = profile.totals().iter().map(|&count| count as u64).collect();
        Self { version: VERSION, events: profile.events.clone(), totals, run, functions }
    }

    pub fn read_baseline(path: &Path) -> Result<Self, ReadError> {
        let baseline: Self = read_toml(path, VERSION)?;
        baseline
            .validate()
            .map_err(|cause| ReadError { path: path.into(), flaw: Flaw { line: None, cause } })?;
        Ok(baseline)
    }

    pub fn write_baseline(&self, out: &mut dyn Write) -> io::Result<()> {
        let families = self.families();
        let mut costs: Vec<u64> = families.values().copied().collect();
        costs.sort_unstable_by(|a, b| b.cmp(a));
        let too_cheap = costs.get(MOST_FUNCTIONS).copied();
        let small = self.keeping(|family| Some(families[family]) > too_cheap);
        writeln!(
            out,
            "# Written by `icount check --save`. Each list of counts is in the order of `events`."
        )?;
        out.write_all(toml::to_string(&small).map_err(io::Error::other)?.as_bytes())
    }

    fn validate(&self) -> Result<(), String> {
        let width = self.events.len();
        if !(1..=MOST_EVENTS).contains(&width) {
            return Err(format!("a baseline has from 1 to {MOST_EVENTS} events"));
        }
        let mut sum = vec![0; width];
        for (name, counts) in &self.functions {
            if counts.len() != width {
                return Err(format!("{name} has {} counts for {width} events", counts.len()));
            }
            add(&mut sum, counts.iter().copied());
        }
        (sum == self.totals)
            .then_some(())
            .ok_or_else(|| "`totals` is not the sum of the functions' costs".into())
    }

    /// The first event's count for each stable name.
    fn families(&self) -> FxHashMap<String, u64> {
        let mut families: FxHashMap<String, u64> = FxHashMap::default();
        for (name, counts) in self.functions.iter().filter(|(name, _)| *name != CHEAPER) {
            let sum = families.entry(stable_name(name).into()).or_default();
            *sum = sum.saturating_add(counts[0]);
        }
        families
    }

    /// Adds up the functions whose stable names are not to be kept.
    fn keeping(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let mut functions = BTreeMap::new();
        for (name, counts) in &self.functions {
            let name = if name != CHEAPER && is_kept(&stable_name(name)) { name } else { CHEAPER };
            add(functions.entry(name.into()).or_default(), counts.iter().copied());
        }
        Self { functions, ..self.clone() }
    }

    pub(super) fn is_abridged(&self) -> bool {
        self.functions.contains_key(CHEAPER)
    }

    /// Adds up the functions that `baseline` would have, unless they have outgrown its cheapest.
    pub(super) fn abridged_like(&self, baseline: &Self) -> Self {
        let (own, theirs) = (self.families(), baseline.families());
        let cheapest = theirs.values().min().copied().filter(|_| baseline.is_abridged()).unwrap_or(0);
        let named: FxHashSet<&str> = theirs.keys().map(String::as_str).collect();
        self.keeping(|family| named.contains(family) || own[family] >= cheapest)
    }

    pub(super) fn to_profile(&self) -> Profile {
        let function = |(name, counts): (&String, &Vec<u64>)| Function {
            name: name.clone(),
            unnamed: Function::is_placeholder(name),
            lines: vec![Line { file: 0, line: 0, costs: counts.iter().copied().collect::<Costs>() }],
            ..Function::default()
        };
        Profile {
            run: self.run.clone(),
            events: self.events.clone(),
            files: vec![UNKNOWN.into()],
            functions: self.functions.iter().map(function).collect(),
            ..Profile::default()
        }
    }
}

/// What a shard measured: for each benchmark, its costs or why it failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub benchmarks: BTreeMap<String, Result<Measurement, String>>,
}

impl Results {
    pub fn new(benchmarks: BTreeMap<String, Result<Measurement, String>>) -> Self {
        Self { version: VERSION, benchmarks }
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let read = || {
            let parsed = serde_json::from_slice(&std::fs::read(path)?);
            let results: Self =
                parsed.map_err(|it| Flaw { line: Some(it.line() as u64), cause: it.to_string() })?;
            let checked = match results.version {
                ..=VERSION => results.benchmarks.values().flatten().try_for_each(Measurement::validate),
                newer => Err(newer_version(newer, VERSION)),
            };
            checked.map(|()| results).map_err(|cause| Flaw { line: None, cause })
        };
        read().map_err(|flaw| ReadError { path: path.into(), flaw })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::Diff;

    fn measurement(costs: impl Iterator<Item = u64> + Clone) -> Measurement {
        let functions =
            costs.clone().enumerate().map(|(index, cost)| (format!("f{index}"), vec![cost])).collect();
        Measurement {
            version: 1,
            events: vec!["Ir".into()],
            totals: vec![costs.sum()],
            run: Run::default(),
            functions,
        }
    }

    #[test]
    fn a_large_baseline_is_abridged_and_still_shows_what_grew() {
        let costs = (0..5000).map(|index| 10 + index / 7);
        let mut text = Vec::new();
        measurement(costs.clone()).write_baseline(&mut text).unwrap();
        let baseline: Measurement = toml::from_slice(&text).unwrap();
        assert!(baseline.validate().is_ok() && baseline.functions.len() <= MOST_FUNCTIONS + 1);

        let changed = |new: Measurement| {
            let diff = Diff::new(&baseline.to_profile(), &new.abridged_like(&baseline).to_profile());
            diff.changed_functions().map(|change| change.name.clone()).collect::<Vec<_>>()
        };
        assert_eq!(changed(measurement(costs.clone())), [""; 0]);
        assert_eq!(changed(measurement([9000].into_iter().chain(costs.skip(1)))), ["f0", CHEAPER]);
    }
}
