//! Finds the function of every instruction that one image ran, and adds up its counts there.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::Path;

use cachesim::Counts;
use recording::{Backing, CallGraph, ExecutedInstruction, Image, LoggedStretch, Mapping, PlaceId, Stretch};
use report::{CodeBytes, Costs, Function, JIT, Object};
use rustc_hash::FxHashMap;

use crate::binaries::Contents;
use crate::dwarf::Source;
use crate::elf::Name;
use crate::jit::{Dating, Entry, Neighbours, find_copies, is_builtin};
use crate::naming::{Detail, Gathered, name_of, object};
use crate::tally::{Code, FunctionKey, JIT_FILE, Site, UNKNOWN_FILE};

/// How many stints are remembered. Code runs for the first time in the order of a stack, more or less.
const RECENT_STINTS: usize = 8;

/// What is known of the instructions from some address on.
#[derive(Clone, Copy)]
enum Stint {
    /// They are in one function. A guest address plus `to_link` is a link-time address in `binary`.
    InBinary {
        binary: usize,
        function: u32,
        to_link: u64,
        /// Whether the binary's own tables describe it, rather than a JIT's entry.
        is_own: bool,
    },
    Lost {
        function: u32,
        to_offset: u64,
    },
    Generated(Neighbours),
}

impl Stint {
    /// Whether a JIT's entries may name it, which takes a look at each instruction.
    fn is_dated(self) -> bool {
        matches!(self, Stint::Generated(neighbours) if neighbours != Neighbours::default())
    }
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
    /// Those that were last looked up, with their mappings and addresses. The latest comes first.
    recent: VecDeque<(u32, Range<u64>, Stint)>,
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
            recent: VecDeque::new(),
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
        if self.image.code.has_bytes() {
            self.find_copied_builtins();
        }
        let (code, mut stretch) = (&self.image.code, Stretch::default());
        if !self.dating.is_empty() {
            for logged in code.stretches() {
                if self.dating.covers(logged.mapping) {
                    logged.expand(&mut stretch);
                    self.dating.observe(&stretch);
                }
            }
        }
        let mut last: Option<&Mapping> = None;
        for logged in code.stretches() {
            last = last.filter(|it| it.id == logged.mapping).or_else(|| code.mappings().get(&logged.mapping));
            let Some(mapping) = last else { continue };
            self.turn_to(logged.thread);
            if !self.add_whole(&logged, mapping) {
                logged.expand(&mut stretch);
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
        let contents = self.image.code.mappings().values().map(|mapping| self.contents_of(mapping));
        let binaries: Vec<Contents> = contents.collect();
        found.extend(binaries.into_iter().filter_map(|contents| match contents {
            Contents::Binary { index, .. } => Some((index, self.all.binaries.list[index].builtins()?)),
            Contents::Lost | Contents::Generated => None,
        }));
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
            self.last_generated = None;
            self.recent.clear();
        }
    }

    /// Adds a stretch at one go if all of it is at one site, as most are. Says whether it did.
    fn add_whole(&mut self, stretch: &LoggedStretch, mapping: &Mapping) -> bool {
        let Some(last) = stretch.last_address().filter(|_| self.all.detail == Detail::Lines) else {
            return false;
        };
        let (stint, until) = self.stint_at(mapping, stretch.since, stretch.start);
        if until <= last || stint.is_dated() {
            return false;
        }
        let (site, until) = self.site_at(stint, mapping, stretch.start, &[]);
        if last < until {
            self.all.tally.add_line(site, &stretch.total());
        }
        last < until
    }

    fn add(&mut self, stretch: &Stretch, mapping: &Mapping) {
        let (mut stint, mut stint_end) = (Stint::Generated(Neighbours::default()), 0);
        // The latest site, where it ends, and what was spent there.
        let mut open: Option<(Site, u64, Counts)> = None;
        for (address, instruction) in stretch.located().filter(|(_, it)| !it.counts.is_zero()) {
            if address >= stint_end {
                (stint, stint_end) = self.stint_at(mapping, stretch.since, address);
            }
            if let Some((site, _, sum)) = open.take_if(|(_, until, _)| address >= *until) {
                self.add_line(stretch.thread, site, &sum);
            }
            let (site, _, sum) = open.get_or_insert_with(|| {
                let (site, until) =
                    self.site_at(stint, mapping, address, stretch.bytes_at(address, instruction.len));
                (site, until.min(stint_end), Counts::default())
            });
            *sum += &instruction.counts;
            self.add_code(*site, stint, stretch, address, instruction);
        }
        if let Some((site, _, sum)) = open {
            self.add_line(stretch.thread, site, &sum);
        }
    }

    fn add_line(&mut self, thread: u32, site: Site, counts: &Counts) {
        self.all.tally.add_line(site, counts);
        if self.all.detail == Detail::Full {
            *self.spent.entry((thread, site.function)).or_default() += counts;
        }
    }

    /// Does nothing unless the profile is a full one.
    fn add_code(&mut self, site: Site, stint: Stint, stretch: &Stretch, at: u64, ran: &ExecutedInstruction) {
        if self.all.detail != Detail::Full {
            return;
        }
        let mut bytes = stretch.bytes_at(at, ran.len);
        let address = match stint {
            Stint::InBinary { binary, to_link, .. } => {
                if bytes.is_empty() {
                    let code = self.all.binaries.list[binary].code_at(at.wrapping_add(to_link));
                    bytes = code.get(..ran.len.into()).unwrap_or(code);
                }
                at.wrapping_add(to_link)
            }
            Stint::Lost { to_offset, .. } => at.wrapping_add(to_offset),
            Stint::Generated(_) => at,
        };
        let code = Code { site, address: address | u64::from(stretch.thumb), bytes: CodeBytes::new(bytes) };
        self.all.tally.add_code(code, &ran.counts);
    }

    fn add_calls(&mut self, graph: &CallGraph) {
        let mut sites: FxHashMap<(u32, PlaceId), Option<Site>> = FxHashMap::default();
        let mut site_of = |namer: &mut Self, thread: u32, place: PlaceId| {
            namer.turn_to(thread);
            *sites.entry((namer.all.tally.group, place)).or_insert_with(|| {
                let stretch = graph.places.get(&place)?;
                let mapping = namer.image.code.mappings().get(&stretch.mapping)?;
                let (start, instruction) = stretch.located().next()?;
                let (stint, _) = namer.stint_at(mapping, stretch.since, start);
                let (site, _) =
                    namer.site_at(stint, mapping, start, stretch.bytes_at(start, instruction.len));
                namer.add_code(site, stint, stretch, start, instruction);
                Some(site)
            })
        };
        for calls in &graph.calls {
            if let [Some(site), Some(callee)] =
                [calls.site, calls.callee].map(|it| site_of(self, calls.thread, it))
            {
                self.all.tally.add_calls(site, callee.function, calls.count, &calls.inclusive);
            }
        }
        let mut indexes: Vec<Option<u32>> = Vec::new();
        for stack in &graph.stacks {
            let parent = stack.parent.and_then(|parent| *indexes.get(parent as usize)?);
            let function = site_of(self, stack.thread, stack.function).map(|site| site.function);
            indexes.push(function.map(|function| self.all.tally.add_stack(parent, function, &stack.own)));
        }
        let names = sites
            .iter()
            .filter_map(|(&(_, place), site)| Some((place, self.all.tally.name((*site)?.function))));
        self.all.places.add(self.image, names);
    }

    /// The site of the instruction `bytes` at `address` in `stint`, and where in that stint it may change.
    fn site_at(&mut self, stint: Stint, mapping: &Mapping, address: u64, bytes: &[u8]) -> (Site, u64) {
        match stint {
            Stint::InBinary { binary, function, to_link, is_own: true } => {
                let linked = address.wrapping_add(to_link);
                let (source, until) = self.source_at(binary, linked);
                let (file, line) = source.map_or((UNKNOWN_FILE, 0), |source| (source.file, source.line));
                (Site { function, file, line }, address.saturating_add(until - linked))
            }
            Stint::InBinary { function, .. } | Stint::Lost { function, .. } => {
                (Site { function, file: UNKNOWN_FILE, line: 0 }, u64::MAX)
            }
            Stint::Generated(neighbours) => {
                let entry = self.dating.entry_for(neighbours, address, bytes);
                let row = entry.and_then(|entry| entry.line_at(address));
                let (file, line) =
                    row.map_or((JIT_FILE, 0), |row| (self.all.tally.file(&row.file), row.line));
                let function = self.generated_function(entry, mapping);
                (Site { function, file, line }, if stint.is_dated() { address + 1 } else { u64::MAX })
            }
        }
    }

    /// The source at a link-time address, with the tally's files, and the address where that ends.
    fn source_at(&mut self, binary: usize, address: u64) -> (Option<Source>, u64) {
        let Gathered { binaries, tally, .. } = &mut *self.all;
        binaries.list[binary].source_at(address, &binaries.files, |path| tally.file(path))
    }

    /// The stint of the code at `address` that first ran at `since`, and where it ends.
    fn stint_at(&mut self, mapping: &Mapping, since: u64, address: u64) -> (Stint, u64) {
        if let Some((_, range, stint)) =
            self.recent.iter().find(|(id, range, _)| range.contains(&address) && *id == mapping.id)
        {
            return (*stint, range.end);
        }
        let (stint, until) = self.find_stint(mapping, since, address);
        // What is known of generated code holds for one stretch only.
        if !matches!(stint, Stint::Generated(_)) {
            self.recent.truncate(RECENT_STINTS - 1);
            self.recent.push_front((mapping.id, address..until, stint));
        }
        (stint, until)
    }

    fn find_stint(&mut self, mapping: &Mapping, since: u64, address: u64) -> (Stint, u64) {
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
                let to_offset = mapping.offset.wrapping_sub(mapping.start);
                return (Stint::Lost { function, to_offset }, u64::MAX);
            }
            _ => (),
        }
        let (neighbours, until) = self.dating.neighbours(mapping.id, since, address);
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
        if !self.announced.is_empty() && binary.name(&span) == Name::None {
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
        let next_function = tally.function_count();
        let function = match announced {
            Some((entry, _)) => {
                let key = FunctionKey::AnnouncedIn { binary: index, name: &entry.name };
                tally.function(key, UNKNOWN_FILE, || (own_object(), Ok(entry.name.clone())))
            }
            None => {
                let key =
                    FunctionKey::InBinary { binary: index, start: span.range.start, end: span.range.end };
                let placeholder = || Function::offset_name(&name_of(binary), span.range.start);
                tally.function(key, UNKNOWN_FILE, || {
                    (own_object(), binary.name(&span).text().ok_or_else(placeholder))
                })
            }
        };
        let (to_link, is_own) = (linked.wrapping_sub(address), announced.is_none());
        if is_own
            && function == next_function
            && let (Some(source), _) = self.source_at(index, span.range.start)
        {
            self.all.tally.set_file(function, source.first_file);
        }
        Some((Stint::InBinary { binary: index, function, to_link, is_own }, address + (until - linked)))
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
