//! The tree of stacks behind a flame graph, for one profile or for two laid over each other.

use std::io::{self, Write};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::compare::Diff;
use crate::text::printable;
use crate::{Metric, Profile};

pub struct Flame<'a> {
    pub(crate) names: Vec<&'a str>,
    /// The own cost in the old profile and the new, by parent and name. A parent comes before its children.
    pub(crate) nodes: IndexMap<(Option<u32>, u32), [i128; 2], FxBuildHasher>,
    is_diff: bool,
}

impl<'a> Flame<'a> {
    /// Nothing if the profile has no stacks.
    pub fn of(profile: &'a Profile, metric: &Metric) -> Option<Self> {
        let names = profile.functions.iter().map(|function| function.name.as_str()).collect();
        let mut flame = Self { names, nodes: IndexMap::default(), is_diff: false };
        flame.add(profile, 1, |function| function, metric);
        (!profile.stacks.is_empty()).then_some(flame)
    }

    /// Frames are matched as `diff`, which is that of `profiles`, matched their functions.
    pub fn of_change(profiles: [&Profile; 2], diff: &'a Diff, metric: &Metric) -> Option<Self> {
        let names = diff.functions.iter().map(|change| change.name.as_str()).collect();
        let mut name_of = profiles.map(|profile| vec![0; profile.functions.len()]);
        for (change, name) in diff.functions.iter().zip(0..) {
            change.members.iter().for_each(|&(is_new, at)| name_of[usize::from(is_new)][at as usize] = name);
        }
        let mut flame = Self { names, nodes: IndexMap::default(), is_diff: true };
        for side in [1, 0] {
            flame.add(profiles[side], side, |function| name_of[side][function as usize], metric);
        }
        profiles.iter().all(|profile| !profile.stacks.is_empty()).then_some(flame)
    }

    fn add(&mut self, profile: &Profile, side: usize, name_of: impl Fn(u32) -> u32, metric: &Metric) {
        let mut node_of: Vec<u32> = Vec::with_capacity(profile.stacks.len());
        for stack in &profile.stacks {
            let entry = self
                .nodes
                .entry((stack.parent.map(|parent| node_of[parent as usize]), name_of(stack.function)));
            node_of.push(entry.index() as u32);
            entry.or_default()[side] += metric.of(&stack.own);
        }
    }

    /// The cost of each node with all above it.
    pub(crate) fn totals(&self) -> Vec<[i128; 2]> {
        let mut totals: Vec<[i128; 2]> = self.nodes.values().copied().collect();
        for (index, (parent, _)) in self.nodes.keys().enumerate().rev() {
            if let Some(parent) = *parent {
                (0..2).for_each(|side| totals[parent as usize][side] += totals[index][side]);
            }
        }
        totals
    }

    /// A line for each stack, as `flamegraph.pl` and `inferno` read them. A difference has two counts.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        let names: Vec<String> = self.names.iter().map(|name| printable(name).replace(';', ",")).collect();
        for (key, [old, new]) in self.nodes.iter().filter(|(_, own)| **own != [0; 2]) {
            let keys = std::iter::successors(Some(key), |(parent, _)| {
                Some(self.nodes.get_index((*parent)? as usize)?.0)
            });
            let mut frames: Vec<&str> = keys.map(|&(_, name)| names[name as usize].as_str()).collect();
            frames.reverse();
            let before = if self.is_diff { format!(" {old}") } else { String::new() };
            writeln!(out, "{}{before} {new}", frames.join(";"))?;
        }
        Ok(())
    }
}
