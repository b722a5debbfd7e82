//! Turns a whole recording into a profile, one image at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use cachesim::Event;
use indexmap::IndexSet;
use recording::{Caveat, Ending, Image, Isa, Recording};
use report::text::hex;
use report::{Costs, Function, InstructionSet, JIT, Object, ObjectKind, Process, Profile, Run, Thread};
use rustc_hash::FxBuildHasher;

use crate::Search;
use crate::binaries::{Binaries, Binary, Contents};
use crate::image::ImageNamer;
use crate::jit::Entries;
use crate::store::{Store, Warnings};
use crate::tally::Tally;
use crate::trace::PlaceNames;

/// How much of a profile to build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// What a Cachegrind file holds.
    Lines,
    /// Instructions, inlined calls, threads and processes too.
    Full,
}

/// What is gathered across images.
pub struct Gathered<'a> {
    pub binaries: Binaries<'a>,
    pub entries: &'a Entries,
    pub tally: Tally<'a>,
    pub detail: Detail,
    pub places: PlaceNames,
    /// Until the end, a program's kind is `Library`.
    pub objects: IndexSet<Object, FxBuildHasher>,
    /// The binaries that something was counted in.
    pub used: BTreeSet<usize>,
    /// The entries that fitted no mapping, by log.
    pub dropped: BTreeMap<usize, BTreeSet<(u64, u64, &'a str)>>,
}

/// A run's profiles, and what its trace needs.
pub struct Named<K> {
    pub profiles: BTreeMap<K, Profile>,
    pub places: PlaceNames,
}

/// Names all that `recording` counted, and uses up its JIT logs. The caller adds the run's command and settings.
pub fn profile(
    recording: &mut Recording,
    events: &[Event],
    search: &Search,
    detail: Detail,
) -> (Profile, PlaceNames) {
    let mut named = name_groups(recording, events, search, detail, vec![()], |_, _| ());
    (named.profiles.remove(&()).unwrap_or_default(), named.places)
}

/// Like [`profile`], with a profile for each key that `split` gives an image and the index of a thread in it.
pub fn profiles<K: Ord + Clone>(
    recording: &mut Recording,
    events: &[Event],
    search: &Search,
    detail: Detail,
    split: impl FnMut(&Image, usize) -> K,
) -> Named<K> {
    name_groups(recording, events, search, detail, Vec::new(), split)
}

/// There is a profile for each of `keys` even if no thread is in it.
fn name_groups<K: Ord + Clone>(
    recording: &mut Recording,
    events: &[Event],
    search: &Search,
    detail: Detail,
    keys: Vec<K>,
    mut split: impl FnMut(&Image, usize) -> K,
) -> Named<K> {
    let (store, warnings) = (Store::default(), Warnings::default());
    let entries = Entries::read(std::mem::take(&mut recording.jit_logs), &warnings);
    let mut gathered = Gathered {
        binaries: Binaries::new(search, &store, &warnings),
        entries: &entries,
        tally: Tally::new(events),
        detail,
        places: PlaceNames::default(),
        objects: IndexSet::default(),
        used: BTreeSet::new(),
        dropped: BTreeMap::new(),
    };
    let mut run = Run::default();
    run.caveats.extend(recording.caveats.iter().map(|caveat| describe(caveat, &mut gathered.binaries)));
    match &recording.ending {
        Ending::Failed(reason) => run.caveats.push(format!("the run was cut short: {reason}")),
        Ending::InstructionLimit => run.notes.push("Stopped at the instruction limit".into()),
        Ending::Signalled(signal) => run.notes.push(format!("Ended by signal {signal}")),
        Ending::Exited(_) => (),
    }
    run.environment = recording.environment.iter().map(hash_variable).collect();

    let mut groups: Vec<Group> = keys.iter().map(|_| Group::default()).collect();
    let mut group_of: BTreeMap<K, u32> = keys.into_iter().zip(0..).collect();
    let mut programs = BTreeSet::new();
    for image in recording.images.iter() {
        let image = match image {
            Ok(image) => image,
            Err(error) => {
                run.caveats.push(format!("the counts of a process were lost: {error}"));
                break;
            }
        };
        let group_index = |thread| {
            let next = group_of.len() as u32;
            *group_of.entry(split(&image, thread)).or_insert(next)
        };
        let indexes: Vec<u32> = (0..image.threads.len().max(1)).map(group_index).collect();
        groups.resize_with(group_of.len(), Group::default);
        programs.insert(image.executable.clone());
        let spent = ImageNamer::new(&mut gathered, &image, &indexes).run();
        groups[indexes[0] as usize].add_syscalls(&image);
        for (thread, functions) in spent.into_iter().enumerate() {
            groups[indexes[thread] as usize].add_thread(&image, thread, functions);
        }
    }

    let mut profiles: Vec<Profile> = groups.into_iter().map(|group| group.into_profile(detail)).collect();
    let (objects, places) = gathered.finish(&programs, &mut run, &mut profiles);
    run.warnings = warnings.to_vec();
    for profile in &mut profiles {
        profile.run = Run { syscalls: std::mem::take(&mut profile.run.syscalls), ..run.clone() };
        if profile.stacks_are_folded {
            profile.run.notes.push("Some stacks were too deep or too many, and are cut short".into());
        }
        profile.objects.clone_from(&objects);
        profile.canonicalise();
    }
    let profiles =
        group_of.into_iter().map(|(key, index)| (key, std::mem::take(&mut profiles[index as usize])));
    Named { profiles: profiles.collect(), places }
}

/// The processes of one profile. An image may come in several parts.
#[derive(Default)]
struct Group {
    /// By start and pid, with their threads by index.
    processes: BTreeMap<(u64, u32), (Process, BTreeMap<usize, Thread>)>,
    stacks_are_folded: bool,
}

impl Group {
    fn process(&mut self, image: &Image) -> &mut (Process, BTreeMap<usize, Thread>) {
        self.stacks_are_folded |= image.code.calls.as_ref().is_some_and(|graph| graph.is_folded);
        self.processes.entry((image.started, image.pid)).or_insert_with(|| {
            let command = image.command.join(" ".as_ref()).to_string_lossy().into();
            (
                Process { pid: image.pid, parent: image.parent_pid, command, ..Process::default() },
                BTreeMap::new(),
            )
        })
    }

    fn add_syscalls(&mut self, image: &Image) {
        add_counts(&mut self.process(image).0.syscalls, &image.syscalls);
    }

    fn add_thread(&mut self, image: &Image, index: usize, functions: Vec<(u32, Costs)>) {
        let thread = self.process(image).1.entry(index).or_default();
        (thread.tid, thread.name) =
            (image.threads[index].tid, image.threads[index].name.to_string_lossy().into());
        thread.functions.extend(functions);
    }

    fn into_profile(self, detail: Detail) -> Profile {
        let mut profile = Profile { stacks_are_folded: self.stacks_are_folded, ..Profile::default() };
        for (process, threads) in self.processes.into_values() {
            add_counts(&mut profile.run.syscalls, &process.syscalls);
            if detail == Detail::Full {
                profile.processes.push(Process { threads: threads.into_values().collect(), ..process });
            }
        }
        profile
    }
}

fn add_counts(sums: &mut BTreeMap<String, u64>, counts: &BTreeMap<String, u64>) {
    counts.iter().for_each(|(name, count)| *sums.entry(name.clone()).or_default() += count);
}

impl Gathered<'_> {
    fn finish(
        self,
        programs: &BTreeSet<OsString>,
        run: &mut Run,
        profiles: &mut [Profile],
    ) -> (Vec<Object>, PlaceNames) {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let programs: BTreeSet<_> = programs.iter().map(|path| real(path.as_ref())).collect();
        let mut objects: Vec<Object> = self.objects.into_iter().collect();
        for object in objects.iter_mut().filter(|object| programs.contains(&real(object.path.as_ref()))) {
            object.kind = ObjectKind::Program;
        }
        let mut builds: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for binary in self.used.iter().map(|&index| &self.binaries.list[index]) {
            builds.entry(name_of(binary)).or_default().insert(binary.fingerprint(self.binaries.files.store));
        }
        let joined = builds.into_iter().map(|(name, all)| (name, Vec::from_iter(all).join(",")));
        run.binaries = joined.collect();
        for (log, dropped) in &self.dropped {
            let (path, count) = (&self.entries.paths[*log], dropped.len());
            run.caveats.extend(dropped.first().map(|(start, end, name)| {
                let first = format!("`{name}` at {start:#x}..{end:#x}");
                format!(
                    "{path}: {count} of its entries fit no single mapping and were dropped, such as {first}"
                )
            }));
        }
        self.tally.finish(&self.binaries, profiles);
        (objects, self.places)
    }
}

pub fn object(path: &Path, build_id: Option<&[u8]>, isa: Isa) -> Object {
    let isa = match isa {
        Isa::X86_64 => InstructionSet::X86_64,
        Isa::Aarch64 => InstructionSet::Aarch64,
        Isa::Arm => InstructionSet::Arm,
    };
    let kind = if path == JIT { ObjectKind::Jit } else { ObjectKind::Library };
    Object { path: path.to_string_lossy().into(), kind, isa: Some(isa), build_id: build_id.map(hex) }
}

pub fn name_of(binary: &Binary) -> String {
    Object::name_in(&binary.elf.path.to_string_lossy()).into()
}

/// The name of a variable, and enough of a hash to tell that its value changed but too little to recover it.
fn hash_variable(variable: &OsString) -> (String, String) {
    let text = variable.to_string_lossy();
    let name = text.split_once('=').map_or(&*text, |(name, _)| name);
    (name.into(), format!("{:06x}", crc32fast::hash(variable.as_encoded_bytes()) >> 8))
}

fn describe(caveat: &Caveat, binaries: &mut Binaries) -> String {
    let Some(site) = &caveat.site else { return caveat.message.clone() };
    let in_binary = match binaries.contents_of(&site.mapping, Path::new("")) {
        Contents::Binary { index, to_offset } => {
            let binary = &binaries.list[index];
            let span =
                binary.address_of(site.address.wrapping_add(to_offset)).and_then(|at| binary.function_at(at));
            span.map(|span| match binary.name(&span).text() {
                Some(name) => format!("{name} ({})", name_of(binary)),
                None => Function::offset_name(&name_of(binary), span.range.start),
            })
        }
        Contents::Lost | Contents::Generated => None,
    };
    let function = in_binary.unwrap_or_else(|| Function::anonymous_name(site.mapping.start));
    format!("{} at {:#x} in {function}", caveat.message, site.address)
}
