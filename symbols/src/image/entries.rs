//! Works out which of an image's code a JIT's entries are about, before any is named.

use std::ops::Range;

use recording::Mapping;

use super::ImageNamer;
use crate::binaries::Contents;
use crate::jit::{Entry, find_copies, is_builtin};

/// Guest memory that holds the same as `binary` does from the link-time address `original` on.
pub struct CopiedCode {
    pub range: Range<u64>,
    pub binary: usize,
    pub original: u64,
}

impl<'a> ImageNamer<'_, 'a> {
    /// Gives each entry to the mappings that hold it. Most of V8's are for bytecode, which is in none.
    pub(super) fn place_entries(&mut self) {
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

    pub(super) fn find_copied_builtins(&mut self) {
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
}
