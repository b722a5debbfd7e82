//! What the readers of Cachegrind's and Callgrind's files share.

use std::io::{BufRead, Read};

use super::Flaw;
use crate::Profile;

const LONGEST_LINE: u64 = 16 << 20;
pub(crate) const MOST_EVENTS: usize = 64;

pub(super) trait LineReader {
    /// `line` is trimmed, and is neither blank nor a comment.
    fn take(&mut self, line: &[u8], number: u64) -> Result<(), String>;

    fn finish(self, lines: u64) -> Result<Profile, Flaw>;
}

pub(super) fn read_lines(mut input: impl BufRead, mut reader: impl LineReader) -> Result<Profile, Flaw> {
    let mut number = 0;
    let mut take = |line: &[u8]| {
        number += 1;
        let outcome = match line.trim_ascii() {
            _ if line.len() as u64 >= LONGEST_LINE => {
                Err(format!("the line is longer than the limit of {} MiB", LONGEST_LINE >> 20))
            }
            [] | [b'#', ..] => Ok(()),
            line => reader.take(line, number),
        };
        outcome.map_err(|cause| Flaw { line: Some(number), cause })
    };
    // Only a line that straddles the end of the buffer is copied.
    let mut straddling = Vec::new();
    loop {
        let buffer = input.fill_buf()?;
        let mut used = 0;
        for end in memchr::memchr_iter(b'\n', buffer) {
            take(&buffer[used..end])?;
            used = end + 1;
        }
        input.consume(used);
        straddling.clear();
        if (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut straddling)? == 0 {
            return reader.finish(number.max(1));
        }
        take(&straddling)?;
    }
}

/// The number that `text` starts with, and the rest.
#[inline]
pub(super) fn parse_number(text: &[u8]) -> Result<(i128, &[u8]), String> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let (mut size, mut rest) = (0u64, digits);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        let next = size.checked_mul(10).and_then(|size| size.checked_add(u64::from(digit - b'0')));
        size = next.ok_or_else(|| unexpected("a count overflows 64 bits", text))?;
        rest = after;
    }
    if rest.len() == digits.len() || rest.first().is_some_and(|next| !next.is_ascii_whitespace()) {
        return Err(unexpected("expected a whole number", text));
    }
    Ok((if digits.len() < text.len() { -i128::from(size) } else { i128::from(size) }, rest))
}

#[cold]
pub(super) fn unexpected(problem: &str, text: &[u8]) -> String {
    format!("{problem} at `{}`", String::from_utf8_lossy(&text[..text.len().min(40)]))
}
