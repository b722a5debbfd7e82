//! Counts by address, kept encoded because a large guest runs millions of instructions once.
//!
//! A stretch is a header, its steps, its bytes, its ends and its extras, as in [`Runs`]. Numbers are LEB128.

use std::collections::BTreeMap;

use cachesim::{Counts, Event};
use serde::{Deserialize, Serialize};

use crate::{CallGraph, ExecutedInstruction, Mapping, Runs, Step, Stretch};

/// All that one engine counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeLog {
    mappings: BTreeMap<u32, Mapping>,
    stretches: Vec<u8>,
    /// That of the last stretch, which the next is encoded against.
    last: Header,
    /// Present where calls were tracked.
    pub calls: Option<CallGraph>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Header {
    mapping: u32,
    thread: u32,
    since: u64,
    start: u64,
    thumb: bool,
}

impl CodeLog {
    /// Adds a stretch, whose `mapping` is the id of `mapping`.
    pub fn push(&mut self, mapping: &Mapping, stretch: &Stretch) {
        let Stretch { thread, since, start, thumb, .. } = *stretch;
        let steps = stretch.instructions.iter().map(|it| Step::new(it.len, 0, 0, false, false));
        let header = Header { mapping: mapping.id, thread, since, start, thumb };
        self.put_code(mapping, header, steps, &stretch.bytes);
        self.put(0);
        for (index, instruction) in stretch.instructions.iter().enumerate() {
            Event::ALL.into_iter().for_each(|event| self.put_extra(index, event, instruction.counts[event]));
        }
        self.put(0);
    }

    /// Adds the steps up to the last that has a count.
    pub fn push_runs(&mut self, mapping: &Mapping, runs: &Runs) {
        let Runs { thread, since, start, bytes, steps, ends, extras } = *runs;
        let with_extras = extras.iter().filter(|extra| extra.2 > 0).map(|extra| usize::from(extra.0) + 1);
        let Some(ran) = with_extras.chain(ends.last().map(|end| end.0.into())).max() else { return };
        let steps = &steps[..ran];
        let len = if bytes.is_empty() { 0 } else { steps.iter().map(|step| usize::from(step.size())).sum() };
        let header = Header { mapping: mapping.id, thread, since, start, thumb: false };
        self.put_code(mapping, header, steps.iter().copied(), &bytes[..len]);
        for &(steps, count) in ends {
            self.put(steps.into());
            self.put(count);
        }
        self.put(0);
        extras.iter().for_each(|&(index, event, count)| self.put_extra(index.into(), event, count));
        self.put(0);
    }

    fn put_code(
        &mut self,
        mapping: &Mapping,
        header: Header,
        steps: impl ExactSizeIterator<Item = Step>,
        bytes: &[u8],
    ) {
        let last = std::mem::replace(&mut self.last, header);
        if last.mapping != mapping.id || self.stretches.is_empty() {
            self.add_mapping(mapping);
        }
        self.put(header.mapping.into());
        self.put(u64::from(header.thread) << 1 | u64::from(header.thumb));
        self.put(difference(last.since, header.since));
        self.put(difference(last.start, header.start));
        self.put(steps.len() as u64);
        self.stretches.extend(steps.flat_map(|step| step.0));
        self.put(bytes.len() as u64);
        self.stretches.extend_from_slice(bytes);
    }

    fn put_extra(&mut self, index: usize, event: Event, count: u64) {
        if count > 0 {
            self.put(count);
            self.put((index as u64) << 4 | event as u64);
        }
    }

    #[inline]
    fn put(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.stretches.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.stretches.push(number as u8);
    }

    pub fn add_mapping(&mut self, mapping: &Mapping) {
        self.mappings.entry(mapping.id).or_insert_with(|| mapping.clone());
    }

    /// The mappings that code ran in, by id.
    pub fn mappings(&self) -> &BTreeMap<u32, Mapping> {
        &self.mappings
    }

    pub fn stretches(&self) -> impl Iterator<Item = Stretch> {
        let (mut rest, mut last) = (Reader(&self.stretches), Header::default());
        std::iter::from_fn(move || {
            let (mapping, thread) = (rest.number()? as u32, rest.number()?);
            last.since = after(last.since, rest.number()?);
            last.start = after(last.start, rest.number()?);
            let steps = rest.slice(2)?.as_chunks().0;
            let bytes = rest.slice(1)?.to_vec();
            let blank = |step: &[u8; 2]| ExecutedInstruction { len: step[0], counts: Counts::default() };
            let mut instructions: Vec<_> = steps.iter().map(blank).collect();
            while let ran @ 1.. = rest.number()? {
                let runs = rest.number()?;
                for (instruction, &step) in instructions.iter_mut().zip(steps).take(ran as usize) {
                    Step(step).charge(&mut instruction.counts, runs);
                }
            }
            while let count @ 1.. = rest.number()? {
                let place = rest.number()? as usize;
                *instructions.get_mut(place >> 4)?.counts.0.get_mut(place & 15)? += count;
            }
            let (thread, thumb) = ((thread >> 1) as u32, thread & 1 == 1);
            Some(Stretch {
                mapping,
                thread,
                since: last.since,
                start: last.start,
                thumb,
                bytes,
                instructions,
            })
        })
    }

    /// Keeps only what names the call graph's places.
    pub fn without_costs(self) -> Self {
        let calls = self.calls.map(|graph| CallGraph { places: graph.places, ..CallGraph::default() });
        Self { mappings: self.mappings, calls, ..Self::default() }
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        for stretch in self.stretches() {
            stretch.instructions.iter().for_each(|instruction| total += &instruction.counts);
        }
        total
    }
}

/// Small in either direction.
fn difference(from: u64, to: u64) -> u64 {
    let signed = to.wrapping_sub(from) as i64;
    (signed << 1 ^ signed >> 63) as u64
}

fn after(from: u64, difference: u64) -> u64 {
    from.wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn number(&mut self) -> Option<u64> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f).wrapping_shl(shift);
            if byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
    }

    /// A number, and that many items of `size` bytes.
    #[inline]
    fn slice(&mut self, size: usize) -> Option<&'a [u8]> {
        let len = self.number()? as usize;
        self.0.split_off(..len.checked_mul(size)?)
    }
}
