//! The queues of threads that wait on futexes, first come first served.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::kernel::Kernel;
use crate::process::Tid;

const BUCKETS: usize = 2048;
pub const ANY_WAITER: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FutexKey {
    Private { host: u32, address: u64 },
    Shared { inode: u64, offset: u64 },
}

struct Waiter {
    key: FutexKey,
    tid: Tid,
    bitset: u32,
}

/// A fixed set of buckets, which keep their capacity so that waiting allocates nothing.
pub struct Futexes(Vec<VecDeque<Waiter>>);

impl Default for Futexes {
    fn default() -> Self {
        Self(std::iter::repeat_with(VecDeque::new).take(BUCKETS).collect())
    }
}

impl Futexes {
    fn bucket(&mut self, key: FutexKey) -> &mut VecDeque<Waiter> {
        &mut self.0[FxBuildHasher.hash_one(key) as usize % BUCKETS]
    }

    fn take(&mut self, key: FutexKey, wanted: impl Fn(&Waiter) -> bool) -> Option<Waiter> {
        let bucket = self.bucket(key);
        let index = bucket.iter().position(|waiter| waiter.key == key && wanted(waiter))?;
        bucket.remove(index)
    }

    pub fn first_waiter(&mut self, key: FutexKey) -> Option<Tid> {
        self.bucket(key).iter().find(|waiter| waiter.key == key).map(|waiter| waiter.tid)
    }
}

impl Kernel {
    pub fn join_futex(&mut self, tid: Tid, key: FutexKey, bitset: u32) {
        self.threads[tid].futex = Some(key);
        self.futexes.bucket(key).push_back(Waiter { key, tid, bitset });
    }

    pub fn leave_futex(&mut self, tid: Tid) {
        if let Some(key) = self.threads[tid].futex.take() {
            self.futexes.take(key, |waiter| waiter.tid == tid);
        }
    }

    /// Wakes up to `most` waiters, and says how many.
    pub fn wake_futex(&mut self, key: FutexKey, most: u32, bitset: u32) -> u32 {
        for woken in 0..most {
            let Some(waiter) = self.futexes.take(key, |waiter| waiter.bitset & bitset != 0) else {
                return woken;
            };
            let thread = &mut self.threads[waiter.tid];
            thread.futex = None;
            thread.sleeper.wake();
        }
        most
    }

    /// Moves up to `most` waiters to another futex, and says how many.
    pub fn requeue_futex(&mut self, from: FutexKey, to: FutexKey, most: u32) -> u32 {
        let moved: Vec<_> = (0..most).map_while(|_| self.futexes.take(from, |_| true)).collect();
        for waiter in &moved {
            self.join_futex(waiter.tid, to, waiter.bitset);
        }
        moved.len() as u32
    }
}
