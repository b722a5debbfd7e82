//! Owns the bytes that names borrow, and collects the warnings about them.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use typed_arena::Arena;

#[derive(Default)]
pub struct Store {
    maps: Arena<Mmap>,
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
        Ok(self.maps.alloc(map))
    }

    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.buffers.alloc(bytes)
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
