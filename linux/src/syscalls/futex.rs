//! Futexes.

use emulator::GuestAddr;
use libc::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};
use recording::Backing;

use crate::errno::{EAGAIN, EDEADLK, EFAULT, EINTR, EINVAL, ENOSYS, EPERM, ESRCH, ETIMEDOUT, RESTART};
use crate::errno::{Result, SysResult, require};
use crate::process::TimerClock;
use crate::sched::{ANY_WAITER, FutexKey, NEVER};
use crate::task::{Task, Waiting};

const FUTEX_LOCK_PI2: i32 = 13;

impl Task<'_> {
    pub fn futex_key(&mut self, word: GuestAddr, is_private: bool) -> Result<FutexKey> {
        require(word.0.is_multiple_of(4), EINVAL)?;
        let private = FutexKey::Private { host: self.process().host.0, address: word.0 };
        if is_private {
            return Ok(private);
        }
        let mapping = &self.space.memory.region_at(word).ok_or(EFAULT)?.1.mapping;
        let offset = mapping.offset + (word.0 - mapping.start);
        Ok(match &mapping.backing {
            Backing::File(file) if mapping.shared => FutexKey::Shared { inode: file.inode, offset },
            Backing::Unlinked { inode, .. } if mapping.shared => FutexKey::Shared { inode: *inode, offset },
            _ => private,
        })
    }

    fn set_absolute_timeout(&mut self, timeout: GuestAddr, clock: TimerClock) -> Result<()> {
        if timeout.is_null() {
            return Ok(());
        }
        self.set_deadline(|task| Ok(task.read_timespec(timeout)?.since(task.clock_origin(clock))))
    }

    fn sleep_on_futex(&mut self, word: GuestAddr, is_restarted: bool) -> SysResult {
        require(self.time_left() > 0, ETIMEDOUT)?;
        Err(self.block(Waiting::Futex(word), if is_restarted { RESTART } else { EINTR }))
    }
}

pub fn futex(
    task: &mut Task,
    word: GuestAddr,
    operation: i32,
    value: u32,
    timeout: GuestAddr,
    other_word: GuestAddr,
    third: u32,
) -> SysResult {
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    let clock =
        if operation & libc::FUTEX_CLOCK_REALTIME != 0 { TimerClock::Date } else { TimerClock::Uptime };
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    // Some commands take a second count in place of the timeout. A wake of no waiters wakes one.
    let (second_count, at_least_one) = (timeout.0 as u32, (value as i32).max(1) as u32);
    let key = task.futex_key(word, is_private)?;
    match command {
        libc::FUTEX_WAIT => {
            task.set_timeout(timeout)?;
            wait(task, word, key, value, ANY_WAITER)
        }
        libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET if third == 0 => Err(EINVAL),
        libc::FUTEX_WAIT_BITSET => {
            task.set_absolute_timeout(timeout, clock)?;
            wait(task, word, key, value, third)
        }
        libc::FUTEX_WAKE => Ok(task.kernel.wake_futex(key, at_least_one, ANY_WAITER).into()),
        libc::FUTEX_WAKE_BITSET => Ok(task.kernel.wake_futex(key, at_least_one, third).into()),
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            let other = task.futex_key(other_word, is_private)?;
            require(command == libc::FUTEX_REQUEUE || task.read_u32(word)? == third, EAGAIN)?;
            let woken = task.kernel.wake_futex(key, value, ANY_WAITER);
            Ok((woken + task.kernel.requeue_futex(key, other, second_count)).into())
        }
        libc::FUTEX_WAKE_OP => {
            let other = task.futex_key(other_word, is_private)?;
            let also_other = operate(task, other_word, third)?;
            let woken = task.kernel.wake_futex(key, at_least_one, ANY_WAITER);
            Ok((woken
                + task.kernel.wake_futex(
                    other,
                    if also_other { second_count.max(1) } else { 0 },
                    ANY_WAITER,
                ))
            .into())
        }
        libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => {
            task.set_absolute_timeout(
                timeout,
                if command == FUTEX_LOCK_PI2 { clock } else { TimerClock::Date },
            )?;
            lock(task, word, key, true)
        }
        libc::FUTEX_TRYLOCK_PI => lock(task, word, key, false),
        libc::FUTEX_UNLOCK_PI => unlock(task, word, key),
        _ => task.unsupported(format_args!("the futex operation {command}"), ENOSYS),
    }
}

fn wait(task: &mut Task, word: GuestAddr, key: FutexKey, expected: u32, bitset: u32) -> SysResult {
    if !task.call().is_retry {
        require(task.read_u32(word)? == expected, EAGAIN)?;
        task.kernel.join_futex(task.tid, key, bitset);
    } else if task.thread().futex.is_none() {
        return Ok(0);
    }
    let is_untimed = task.call().deadline == NEVER;
    task.sleep_on_futex(word, is_untimed)
}

/// Changes `word` as `FUTEX_WAKE_OP` says, and tells whether its old value passes the comparison.
fn operate(task: &mut Task, word: GuestAddr, encoded: u32) -> Result<bool> {
    let old = task.read_u32(word)? as i32;
    let (mut operand, bound) = ((encoded << 8) as i32 >> 20, (encoded << 20) as i32 >> 20);
    if encoded >> 31 != 0 {
        operand = 1 << (operand & 31);
    }
    let results = [operand, old.wrapping_add(operand), old | operand, old & !operand, old ^ operand];
    task.write_u32(word, *results.get((encoded >> 28 & 7) as usize).ok_or(ENOSYS)? as u32)?;
    let comparisons = [old == bound, old != bound, old < bound, old <= bound, old > bound, old >= bound];
    comparisons.get((encoded >> 24 & 15) as usize).copied().ok_or(ENOSYS)
}

/// All threads have the same priority, so a lock with priority inheritance is just a fair one.
fn lock(task: &mut Task, word: GuestAddr, key: FutexKey, may_wait: bool) -> SysResult {
    let value = task.read_u32(word)?;
    let owner = value & FUTEX_TID_MASK;
    if owner == task.tid {
        return require(task.call().is_retry, EDEADLK).map(|()| 0);
    }
    if owner == 0 {
        return task.write_u32(word, task.tid | value & (FUTEX_OWNER_DIED | FUTEX_WAITERS)).map(|()| 0);
    }
    require(may_wait, EAGAIN)?;
    require(task.kernel.threads.get(owner).is_some(), ESRCH)?;
    task.write_u32(word, value | FUTEX_WAITERS)?;
    if task.thread().futex.is_none() {
        task.kernel.join_futex(task.tid, key, ANY_WAITER);
    }
    task.sleep_on_futex(word, true)
}

fn unlock(task: &mut Task, word: GuestAddr, key: FutexKey) -> SysResult {
    require(task.read_u32(word)? & FUTEX_TID_MASK == task.tid, EPERM)?;
    let heir = task.kernel.futexes.first_waiter(key);
    task.write_u32(word, heir.map_or(0, |tid| tid | FUTEX_WAITERS))?;
    task.kernel.wake_futex(key, 1, ANY_WAITER);
    Ok(0)
}

pub fn set_robust_list(task: &mut Task, head: GuestAddr) -> SysResult {
    task.thread().robust_list = head;
    Ok(0)
}

pub fn get_robust_list(task: &mut Task, tid: u32, head: GuestAddr, len: GuestAddr) -> SysResult {
    let list = task.thread_by_id(tid)?.robust_list;
    task.write_words(head, [list.0])?;
    task.write_words(len, [3 * task.word_size() as u64]).map(|()| 0)
}
