//! Where functions start and end, according to the tables that unwinders use.

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

use super::Elf;

/// The version and encodings of an `.eh_frame_hdr` as linkers write it. A pointer and a count follow.
const INDEX_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

type Frames<'a> = EhFrame<gimli::EndianSlice<'a, LittleEndian>>;

/// The addresses at which something starts or ends.
pub struct Boundaries<'a> {
    /// In order. Those of `index` are not among them.
    listed: Vec<u64>,
    index: Option<Index<'a>>,
}

/// The linker's sorted table of `.eh_frame`, which spares reading all of that.
struct Index<'a> {
    frames: Frames<'a>,
    frames_address: u64,
    address: u64,
    /// Where an entry's code starts, and where the entry is. Both are offsets from `address`.
    table: &'a [[[u8; 4]; 2]],
}

impl<'a> Boundaries<'a> {
    /// Those of unwind entries, and `listed`.
    pub fn new(elf: &Elf<'a>, mut listed: Vec<u64>) -> Self {
        let section = |name| {
            let section = elf.file.section_by_name(name)?;
            Some((section.address(), section.data().ok()?))
        };
        let mut index = None;
        if let Some((address, data)) = section(".eh_frame") {
            let mut frames = EhFrame::new(data, LittleEndian);
            frames.set_address_size(if elf.file.is_64() { 8 } else { 4 });
            index = section(".eh_frame_hdr").and_then(|index| Index::new(frames, address, data.len(), index));
            if index.is_none() {
                list_entries(frames, address, &mut listed);
            }
        }
        if let Some((address, data)) = section(".ARM.exidx") {
            // An entry is two words, and the first is a signed 31-bit offset from itself to its function.
            for (index, entry) in data.as_chunks::<4>().0.iter().enumerate().step_by(2) {
                let offset = i32::from_le_bytes(*entry) << 1 >> 1;
                listed.push(address.wrapping_add(4 * index as u64).wrapping_add_signed(offset.into()) & !1);
            }
        }
        listed.sort_unstable();
        Self { listed, index }
    }

    /// The last boundary at or below `address`, and the first above it. Either may be the end of all addresses.
    pub fn around(&self, address: u64) -> (u64, u64) {
        let after = self.listed.partition_point(|&boundary| boundary <= address);
        let listed = self.listed[after.saturating_sub(1)..].iter().take(2).copied();
        let indexed = self.index.iter().flat_map(|index| index.near(address)).flatten();
        listed.chain(indexed).fold((0, u64::MAX), |(below, above), boundary| match boundary <= address {
            true => (below.max(boundary), above),
            false => (below, above.min(boundary)),
        })
    }
}

fn list_entries(frames: Frames, address: u64, boundaries: &mut Vec<u64>) {
    let bases = BaseAddresses::default().set_eh_frame(address);
    let mut entries = frames.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
        {
            boundaries.extend([entry.initial_address(), entry.end_address()]);
        }
    }
}

impl<'a> Index<'a> {
    /// Nothing unless the table is in the usual form, and all about `frames`.
    fn new(frames: Frames<'a>, frames_address: u64, len: usize, section: (u64, &'a [u8])) -> Option<Self> {
        let (address, data) = section;
        let [_pointer, count, words @ ..] = data.strip_prefix(&INDEX_HEADER)?.as_chunks().0 else {
            return None;
        };
        let table = words.as_chunks().0.get(..u32::from_le_bytes(*count) as usize)?;
        let index = Self { frames, frames_address, address, table };
        (!table.is_empty() && table.iter().all(|row| index.entry_offset(row[1]) < len)).then_some(index)
    }

    fn address_of(&self, offset: [u8; 4]) -> u64 {
        self.address.wrapping_add_signed(i32::from_le_bytes(offset).into())
    }

    fn entry_offset(&self, offset: [u8; 4]) -> usize {
        self.address_of(offset).wrapping_sub(self.frames_address) as usize
    }

    /// The start and end of the last entry that starts at or below `address`, and the start of the next.
    fn near(&self, address: u64) -> [Option<u64>; 3] {
        let after = self.table.partition_point(|row| self.address_of(row[0]) <= address);
        let (last, next) = (self.table[..after].last(), self.table.get(after));
        let end = last.and_then(|row| {
            let bases = BaseAddresses::default().set_eh_frame(self.frames_address);
            let offset = EhFrameOffset(self.entry_offset(row[1]));
            Some(self.frames.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?.end_address())
        });
        [last.map(|row| self.address_of(row[0])), end, next.map(|row| self.address_of(row[0]))]
    }
}
