//! File locks. They are settled between guests here, and also taken on the host, to keep outsiders out.

use std::cell::RefCell;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::fs::{FlockOperation, flock};

use crate::errno::Result;
use crate::host;
use crate::process::Pid;
use crate::sched::WaitQueue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockOwner {
    Process(Pid),
    /// An open file, by its address.
    Description(usize),
}

#[derive(Clone, Debug)]
pub struct Lock {
    pub owner: LockOwner,
    /// `flock`'s locks and record locks take no notice of each other.
    pub is_flock: bool,
    /// It ends at `u64::MAX` if it covers all that the file may grow to.
    pub range: Range<u64>,
    pub is_exclusive: bool,
}

impl Lock {
    fn meets(&self, other: &Lock) -> bool {
        self.is_flock == other.is_flock
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }

    /// As `l_len`.
    pub fn extent(&self) -> u64 {
        if self.range.end == u64::MAX { 0 } else { self.range.end - self.range.start }
    }

    /// All of a run's processes share a descriptor table, and so are one owner of record locks to the host.
    fn set_on_host(&self, fd: Option<BorrowedFd>, taken: bool) -> Result<()> {
        let Some(fd) = fd else { return Ok(()) };
        let (operation, kind) = match (taken, self.is_exclusive) {
            (false, _) => (FlockOperation::NonBlockingUnlock, libc::F_UNLCK),
            (true, false) => (FlockOperation::NonBlockingLockShared, libc::F_RDLCK),
            (true, true) => (FlockOperation::NonBlockingLockExclusive, libc::F_WRLCK),
        };
        match self.is_flock {
            true => Ok(flock(fd, operation)?),
            false => host::lock_range(fd, kind as i16, self.range.start as i64, self.extent() as i64),
        }
    }
}

#[derive(Default)]
pub struct Locks {
    held: RefCell<Vec<Lock>>,
    pub queue: WaitQueue,
}

impl Locks {
    /// A guest's lock that stands in the way of `wanted`.
    pub fn obstacle(&self, wanted: &Lock) -> Option<Lock> {
        let clashes = |lock: &&Lock| lock.owner != wanted.owner && (lock.is_exclusive || wanted.is_exclusive);
        self.held.borrow().iter().filter(clashes).find(|lock| lock.meets(wanted)).cloned()
    }

    /// Takes a lock that has no obstacle. It fails with `EAGAIN` if an outsider holds it.
    pub fn take(&self, lock: Lock, fd: Option<BorrowedFd>) -> Result<()> {
        lock.set_on_host(fd, true)?;
        self.cut_out(&lock);
        self.held.borrow_mut().push(lock);
        Ok(())
    }

    /// Gives up what `lock`'s owner holds in its range.
    pub fn unlock(&self, lock: &Lock, fd: Option<BorrowedFd>) -> Result<()> {
        self.cut_out(lock);
        let is_still_needed = !lock.is_flock && self.held.borrow().iter().any(|other| other.meets(lock));
        if is_still_needed { Ok(()) } else { lock.set_on_host(fd, false) }
    }

    pub fn release(&self, owner: LockOwner, fd: Option<BorrowedFd>) {
        let owned: Vec<_> = self.held.borrow().iter().filter(|lock| lock.owner == owner).cloned().collect();
        for lock in owned {
            // The host drops it anyway when its descriptor is closed.
            let _ = self.unlock(&lock, fd);
        }
    }

    fn cut_out(&self, hole: &Lock) {
        let mut held = self.held.borrow_mut();
        let cut: Vec<_> = held.extract_if(.., |lock| lock.owner == hole.owner && lock.meets(hole)).collect();
        for lock in cut {
            let rests = [lock.range.start..hole.range.start, hole.range.end..lock.range.end];
            held.extend(
                rests.into_iter().filter(|rest| !rest.is_empty()).map(|range| Lock { range, ..lock.clone() }),
            );
        }
        self.queue.wake_all();
    }
}
