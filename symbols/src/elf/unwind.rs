//! Where functions start and end, according to the tables that unwinders use.

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection};

use super::Elf;

/// Every address at which an unwind entry starts or ends, in no order.
pub fn boundaries(elf: &Elf) -> Vec<u64> {
    let section = |name| {
        let section = elf.file.section_by_name(name)?;
        Some((section.address(), section.data().ok()?))
    };
    let mut boundaries = Vec::new();
    if let Some((address, data)) = section(".eh_frame") {
        let mut frames = EhFrame::new(data, LittleEndian);
        frames.set_address_size(if elf.file.is_64() { 8 } else { 4 });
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
    if let Some((address, data)) = section(".ARM.exidx") {
        // An entry is two words, and the first is a signed 31-bit offset from itself to its function.
        for (index, entry) in data.as_chunks::<4>().0.iter().enumerate().step_by(2) {
            let offset = i32::from_le_bytes(*entry) << 1 >> 1;
            boundaries.push(address.wrapping_add(4 * index as u64).wrapping_add_signed(offset.into()) & !1);
        }
    }
    boundaries
}
