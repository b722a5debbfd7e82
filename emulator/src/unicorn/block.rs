//! The instructions of one of Unicorn's translated blocks.

use std::rc::Rc;

use recording::Mapping;

use super::architecture::{Architecture, Flow, Instruction, Mode};
use crate::{GuestAddr, Memory, Protection, Region};

/// How far an instruction, or a client request that counts as one, may reach beyond its block.
const OVERHANG: usize = 20;

/// What tells one translation from another, beside its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockKey {
    pub start: GuestAddr,
    pub size: u32,
    pub mode: Mode,
}

pub struct Step<Detail> {
    /// From the start of the block.
    pub offset: u16,
    pub instruction: Instruction<Detail>,
}

pub struct Block<Detail> {
    pub key: BlockKey,
    /// Never empty.
    pub steps: Box<[Step<Detail>]>,
    /// The indices of the steps to observe.
    pub watched: Box<[u16]>,
    /// The indices of the steps whose fetch may miss: all others are in the line that was fetched last.
    pub fetches: Box<[u16]>,
    pub mapping: Rc<Mapping>,
    pub since: u64,
    /// Empty where they are those of a file.
    pub bytes: Box<[u8]>,
}

fn executable_bytes(memory: &Memory, start: GuestAddr, limit: usize) -> &[u8] {
    memory.readable(start, memory.accessible_len(start, limit, Protection::EXECUTE)).unwrap_or_default()
}

fn is_as_in_file(region: &Region) -> bool {
    region.mapping.is_private_file() && !region.was_writable
}

impl<Detail> Block<Detail> {
    /// `line_size` is that of I1, if caches are simulated. `region` is the executable one at the start.
    pub fn decode<A: Architecture<Detail = Detail>>(
        architecture: &mut A,
        key: BlockKey,
        memory: &Memory,
        region: &Region,
        since: u64,
        line_size: Option<u32>,
    ) -> Self {
        let bytes = executable_bytes(memory, key.start, key.size as usize + OVERHANG);
        let (mut steps, mut watched, mut fetches) = (Vec::new(), Vec::new(), Vec::new());
        let (mut offset, mut mode, mut last_line) = (0, key.mode, None);
        while steps.is_empty() || offset < bytes.len().min(key.size as usize) {
            let address = key.start + offset as u64;
            let instruction = architecture.decode(address, &bytes[offset..], &mut mode);
            let index = steps.len() as u16;
            if instruction.is_watched || (line_size.is_some() && instruction.has_accesses()) {
                watched.push(index);
            }
            let len = usize::from(instruction.len);
            if let Some(line_size) = line_size {
                let line = (address.0 + len as u64 - 1) / u64::from(line_size);
                if last_line.replace(line) != Some(line) {
                    fetches.push(index);
                }
            }
            steps.push(Step { offset: offset as u16, instruction });
            offset += len;
        }
        Self {
            key,
            steps: steps.into(),
            watched: watched.into(),
            fetches: fetches.into(),
            mapping: Rc::clone(&region.mapping),
            since,
            bytes: if is_as_in_file(region) {
                Box::default()
            } else {
                bytes[..offset.min(bytes.len())].into()
            },
        }
    }

    pub fn address(&self, index: usize) -> GuestAddr {
        self.key.start + self.steps[index].offset.into()
    }

    pub fn last(&self) -> (GuestAddr, &Instruction<Detail>) {
        let index = self.steps.len() - 1;
        (self.address(index), &self.steps[index].instruction)
    }

    pub fn end(&self) -> GuestAddr {
        let (address, last) = self.last();
        address + last.len.into()
    }

    /// How many of its instructions lie before `pc`.
    pub fn steps_before(&self, pc: GuestAddr) -> usize {
        self.steps.partition_point(|step| u64::from(step.offset) < pc - self.key.start)
    }

    /// Whether going on from it to `next` ends a slice whose budget is spent.
    pub fn ends_slice(&self, next: GuestAddr) -> bool {
        let (address, last) = self.last();
        match last.flow {
            Flow::Next | Flow::Repeat { .. } => false,
            Flow::Jump | Flow::Call => next <= address,
            Flow::IndirectJump | Flow::IndirectCall | Flow::Return => {
                !last.is_conditional || next != self.end()
            }
        }
    }

    /// Whether memory still holds the same code. `region` is the one at the start.
    pub fn is_current(&self, memory: &Memory, region: &Region) -> bool {
        let len = (self.end() - self.key.start) as usize;
        let bytes = executable_bytes(memory, self.key.start, len);
        let is_same = if self.bytes.is_empty() { is_as_in_file(region) } else { *bytes == *self.bytes };
        is_same && bytes.len() == len && region.mapping.id == self.mapping.id
    }
}
