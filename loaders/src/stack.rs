//! The initial stack.
//!
//! Linux packs it downwards, so one more byte of environment moves every stack frame, and cache misses with
//! them. Here the vectors and the strings each start at the bottom of a room of fixed size.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use emulator::GuestAddr;
use recording::Isa;
use rustix::io::Errno;

use crate::auxv::{self, AT_EXECFN, AT_NULL, AT_PLATFORM, AT_RANDOM};
use crate::error::Refusal;

const VECTOR_ROOM: u64 = 32 << 10;
const STRING_ROOM: u64 = 96 << 10;
/// The random bytes and the platform's name, which come before the arguments.
const PREFIX_BYTES: usize = 32;
/// Linux's `MAX_ARG_STRLEN`, which is also the least that it allows for all strings together.
const LONGEST_STRING: usize = 128 << 10;
const MOST_STRING_BYTES: u64 = 6 << 20;

pub(crate) struct Strings<'a> {
    pub arguments: &'a [OsString],
    pub environment: &'a [OsString],
    pub program: &'a OsStr,
}

pub(crate) struct InitialStack {
    pub pointer: GuestAddr,
    pub vectors: Vec<u8>,
    pub strings_start: GuestAddr,
    pub strings: Vec<u8>,
    pub arguments: Range<GuestAddr>,
    pub environment: Range<GuestAddr>,
    pub auxv: Vec<u8>,
}

impl Strings<'_> {
    /// Applies Linux's limits for a stack of `stack_size` bytes.
    pub fn check(&self, isa: Isa, stack_size: u64) -> Result<(), Refusal> {
        let limit = (stack_size / 4).clamp(LONGEST_STRING as u64, MOST_STRING_BYTES);
        let pointers = (self.arguments.len() + self.environment.len()) as u64 * isa.pointer_size();
        if self.all().any(|string| string.len() >= LONGEST_STRING) || self.bytes() + pointers > limit {
            return Err(Refusal::new(Errno::TOOBIG, "its arguments and environment are too long"));
        }
        Ok(())
    }

    pub fn lay_out(
        &self,
        isa: Isa,
        top: GuestAddr,
        random: [u8; 16],
        mut auxv: Vec<(u64, u64)>,
    ) -> InitialStack {
        let strings_start = top - (PREFIX_BYTES as u64 + self.bytes()).next_multiple_of(STRING_ROOM);
        let mut strings = [&random, auxv::platform(isa).as_bytes()].concat();
        strings.resize(PREFIX_BYTES, 0);
        let mut words = vec![self.arguments.len() as u64];
        let [arguments, environment] = [self.arguments, self.environment].map(|list| {
            let start = strings_start + strings.len() as u64;
            for string in list {
                words.push(strings_start.0 + strings.len() as u64);
                strings.extend(string.as_bytes().iter().chain(&[0]));
            }
            words.push(0);
            start..strings_start + strings.len() as u64
        });
        strings.extend(self.program.as_bytes().iter().chain(&[0]));
        auxv.extend([
            (AT_RANDOM, strings_start.0),
            (AT_EXECFN, environment.end.0),
            (AT_PLATFORM, strings_start.0 + random.len() as u64),
            (AT_NULL, 0),
        ]);
        let encode = |word: u64| word.to_le_bytes().into_iter().take(isa.pointer_size() as usize);
        let auxv: Vec<u8> = auxv.into_iter().flat_map(|(key, value)| [key, value]).flat_map(encode).collect();
        let vectors: Vec<u8> = words.into_iter().flat_map(encode).chain(auxv.iter().copied()).collect();
        let pointer = strings_start - (vectors.len() as u64).next_multiple_of(VECTOR_ROOM);
        InitialStack { pointer, vectors, strings_start, strings, arguments, environment, auxv }
    }

    fn all(&self) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().chain(self.environment).map(OsString::as_os_str).chain([self.program])
    }

    fn bytes(&self) -> u64 {
        self.all().map(|string| string.len() as u64 + 1).sum()
    }
}
