//! Chooses the guest instructions that make up a trace.

use std::rc::Rc;

use iced_x86::{Mnemonic, Register};
use recording::Mapping;

use crate::x86::{Decoded, Decoder, Flow, Undecodable};
use crate::{Access, Doubt, Fault, GuestAddr, Memory, Protection, Stop, X86Registers};

pub const MOST_STEPS: usize = 48;
/// Each conditional branch makes it less likely that what follows it will ever run.
const MOST_BRANCHES: usize = 5;

pub struct Selection<'a> {
    pub start: GuestAddr,
    pub instructions: &'a [Decoded],
    pub bytes: &'a [u8],
    pub mapping: &'a Rc<Mapping>,
    /// Whether the bytes may be other than those of a file.
    pub may_change: bool,
    pub checks_itself: bool,
}

impl Selection<'_> {
    pub fn bytes_of(&self, decoded: &Decoded) -> &[u8] {
        &self.bytes[(decoded.address() - self.start) as usize..][..decoded.len.into()]
    }
}

#[derive(Default)]
pub struct Selector {
    pub decoder: Decoder,
    instructions: Vec<Decoded>,
    doubted: Vec<Mnemonic>,
}

impl Selector {
    /// The trace at `start`, or the reason why its first instruction cannot simply run. No instruction of it begins
    /// at `limit` or beyond. `is_busy` tells the
    /// pages that are written too often to be watched.
    pub fn select<'a>(
        &'a mut self,
        memory: &'a Memory,
        start: GuestAddr,
        limit: GuestAddr,
        is_busy: impl Fn(GuestAddr) -> bool,
    ) -> Result<Selection<'a>, Stop> {
        let executable = memory.accessible_len(start, MOST_STEPS * Decoder::LONGEST, Protection::EXECUTE);
        let (Some((region_range, region)), Ok(bytes @ [_, ..])) =
            (memory.region_at(start), memory.readable(start, executable))
        else {
            return Err(Stop::Fault(fetch_fault(start)));
        };
        let is_unwatched = |address: GuestAddr| {
            let is_shared = if region_range.contains(&address) {
                region.mapping.shared
            } else {
                memory.region_at(address).is_some_and(|(_, other)| other.mapping.shared)
            };
            is_shared || is_busy(address.page_start())
        };
        let mut checks_itself = is_unwatched(start);
        let (mut next, mut branches) = (start, 0);
        self.instructions.clear();
        while self.instructions.len() < MOST_STEPS
            && branches < MOST_BRANCHES
            && next < region_range.end.min(limit)
        {
            let is_first = next == start;
            let decoded = match self.decoder.decode(next, &bytes[(next - start) as usize..]) {
                Ok(decoded) => decoded,
                Err(_) if !is_first => break,
                Err(Undecodable::CutShort) => {
                    return Err(Stop::Fault(fetch_fault(start + executable as u64)));
                }
                Err(Undecodable::Faults(fault)) => return Err(Stop::Fault(fault)),
            };
            let last_byte = decoded.end() - 1;
            if !checks_itself && last_byte.page_start() != start.page_start() && is_unwatched(last_byte) {
                if !is_first {
                    break;
                }
                checks_itself = true;
            }
            if decoded.is_vendor_specific() && !self.doubted.contains(&decoded.instruction.mnemonic()) {
                if !is_first {
                    break;
                }
                self.doubted.push(decoded.instruction.mnemonic());
                return Err(Stop::Doubt(Doubt::VendorSpecific { mnemonic: decoded.mnemonic() }));
            }
            next = decoded.end();
            self.instructions.push(decoded);
            match decoded.flow {
                Flow::Next if checks_itself && may_write_code(&decoded) => break,
                Flow::Next => {}
                Flow::Conditional(target) if target > decoded.address() => branches += 1,
                _ => break,
            }
        }
        Ok(Selection {
            start,
            instructions: &self.instructions,
            bytes: &bytes[..(next - start) as usize],
            mapping: &region.mapping,
            may_change: region.was_writable || !region.mapping.is_private_file() || checks_itself,
            checks_itself,
        })
    }
}

fn fetch_fault(address: GuestAddr) -> Fault {
    if X86Registers::canonical(address.0) == address.0 {
        Fault::Page { address, access: Access::Execute }
    } else {
        Fault::Protection
    }
}

/// Whether the instruction after this one has to be compared again. No program pushes onto its own code.
fn may_write_code(decoded: &Decoded) -> bool {
    let is_push = decoded.instruction.mnemonic() == Mnemonic::Push;
    let is_load = decoded.accesses[1].is_none()
        && decoded.accesses[0].is_some_and(|access| !access.is_write)
        && decoded.instruction.op0_register() != Register::None
        && !matches!(decoded.instruction.mnemonic(), Mnemonic::Xchg | Mnemonic::Cmpxchg | Mnemonic::Xadd);
    decoded.accesses[0].is_some() && !is_push && !is_load
}
