//! Sums counts by function and instruction over a whole run, then looks up their source lines.

use cachesim::{Counts, Event};
use indexmap::{IndexMap, IndexSet};
use report::{
    Call, CodeBytes, Costs, Function, InlinedCall, Instruction, JIT, Line, Profile, Stack, Tier, UNKNOWN,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::binaries::{Binaries, Binary};
use crate::demangle::demangle;
use crate::dwarf::{inlined_frames, source_lines};
use crate::elf::DebugFiles;

pub const UNKNOWN_FILE: u32 = 0;
pub const JIT_FILE: u32 = 1;

/// An instruction, or all of a function's instructions where nothing will tell them apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub function: u32,
    /// As in [`Instruction::address`].
    pub address: u64,
    pub bytes: CodeBytes,
    pub file: u32,
    pub line: u32,
}

/// Stands for a function until the end of the run, and is cheaper to compare than its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKey<'e> {
    InBinary { binary: usize, start: u64, end: u64 },
    Announced { object: u32, name: &'e str, file: u32 },
    AnnouncedIn { binary: usize, name: &'e str },
    Unnamed { object: u32, start: u64 },
}

pub struct Tally<'e> {
    events: Vec<Event>,
    files: IndexSet<String, FxBuildHasher>,
    /// Which of the run's profiles new functions belong to.
    pub group: u32,
    functions: IndexMap<(FunctionKey<'e>, u32), Function, FxBuildHasher>,
    /// The count and inclusive cost of calls, by site and callee.
    calls: FxHashMap<(usize, u32), (u64, Counts)>,
    /// The own cost of stacks, by parent and function.
    stacks: IndexMap<(Option<u32>, u32), Counts, FxBuildHasher>,
    sites: IndexSet<Site, FxBuildHasher>,
    /// A row of `events` for each site.
    counts: Vec<u64>,
    inlined: IndexSet<InlinedCall, FxBuildHasher>,
}

impl<'e> Tally<'e> {
    pub fn new(events: &[Event]) -> Self {
        Self {
            events: events.to_vec(),
            files: [UNKNOWN, JIT].into_iter().map(String::from).collect(),
            group: 0,
            functions: IndexMap::default(),
            calls: FxHashMap::default(),
            stacks: IndexMap::default(),
            sites: IndexSet::default(),
            counts: Vec::new(),
            inlined: IndexSet::default(),
        }
    }

    pub fn file(&mut self, path: &str) -> u32 {
        self.files.get_index_of(path).unwrap_or_else(|| self.files.insert_full(path.into()).0) as u32
    }

    /// `describe` gives a new function's object, and its name or else what stands for one.
    pub fn function(
        &mut self,
        key: FunctionKey<'e>,
        file: u32,
        describe: impl FnOnce() -> (u32, Result<String, String>),
    ) -> u32 {
        let entry = self.functions.entry((key, self.group));
        let index = entry.index() as u32;
        entry.or_insert_with(|| {
            let (object, name) = describe();
            let (unnamed, Ok(name) | Err(name)) = (name.is_err(), name);
            Function {
                tier: Tier::of(&name),
                name,
                object: Some(object),
                file,
                unnamed,
                ..Function::default()
            }
        });
        index
    }

    pub fn site(&mut self, site: Site) -> usize {
        let (index, is_new) = self.sites.insert_full(site);
        if is_new {
            self.counts.resize(self.counts.len() + self.events.len(), 0);
        }
        index
    }

    pub fn add(&mut self, site: usize, counts: &Counts) {
        let sums = &mut self.counts[site * self.events.len()..];
        sums.iter_mut().zip(&self.events).for_each(|(sum, &event)| *sum += counts[event]);
    }

    pub fn costs(&self, counts: &Counts) -> Costs {
        self.events.iter().map(|&event| counts[event]).collect()
    }

    pub fn name(&self, function: u32) -> &str {
        &self.functions[function as usize].name
    }

    pub fn add_calls(&mut self, site: usize, callee: u32, count: u64, inclusive: &Counts) {
        let sum = self.calls.entry((site, callee)).or_default();
        sum.0 += count;
        sum.1 += inclusive;
    }

    pub fn add_stack(&mut self, parent: Option<u32>, function: u32, own: &Counts) -> u32 {
        let entry = self.stacks.entry((parent, function));
        let index = entry.index() as u32;
        *entry.or_default() += own;
        index
    }

    /// Fills in the files, functions, inlined calls and stacks of each group's profile.
    pub fn finish(mut self, binaries: &Binaries, keeps_code: bool, profiles: &mut [Profile]) {
        let mut sites: Vec<(Site, Option<u32>)> =
            std::mem::take(&mut self.sites).into_iter().map(|site| (site, None)).collect();
        let mut by_binary: Vec<Vec<usize>> = vec![Vec::new(); binaries.list.len()];
        for (index, (site, _)) in sites.iter().enumerate() {
            if let Some((&(FunctionKey::InBinary { binary, .. }, _), _)) =
                self.functions.get_index(site.function as usize)
            {
                by_binary[binary].push(index);
            }
        }
        for (binary, members) in binaries.list.iter().zip(by_binary) {
            if binary.may_have_lines(&(0..u64::MAX)) && !members.is_empty() {
                self.locate(binary, &binaries.files, &members, &mut sites, keeps_code);
            }
        }

        for ((site, callee), (count, inclusive)) in std::mem::take(&mut self.calls) {
            let (Site { function, file, line, .. }, inclusive) = (sites[site].0, self.costs(&inclusive));
            self.functions[function as usize].calls.push(Call { file, line, callee, count, inclusive });
        }
        let mut line_at: FxHashMap<(u32, u32, u32), usize> = FxHashMap::default();
        for ((site, inlined), counts) in sites.into_iter().zip(self.counts.chunks(self.events.len())) {
            if counts.iter().all(|&count| count == 0) {
                continue;
            }
            let Site { address, bytes, file, line, .. } = site;
            let function = &mut self.functions[site.function as usize];
            let index = *line_at.entry((site.function, file, line)).or_insert_with(|| {
                function.lines.push(Line { file, line, costs: Costs::zero(counts.len()) });
                function.lines.len() - 1
            });
            function.lines[index].costs.add_counts(counts);
            if keeps_code {
                function.code.push(Instruction {
                    address,
                    bytes,
                    file,
                    line,
                    inlined,
                    counts: counts.into(),
                });
            }
        }
        self.deal_out(profiles);
    }

    /// Moves each function and stack to its group's profile, where it gets a new index.
    fn deal_out(mut self, profiles: &mut [Profile]) {
        // The group of each function, and its index there.
        let mut homes: Vec<(usize, u32)> = Vec::new();
        for ((_, group), function) in std::mem::take(&mut self.functions) {
            let functions = &mut profiles[group as usize].functions;
            homes.push((group as usize, functions.len() as u32));
            functions.push(function);
        }
        let mut stack_indexes: Vec<u32> = Vec::new();
        for (&(parent, function), own) in &self.stacks {
            let (group, function) = homes[function as usize];
            let parent = parent.map(|parent| stack_indexes[parent as usize]);
            stack_indexes.push(profiles[group].stacks.len() as u32);
            profiles[group].stacks.push(Stack { parent, function, own: self.costs(own) });
        }
        for profile in profiles {
            let callees =
                profile.functions.iter_mut().flat_map(|it| &mut it.calls).map(|call| &mut call.callee);
            let threads = profile.processes.iter_mut().flat_map(|process| &mut process.threads);
            let spent_in = threads.flat_map(|thread| &mut thread.functions).map(|(function, _)| function);
            callees.chain(spent_in).for_each(|function| *function = homes[*function as usize].1);
            profile.events = self.events.iter().map(|event| event.name().into()).collect();
            profile.files = self.files.iter().cloned().collect();
            profile.inlined = self.inlined.iter().cloned().collect();
        }
    }

    /// Gives `members`, which are the sites in `binary`, their lines and inlined calls.
    fn locate<'a>(
        &mut self,
        binary: &Binary<'a>,
        files: &DebugFiles<'a>,
        members: &[usize],
        sites: &mut [(Site, Option<u32>)],
        wants_inlined: bool,
    ) {
        let thumb_bit = u64::from(!object::Object::is_64(&binary.elf.file));
        let addresses_of = |site: &Site| match self.functions.get_index(site.function as usize) {
            Some((&(FunctionKey::InBinary { start, .. }, _), _)) => [site.address & !thumb_bit, start],
            _ => [site.address; 2],
        };
        let wanted: Vec<[u64; 2]> = members.iter().map(|&member| addresses_of(&sites[member].0)).collect();
        let mut addresses = wanted.concat();
        addresses.sort_unstable();
        addresses.dedup();

        let lines = source_lines(binary.debug(), &addresses, files);
        let mut innermost = vec![None; addresses.len()];
        if wants_inlined {
            let mut names: FxHashMap<Vec<u8>, String> = FxHashMap::default();
            inlined_frames(&binary.elf.path, binary.debug(), &addresses, files, |index, frames| {
                for frame in frames {
                    let name =
                        names.entry(frame.name.to_vec()).or_insert_with(|| demangle(frame.name)).clone();
                    let (call_file, call_line) = (self.file(frame.call_file), frame.call_line);
                    let call = InlinedCall { name, call_file, call_line, caller: innermost[index] };
                    innermost[index] = Some(self.inlined.insert_full(call).0 as u32);
                }
            });
        }
        let file_of: Vec<u32> = lines.files.iter().map(|path| self.file(path)).collect();
        for (&member, wanted) in members.iter().zip(wanted) {
            let [own, entry] = wanted.map(|address| addresses.partition_point(|&other| other < address));
            let (site, inlined) = &mut sites[member];
            *inlined = innermost[own];
            if let Some(found) = lines.found[own] {
                (site.file, site.line) = (file_of[found.file as usize], found.line);
            }
            if let Some(found) = lines.found[entry] {
                self.functions[site.function as usize].file = file_of[found.first_file as usize];
            }
        }
    }
}
