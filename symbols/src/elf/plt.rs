//! Finds the stubs of a procedure linkage table, and the symbol that each one calls.
//!
//! Linkers lay stubs out in many ways, but each stub loads one slot of the global offset table, and that
//! slot's relocation names the symbol.

use std::ops::Range;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SymbolIndex};
use rustc_hash::FxHashMap;

use super::Elf;

pub const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// One of the dynamic symbols.
    Symbol(SymbolIndex),
    /// Whichever function the resolver at this address picks.
    ChosenBy(u64),
}

pub struct Stub {
    pub range: Range<u64>,
    pub callee: Callee,
}

/// A relocation's symbol, or if it has none its addend.
type Target = Result<SymbolIndex, u64>;

/// The stubs in order of address.
pub fn stubs(elf: &Elf) -> Vec<Stub> {
    let lazy_slots =
        relocations(elf, &[".rela.plt", ".rel.plt", ".rela.iplt", ".rel.iplt"]).collect::<Vec<_>>();
    // Each stub, the end of its section, and its slot.
    let mut found: Vec<(u64, u64, u64)> = Vec::new();
    for section in SECTIONS.iter().filter_map(|name| elf.file.section_by_name(name)) {
        let (base, code) = (section.address(), section.data().unwrap_or_default());
        let mut offset = 0;
        while offset < code.len() {
            let (address, rest) = (base.wrapping_add(offset as u64), &code[offset..]);
            let (stub, step) = match elf.file.architecture() {
                Architecture::X86_64 => (x86_64_slot(address, rest, &lazy_slots).map(|slot| (slot, 8)), 8),
                Architecture::Aarch64 => (aarch64_slot(address, rest), 4),
                _ => (arm_slot(address, rest), 4),
            };
            found.extend(stub.map(|(slot, _)| (address, base.wrapping_add(code.len() as u64), slot)));
            offset += stub.map_or(step, |(_, len)| len);
        }
    }
    found.sort_unstable();

    let mut targets: FxHashMap<u64, Option<Target>> =
        found.iter().map(|&(_, _, slot)| (slot, None)).collect();
    for (slot, target) in lazy_slots.into_iter().chain(relocations(elf, &[".rela.dyn", ".rel.dyn"])) {
        targets.entry(slot).and_modify(|known| *known = Some(target));
    }
    let stub = |(index, &(start, section_end, slot)): (usize, &(u64, u64, u64))| {
        let callee = match targets[&slot]? {
            Ok(symbol) => Callee::Symbol(symbol),
            Err(0) => Callee::ChosenBy(word_at(elf, slot)? & !1),
            Err(resolver) => Callee::ChosenBy(resolver),
        };
        let end = found.get(index + 1).map_or(section_end, |next| next.0.min(section_end));
        Some(Stub { range: start..end, callee })
    };
    found.iter().enumerate().filter_map(stub).collect()
}

pub fn symbol_name<'a>(elf: &Elf<'a>, symbol: SymbolIndex) -> Option<&'a [u8]> {
    elf.file.dynamic_symbol_table()?.symbol_by_index(symbol).ok()?.name_bytes().ok()
}

/// The slot and target of each relocation. Static programs have some too, but no dynamic symbols.
fn relocations(elf: &Elf, sections: &[&str]) -> impl Iterator<Item = (u64, Target)> {
    let is_64 = elf.file.is_64();
    let tables = sections.iter().filter_map(|name| elf.file.section_by_name(name)?.data().ok());
    tables.flat_map(move |table| table.chunks_exact(if is_64 { 24 } else { 8 })).map(move |entry| {
        let field =
            |range: Range<usize>| entry[range].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        let (slot, symbol, addend) =
            if is_64 { (field(0..8), field(12..16), field(16..24)) } else { (field(0..4), field(5..8), 0) };
        (slot, if symbol == 0 { Err(addend) } else { Ok(SymbolIndex(symbol as usize)) })
    })
}

/// ARM keeps a relocation's addend in its slot.
fn word_at(elf: &Elf, address: u64) -> Option<u64> {
    let bytes = elf.file.sections().find_map(|section| section.data_range(address, 4).ok()?)?;
    Some(word(bytes, 0)?.into())
}

fn word(code: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*code.get(offset..)?.first_chunk()?))
}

fn x86_64_slot(address: u64, code: &[u8], lazy_slots: &[(u64, Target)]) -> Option<u64> {
    let mut rest = code;
    if let Some(after) = code.strip_prefix(ENDBR64) {
        rest = match after {
            // With IBT, the half of a stub that binds it: `push INDEX`.
            [0x68, ..] => return Some(lazy_slots.get(word(after, 1)? as usize)?.0),
            // mold's `mov r11d, INDEX`.
            [0x41, 0xbb, _, _, _, _, jump @ ..] => jump,
            _ => after,
        };
    }
    let displacement = rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25])?;
    let next_instruction = address.wrapping_add((code.len() - displacement.len() + 4) as u64);
    Some(next_instruction.wrapping_add_signed((word(displacement, 0)? as i32).into()))
}

/// `[bti c;] adrp x16, PAGE; ldr x17, [x16, OFFSET]`. Gives the slot and the length of that much.
fn aarch64_slot(address: u64, code: &[u8]) -> Option<(u64, usize)> {
    let skipped = if word(code, 0)? == 0xd503_245f { 4 } else { 0 };
    let (adrp, load) = (word(code, skipped)?, word(code, skipped + 4)?);
    if adrp & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = (((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    let page = (address.wrapping_add(skipped as u64) & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
    Some((page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8), skipped + 8))
}

/// `[bx pc; nop;] add ip, pc, N; add ip, ip, N...; ldr pc, [ip, N]!`. Gives the slot and the length.
fn arm_slot(address: u64, code: &[u8]) -> Option<(u64, usize)> {
    let immediate = |instruction: u32| (instruction & 0xff).rotate_right((instruction >> 8 & 15) * 2);
    let mut len = if word(code, 0)? & 0xffff == 0x4778 { 4 } else { 0 };
    let first = word(code, len).filter(|first| first & 0xffff_f000 == 0xe28f_c000)?;
    let mut slot = (address as u32).wrapping_add(len as u32 + 8).wrapping_add(immediate(first));
    loop {
        len += 4;
        match word(code, len)? {
            add if add & 0xffff_f000 == 0xe28c_c000 => slot = slot.wrapping_add(immediate(add)),
            load if load & 0xffff_f000 == 0xe5bc_f000 => {
                return Some((slot.wrapping_add(load & 0xfff).into(), len + 4));
            }
            _ => return None,
        }
    }
}
