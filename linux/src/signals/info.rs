//! What a signal carries, and the queues where signals wait.

use std::collections::VecDeque;

use emulator::{Access, GuestAddr};

use super::{SIGCONT, SYNCHRONOUS, SigSet, Signal, Termination};
use crate::machine::USER_ID;
use crate::process::{Change, Pid};
use crate::task::Record;

pub const SIGINFO_BYTES: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct SigInfo {
    pub signal: Signal,
    pub code: i32,
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug)]
pub enum Detail {
    None,
    Sender {
        pid: Pid,
        value: u64,
    },
    Child {
        pid: Pid,
        status: i32,
    },
    Timer {
        id: i32,
        overrun: u32,
        value: u64,
    },
    /// `access` is known for a page fault.
    Fault {
        address: GuestAddr,
        access: Option<Access>,
    },
}

impl SigInfo {
    pub fn sent_by(signal: Signal, pid: Pid) -> Self {
        Self { signal, code: libc::SI_USER, detail: Detail::Sender { pid, value: 0 } }
    }

    pub fn from_kernel(signal: Signal) -> Self {
        Self { signal, code: libc::SI_KERNEL, detail: Detail::None }
    }

    pub fn of_timer(signal: Signal, id: i32, overrun: u32, value: u64) -> Self {
        Self { signal, code: libc::SI_TIMER, detail: Detail::Timer { id, overrun, value } }
    }

    pub fn of_child(signal: Signal, pid: Pid, change: Change) -> Self {
        let (code, status) = match change {
            Change::Ended(Termination::Exited(status)) => (libc::CLD_EXITED, status),
            Change::Ended(Termination::Signalled(signal)) => (libc::CLD_KILLED, signal.0),
            Change::Stopped(signal) => (libc::CLD_STOPPED, signal.0),
            Change::Continued => (libc::CLD_CONTINUED, SIGCONT.0),
        };
        Self { signal, code, detail: Detail::Child { pid, status: status.into() } }
    }

    /// As a `siginfo_t`.
    pub fn encode(&self, word_size: usize) -> Vec<u8> {
        let head =
            Record::new(word_size).u32(self.signal.0.into()).u32(0).u32(self.code as u32).align(word_size);
        let record = match self.detail {
            Detail::None => head,
            Detail::Sender { pid, value } => head.u32(pid).u32(USER_ID).word(value),
            Detail::Child { pid, status } => head.u32(pid).u32(USER_ID).u32(status as u32),
            Detail::Timer { id, overrun, value } => head.u32(id as u32).u32(overrun).word(value),
            Detail::Fault { address, .. } => head.word(address.0),
        };
        record.pad_to(SIGINFO_BYTES).bytes
    }

    /// As a `signalfd_siginfo`.
    pub fn encode_for_signalfd(&self) -> Vec<u8> {
        let (mut sender, mut timer, mut status, mut value, mut address) = ((0, 0), (0, 0), 0, 0, 0);
        match self.detail {
            Detail::None => {}
            Detail::Sender { pid, value: sent } => (sender, value) = ((pid, USER_ID), sent),
            Detail::Child { pid, status: child } => (sender, status) = ((pid, USER_ID), child as u32),
            Detail::Timer { id, overrun, value: set } => (timer, value) = ((id as u32, overrun), set),
            Detail::Fault { address: at, .. } => address = at.0,
        }
        let head = [self.signal.0.into(), 0, self.code as u32, sender.0, sender.1, 0];
        let fields = head.into_iter().chain([timer.0, 0, timer.1, 0, status, value as u32]);
        fields.fold(Record::new(8), Record::u32).words([value, 0, 0, address]).pad_to(SIGINFO_BYTES).bytes
    }
}

#[derive(Default)]
pub struct Pending {
    set: SigSet,
    queue: VecDeque<SigInfo>,
}

/// The signal of `set` that is taken first.
pub fn first_of(set: SigSet) -> Option<Signal> {
    let urgent = if set & SYNCHRONOUS != 0 { set & SYNCHRONOUS } else { set };
    (urgent != 0).then(|| Signal(urgent.trailing_zeros() as u8 + 1))
}

impl Pending {
    pub fn set(&self) -> SigSet {
        self.set
    }

    pub fn count(&self) -> usize {
        self.queue.len()
    }

    pub fn push(&mut self, info: SigInfo) {
        if self.set & info.signal.bit() == 0 || info.signal.is_realtime() {
            self.set |= info.signal.bit();
            self.queue.push_back(info);
        }
    }

    pub fn take(&mut self, wanted: SigSet) -> Option<SigInfo> {
        let signal = first_of(self.set & wanted)?;
        let taken = self.queue.remove(self.queue.iter().position(|info| info.signal == signal)?);
        if !self.queue.iter().any(|info| info.signal == signal) {
            self.set &= !signal.bit();
        }
        taken
    }

    pub fn discard(&mut self, set: SigSet) {
        if self.set & set != 0 {
            self.set &= !set;
            self.queue.retain(|info| info.signal.bit() & set == 0);
        }
    }

    /// Adds to the overrun of timer `timer_id`'s signal if that is still pending, and gives the total.
    pub fn add_overrun(&mut self, timer_id: i32, more: u32) -> Option<u32> {
        self.queue.iter_mut().find_map(|info| match &mut info.detail {
            Detail::Timer { id, overrun, .. } if *id == timer_id => {
                *overrun = overrun.saturating_add(more).min(i32::MAX as u32);
                Some(*overrun)
            }
            _ => None,
        })
    }
}
