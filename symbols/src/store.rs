//! Owns the bytes that names borrow, and collects the warnings about them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rustix::mm::{Advice, madvise};
use typed_arena::Arena;

const PIECE: usize = 4 << 20;

#[derive(Default)]
pub struct Store {
    maps: Arena<Mmap>,
    /// The addresses of `maps`.
    mapped: RefCell<Vec<Range<*const u8>>>,
    buffers: Arena<Vec<u8>>,
}

impl Store {
    pub fn map(&self, path: &Path) -> io::Result<&[u8]> {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: the map is read-only. Like any linker or debugger, icount relies on nobody rewriting a
        // binary in place during the moment that it reads it; every offset in the bytes is checked.
        let map = unsafe { Mmap::map(&File::open(path)?) }?;
        self.mapped.borrow_mut().push(map.as_ptr_range());
        Ok(self.maps.alloc(map))
    }

    /// Gives `bytes` to `read` piece by piece. If they are a file's, they are not kept in memory.
    pub fn read_once(&self, bytes: &[u8], mut read: impl FnMut(&[u8])) {
        let is_mapped = self.mapped.borrow().iter().any(|map| map.contains(&bytes.as_ptr()));
        for piece in bytes.chunks(PIECE) {
            let into_page = piece.as_ptr() as usize % rustix::param::page_size();
            let (start, len) =
                (piece.as_ptr().wrapping_sub(into_page).cast_mut().cast(), piece.len() + into_page);
            // SAFETY: these pages of a read-only file map read the same afterwards. Advice may be ignored.
            let advise = |advice| is_mapped && unsafe { madvise(start, len, advice) }.is_ok();
            advise(Advice::LinuxPopulateRead);
            read(piece);
            advise(Advice::LinuxDontNeed);
        }
    }

    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.alloc(bytes)
    }
}

/// Gets memory for all of `bytes` at once, which takes a third less time than a fault for each page.
pub fn populate(bytes: &mut [u8]) {
    let skipped = bytes.as_ptr().align_offset(rustix::param::page_size());
    if let Some(pages) = bytes.get_mut(skipped..) {
        // SAFETY: this changes no byte. Where it fails, the pages come one by one.
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxPopulateWrite) };
    }
}

/// The first thing that was wrong with each file.
#[derive(Default)]
pub struct Warnings(RefCell<BTreeMap<PathBuf, String>>);

impl Warnings {
    pub fn add(&self, path: impl AsRef<Path>, problem: impl Display) {
        self.0.borrow_mut().entry(path.as_ref().into()).or_insert_with(|| problem.to_string());
    }

    pub fn to_vec(&self) -> Vec<String> {
        self.0.borrow().iter().map(|(path, problem)| format!("{}: {problem}", path.display())).collect()
    }
}
