//! `poll` and `select`.

use emulator::GuestAddr;

use crate::errno::{BLOCKED, EINTR, EINVAL, Errno, Result, SysResult, require};
use crate::files::{ALWAYS_REPORTED, Events, FAILED, READABLE, URGENT, WRITABLE};
use crate::sched::{NEVER, Time};
use crate::task::{Task, Waiting};

const POLLFD_BYTES: usize = 8;
/// The events that put a descriptor in each of `select`'s three sets.
const SELECTED: [Events; 3] = [READABLE | ALWAYS_REPORTED, WRITABLE | FAILED, URGENT];

impl Task<'_> {
    /// A negative timeout is none.
    pub(super) fn set_timeout_in_millis(&mut self, millis: i32) -> Result<()> {
        self.set_deadline(|task| {
            Ok(u64::try_from(millis).map_or(NEVER, |millis| task.kernel.clock.after(millis * 1_000_000)))
        })
    }

    /// Uses the signal mask at `mask`, unless that is null, for as long as the syscall lasts.
    pub(super) fn use_mask(&mut self, mask: GuestAddr) -> Result<()> {
        if !mask.is_null() && !self.call().is_retry {
            self.set_temporary_mask(self.read_u64(mask)?);
        }
        Ok(())
    }

    fn events_of(&mut self, fd: i32, wanted: Events) -> Result<Events> {
        Ok(self.file(fd)?.object.ready(self.kernel, wanted) & (wanted | ALWAYS_REPORTED))
    }

    fn block_on_all(&mut self, watched: impl Iterator<Item = (i32, Events)>) -> Errno {
        let mut waiting = Waiting::Signal;
        for (fd, wanted) in watched {
            if let Some(queue) = self.file(fd).as_ref().ok().and_then(|file| file.object.queue()) {
                self.wait_on(queue, wanted);
                waiting = Waiting::Descriptors;
            }
        }
        self.block(waiting, EINTR)
    }

    /// Tells the guest how much of its timeout is left, as Linux does. It may have put that where it cannot.
    fn report_time_left(
        &mut self,
        timeout: GuestAddr,
        write: fn(&mut Self, GuestAddr, Time) -> Result<()>,
        result: SysResult,
    ) -> SysResult {
        if !timeout.is_null() && result != Err(BLOCKED) {
            let left = Time::from_nanos(self.time_left());
            let _ = write(self, timeout, left);
        }
        result
    }
}

fn poll_descriptors(task: &mut Task, list: GuestAddr, count: u32) -> SysResult {
    require(count as usize <= task.process().descriptor_limit(), EINVAL)?;
    let mut entries = task.bytes(list, count as usize * POLLFD_BYTES)?.as_chunks::<POLLFD_BYTES>().0.to_vec();
    let request = |&[a, b, c, d, low, high, ..]: &[u8; POLLFD_BYTES]| {
        (i32::from_le_bytes([a, b, c, d]), Events::from(u16::from_le_bytes([low, high])))
    };
    let mut ready = 0;
    for entry in &mut entries {
        let (fd, wanted) = request(entry);
        let events = if fd < 0 { 0 } else { task.events_of(fd, wanted).unwrap_or(libc::POLLNVAL as Events) };
        entry[6..].copy_from_slice(&(events as u16).to_le_bytes());
        ready += u64::from(events != 0);
    }
    task.write(list, entries.as_flattened())?;
    if ready > 0 || task.time_left() == 0 {
        Ok(ready)
    } else {
        Err(task.block_on_all(entries.iter().map(request)))
    }
}

pub fn poll(task: &mut Task, list: GuestAddr, count: u32, millis: i32) -> SysResult {
    task.set_timeout_in_millis(millis)?;
    poll_descriptors(task, list, count)
}

pub fn ppoll(task: &mut Task, list: GuestAddr, count: u32, timeout: GuestAddr, mask: GuestAddr) -> SysResult {
    task.set_timeout(timeout)?;
    task.use_mask(mask)?;
    let result = poll_descriptors(task, list, count);
    task.report_time_left(timeout, Task::write_timespec, result)
}

fn select_descriptors(task: &mut Task, count: i32, pointers: [GuestAddr; 3]) -> SysResult {
    let count = usize::try_from(count).map_err(|_| EINVAL)?.min(task.process().descriptor_limit());
    let len = count.div_ceil(8).next_multiple_of(task.word_size());
    let (mut watched, mut results, mut ready) = (Vec::new(), Vec::new(), 0);
    for (pointer, wanted) in pointers.into_iter().zip(SELECTED).filter(|(pointer, _)| !pointer.is_null()) {
        let (asked, mut result) = (task.bytes(pointer, len)?.to_vec(), vec![0; len]);
        for fd in (0..count).filter(|fd| asked[fd / 8] >> (fd % 8) & 1 != 0) {
            watched.push((fd as i32, wanted));
            if task.events_of(fd as i32, wanted)? & wanted != 0 {
                result[fd / 8] |= 1 << (fd % 8);
                ready += 1;
            }
        }
        results.push((pointer, result));
    }
    if ready == 0 && task.time_left() > 0 {
        return Err(task.block_on_all(watched.into_iter()));
    }
    results.iter().try_for_each(|(pointer, result)| task.write(*pointer, result)).map(|()| ready)
}

pub fn select(
    task: &mut Task,
    count: i32,
    read: GuestAddr,
    write: GuestAddr,
    except: GuestAddr,
    timeout: GuestAddr,
) -> SysResult {
    if !timeout.is_null() {
        task.set_deadline(|task| {
            let [seconds, micros] = task.read_words(timeout)?.map(|field| task.signed(field));
            require(seconds >= 0 && micros >= 0, EINVAL)?;
            let nanos =
                Time { seconds, nanos: 0 }.as_nanos().saturating_add((micros as u64).saturating_mul(1000));
            Ok(task.kernel.clock.after(nanos))
        })?;
    }
    let result = select_descriptors(task, count, [read, write, except]);
    task.report_time_left(timeout, Task::write_timeval, result)
}

pub fn pselect(
    task: &mut Task,
    count: i32,
    read: GuestAddr,
    write: GuestAddr,
    except: GuestAddr,
    timeout: GuestAddr,
    mask_and_size: GuestAddr,
) -> SysResult {
    task.set_timeout(timeout)?;
    if !mask_and_size.is_null() {
        let [mask] = task.read_words(mask_and_size)?;
        task.use_mask(GuestAddr(mask))?;
    }
    let result = select_descriptors(task, count, [read, write, except]);
    task.report_time_left(timeout, Task::write_timespec, result)
}
