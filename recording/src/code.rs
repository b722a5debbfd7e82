//! Counts by address, kept encoded because a large guest runs millions of instructions once.
//!
//! A stretch is a header, its steps, its bytes, its ends and its extras, as in [`Runs`]. Numbers are LEB128.

use std::collections::BTreeMap;

use cachesim::{Counts, Event};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{CallGraph, ExecutedInstruction, Mapping, Runs, Step, Stretch};

/// A log grows by chunks of this size, so that nothing is ever moved.
const CHUNK: usize = 64 << 10;
/// A chunk with less room is full. Few stretches are longer.
const SPARE: usize = 1 << 10;

/// All that one engine counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeLog {
    mappings: BTreeMap<u32, Mapping>,
    full_chunks: Vec<ByteBuf>,
    #[serde(with = "serde_bytes")]
    chunk: Vec<u8>,
    has_bytes: bool,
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
        if last.mapping != mapping.id || self.chunk.is_empty() {
            self.add_mapping(mapping);
        }
        if self.chunk.len() > CHUNK - SPARE {
            self.full_chunks.push(std::mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK)).into());
        }
        self.has_bytes |= !bytes.is_empty();
        self.put(header.mapping.into());
        self.put(u64::from(header.thread) << 1 | u64::from(header.thumb));
        self.put(difference(last.since, header.since));
        self.put(difference(last.start, header.start));
        self.put(steps.len() as u64);
        self.chunk.extend(steps.flat_map(|step| step.0));
        self.put(bytes.len() as u64);
        self.chunk.extend_from_slice(bytes);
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
            self.chunk.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.chunk.push(number as u8);
    }

    pub fn add_mapping(&mut self, mapping: &Mapping) {
        self.mappings.entry(mapping.id).or_insert_with(|| mapping.clone());
    }

    /// The mappings that code ran in, by id.
    pub fn mappings(&self) -> &BTreeMap<u32, Mapping> {
        &self.mappings
    }

    /// Whether any stretch has bytes, as generated code does.
    pub fn has_bytes(&self) -> bool {
        self.has_bytes
    }

    pub fn stretches(&self) -> impl Iterator<Item = LoggedStretch<'_>> {
        let mut chunks = self.full_chunks.iter().map(|chunk| chunk.as_slice()).chain([self.chunk.as_slice()]);
        let (mut rest, mut last) = (Reader(&[]), Header::default());
        std::iter::from_fn(move || {
            if rest.0.is_empty() {
                rest.0 = chunks.next()?;
            }
            let (mapping, thread) = (rest.number()? as u32, rest.number()?);
            last.since = after(last.since, rest.number()?);
            last.start = after(last.start, rest.number()?);
            Some(LoggedStretch {
                mapping,
                thread: (thread >> 1) as u32,
                start: last.start,
                since: last.since,
                thumb: thread & 1 == 1,
                steps: rest.slice(2)?.as_chunks().0,
                bytes: rest.slice(1)?,
                ends: rest.skip_pairs(),
                extras: rest.skip_pairs(),
            })
        })
    }

    /// Keeps only what names the call graph's places.
    pub fn without_costs(self) -> Self {
        let calls = self.calls.map(|graph| CallGraph { places: graph.places, ..CallGraph::default() });
        Self { mappings: self.mappings, calls, ..Self::default() }
    }
}

/// A [`Stretch`] as it lies in a log.
pub struct LoggedStretch<'a> {
    pub mapping: u32,
    pub thread: u32,
    pub start: u64,
    pub since: u64,
    pub bytes: &'a [u8],
    thumb: bool,
    steps: &'a [[u8; 2]],
    ends: Reader<'a>,
    extras: Reader<'a>,
}

impl LoggedStretch<'_> {
    /// Where its last instruction starts, if its first is sure to have a count.
    #[inline]
    pub fn last_address(&self) -> Option<u64> {
        self.ends.pairs().next()?;
        Some(self.start + self.steps.split_last()?.1.iter().map(|step| u64::from(step[0])).sum::<u64>())
    }

    #[inline]
    pub fn total(&self) -> Counts {
        let (mut total, mut once, mut steps) = (Counts::default(), Counts::default(), 0);
        for (ran, runs) in self.ends.pairs() {
            let further = self.steps.get(std::mem::replace(&mut steps, ran as usize)..ran as usize);
            further.unwrap_or_default().iter().for_each(|&step| Step(step).charge(&mut once, 1));
            Event::EXACT.into_iter().for_each(|event| total[event] += once[event] * runs);
        }
        self.extras().for_each(|(_, event, count)| total[event] += count);
        total
    }

    /// Overwrites `stretch`, and uses its memory again.
    pub fn expand(&self, stretch: &mut Stretch) {
        (stretch.mapping, stretch.thread, stretch.thumb) = (self.mapping, self.thread, self.thumb);
        (stretch.since, stretch.start) = (self.since, self.start);
        self.bytes.clone_into(&mut stretch.bytes);
        stretch.instructions.clear();
        let mut runs: u64 = self.ends.pairs().map(|(_, runs)| runs).sum();
        let mut ends = self.ends.pairs().peekable();
        stretch.instructions.extend(self.steps.iter().zip(0..).map(|(&step, index)| {
            while let Some((_, ended)) = ends.next_if(|&(ran, _)| ran <= index) {
                runs -= ended;
            }
            let mut counts = Counts::default();
            Step(step).charge(&mut counts, runs);
            ExecutedInstruction { len: step[0], counts }
        }));
        for (index, event, count) in self.extras() {
            if let Some(instruction) = stretch.instructions.get_mut(index) {
                instruction.counts[event] += count;
            }
        }
    }

    fn extras(&self) -> impl Iterator<Item = (usize, Event, u64)> {
        let extra =
            |(count, place)| Some((place as usize >> 4, *Event::ALL.get(place as usize & 15)?, count));
        self.extras.pairs().filter_map(extra)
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

#[derive(Clone, Copy)]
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

    /// Pairs of numbers, up to a single 0.
    #[inline]
    fn pairs(mut self) -> impl Iterator<Item = (u64, u64)> {
        std::iter::from_fn(move || self.pair())
    }

    #[inline]
    fn pair(&mut self) -> Option<(u64, u64)> {
        Some((self.number().filter(|&first| first > 0)?, self.number()?))
    }

    /// Gives a reader of them.
    #[inline]
    fn skip_pairs(&mut self) -> Self {
        let pairs = *self;
        while self.pair().is_some() {}
        pairs
    }

    /// A number, and that many items of `size` bytes.
    #[inline]
    fn slice(&mut self, size: usize) -> Option<&'a [u8]> {
        let len = self.number()? as usize;
        self.0.split_off(..len.checked_mul(size)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backing;

    #[test]
    fn runs_read_back_as_the_stretch_that_they_stand_for() {
        let mapping =
            Mapping { id: 3, start: 0, len: 0, offset: 0, shared: false, backing: Backing::Anonymous };
        let (load, branch) = (Step::new(2, 2, 1, false, false), Step::new(1, 0, 0, true, false));
        let (steps, bytes) = ([load, branch, load, branch, load], [1, 2, 3, 4, 5, 6, 7, 8]);
        let (ends, extras) = ([(2, 5), (2, 1 << 40), (3, 1)], [(3, Event::Bcm, 2), (0, Event::Dr, 9)]);
        let mut instructions = Vec::new();
        for (step, runs) in steps.into_iter().zip([6 + (1 << 40), 6 + (1 << 40), 1, 0]) {
            let mut counts = Counts::default();
            step.charge(&mut counts, runs);
            instructions.push(ExecutedInstruction { len: step.size(), counts });
        }
        extras.iter().for_each(|&(index, event, n)| instructions[usize::from(index)].counts[event] += n);
        let mut total = Counts::default();
        instructions.iter().for_each(|instruction| total += &instruction.counts);

        let (mut log, mut expected) = (CodeLog::default(), Vec::new());
        for round in 0..3000_u64 {
            let (thread, since, start) =
                (round as u32, round % 7, round.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8);
            let runs =
                Runs { thread, since, start, bytes: &bytes, steps: &steps, ends: &ends, extras: &extras };
            let (bytes, instructions) = (bytes[..6].to_vec(), instructions.clone());
            let stretch = Stretch { mapping: 3, thread, since, start, thumb: false, bytes, instructions };
            log.push_runs(&mapping, &runs);
            log.push_runs(&mapping, &Runs { ends: &[], extras: &[], ..runs });
            log.push(&mapping, &stretch);
            expected.extend([stretch.clone(), stretch]);
        }
        assert!(log.full_chunks.len() > 1);
        assert_eq!(log.stretches().count(), expected.len());
        let mut stretch = Stretch::default();
        for (logged, expected) in log.stretches().zip(expected) {
            logged.expand(&mut stretch);
            assert_eq!((&stretch, logged.total()), (&expected, total));
        }
    }
}
