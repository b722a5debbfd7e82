//! The small files that exist to be waited for: `eventfd`, `timerfd`, `signalfd` and `pidfd`.

use std::cell::Cell;
use std::rc::Rc;

use super::{Events, FileObject, READABLE, WRITABLE, events_if};
use crate::errno::{EAGAIN, EINVAL, Result, require};
use crate::kernel::Kernel;
use crate::process::{Pid, TimerClock};
use crate::sched::{Alarm, AlarmKey, NEVER, WaitQueue};
use crate::signals::{SIGINFO_BYTES, SigSet};

pub struct EventFd {
    count: Cell<u64>,
    is_semaphore: bool,
    queue: WaitQueue,
}

impl EventFd {
    pub fn new(count: u64, is_semaphore: bool) -> Self {
        Self { count: Cell::new(count), is_semaphore, queue: WaitQueue::default() }
    }
}

impl FileObject for EventFd {
    fn read(&self, _kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        let out = buffer.first_chunk_mut().ok_or(EINVAL)?;
        require(self.count.get() > 0, EAGAIN)?;
        let taken = if self.is_semaphore { 1 } else { self.count.get() };
        self.count.set(self.count.get() - taken);
        *out = taken.to_le_bytes();
        self.queue.wake(WRITABLE);
        Ok(8)
    }

    fn write(&self, _kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        let added = u64::from_le_bytes(data.try_into().map_err(|_| EINVAL)?);
        require(added != u64::MAX, EINVAL)?;
        require(added < u64::MAX - self.count.get(), EAGAIN)?;
        self.count.set(self.count.get() + added);
        self.queue.wake(READABLE);
        Ok(8)
    }

    fn ready(&self, _kernel: &mut Kernel, _wanted: Events) -> Events {
        events_if(self.count.get() > 0, READABLE) | events_if(self.count.get() < u64::MAX - 1, WRITABLE)
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }
}

/// Its expirations are worked out when it is read, so one that nobody reads costs nothing.
pub struct TimerFd {
    pub clock: TimerClock,
    /// The first expiration that has not been read.
    deadline: Cell<Option<u64>>,
    interval: Cell<u64>,
    alarm: Cell<Option<AlarmKey>>,
    queue: Rc<WaitQueue>,
}

impl TimerFd {
    pub fn new(clock: TimerClock) -> Self {
        Self {
            clock,
            deadline: Cell::new(None),
            interval: Cell::new(0),
            alarm: Cell::new(None),
            queue: Rc::default(),
        }
    }

    pub fn set(&self, kernel: &mut Kernel, deadline: Option<u64>, interval: u64) {
        kernel.clock.cancel(self.alarm.take());
        self.deadline.set(deadline);
        self.interval.set(interval);
        self.alarm
            .set(deadline.and_then(|time| kernel.clock.set_alarm(time, Alarm::Readable(self.queue.clone()))));
    }

    /// How often it has expired unread by `now`, and when it does so next.
    fn expirations(&self, now: u64) -> (u64, Option<u64>) {
        match (self.deadline.get(), self.interval.get()) {
            (Some(first), 0) if first <= now => (1, None),
            (Some(first), interval) if first <= now => {
                let count = (now - first) / interval + 1;
                (count, Some((first + count * interval).min(NEVER)))
            }
            (deadline, _) => (0, deadline),
        }
    }

    /// The time until it next expires, and its interval.
    pub fn setting(&self, now: u64) -> (u64, u64) {
        (self.expirations(now).1.map_or(0, |next| next - now), self.interval.get())
    }
}

impl FileObject for TimerFd {
    fn read(&self, kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        let out = buffer.first_chunk_mut().ok_or(EINVAL)?;
        let (count, next) = self.expirations(kernel.clock.now);
        require(count > 0, EAGAIN)?;
        self.set(kernel, next, self.interval.get());
        *out = count.to_le_bytes();
        Ok(8)
    }

    fn ready(&self, kernel: &mut Kernel, _wanted: Events) -> Events {
        events_if(self.expirations(kernel.clock.now).0 > 0, READABLE)
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }
}

/// Reads the signals of whichever thread uses it.
pub struct SignalFd {
    pub signals: Cell<SigSet>,
    pub queue: Rc<WaitQueue>,
}

impl FileObject for SignalFd {
    fn read(&self, kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        require(buffer.len() >= SIGINFO_BYTES, EINVAL)?;
        let mut len = 0;
        for record in buffer.chunks_exact_mut(SIGINFO_BYTES) {
            let Some(info) = kernel.current.and_then(|tid| kernel.take_signal(tid, self.signals.get()))
            else {
                break;
            };
            record.copy_from_slice(&info.encode_for_signalfd());
            len += SIGINFO_BYTES;
        }
        require(len > 0, EAGAIN).map(|()| len)
    }

    fn ready(&self, kernel: &mut Kernel, _wanted: Events) -> Events {
        events_if(
            kernel.current.is_some_and(|tid| kernel.pending_signals(tid) & self.signals.get() != 0),
            READABLE,
        )
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }
}

pub struct PidFd {
    pub pid: Pid,
    pub queue: Rc<WaitQueue>,
}

impl FileObject for PidFd {
    fn ready(&self, kernel: &mut Kernel, _wanted: Events) -> Events {
        events_if(kernel.processes.get(self.pid).is_none_or(|process| process.has_ended()), READABLE)
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }
}
