//! Adds up the counts and calls of one image at the sites where they belong.

mod entries;
mod sites;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use cachesim::Counts;
use recording::{CallGraph, ExecutedInstruction, Image, LoggedStretch, Mapping, PlaceId, Stretch};
use report::{CodeBytes, Costs};
use rustc_hash::FxHashMap;

use self::entries::CopiedCode;
use self::sites::Stint;
use crate::binaries::Contents;
use crate::jit::{Dating, Entry, Neighbours};
use crate::naming::{Detail, Gathered};
use crate::tally::{Code, Site};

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
        self.dating.observe(code);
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
}
