//! Sums counts by line and instruction over a whole run.

use std::hash::Hash;

use cachesim::{Counts, Event};
use indexmap::{IndexMap, IndexSet};
use report::{
    Call, CodeBytes, Costs, Function, InlinedCall, Instruction, JIT, Line, Profile, Stack, Tier, UNKNOWN,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::binaries::{Binaries, Binary};
use crate::demangle::demangle;
use crate::dwarf::inlined_frames;
use crate::elf::DebugFiles;

pub const UNKNOWN_FILE: u32 = 0;
pub const JIT_FILE: u32 = 1;

/// A function's part in one source line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub function: u32,
    pub file: u32,
    pub line: u32,
}

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Code {
    pub site: Site,
    /// As in [`Instruction::address`].
    pub address: u64,
    pub bytes: CodeBytes,
}

/// A row of counts for each key, with only the events that the run has.
struct Sums<K> {
    keys: IndexSet<K, FxBuildHasher>,
    counts: Vec<u64>,
}

impl<K: Hash + Eq> Sums<K> {
    fn new() -> Self {
        Self { keys: IndexSet::default(), counts: Vec::new() }
    }

    fn add(&mut self, key: K, events: &[Event], counts: &Counts) {
        let row = events.iter().map(|&event| counts[event]);
        match self.keys.insert_full(key) {
            (_, true) => self.counts.extend(row),
            (index, false) => {
                self.counts[index * events.len()..].iter_mut().zip(row).for_each(|(a, b)| *a += b)
            }
        }
    }

    /// Each row that is not all zeros, with its index.
    fn rows(&self, events: usize) -> impl Iterator<Item = (usize, &K, &[u64])> {
        let rows = self.keys.iter().zip(self.counts.chunks(events)).enumerate();
        rows.map(|(index, (key, row))| (index, key, row))
            .filter(|(.., row)| row.iter().any(|&count| count > 0))
    }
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
    calls: FxHashMap<(Site, u32), (u64, Counts)>,
    /// The own cost of stacks, by parent and function.
    stacks: IndexMap<(Option<u32>, u32), Counts, FxBuildHasher>,
    lines: Sums<Site>,
    /// Empty unless the profile is a full one.
    code: Sums<Code>,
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
            lines: Sums::new(),
            code: Sums::new(),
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

    pub fn function_count(&self) -> u32 {
        self.functions.len() as u32
    }

    pub fn set_file(&mut self, function: u32, file: u32) {
        self.functions[function as usize].file = file;
    }

    pub fn add_line(&mut self, site: Site, counts: &Counts) {
        self.lines.add(site, &self.events, counts);
    }

    pub fn add_code(&mut self, code: Code, counts: &Counts) {
        self.code.add(code, &self.events, counts);
    }

    pub fn costs(&self, counts: &Counts) -> Costs {
        self.events.iter().map(|&event| counts[event]).collect()
    }

    pub fn name(&self, function: u32) -> &str {
        &self.functions[function as usize].name
    }

    pub fn add_calls(&mut self, site: Site, callee: u32, count: u64, inclusive: &Counts) {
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
    pub fn finish(mut self, binaries: &Binaries, profiles: &mut [Profile]) {
        for ((Site { function, file, line }, callee), (count, inclusive)) in std::mem::take(&mut self.calls) {
            let inclusive = self.costs(&inclusive);
            self.functions[function as usize].calls.push(Call { file, line, callee, count, inclusive });
        }
        let lines = std::mem::replace(&mut self.lines, Sums::new());
        let mut line_counts = vec![0; self.functions.len()];
        lines.keys.iter().for_each(|site| line_counts[site.function as usize] += 1);
        self.functions.values_mut().zip(line_counts).for_each(|(it, count)| it.lines.reserve_exact(count));
        for (_, &Site { function, file, line }, counts) in lines.rows(self.events.len()) {
            let costs = counts.iter().copied().collect();
            self.functions[function as usize].lines.push(Line { file, line, costs });
        }
        drop(lines);

        let code = std::mem::replace(&mut self.code, Sums::new());
        // The index of each instruction in a binary, its address, and that of its function.
        let mut by_binary = vec![Vec::new(); binaries.list.len()];
        for (index, code) in code.keys.iter().enumerate() {
            if let Some((&(FunctionKey::InBinary { binary, start, .. }, _), _)) =
                self.functions.get_index(code.site.function as usize)
                && binaries.list[binary].has_lines()
            {
                by_binary[binary].push((index, [code.address, start]));
            }
        }
        let mut inlined = vec![None; code.keys.len()];
        for (binary, members) in binaries.list.iter().zip(by_binary).filter(|(_, it)| !it.is_empty()) {
            self.find_inlined(binary, &binaries.files, members, &mut inlined);
        }
        for (index, &Code { site, address, bytes }, counts) in code.rows(self.events.len()) {
            let (Site { function, file, line }, inlined, counts) = (site, inlined[index], counts.into());
            let instruction = Instruction { address, bytes, file, line, inlined, counts };
            self.functions[function as usize].code.push(instruction);
        }
        drop(code);
        self.deal_out(profiles);
    }

    /// Moves each function and stack to its group's profile, where it gets a new index.
    fn deal_out(mut self, profiles: &mut [Profile]) {
        // The group of each function, and its index there.
        let mut homes: Vec<(usize, u32)> = Vec::with_capacity(self.functions.len());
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

    /// Sets the innermost inlined call of `members`, which are the instructions in `binary`.
    fn find_inlined<'a>(
        &mut self,
        binary: &Binary<'a>,
        files: &DebugFiles<'a>,
        mut members: Vec<(usize, [u64; 2])>,
        inlined: &mut [Option<u32>],
    ) {
        let thumb_bit = u64::from(!object::Object::is_64(&binary.elf.file));
        members.iter_mut().for_each(|(_, [address, _])| *address &= !thumb_bit);
        let mut addresses: Vec<u64> = members.iter().flat_map(|&(_, addresses)| addresses).collect();
        addresses.sort_unstable();
        addresses.dedup();

        let mut innermost = vec![None; addresses.len()];
        let mut names: FxHashMap<Vec<u8>, String> = FxHashMap::default();
        inlined_frames(&binary.elf.path, binary.debug(), &addresses, files, |index, frames| {
            for frame in frames {
                let name = names.entry(frame.name.to_vec()).or_insert_with(|| demangle(frame.name)).clone();
                let (call_file, call_line) = (self.file(frame.call_file), frame.call_line);
                let call = InlinedCall { name, call_file, call_line, caller: innermost[index] };
                innermost[index] = Some(self.inlined.insert_full(call).0 as u32);
            }
        });
        for (member, [address, _]) in members {
            inlined[member] = innermost[addresses.partition_point(|&other| other < address)];
        }
    }
}
