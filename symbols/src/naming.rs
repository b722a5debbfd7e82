//! Turns a whole recording into a profile, one image at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use cachesim::Event;
use indexmap::IndexSet;
use recording::{Caveat, Ending, Image, Isa, Recording};
use report::text::hex;
use report::{Function, InstructionSet, JIT, Object, ObjectKind, Process, Profile, Thread};
use rustc_hash::FxBuildHasher;

use crate::Search;
use crate::binaries::{Binaries, Binary, Contents};
use crate::image::ImageNamer;
use crate::jit::Entries;
use crate::store::{Store, Warnings};
use crate::tally::Tally;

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
    /// Until the end, a program's kind is `Library`.
    pub objects: IndexSet<Object, FxBuildHasher>,
    /// The binaries that something was counted in.
    pub used: BTreeSet<usize>,
    /// The entries that fitted no mapping, by log.
    pub dropped: BTreeMap<usize, BTreeSet<(u64, u64, &'a str)>>,
}

/// Names all that `recording` counted. The caller adds the run's command and settings.
pub fn profile(recording: Recording, events: &[Event], search: &Search, detail: Detail) -> Profile {
    let (store, warnings) = (Store::default(), Warnings::default());
    let entries = Entries::read(recording.jit_logs, &warnings);
    let mut gathered = Gathered {
        binaries: Binaries::new(search, &store, &warnings),
        entries: &entries,
        tally: Tally::new(events),
        detail,
        objects: IndexSet::default(),
        used: BTreeSet::new(),
        dropped: BTreeMap::new(),
    };
    let mut profile = Profile::default();
    profile.run.caveats = recording.caveats.iter().map(|it| describe(it, &mut gathered.binaries)).collect();
    match recording.ending {
        Ending::Failed(reason) => profile.run.caveats.push(format!("the run was cut short: {reason}")),
        Ending::InstructionLimit => profile.run.notes.push("Stopped at the instruction limit".into()),
        Ending::Signalled(signal) => profile.run.notes.push(format!("Ended by signal {signal}")),
        Ending::Exited(_) => (),
    }
    profile.run.environment = recording.environment.iter().map(hash_variable).collect();

    let mut processes = Vec::new();
    let mut programs = BTreeSet::new();
    for image in recording.images.iter() {
        let image = match image {
            Ok(image) => image,
            Err(error) => {
                profile.run.caveats.push(format!("the counts of a process were lost: {error}"));
                break;
            }
        };
        for (name, count) in &image.syscalls {
            *profile.run.syscalls.entry(name.clone()).or_default() += count;
        }
        programs.insert(image.executable.clone());
        let spent = ImageNamer::new(&mut gathered, &image).run();
        if detail == Detail::Full {
            processes.push((image.started, process(image, spent)));
        }
    }
    processes.sort_by_key(|(started, process)| (*started, process.pid));
    profile.processes = processes.into_iter().map(|(_, process)| process).collect();
    gathered.finish(&programs, &mut profile);
    profile.run.warnings = warnings.to_vec();
    profile.canonicalise();
    profile
}

impl Gathered<'_> {
    fn finish(self, programs: &BTreeSet<OsString>, profile: &mut Profile) {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let programs: BTreeSet<_> = programs.iter().map(|path| real(path.as_ref())).collect();
        profile.objects = self.objects.into_iter().collect();
        for object in
            profile.objects.iter_mut().filter(|object| programs.contains(&real(object.path.as_ref())))
        {
            object.kind = ObjectKind::Program;
        }
        let mut builds: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for binary in self.used.iter().map(|&index| &self.binaries.list[index]) {
            builds.entry(name_of(binary)).or_default().insert(binary.fingerprint());
        }
        let joined = builds.into_iter().map(|(name, all)| (name, Vec::from_iter(all).join(",")));
        profile.run.binaries = joined.collect();
        for (log, dropped) in &self.dropped {
            let (path, count) = (&self.entries.paths[*log], dropped.len());
            profile.run.caveats.extend(dropped.first().map(|(start, end, name)| {
                let first = format!("`{name}` at {start:#x}..{end:#x}");
                format!(
                    "{path}: {count} of its entries fit no single mapping and were dropped, such as {first}"
                )
            }));
        }
        self.tally.finish(&self.binaries, self.detail == Detail::Full, profile);
    }
}

pub fn object(path: &Path, build_id: Option<&[u8]>, isa: Isa) -> Object {
    let isa = match isa {
        Isa::X86_64 => InstructionSet::X86_64,
        Isa::Aarch64 => InstructionSet::Aarch64,
        Isa::Arm => InstructionSet::Arm,
    };
    let kind = if path == JIT { ObjectKind::Jit } else { ObjectKind::Library };
    Object { path: path.to_string_lossy().into(), kind, isa, build_id: build_id.map(hex) }
}

pub fn name_of(binary: &Binary) -> String {
    Object::name_in(&binary.elf.path.to_string_lossy()).into()
}

fn process(image: Image, spent: Vec<Vec<(u32, report::Costs)>>) -> Process {
    let thread = |(thread, functions): (&recording::Thread, _)| Thread {
        tid: thread.tid,
        name: thread.name.to_string_lossy().into(),
        functions,
    };
    Process {
        pid: image.pid,
        parent: image.parent_pid,
        command: image.command.join(" ".as_ref()).to_string_lossy().into(),
        threads: image.threads.iter().zip(spent).map(thread).collect(),
        syscalls: image.syscalls,
    }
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
            span.map(|span| match span.name.text() {
                Some(name) => format!("{name} ({})", name_of(binary)),
                None => Function::offset_name(&name_of(binary), span.range.start),
            })
        }
        Contents::Lost | Contents::Generated => None,
    };
    let function = in_binary.unwrap_or_else(|| Function::anonymous_name(site.mapping.start));
    format!("{} at {:#x} in {function}", caveat.message, site.address)
}
