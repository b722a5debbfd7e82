//! Finds the function, file and line of an address in an image.

use std::path::Path;

use recording::{Backing, Mapping};
use report::{Function, JIT, Object};

use super::ImageNamer;
use crate::binaries::Contents;
use crate::dwarf::Source;
use crate::elf::Name;
use crate::jit::{Entry, Neighbours};
use crate::naming::{Gathered, name_of, object};
use crate::tally::{FunctionKey, JIT_FILE, Site, UNKNOWN_FILE};

/// How many stints are remembered. Code runs for the first time in the order of a stack, more or less.
const RECENT_STINTS: usize = 8;

/// What is known of the instructions from some address on.
#[derive(Clone, Copy)]
pub enum Stint {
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
    pub fn is_dated(self) -> bool {
        matches!(self, Stint::Generated(neighbours) if neighbours != Neighbours::default())
    }
}

impl<'a> ImageNamer<'_, 'a> {
    /// The site of the instruction `bytes` at `address` in `stint`, and where in that stint it may change.
    pub(super) fn site_at(
        &mut self,
        stint: Stint,
        mapping: &Mapping,
        address: u64,
        bytes: &[u8],
    ) -> (Site, u64) {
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
    pub(super) fn stint_at(&mut self, mapping: &Mapping, since: u64, address: u64) -> (Stint, u64) {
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
