//! Records that a worker appends to a file, and that the supervisor reads back one at a time.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use postcard::ser_flavors::{Flavor, Size};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug)]
pub struct Log<T>(File, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Log<T> {
    /// `file` is open for reading and appending.
    pub fn new(file: File) -> Self {
        Self(file, PhantomData)
    }

    pub fn append(&self, record: &T) -> io::Result<()> {
        let len = postcard::serialize_with_flavor(record, Size::default()).map_err(io::Error::other)?;
        let mut file = BufWriter::new(&self.0);
        let outcome = file.write_all(&(len as u64).to_le_bytes());
        postcard::serialize_with_flavor(record, Appender { file, outcome }).map_err(io::Error::other)?
    }

    /// Gives its room back. Nothing may be appended afterwards.
    pub fn clear(self) -> io::Result<()> {
        self.0.set_len(0)
    }

    /// A record that was cut short is an error, and the last item.
    pub fn iter(&self) -> impl Iterator<Item = io::Result<T>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let read = self.read_at(next.take()?).transpose()?;
            Some(read.map(|(record, end)| {
                next = Some(end);
                record
            }))
        })
    }

    fn read_at(&self, position: u64) -> io::Result<Option<(T, u64)>> {
        if position == self.0.metadata()?.len() {
            return Ok(None);
        }
        let mut len = [0; 8];
        self.0.read_exact_at(&mut len, position)?;
        let mut encoded = vec![0; u64::from_le_bytes(len) as usize];
        self.0.read_exact_at(&mut encoded, position + 8)?;
        let record = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
        Ok(Some((record, position + 8 + encoded.len() as u64)))
    }
}

/// Encodes straight into the file, as a record may be large. Unlike postcard's own, it keeps an error's cause.
struct Appender<'f> {
    file: BufWriter<&'f File>,
    outcome: io::Result<()>,
}

impl Flavor for Appender<'_> {
    type Output = io::Result<()>;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if self.outcome.is_ok() {
            self.outcome = self.file.write_all(bytes);
        }
        Ok(())
    }

    fn finalize(mut self) -> postcard::Result<Self::Output> {
        Ok(self.outcome.and_then(|()| self.file.flush()))
    }
}
