//! Finds the function of every instruction that one image ran, and adds up its counts there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use cachesim::Counts;
use recording::{Backing, CallGraph, Image, Mapping, PlaceId, Stretch};
use report::{CodeBytes, Costs, Function, JIT, Object};
use rustc_hash::FxHashMap;

use crate::binaries::Contents;
use crate::elf::Name;
use crate::jit::{Dating, Entry, Neighbours, find_copies, is_builtin};
use crate::naming::{Detail, Gathered, name_of, object};
use crate::tally::{FunctionKey, JIT_FILE, Site, UNKNOWN_FILE};

/// What is known of the instructions from some address on.
#[derive(Clone, Copy)]
enum Stint {
    /// They are in one function. A guest address plus `to_link` is a link-time address in `binary`.
    InBinary {
        binary: usize,
        function: u32,
        to_link: u64,
        has_lines: bool,
    },
    Lost {
        function: u32,
    },
    Generated(Neighbours),
}

/// Guest memory that holds the same as `binary` does from the link-time address `original` on.
struct CopiedCode {
    range: Range<u64>,
    binary: usize,
    original: u64,
}

pub struct ImageNamer<'g, 'a> {
    all: &'g mut Gathered<'a>,
    image: &'g Image,
    /// Which profile each thread belongs to.
    groups: &'g [u32],
    contents: FxHashMap<u32, Contents>,
    dating: Dating<'a>,
    /// Entries for code in binaries, which is how a stripped V8's builtins get names. By link-time address.
    announced: BTreeMap<(usize, u64), &'a Entry>,
    /// By mapping.
    copies: FxHashMap<u32, CopiedCode>,
    /// The generated function that was last looked up: its entry, or else its mapping.
    last_generated: Option<(Result<*const Entry, u32>, u32)>,
    /// The stint that was last looked up, with its mapping and addresses.
    last_stint: Option<(u32, Range<u64>, Stint)>,
    /// By thread and function.
    spent: FxHashMap<(u32, u32), Counts>,
}

impl<'g, 'a> ImageNamer<'g, 'a> {
    pub fn new(all: &'g mut Gathered<'a>, image: &'g Image, groups: &'g [u32]) -> Self {
        let (contents, dating, announced, copies, spent) = Default::default();
        Self {
            all,
            image,
            groups,
            last_stint: None,
            contents,
            dating,
            announced,
            copies,
            last_generated: None,
            spent,
        }
    }

    /// Gives what each thread spent in each function, if the profile is to be a full one.
    pub fn run(mut self) -> Vec<Vec<(u32, Costs)>> {
        self.place_entries();
        self.find_copied_builtins();
        if !self.dating.is_empty() {
            self.image.code.stretches().for_each(|stretch| self.dating.observe(&stretch));
        }
        for stretch in self.image.code.stretches() {
            if let Some(mapping) = self.image.code.mappings().get(&stretch.mapping) {
                self.add(&stretch, mapping);
            }
        }
        if let Some(graph) = &self.image.code.calls {
            self.add_calls(graph);
        }
        let mut threads = vec![Vec::new(); self.image.threads.len()];
        for ((thread, function), counts) in &self.spent {
            if let Some(functions) = threads.get_mut(*thread as usize) {
                functions.push((*function, self.all.tally.costs(counts)));
            }
        }
        threads
    }

    fn contents_of(&mut self, mapping: &Mapping) -> Contents {
        let open = || self.all.binaries.contents_of(mapping, self.image.executable.as_ref());
        *self.contents.entry(mapping.id).or_insert_with(open)
    }

    /// Gives each entry to the mappings that hold it. Most of V8's are for bytecode, which is in none.
    fn place_entries(&mut self) {
        let mut by_start: Vec<&Mapping> = self.image.code.mappings().values().collect();
        by_start.sort_by_key(|mapping| mapping.start);
        let longest = by_start.iter().map(|mapping| mapping.len).max().unwrap_or(0);
        for entry in
            self.all.entries.for_image(self.image).into_iter().filter(|entry| !entry.range.is_empty())
        {
            let (start, end) = (entry.range.start, entry.range.end);
            let (mut overlaps, mut fits) = (false, false);
            let before_end = by_start[..by_start.partition_point(|mapping| mapping.start < end)].iter().rev();
            for mapping in before_end.take_while(|mapping| mapping.start + longest > start) {
                overlaps |= mapping.start + mapping.len > start;
                if mapping.start <= start && end <= mapping.start + mapping.len {
                    fits = true;
                    self.place_entry(entry, mapping);
                }
            }
            if overlaps && !fits {
                self.all.dropped.entry(entry.log).or_default().insert((start, end, &entry.name));
            }
        }
    }

    fn place_entry(&mut self, entry: &'a Entry, mapping: &Mapping) {
        if let Contents::Binary { index, to_offset } = self.contents_of(mapping) {
            let binary = &self.all.binaries.list[index];
            if let Some(address) = binary.address_of(entry.range.start.wrapping_add(to_offset)) {
                // The entry may date from when something else was mapped here.
                if binary.code_at(address).starts_with(&entry.code) {
                    self.announced.insert((index, address), entry);
                }
                return;
            }
        }
        self.dating.add(mapping, entry);
    }

    fn find_copied_builtins(&mut self) {
        let announced = self.announced.iter().filter(|(_, entry)| is_builtin(entry.name.as_bytes()));
        let mut found: Vec<(usize, Range<u64>)> = announced
            .map(|(&(binary, start), entry)| (binary, start..start + (entry.range.end - entry.range.start)))
            .collect();
        for mapping in self.image.code.mappings().values() {
            if let Contents::Binary { index, .. } = self.contents_of(mapping) {
                found.extend(self.all.binaries.list[index].builtins.clone().map(|range| (index, range)));
            }
        }
        let Some(&(binary, _)) = found.first() else { return };
        let ranges = found.iter().filter(|(other, _)| *other == binary).map(|(_, range)| range);
        let (original, end) =
            ranges.fold((u64::MAX, 0), |(start, end), it| (it.start.min(start), it.end.max(end)));
        let code = self.all.binaries.list[binary].code_at(original);
        let copies = find_copies(&self.image.code, code.get(..(end - original) as usize).unwrap_or(code));
        self.copies =
            copies.into_iter().map(|(id, range)| (id, CopiedCode { range, binary, original })).collect();
    }

    fn turn_to(&mut self, thread: u32) {
        let group = self.groups.get(thread as usize).copied().unwrap_or(0);
        if std::mem::replace(&mut self.all.tally.group, group) != group {
            (self.last_generated, self.last_stint) = (None, None);
        }
    }

    fn add(&mut self, stretch: &Stretch, mapping: &Mapping) {
        self.turn_to(stretch.thread);
        // What is known of generated code holds for one stretch only.
        self.last_stint.take_if(|(_, _, stint)| matches!(stint, Stint::Generated(_)));
        let mut last: Option<(Site, usize)> = None;
        for (address, instruction) in stretch.located().filter(|(_, it)| !it.counts.is_zero()) {
            let site = self.site_at(stretch, mapping, address, instruction.len);
            if self.all.detail == Detail::Full {
                *self.spent.entry((stretch.thread, site.function)).or_default() += &instruction.counts;
            }
            let index =
                last.filter(|(last, _)| *last == site).map_or_else(|| self.all.tally.site(site), |it| it.1);
            last = Some((site, index));
            self.all.tally.add(index, &instruction.counts);
        }
    }

    fn add_calls(&mut self, graph: &CallGraph) {
        let mut sites: FxHashMap<(u32, PlaceId), Option<(usize, u32)>> = FxHashMap::default();
        // The index and the function of a place's site.
        let mut site_of = |namer: &mut Self, thread: u32, place: PlaceId| {
            namer.turn_to(thread);
            *sites.entry((namer.all.tally.group, place)).or_insert_with(|| {
                let stretch = graph.places.get(&place)?;
                let mapping = namer.image.code.mappings().get(&stretch.mapping)?;
                namer.last_stint = None;
                let site = namer.site_at(stretch, mapping, stretch.start, stretch.instructions.first()?.len);
                Some((namer.all.tally.site(site), site.function))
            })
        };
        for calls in &graph.calls {
            if let [Some((site, _)), Some((_, callee))] =
                [calls.site, calls.callee].map(|it| site_of(self, calls.thread, it))
            {
                self.all.tally.add_calls(site, callee, calls.count, &calls.inclusive);
            }
        }
        let mut indexes: Vec<Option<u32>> = Vec::new();
        for stack in &graph.stacks {
            let parent = stack.parent.and_then(|parent| *indexes.get(parent as usize)?);
            let function = site_of(self, stack.thread, stack.function).map(|(_, function)| function);
            indexes.push(function.map(|function| self.all.tally.add_stack(parent, function, &stack.own)));
        }
        let names =
            sites.iter().filter_map(|(&(_, place), site)| Some((place, self.all.tally.name((*site)?.1))));
        self.all.places.add(self.image, names);
    }

    fn site_at(&mut self, stretch: &Stretch, mapping: &Mapping, address: u64, len: u8) -> Site {
        let stint = match &self.last_stint {
            Some((id, range, stint)) if *id == mapping.id && range.contains(&address) => *stint,
            _ => {
                let (stint, until) = self.stint_at(stretch, mapping, address);
                self.last_stint = Some((mapping.id, address..until, stint));
                stint
            }
        };
        let is_full = self.all.detail == Detail::Full;
        let mut bytes = stretch.bytes_at(address, len);
        let mut site = Site { file: UNKNOWN_FILE, ..Site::default() };
        let mut tells_apart = is_full;
        (site.function, site.address) = match stint {
            Stint::InBinary { binary, function, to_link, has_lines } => {
                let address = address.wrapping_add(to_link);
                if is_full && bytes.is_empty() {
                    let code = self.all.binaries.list[binary].code_at(address);
                    bytes = code.get(..len.into()).unwrap_or(code);
                }
                tells_apart |= has_lines;
                (function, address)
            }
            Stint::Lost { function } => (function, address - mapping.start + mapping.offset),
            Stint::Generated(neighbours) => {
                let entry = self.dating.entry_for(neighbours, address, bytes);
                let row = entry.and_then(|entry| entry.line_at(address));
                (site.file, site.line) =
                    row.map_or((JIT_FILE, 0), |row| (self.all.tally.file(&row.file), row.line));
                (self.generated_function(entry, mapping), address)
            }
        };
        site.address = if tells_apart { site.address | u64::from(stretch.thumb) } else { 0 };
        if is_full {
            site.bytes = CodeBytes::new(bytes);
        }
        site
    }

    /// The stint at `address`, and where it ends.
    fn stint_at(&mut self, stretch: &Stretch, mapping: &Mapping, address: u64) -> (Stint, u64) {
        match (self.contents_of(mapping), &mapping.backing) {
            (Contents::Binary { index, to_offset }, _) => {
                let linked = self.all.binaries.list[index].address_of(address.wrapping_add(to_offset));
                if let Some(found) = linked.and_then(|linked| self.stint_in_binary(index, linked, address)) {
                    return found;
                }
            }
            (Contents::Lost, Backing::File(file)) => {
                let object = object(file.path.as_ref(), None, self.image.isa);
                let name = Function::offset_name(object.name(), mapping.offset);
                let object = self.all.objects.insert_full(object).0 as u32;
                let key = FunctionKey::Unnamed { object, start: mapping.offset };
                let function = self.all.tally.function(key, UNKNOWN_FILE, || (object, Err(name)));
                return (Stint::Lost { function }, u64::MAX);
            }
            _ => (),
        }
        let (neighbours, until) = self.dating.neighbours(stretch, address);
        let in_copy = match self.copies.get(&mapping.id) {
            Some(copy) if address < copy.range.start => {
                return (Stint::Generated(neighbours), until.min(copy.range.start));
            }
            Some(copy) if address < copy.range.end => {
                self.stint_in_binary(copy.binary, copy.original + (address - copy.range.start), address)
            }
            _ => None,
        };
        in_copy.unwrap_or((Stint::Generated(neighbours), until))
    }

    fn stint_in_binary(&mut self, index: usize, linked: u64, address: u64) -> Option<(Stint, u64)> {
        let Gathered { binaries, tally, objects, used, .. } = &mut *self.all;
        let binary = &binaries.list[index];
        let span = binary.function_at(linked)?;
        let mut own_object = || {
            used.insert(index);
            objects.insert_full(object(&binary.elf.path, binary.elf.build_id(), self.image.isa)).0 as u32
        };
        let mut until = span.until;
        let mut announced = None;
        if span.name == Name::None && !self.announced.is_empty() {
            let end_of = |start: u64, entry: &Entry| start + (entry.range.end - entry.range.start);
            let last = self.announced.range((index, 0)..=(index, linked)).next_back();
            announced =
                last.map(|(&(_, start), &it)| (it, end_of(start, it))).filter(|&(_, end)| linked < end);
            let next = self.announced.range((index, linked + 1)..=(index, u64::MAX)).next();
            until = next
                .map(|(&(_, start), _)| start)
                .into_iter()
                .chain(announced.map(|it| it.1))
                .fold(until, u64::min);
        }
        let function = match announced {
            Some((entry, _)) => {
                let key = FunctionKey::AnnouncedIn { binary: index, name: &entry.name };
                tally.function(key, UNKNOWN_FILE, || (own_object(), Ok(entry.name.clone())))
            }
            None => {
                let key =
                    FunctionKey::InBinary { binary: index, start: span.range.start, end: span.range.end };
                let placeholder = || Function::offset_name(&name_of(binary), span.range.start);
                tally.function(key, UNKNOWN_FILE, || (own_object(), span.name.text().ok_or_else(placeholder)))
            }
        };
        let (to_link, has_lines) = (linked.wrapping_sub(address), binary.may_have_lines(&span.range));
        Some((Stint::InBinary { binary: index, function, to_link, has_lines }, address + (until - linked)))
    }

    fn generated_function(&mut self, entry: Option<&'a Entry>, mapping: &Mapping) -> u32 {
        let identity = entry.map(std::ptr::from_ref).ok_or(mapping.id);
        if let Some((_, function)) = self.last_generated.filter(|(last, _)| *last == identity) {
            return function;
        }
        let generated: Object = object(Path::new(JIT), None, self.image.isa);
        let object = self.all.objects.insert_full(generated).0 as u32;
        let tally = &mut self.all.tally;
        let function = match entry {
            Some(entry) => {
                let file = entry.lines.first().map_or(JIT_FILE, |row| tally.file(&row.file));
                let key = FunctionKey::Announced { object, name: &entry.name, file };
                tally.function(key, file, || (object, Ok(entry.name.clone())))
            }
            None => {
                let key = FunctionKey::Unnamed { object, start: mapping.start };
                tally.function(key, JIT_FILE, || (object, Err(Function::anonymous_name(mapping.start))))
            }
        };
        self.last_generated = Some((identity, function));
        function
    }
}
