//! Reading and writing.

use std::borrow::Cow;
use std::rc::Rc;

use emulator::{GuestAddr, Memory, Protection};

use super::Wide;
use crate::errno::{
    BLOCKED, EAGAIN, EBADF, EFAULT, EINVAL, EPIPE, ESPIPE, Errno, Result, SysResult, require,
};
use crate::files::{Events, O_NONBLOCK, OpenFile, READABLE, Stream, WRITABLE};
use crate::kernel::Kernel;
use crate::sched::NEVER;
use crate::signals::{SIGPIPE, SigInfo};
use crate::task::Task;

/// The most that Linux moves in one call.
const LARGEST_TRANSFER: usize = 0x7fff_f000;
const MOST_SEGMENTS: usize = 1024;
/// How much of a scattered buffer is gathered at a time, which is more than any message.
const GATHER_BYTES: usize = 1 << 20;
const RWF_NOWAIT: u32 = 8;

/// A part of a buffer in the guest.
pub type Segment = (GuestAddr, usize);

pub fn total_len(segments: &[Segment]) -> usize {
    segments.iter().fold(0_usize, |total, &(_, len)| total.saturating_add(len)).min(LARGEST_TRANSFER)
}

/// What is left of `segments` after `skipped` bytes.
fn after(segments: &[Segment], mut skipped: usize) -> impl Iterator<Item = Segment> {
    segments.iter().filter_map(move |&(start, len)| {
        let passed = skipped.min(len);
        skipped -= passed;
        (passed < len).then(|| (start + passed as u64, (len - passed).min(LARGEST_TRANSFER)))
    })
}

/// The next bytes to write, after `skipped` have been.
fn gather<'m>(memory: &'m Memory, segments: &[Segment], skipped: usize) -> Result<Cow<'m, [u8]>> {
    let mut gathered = Cow::Borrowed(&[][..]);
    for (start, len) in after(segments, skipped) {
        if gathered.is_empty() {
            gathered = Cow::Borrowed(memory.readable(start, len)?);
        } else if gathered.len() < GATHER_BYTES {
            let len = len.min(GATHER_BYTES - gathered.len());
            gathered.to_mut().extend_from_slice(memory.readable(start, len)?);
        }
    }
    Ok(gathered)
}

impl Task<'_> {
    pub(super) fn read_segments(&self, vector: GuestAddr, count: usize) -> Result<Vec<Segment>> {
        require(count <= MOST_SEGMENTS, EINVAL)?;
        let segment = |index: usize| {
            let [start, len] = self.read_words(vector + (2 * index * self.word_size()) as u64)?;
            require(self.signed(len) >= 0, EINVAL).map(|()| (GuestAddr(start), len as usize))
        };
        (0..count).map(segment).collect()
    }

    /// Has `source` fill what is left of `segments` after `skipped` bytes, and passes on its answer.
    pub(super) fn scatter(
        &mut self,
        segments: &[Segment],
        skipped: usize,
        source: impl FnOnce(&mut Kernel, &mut [u8]) -> Result<usize>,
    ) -> Result<usize> {
        let mut rest = after(segments, skipped);
        let (start, len) = rest.next().unwrap_or_default();
        if rest.next().is_none() {
            // Programs get away with naming more room than they have, as long as it is not needed.
            let usable = self.space.memory.accessible_len(start, len, Protection::WRITE);
            require(usable > 0 || len == 0, EFAULT)?;
            let buffer = self.space.memory.writable(start, usable)?;
            let len = source(self.kernel, buffer)?;
            if let Some(tracer) = &mut self.kernel.tracer {
                tracer.digest(&buffer[..len.min(usable)]);
            }
            return Ok(len);
        }
        after(segments, skipped)
            .try_for_each(|(start, len)| self.space.memory.writable(start, len).map(drop))?;
        let mut buffer = vec![0; total_len(segments) - skipped];
        let len = source(self.kernel, &mut buffer)?;
        let mut filled = &buffer[..len.min(buffer.len())];
        for (start, room) in after(segments, skipped) {
            let part;
            (part, filled) = filled.split_at(room.min(filled.len()));
            self.write(start, part)?;
        }
        Ok(len)
    }

    /// What a handler returns when `file` cannot go on until it has `events`.
    pub(super) fn wait_for(&mut self, fd: i32, file: &Rc<OpenFile>, events: Events, may_wait: bool) -> Errno {
        if !may_wait || file.has(O_NONBLOCK) {
            return EAGAIN;
        }
        if !self.call().is_retry {
            self.call().deadline =
                file.object.patience(events).map_or(NEVER, |nanos| self.kernel.clock.after(nanos));
        }
        if self.time_left() == 0 { EAGAIN } else { self.block_on(fd, file, events) }
    }

    /// Gives `sink` all of `segments`, waiting for room as often as it takes. It is told how much it has had.
    pub(super) fn write_all(
        &mut self,
        (fd, file): (i32, &Rc<OpenFile>),
        segments: &[Segment],
        may_wait: bool,
        mut sink: impl FnMut(&mut Kernel, &[u8], u64) -> Result<usize>,
    ) -> SysResult {
        let total = total_len(segments) as u64;
        loop {
            let done = self.call().progress;
            let data = gather(&self.space.memory, segments, done as usize);
            let errno = match data.and_then(|data| sink(self.kernel, &data, done)) {
                Ok(len) if len == 0 || done + len as u64 >= total => return Ok(done + len as u64),
                Ok(len) => {
                    self.call().progress += len as u64;
                    continue;
                }
                Err(EAGAIN) => self.wait_for(fd, file, WRITABLE, may_wait),
                Err(errno) => errno,
            };
            return if done > 0 && errno != BLOCKED { Ok(done) } else { Err(errno) };
        }
    }

    pub(super) fn signal_broken_pipe(&mut self, result: SysResult) -> SysResult {
        if result == Err(EPIPE) {
            self.kernel.signal_thread(self.tid, SigInfo::sent_by(SIGPIPE, self.pid));
        }
        result
    }
}

fn checked_offset(file: &OpenFile, offset: Option<i64>) -> Result<Option<u64>> {
    require(offset.is_none() || file.object.queue().is_none(), ESPIPE)?;
    offset.map(|offset| offset.try_into().map_err(|_| EINVAL)).transpose()
}

fn read_from(task: &mut Task, fd: i32, segments: &[Segment], offset: Option<i64>, flags: u32) -> SysResult {
    let file = task.held_file(fd)?;
    require(file.can_read(), EBADF)?;
    let offset = checked_offset(&file, offset)?;
    if let Some(stream) = file.is::<Stream>().filter(|_| !file.has(O_NONBLOCK) && total_len(segments) > 0) {
        stream.await_input(task.kernel);
    }
    match task.scatter(segments, 0, |kernel, buffer| file.object.read(kernel, buffer, offset)) {
        Err(EAGAIN) => Err(task.wait_for(fd, &file, READABLE, flags & RWF_NOWAIT == 0)),
        result => result.map(|len| len as u64),
    }
}

fn write_to(task: &mut Task, fd: i32, segments: &[Segment], offset: Option<i64>, flags: u32) -> SysResult {
    let file = task.held_file(fd)?;
    require(file.can_write(), EBADF)?;
    let offset = checked_offset(&file, offset)?;
    let result = task.write_all((fd, &file), segments, flags & RWF_NOWAIT == 0, |kernel, data, done| {
        file.object.write(kernel, data, offset.map(|offset| offset + done))
    });
    task.kernel.jit_logs.follow_entries(task.pid, task.space);
    task.signal_broken_pipe(result)
}

pub fn read(task: &mut Task, fd: i32, buffer: GuestAddr, len: usize) -> SysResult {
    read_from(task, fd, &[(buffer, len)], None, 0)
}

pub fn write(task: &mut Task, fd: i32, data: GuestAddr, len: usize) -> SysResult {
    write_to(task, fd, &[(data, len)], None, 0)
}

pub fn pread(task: &mut Task, fd: i32, buffer: GuestAddr, len: usize, offset: Wide) -> SysResult {
    read_from(task, fd, &[(buffer, len)], Some(offset.0), 0)
}

pub fn pwrite(task: &mut Task, fd: i32, data: GuestAddr, len: usize, offset: Wide) -> SysResult {
    write_to(task, fd, &[(data, len)], Some(offset.0), 0)
}

pub fn readv(task: &mut Task, fd: i32, vector: GuestAddr, count: usize) -> SysResult {
    read_from(task, fd, &task.read_segments(vector, count)?, None, 0)
}

pub fn writev(task: &mut Task, fd: i32, vector: GuestAddr, count: usize) -> SysResult {
    write_to(task, fd, &task.read_segments(vector, count)?, None, 0)
}

fn split_offset(task: &Task, low: u64, high: u64) -> i64 {
    (if task.word_size() == 4 { low | high << 32 } else { low }) as i64
}

/// -1 stands for the file's own position.
fn optional_offset(task: &Task, low: u64, high: u64) -> Option<i64> {
    Some(split_offset(task, low, high)).filter(|&offset| offset != -1)
}

pub fn preadv(task: &mut Task, fd: i32, vector: GuestAddr, count: usize, low: u64, high: u64) -> SysResult {
    read_from(task, fd, &task.read_segments(vector, count)?, Some(split_offset(task, low, high)), 0)
}

pub fn pwritev(task: &mut Task, fd: i32, vector: GuestAddr, count: usize, low: u64, high: u64) -> SysResult {
    write_to(task, fd, &task.read_segments(vector, count)?, Some(split_offset(task, low, high)), 0)
}

pub fn preadv2(
    task: &mut Task,
    fd: i32,
    vector: GuestAddr,
    count: usize,
    low: u64,
    high: u64,
    flags: u32,
) -> SysResult {
    read_from(task, fd, &task.read_segments(vector, count)?, optional_offset(task, low, high), flags)
}

pub fn pwritev2(
    task: &mut Task,
    fd: i32,
    vector: GuestAddr,
    count: usize,
    low: u64,
    high: u64,
    flags: u32,
) -> SysResult {
    // Above `RWF_NOWAIT` are the flags that move the write, and an older Linux refuses them too.
    require(flags < 2 * RWF_NOWAIT, crate::errno::EOPNOTSUPP)?;
    write_to(task, fd, &task.read_segments(vector, count)?, optional_offset(task, low, high), flags)
}

pub fn lseek(task: &mut Task, fd: i32, offset: i64, whence: i32) -> SysResult {
    task.file(fd)?.object.seek(offset, whence)
}

pub fn fsync(task: &mut Task, fd: i32) -> SysResult {
    rustix::fs::fsync(task.file(fd)?.object.on_disk().ok_or(EINVAL)?)?;
    Ok(0)
}

/// For hints about caching, which change nothing that a guest can see.
pub fn advise(task: &mut Task, fd: i32) -> SysResult {
    require(task.file(fd)?.object.queue().is_none(), ESPIPE).map(|()| 0)
}
