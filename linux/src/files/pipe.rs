//! Pipes and FIFOs between guests.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::Read;
use std::rc::Rc;

use super::{Events, FAILED, FileObject, HUNG_UP, READABLE, WRITABLE, events_if};
use crate::errno::{EAGAIN, EPIPE, Result, require};
use crate::kernel::Kernel;
use crate::sched::WaitQueue;

/// A write of up to this many bytes is never split.
const ATOMIC_BYTES: usize = 4096;
const DEFAULT_CAPACITY: usize = 64 << 10;

pub struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    pub capacity: Cell<usize>,
    pub readers: Ends,
    pub writers: Ends,
    queue: WaitQueue,
}

#[derive(Default)]
pub struct Ends {
    pub open: Cell<u64>,
    pub ever_opened: Cell<u64>,
}

pub struct PipeEnd {
    pub pipe: Rc<Pipe>,
    reads: bool,
    writes: bool,
}

impl Pipe {
    pub fn new() -> Rc<Self> {
        let (readers, writers, queue) = Default::default();
        Rc::new(Self {
            bytes: RefCell::default(),
            capacity: Cell::new(DEFAULT_CAPACITY),
            readers,
            writers,
            queue,
        })
    }

    pub fn open(self: &Rc<Self>, reads: bool, writes: bool) -> Rc<PipeEnd> {
        for (ends, opened) in [(&self.readers, reads), (&self.writers, writes)] {
            ends.open.update(|count| count + u64::from(opened));
            ends.ever_opened.update(|count| count + u64::from(opened));
        }
        self.queue.wake_all();
        Rc::new(PipeEnd { pipe: Rc::clone(self), reads, writes })
    }

    /// Copies what would be read next, and leaves it there.
    pub fn peek(&self, buffer: &mut [u8]) -> Result<usize> {
        let bytes = self.bytes.borrow();
        require(!bytes.is_empty() || buffer.is_empty() || self.writers.open.get() == 0, EAGAIN)?;
        let (front, back) = bytes.as_slices();
        let len = buffer.len().min(bytes.len());
        front.chain(back).read_exact(&mut buffer[..len])?;
        Ok(len)
    }

    pub fn room(&self) -> usize {
        self.capacity.get().saturating_sub(self.bytes.borrow().len())
    }
}

impl FileObject for PipeEnd {
    fn read(&self, _kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        let len = self.pipe.peek(buffer)?;
        self.pipe.bytes.borrow_mut().drain(..len);
        self.pipe.queue.wake(WRITABLE);
        Ok(len)
    }

    fn write(&self, _kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        if data.is_empty() {
            return Ok(0);
        }
        require(self.pipe.readers.open.get() > 0, EPIPE)?;
        let len = data.len().min(self.pipe.room());
        require(len >= data.len().min(ATOMIC_BYTES), EAGAIN)?;
        self.pipe.bytes.borrow_mut().extend(&data[..len]);
        self.pipe.queue.wake(READABLE);
        Ok(len)
    }

    fn ready(&self, _kernel: &mut Kernel, _wanted: Events) -> Events {
        let Pipe { readers, writers, .. } = &*self.pipe;
        events_if(self.reads && !self.pipe.bytes.borrow().is_empty(), READABLE)
            | events_if(self.reads && writers.open.get() == 0 && writers.ever_opened.get() > 0, HUNG_UP)
            | events_if(self.writes && self.pipe.room() >= ATOMIC_BYTES, WRITABLE)
            | events_if(self.writes && readers.open.get() == 0, FAILED)
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.pipe.queue)
    }

    fn unread(&self) -> Option<usize> {
        Some(self.pipe.bytes.borrow().len())
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        self.pipe.readers.open.update(|count| count - u64::from(self.reads));
        self.pipe.writers.open.update(|count| count - u64::from(self.writes));
        self.pipe.queue.wake_all();
    }
}
