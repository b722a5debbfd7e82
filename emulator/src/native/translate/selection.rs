//! Chooses the guest instructions that make up a trace.

use std::rc::Rc;

use iced_x86::Mnemonic;
use recording::Mapping;

use super::ops::{Kind, Op};
use super::shapes::Shapes;
use crate::x86::{Decoder, Undecodable};
use crate::{Access, Doubt, Fault, GuestAddr, Memory, Stop, X86Registers};

const MOST_STEPS: usize = 48;
/// Each conditional branch makes it less likely that what follows it will ever run.
const MOST_BRANCHES: usize = 3;
const MOST_BYTES: usize = (MOST_STEPS + 1) * Decoder::LONGEST;

pub struct Selection<'a> {
    pub ops: &'a [Op],
    pub shapes: &'a Shapes,
    pub bytes: &'a [u8],
    pub mapping: &'a Rc<Mapping>,
    /// Whether the bytes may be other than those of a file.
    pub may_change: bool,
    pub checks_itself: bool,
    pub uses_x87: bool,
}

#[derive(Default)]
pub struct Selector {
    pub decoder: Decoder,
    pub shapes: Shapes,
    ops: Vec<Op>,
    doubted: Vec<Mnemonic>,
}

impl Selector {
    /// The trace at `start`, or the reason why its first instruction cannot simply run. No instruction of it
    /// begins at `limit` or beyond. `is_busy` tells the pages that are written too often to be watched.
    pub fn select<'a>(
        &'a mut self,
        memory: &'a Memory,
        start: GuestAddr,
        limit: GuestAddr,
        is_busy: impl Fn(GuestAddr) -> bool,
    ) -> Result<Selection<'a>, Stop> {
        let Some((bytes, region, region_end)) = memory.code_at(start, MOST_BYTES) else {
            return Err(Stop::Fault(fetch_fault(start)));
        };
        let is_unwatched = |address: GuestAddr| {
            let is_shared = if address < region_end {
                region.mapping.shared
            } else {
                memory.region_at(address).is_some_and(|(_, other)| other.mapping.shared)
            };
            is_shared || is_busy(address.page_start())
        };
        let mut checks_itself = is_unwatched(start);
        let (mut next, mut branches, mut uses_x87) = (start, 0, false);
        let (limit, page_end) = (region_end.min(limit), (start + 1).page_end());
        self.ops.clear();
        while self.ops.len() < MOST_STEPS && branches < MOST_BRANCHES && next < limit {
            let (is_first, code) = (next == start, &bytes[(next - start) as usize..]);
            let op = match self.shapes.decode(next, code) {
                Ok(op) => op,
                Err(_) if !is_first => break,
                Err(Undecodable::CutShort) => {
                    return Err(Stop::Fault(fetch_fault(start + bytes.len() as u64)));
                }
                Err(Undecodable::Faults(fault)) => return Err(Stop::Fault(fault)),
            };
            let shape = self.shapes.of(&op);
            let end = op.end(shape);
            if end > page_end && !checks_itself && is_unwatched(end - 1) {
                if !is_first {
                    break;
                }
                checks_itself = true;
            }
            if shape.is_vendor_specific
                && let Ok(decoded) = self.decoder.decode(next, code)
                && !self.doubted.contains(&decoded.instruction.mnemonic())
            {
                if !is_first {
                    break;
                }
                self.doubted.push(decoded.instruction.mnemonic());
                return Err(Stop::Doubt(Doubt::VendorSpecific { mnemonic: decoded.mnemonic() }));
            }
            let goes_on = match shape.kind {
                Kind::Plain | Kind::Relative(_) | Kind::RelativeLea { .. } | Kind::Awkward => {
                    !(checks_itself && shape.may_write_code)
                }
                Kind::Conditional(_) | Kind::OnCount(_) => {
                    branches += 1;
                    op.target(shape) > op.address
                }
                Kind::Repeat | Kind::Lanes if !is_first => break,
                _ => false,
            };
            uses_x87 |= shape.uses_x87;
            next = end;
            self.ops.push(op);
            if !goes_on {
                break;
            }
        }
        Ok(Selection {
            ops: &self.ops,
            shapes: &self.shapes,
            bytes: &bytes[..(next - start) as usize],
            mapping: &region.mapping,
            may_change: region.was_writable || !region.mapping.is_private_file() || checks_itself,
            checks_itself,
            uses_x87,
        })
    }

    /// Decodes the first instructions of valid traces again, given each one's start and how many.
    pub fn reselect(
        &mut self,
        memory: &Memory,
        segments: impl Iterator<Item = (GuestAddr, u8)>,
    ) -> Option<(&[Op], &Shapes)> {
        self.ops.clear();
        for (start, steps) in segments {
            let (bytes, mut next) = (memory.code_at(start, MOST_BYTES)?.0, start);
            for _ in 0..steps {
                let op = self.shapes.decode(next, &bytes[(next - start) as usize..]).ok()?;
                next = op.end(self.shapes.of(&op));
                self.ops.push(op);
            }
        }
        Some((&self.ops, &self.shapes))
    }
}

fn fetch_fault(address: GuestAddr) -> Fault {
    if X86Registers::canonical(address.0) == address.0 {
        Fault::Page { address, access: Access::Execute }
    } else {
        Fault::Protection
    }
}
