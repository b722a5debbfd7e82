//! Counts by address, and the mappings that those addresses belonged to.

use std::collections::BTreeMap;
use std::ffi::OsString;

use cachesim::Counts;
use serde::{Deserialize, Serialize};

use crate::CallGraph;

/// One `mmap`, as it was made. Parts of it may since have been unmapped or given other permissions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Never used twice in one address space.
    pub id: u32,
    pub start: u64,
    pub len: u64,
    /// Where `start` lies in the file or shared object.
    pub offset: u64,
    pub shared: bool,
    pub backing: Backing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    Anonymous,
    /// Anonymous memory with a name in `/proc/self/maps`, such as `[heap]`.
    Named(String),
    /// A `memfd`, a deleted file or shared anonymous memory: nothing that can be read after the run.
    Unlinked {
        name: OsString,
        inode: u64,
    },
    File(MappedFile),
}

/// A file as it was when it was mapped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MappedFile {
    /// Absolute, and valid on the host.
    pub path: OsString,
    /// The number that the guest sees.
    pub inode: u64,
    /// With `modified_ns`, tells whether the file at `path` is still this one.
    pub size: u64,
    pub modified_ns: i64,
}

impl Mapping {
    /// Whether the code in it can be read from a file later, as long as the guest has not written to it.
    pub fn is_private_file(&self) -> bool {
        matches!(self.backing, Backing::File(_)) && !self.shared
    }
}

/// Consecutive instructions, and what one thread spent in them.
///
/// Stretches overlap and repeat freely: an address's cost is the sum over all of them. How an engine cuts
/// them must not show in a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretch {
    /// The [`Mapping::id`] that holds `start`.
    pub mapping: u32,
    /// An index into [`Image::threads`](crate::Image::threads).
    pub thread: u32,
    /// The virtual time, in nanoseconds since the run began, when control first reached `start` with these
    /// bytes there. Everything counted here ran at or after it.
    pub since: u64,
    pub start: u64,
    pub thumb: bool,
    /// The code that ran. Empty where it is that of a private file mapping which was never writable.
    pub bytes: Vec<u8>,
    pub instructions: Vec<ExecutedInstruction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecutedInstruction {
    pub len: u8,
    pub counts: Counts,
}

impl Stretch {
    /// The instruction at `address`, or nothing if the stretch keeps no bytes.
    pub fn bytes_at(&self, address: u64, len: u8) -> &[u8] {
        let offset = (address - self.start) as usize;
        self.bytes.get(offset..offset + usize::from(len)).unwrap_or_default()
    }

    /// Each instruction with its address.
    pub fn located(&self) -> impl Iterator<Item = (u64, &ExecutedInstruction)> {
        self.instructions.iter().scan(self.start, |next, instruction| {
            let address = *next;
            *next += u64::from(instruction.len);
            Some((address, instruction))
        })
    }
}

/// All that one engine counted, kept encoded because a large guest runs millions of instructions once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeLog {
    mappings: BTreeMap<u32, Mapping>,
    stretches: Vec<u8>,
    /// Present where calls were tracked.
    pub calls: Option<CallGraph>,
}

impl CodeLog {
    /// Adds a stretch, whose `mapping` is the id of `mapping`.
    pub fn push(&mut self, mapping: &Mapping, stretch: &Stretch) {
        self.add_mapping(mapping);
        let encoded = postcard::to_extend(stretch, std::mem::take(&mut self.stretches));
        self.stretches = encoded.expect("a stretch always fits in a vector");
    }

    pub fn add_mapping(&mut self, mapping: &Mapping) {
        self.mappings.entry(mapping.id).or_insert_with(|| mapping.clone());
    }

    /// The mappings that code ran in, by id.
    pub fn mappings(&self) -> &BTreeMap<u32, Mapping> {
        &self.mappings
    }

    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let mut rest = self.stretches.as_slice();
        std::iter::from_fn(move || {
            let stretch;
            (stretch, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(stretch)
        })
    }

    /// Keeps only what names the call graph's places.
    pub fn without_costs(self) -> Self {
        let calls = self.calls.map(|graph| CallGraph { places: graph.places, ..CallGraph::default() });
        Self { mappings: self.mappings, stretches: Vec::new(), calls }
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        for stretch in self.stretches() {
            stretch.instructions.iter().for_each(|instruction| total += &instruction.counts);
        }
        total
    }
}
