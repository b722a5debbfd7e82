//! The mappings that code ran in.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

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
