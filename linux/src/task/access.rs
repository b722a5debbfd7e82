//! Reads and writes the guest's C types, whose sizes depend on its ABI. All guests are little-endian.

use emulator::GuestAddr;

use super::Task;
use crate::errno::{EINVAL, ENAMETOOLONG, Result, require};
use crate::machine::NANOS_PER_SECOND;
use crate::sched::Time;

const PATH_MAX: usize = 4096;

/// A C structure in the making, with each field at its natural alignment.
pub struct Record {
    pub bytes: Vec<u8>,
    word: usize,
}

impl Record {
    pub fn new(word: usize) -> Self {
        Self { bytes: Vec::with_capacity(256), word }
    }

    fn field(mut self, value: u64, size: usize) -> Self {
        self = self.align(size);
        self.bytes.extend_from_slice(&value.to_le_bytes()[..size]);
        self
    }

    pub fn u16(self, value: u16) -> Self {
        self.field(value.into(), 2)
    }

    pub fn u32(self, value: u32) -> Self {
        self.field(value.into(), 4)
    }

    pub fn u64(self, value: u64) -> Self {
        self.field(value, 8)
    }

    /// A `long` or a pointer.
    pub fn word(self, value: u64) -> Self {
        let size = self.word;
        self.field(value, size)
    }

    pub fn words(self, values: impl IntoIterator<Item = u64>) -> Self {
        values.into_iter().fold(self, Self::word)
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn align(self, to: usize) -> Self {
        let len = self.bytes.len().next_multiple_of(to);
        self.pad_to(len)
    }

    pub fn pad_to(mut self, len: usize) -> Self {
        self.bytes.resize(len, 0);
        self
    }
}

impl Task<'_> {
    /// The size of a `long` or a pointer.
    pub fn word_size(&self) -> usize {
        self.space.word_size
    }

    pub fn record(&self) -> Record {
        Record::new(self.word_size())
    }

    pub fn bytes(&self, address: GuestAddr, len: usize) -> Result<&[u8]> {
        Ok(self.space.memory.readable(address, len)?)
    }

    #[inline]
    pub fn write(&mut self, address: GuestAddr, bytes: &[u8]) -> Result<()> {
        if let Some(tracer) = &mut self.kernel.tracer {
            tracer.digest(bytes);
        }
        Ok(self.space.memory.write(address, bytes)?)
    }

    pub fn read_u32(&self, address: GuestAddr) -> Result<u32> {
        Ok(u32::from_le_bytes(self.space.memory.read(address)?))
    }

    pub fn write_u32(&mut self, address: GuestAddr, value: u32) -> Result<()> {
        self.write(address, &value.to_le_bytes())
    }

    pub fn read_u64(&self, address: GuestAddr) -> Result<u64> {
        Ok(u64::from_le_bytes(self.space.memory.read(address)?))
    }

    pub fn write_u64(&mut self, address: GuestAddr, value: u64) -> Result<()> {
        self.write(address, &value.to_le_bytes())
    }

    /// Reads `N` unsigned numbers of `size` bytes each.
    pub fn read_numbers<const N: usize>(&self, address: GuestAddr, size: usize) -> Result<[u64; N]> {
        let bytes = self.bytes(address, N * size)?;
        Ok(std::array::from_fn(|index| {
            let mut number = [0; 8];
            number[..size].copy_from_slice(&bytes[index * size..][..size]);
            u64::from_le_bytes(number)
        }))
    }

    /// Writes `N` numbers of `size` bytes each.
    pub fn write_numbers<const N: usize>(
        &mut self,
        address: GuestAddr,
        size: usize,
        values: [u64; N],
    ) -> Result<()> {
        if size == 8 {
            return self.write(address, values.map(u64::to_le_bytes).as_flattened());
        }
        let bytes: Vec<_> =
            values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect();
        self.write(address, &bytes)
    }

    pub fn read_words<const N: usize>(&self, address: GuestAddr) -> Result<[u64; N]> {
        self.read_numbers(address, self.word_size())
    }

    pub fn write_words<const N: usize>(&mut self, address: GuestAddr, values: [u64; N]) -> Result<()> {
        self.write_numbers(address, self.word_size(), values)
    }

    /// A word as a C `long`.
    pub fn signed(&self, word: u64) -> i64 {
        sign_extend(word, self.word_size())
    }

    pub fn read_path(&self, address: GuestAddr) -> Result<Vec<u8>> {
        Ok(self.space.memory.c_string(address, PATH_MAX)?.ok_or(ENAMETOOLONG)?.to_vec())
    }

    /// The size of each field of a `timespec` in the current syscall.
    pub fn time_size(&self) -> usize {
        let is_time64 =
            || self.kernel.threads[self.tid].call.as_ref().is_some_and(|call| call.syscall.time64);
        if self.word_size() == 8 || is_time64() { 8 } else { 4 }
    }

    /// The fields of a `timespec`, unchecked.
    pub fn read_raw_timespec(&self, address: GuestAddr) -> Result<(i64, i64)> {
        let [seconds, nanos] = self.read_numbers(address, self.time_size())?;
        Ok((sign_extend(seconds, self.time_size()), self.signed(nanos)))
    }

    pub fn read_timespec(&self, address: GuestAddr) -> Result<Time> {
        let (seconds, nanos) = self.read_raw_timespec(address)?;
        require(seconds >= 0 && (0..NANOS_PER_SECOND as i64).contains(&nanos), EINVAL)?;
        Ok(Time { seconds, nanos: nanos as u32 })
    }

    pub fn write_timespec(&mut self, address: GuestAddr, time: Time) -> Result<()> {
        self.write_numbers(address, self.time_size(), [time.seconds as u64, time.nanos.into()])
    }

    pub fn read_timeval(&self, address: GuestAddr) -> Result<Time> {
        let [seconds, micros] = self.read_words(address)?;
        require(micros < 1_000_000, EINVAL)?;
        Ok(Time { seconds: self.signed(seconds), nanos: micros as u32 * 1000 })
    }

    pub fn write_timeval(&mut self, address: GuestAddr, time: Time) -> Result<()> {
        self.write_words(address, [time.seconds as u64, (time.nanos / 1000).into()])
    }
}

fn sign_extend(value: u64, size: usize) -> i64 {
    if size == 4 { (value as i32).into() } else { value as i64 }
}
