//! Reads a perf map or a jitdump piece by piece, as a guest writes it.

use std::ops::Range;

/// Longer lines and records are junk, and would otherwise be buffered without end.
const LONGEST_RECORD: usize = 256 << 20;

const JITDUMP_MAGIC: &[u8] = b"DTiJ";
const JITDUMP_HEADER_LEN: usize = 40;
const RECORD_HEADER_LEN: usize = 16;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JitRecord {
    /// A line of a perf map.
    Line {
        range: Range<u64>,
        name: String,
    },
    /// The header of a jitdump.
    Header {
        is_from_v8: bool,
    },
    Load {
        timestamp: u64,
        range: Range<u64>,
        name: String,
        code: Vec<u8>,
    },
    Move {
        timestamp: u64,
        from: u64,
        range: Range<u64>,
    },
    /// Comes before the load at `start`.
    SourceLines {
        start: u64,
        rows: Vec<JitSourceLine>,
    },
    Junk,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitSourceLine {
    pub address: u64,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    PerfMap,
    JitdumpHeader,
    JitdumpRecords,
    /// A jitdump has no way to find the next record after a broken one.
    Lost,
}

#[derive(Clone, Debug)]
pub struct JitLogParser {
    state: State,
    pending: Vec<u8>,
}

impl JitLogParser {
    /// For the log that a guest calls `path`.
    pub fn new(path: &[u8]) -> Self {
        let state = if path.ends_with(b".dump") { State::JitdumpHeader } else { State::PerfMap };
        Self { state, pending: Vec::new() }
    }

    /// The records that `bytes` complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<JitRecord> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let (mut records, mut used) = (Vec::new(), 0);
        while let Some(len) = self.parse_one(&pending[used..], &mut records) {
            used += len;
        }
        pending.drain(..used);
        self.pending = pending;
        records
    }

    /// What is left at the end: a last line without a newline, or half a record.
    pub fn finish(self) -> Option<JitRecord> {
        match self.state {
            State::PerfMap => parse_line(&self.pending),
            _ => (!self.pending.is_empty()).then_some(JitRecord::Junk),
        }
    }

    /// Gives the length of what `bytes` start with, once that is whole.
    fn parse_one(&mut self, bytes: &[u8], records: &mut Vec<JitRecord>) -> Option<usize> {
        let (len, shortest) = match self.state {
            State::Lost => return (!bytes.is_empty()).then_some(bytes.len()),
            State::PerfMap => {
                let end = bytes.iter().position(|&byte| byte == b'\n')?;
                records.extend(parse_line(&bytes[..end]));
                return Some(end + 1);
            }
            State::JitdumpHeader => (Fields(bytes.get(8..)?).u32()? as usize, JITDUMP_HEADER_LEN),
            State::JitdumpRecords => (Fields(bytes.get(4..)?).u32()? as usize, RECORD_HEADER_LEN),
        };
        let is_header = self.state == State::JitdumpHeader;
        if !(shortest..=LONGEST_RECORD).contains(&len) || (is_header && !bytes.starts_with(JITDUMP_MAGIC)) {
            self.state = State::Lost;
            records.push(JitRecord::Junk);
            return Some(bytes.len());
        }
        let whole = bytes.get(..len)?;
        self.state = State::JitdumpRecords;
        if is_header {
            // V8 alone fills the padding.
            records.push(JitRecord::Header { is_from_v8: Fields(&whole[16..]).u32() == Some(0xdead_beef) });
        } else {
            records.extend(parse_record(Fields(whole)).unwrap_or(Some(JitRecord::Junk)));
        }
        Some(len)
    }
}

fn parse_line(line: &[u8]) -> Option<JitRecord> {
    fn hex_word(text: &str) -> Option<(u64, &str)> {
        let (word, rest) = text.split_once([' ', '\t'])?;
        let digits = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word);
        Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_start()))
    }
    let parse = |text: &str| {
        let (start, rest) = hex_word(text)?;
        let (size, name) = hex_word(rest)?;
        Some(JitRecord::Line { range: start..start.checked_add(size)?, name: name.into() })
    };
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start_matches('\u{feff}').trim();
    (!text.is_empty()).then(|| parse(text).unwrap_or(JitRecord::Junk))
}

/// `None` for a broken record, and `Some(None)` for one that says nothing of names.
fn parse_record(mut fields: Fields) -> Option<Option<JitRecord>> {
    let (kind, _len, timestamp) = (fields.u32()?, fields.u32()?, fields.u64()?);
    Some(Some(match kind {
        CODE_LOAD => {
            let (_pid_and_tid, _vma, start, size) =
                (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
            let (_index, name) = (fields.u64()?, fields.text()?);
            let code = fields.0.get(..usize::try_from(size).ok()?).unwrap_or_default().to_vec();
            JitRecord::Load { timestamp, range: start..start.checked_add(size)?, name, code }
        }
        CODE_MOVE => {
            let (_pid_and_tid, _vma, from, to) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
            JitRecord::Move { timestamp, from, range: to..to.checked_add(fields.u64()?)? }
        }
        CODE_DEBUG_INFO => {
            let (start, count) = (fields.u64()?, fields.u64()?);
            let mut rows: Vec<JitSourceLine> = Vec::new();
            for _ in 0..count {
                let (address, line, _column) = (fields.u64()?, fields.u32()?, fields.u32()?);
                // The format's way to say "the same file again".
                let repeats = fields.0.starts_with(b"\xff\0");
                let named = fields.text()?;
                let file = rows.last().filter(|_| repeats).map_or(named, |row| row.file.clone());
                rows.push(JitSourceLine { address, file, line });
            }
            JitRecord::SourceLines { start, rows }
        }
        _ => return Some(None),
    }))
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<String> {
        let len = self.0.iter().position(|&byte| byte == 0)?;
        Some(String::from_utf8_lossy(&self.0.split_off(..=len)?[..len]).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_perf_map_reads_the_same_however_it_is_cut() {
        let map =
            b"1000 10 one\r\n\n0x2000\t0x20  two words\nnonsense\nffffffffffffffff 2 wraps\n3000 1 last";
        let line = |range, name: &str| JitRecord::Line { range, name: name.into() };
        let (one, two) = (line(0x1000..0x1010, "one"), line(0x2000..0x2020, "two words"));
        let expected = [one, two, JitRecord::Junk, JitRecord::Junk, line(0x3000..0x3001, "last")];
        for size in 1..map.len() {
            let mut parser = JitLogParser::new(b"/tmp/perf-1.map");
            let mut records: Vec<_> = map.chunks(size).flat_map(|chunk| parser.feed(chunk)).collect();
            records.extend(parser.finish());
            assert_eq!(records, expected);
        }
    }

    #[test]
    fn a_jitdump_cut_short_loses_only_its_last_record() {
        let mut dump = [JITDUMP_MAGIC, &[1, 0, 0, 0, 40, 0, 0, 0], &[0; 28]].concat();
        let fields = [60 << 32, 7, 0, 0, 0x1000, 2, 0u64].map(u64::to_le_bytes).concat();
        dump.extend([&fields[..], b"f\0\x90\xc3"].concat().repeat(2));
        let load =
            JitRecord::Load { timestamp: 7, range: 0x1000..0x1002, name: "f".into(), code: vec![0x90, 0xc3] };
        for len in 101..dump.len() {
            let mut parser = JitLogParser::new(b"jit-1.dump");
            assert_eq!(parser.feed(&dump[..len]), [JitRecord::Header { is_from_v8: false }, load.clone()]);
            assert_eq!(parser.finish(), Some(JitRecord::Junk));
        }
    }
}
