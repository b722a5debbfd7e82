//! What changed between two profiles that have the same events.

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::inputs::{differences, differing_inputs};
use super::matching::{moved_files, stable_name};
use super::{Limit, LimitCheck};
use crate::text::base_name;
use crate::{Costs, Function, Line, Metric, Metrics, Profile};

#[derive(Clone, Debug)]
pub struct Diff {
    pub events: Vec<String>,
    pub commands: [String; 2],
    pub old: Costs,
    pub new: Costs,
    /// Those that did not change too.
    pub functions: Vec<Change>,
    /// Those whose count changed, with the old and the new one.
    pub syscalls: Vec<(String, u64, u64)>,
    pub differing_inputs: Vec<String>,
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub name: String,
    pub place: String,
    pub presence: Presence,
    pub old: Costs,
    pub new: Costs,
    /// The functions that it stands for: whether in the new profile, and the index there.
    pub(crate) members: Vec<(bool, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Both,
    New,
    Vanished,
    /// Absent from a baseline that leaves out its cheapest functions.
    NewOrGrown,
}

impl Presence {
    pub fn mark(self) -> &'static str {
        match self {
            Presence::Both => "",
            Presence::New => "new",
            Presence::Vanished => "vanished",
            Presence::NewOrGrown => "new or grown",
        }
    }
}

impl Change {
    pub fn in_metric(&self, metric: &Metric) -> i128 {
        metric.of(&self.new) - metric.of(&self.old)
    }
}

impl Diff {
    /// The functions are in order of their change in the first event.
    pub fn new(old: &Profile, new: &Profile) -> Self {
        let profiles = [old, new];
        let count = |count: Option<&u64>| count.copied().unwrap_or(0);
        let syscalls = differences(&old.run.syscalls, &new.run.syscalls);
        let mut syscalls: Vec<_> =
            syscalls.map(|(name, old, new)| (name.to_owned(), count(old), count(new))).collect();
        syscalls.sort_by_key(|&(_, old, new)| Reverse(old.abs_diff(new)));
        let caveats = [("old", old), ("new", new)].into_iter().flat_map(|(side, profile)| {
            profile.run.caveats.iter().map(move |caveat| format!("in the {side} profile, {caveat}"))
        });
        let mut diff = Self {
            events: new.events.clone(),
            commands: profiles.map(|profile| profile.run.command.clone()),
            old: old.totals(),
            new: new.totals(),
            functions: match_functions(profiles),
            syscalls,
            differing_inputs: differing_inputs(&old.run, &new.run),
            caveats: caveats.collect(),
        };
        diff.sort_by(Metrics::all(&new.events).leading());
        diff
    }

    pub fn sort_by(&mut self, metric: &Metric) {
        let key = |change: &Change| (Reverse(change.in_metric(metric).abs()), change.old == change.new);
        self.functions
            .sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| (&a.name, &a.place).cmp(&(&b.name, &b.place))));
    }

    pub fn changed_functions(&self) -> impl Iterator<Item = &Change> {
        self.functions.iter().filter(|change| change.old != change.new)
    }

    pub fn check(&self, limits: &[Limit]) -> Result<Vec<LimitCheck>, String> {
        let metrics = Metrics::all(&self.events);
        let check = |limit: &Limit| {
            let metric = metrics.named(&limit.event)?;
            Ok(LimitCheck { limit: limit.clone(), old: metric.of(&self.old), new: metric.of(&self.new) })
        };
        limits.iter().map(check).collect()
    }
}

type Member = (bool, u32);

fn function_of(profiles: [&Profile; 2], (is_new, index): Member) -> &Function {
    &profiles[usize::from(is_new)].functions[index as usize]
}

fn match_functions(profiles: [&Profile; 2]) -> Vec<Change> {
    let programs =
        profiles.map(|profile| base_name(profile.run.command.split(' ').next().unwrap_or_default()));
    let mut families: IndexMap<Cow<str>, Vec<Member>, FxBuildHasher> = IndexMap::default();
    for (side, profile) in profiles.into_iter().enumerate() {
        for (index, function) in profile.functions.iter().enumerate() {
            let family = match Function::object_in_name(&function.name) {
                // Offsets mean the same for as long as the binary is the same.
                Some(object) if is_same_binary(profiles, object) => function.name.as_str().into(),
                Some(object) if object == programs[side] => {
                    stable_name(&Function::offset_name(programs[1], 0)).into_owned().into()
                }
                _ => stable_name(&function.name),
            };
            families.entry(family).or_default().push((side == 1, index as u32));
        }
    }
    let mut changes = Vec::with_capacity(families.len());
    for (family, members) in families {
        split_family(profiles, &family, members, &mut changes);
    }
    changes
}

fn is_same_binary(profiles: [&Profile; 2], name: &str) -> bool {
    let [old, new] = profiles.map(|profile| profile.run.binaries.get(name));
    old.is_some() && old == new
}

/// Functions that share a stable name stay apart only where that cannot show a renaming as a change.
fn split_family(profiles: [&Profile; 2], family: &str, mut members: Vec<Member>, changes: &mut Vec<Change>) {
    let function = |member| function_of(profiles, member);
    let first_name = function(members[0]).name.as_str();
    let has_one_name = members.iter().all(|&member| function(member).name == first_name);
    let whole = change(profiles, if has_one_name { first_name } else { family }, members.clone());
    if members.len() <= 2 && whole.presence == Presence::Both || members.len() == 1 {
        return changes.push(whole);
    }
    // Only a full profile knows which file defines a function.
    let knows_files = profiles.iter().all(|profile| !profile.objects.is_empty());
    let identity = |&member: &Member| {
        let place = profiles[usize::from(member.0)].place_of(function(member));
        (function(member).name.as_str(), if knows_files { base_name(place) } else { "" })
    };
    members.sort_by_key(identity);
    let parts = members.chunk_by(|a, b| identity(a) == identity(b));
    let parts: Vec<Change> =
        parts.map(|part| change(profiles, identity(&part[0]).0, part.to_vec())).collect();
    let presences: FxHashSet<&str> = parts.iter().map(|part| part.presence.mark()).collect();
    let was_renamed =
        presences.contains(Presence::New.mark()) && presences.contains(Presence::Vanished.mark());
    let only_swapped =
        !has_one_name && whole.old == whole.new && parts.iter().any(|part| part.old != part.new);
    let is_positional = !has_one_name && function(members[0]).unnamed;
    if was_renamed || only_swapped || is_positional { changes.push(whole) } else { changes.extend(parts) }
}

fn change(profiles: [&Profile; 2], name: &str, members: Vec<Member>) -> Change {
    let mut costs = [(); 2].map(|()| Costs::zero(profiles[1].events.len()));
    let mut heaviest = ((false, i128::MIN), "");
    for &member in &members {
        let (profile, function) = (profiles[usize::from(member.0)], function_of(profiles, member));
        let own = profile.costs_of(function);
        heaviest = heaviest.max(((member.0, own[0]), profile.place_of(function)));
        costs[usize::from(member.0)] += &own;
    }
    let presence = match [false, true].map(|is_new| members.iter().any(|member| member.0 == is_new)) {
        [true, true] => Presence::Both,
        [false, _] => Presence::New,
        [_, false] => Presence::Vanished,
    };
    let [old, new] = costs;
    Change { name: name.into(), place: heaviest.1.into(), presence, old, new, members }
}

/// New minus old for each function in each file, as `cg_diff` writes it. `diff` is that of these profiles.
pub fn difference(old: &Profile, new: &Profile, diff: &Diff) -> Profile {
    let mut profile = Profile { events: diff.events.clone(), files: new.files.clone(), ..Profile::default() };
    profile.files.extend(moved_files(&old.files, &new.files).into_iter().map(String::from));
    profile.run.command = diff.commands.join("; ");
    profile.run.caveats.clone_from(&diff.caveats);
    profile.run.notes = vec!["Difference: the second command's counts minus the first's".into()];
    for change in &diff.functions {
        let mut lines = Vec::new();
        for &member in &change.members {
            let (sign, first_file) = if member.0 { (1, 0) } else { (-1, new.files.len() as u32) };
            lines.extend(function_of([old, new], member).lines.iter().map(|line| Line {
                file: first_file + line.file,
                line: 0,
                costs: line.costs.iter().map(|count| sign * count).collect(),
            }));
        }
        profile.functions.push(Function { name: change.name.clone(), lines, ..Function::default() });
    }
    profile.keep_names_only();
    profile
}
