//! Files whose contents the kernel makes up.

use std::cell::Cell;

use super::{FileObject, seek_in_memory};
use crate::errno::{ENOSPC, Result, require};
use crate::kernel::Kernel;

/// The memory devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Null,
    Zero,
    Full,
    Random,
}

impl Device {
    pub fn with_number(device: u64) -> Option<Self> {
        match (rustix::fs::major(device), rustix::fs::minor(device)) {
            (1, 3) => Some(Self::Null),
            (1, 5) => Some(Self::Zero),
            (1, 7) => Some(Self::Full),
            (1, 8 | 9) => Some(Self::Random),
            _ => None,
        }
    }
}

impl FileObject for Device {
    fn read(&self, kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        match self {
            Self::Null => return Ok(0),
            Self::Zero | Self::Full => buffer.fill(0),
            Self::Random => kernel.random.fill(buffer),
        }
        Ok(buffer.len())
    }

    fn write(&self, _kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        require(*self != Self::Full, ENOSPC).map(|()| data.len())
    }

    fn seek(&self, _offset: i64, _whence: i32) -> Result<u64> {
        Ok(0)
    }
}

/// A file such as those in `/proc`, with the contents that it had when it was opened.
pub struct Generated {
    contents: Vec<u8>,
    position: Cell<u64>,
}

impl Generated {
    pub fn new(contents: Vec<u8>) -> Self {
        Self { contents, position: Cell::new(0) }
    }
}

impl FileObject for Generated {
    fn read(&self, _kernel: &mut Kernel, buffer: &mut [u8], offset: Option<u64>) -> Result<usize> {
        let rest = self.contents.get(offset.unwrap_or(self.position.get()) as usize..).unwrap_or_default();
        let len = buffer.len().min(rest.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        if offset.is_none() {
            self.position.update(|position| position + len as u64);
        }
        Ok(len)
    }

    /// The few that can be opened for writing are settings that change nothing here.
    fn write(&self, _kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        Ok(data.len())
    }

    fn seek(&self, offset: i64, whence: i32) -> Result<u64> {
        seek_in_memory(&self.position, self.contents.len() as u64, offset, whence)
    }
}
