//! The run token: the right to touch the shared heap, held by one of the worker's processes at a time.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};

use rustix::thread::futex;

use crate::machine::MAX_PROCESSES;

/// Names one of the worker's processes. It is used again once that process has been reaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostId(pub u32);

/// The process that runs no guest and reaps the others.
pub const KEEPER: HostId = HostId(0);
/// Leaves room for processes that have ended and are not yet reaped.
const SEATS: usize = 2 * MAX_PROCESSES;

/// The only part of the heap that a process may use without holding the token.
pub struct Token {
    holder: AtomicU32,
    /// The keeper asks for the token, because a process has died.
    recalled: AtomicBool,
    seats: Vec<Seat>,
}

#[derive(Default)]
struct Seat {
    bell: AtomicU32,
    /// `VACANT`, `RESERVED`, or the host's pid.
    occupant: AtomicI32,
}

const VACANT: i32 = 0;
const RESERVED: i32 = -1;

impl Token {
    /// A token that the keeper holds.
    pub fn new() -> &'static Self {
        let seats = std::iter::repeat_with(Seat::default).take(SEATS).collect();
        Box::leak(Box::new(Self {
            holder: AtomicU32::new(KEEPER.0),
            recalled: AtomicBool::new(false),
            seats,
        }))
    }

    pub fn holder(&self) -> HostId {
        HostId(self.holder.load(SeqCst))
    }

    pub fn pass_to(&self, next: HostId) {
        self.holder.store(next.0, SeqCst);
        let bell = &self.seats[next.0 as usize].bell;
        bell.fetch_add(1, SeqCst);
        // Waking cannot fail on a valid address.
        let _ = futex::wake(bell, futex::Flags::empty(), 1);
    }

    pub fn wait_for(&self, me: HostId) {
        let bell = &self.seats[me.0 as usize].bell;
        loop {
            let rings = bell.load(SeqCst);
            if self.holder() == me {
                return;
            }
            // Whatever ends the wait, the holder is checked again.
            let _ = futex::wait(bell, futex::Flags::empty(), rings, None);
        }
    }

    pub fn set_recalled(&self, recalled: bool) {
        self.recalled.store(recalled, SeqCst);
    }

    pub fn is_recalled(&self) -> bool {
        self.recalled.load(SeqCst)
    }

    pub fn reserve_seat(&self) -> Option<HostId> {
        let take = |seat: &Seat| seat.occupant.compare_exchange(VACANT, RESERVED, SeqCst, SeqCst).is_ok();
        self.seats[1..].iter().position(take).map(|index| HostId(index as u32 + 1))
    }

    /// Where the host writes the pid of the process that is started for this seat.
    pub fn occupant(&self, host: HostId) -> &AtomicI32 {
        &self.seats[host.0 as usize].occupant
    }

    pub fn seat_of(&self, host_pid: i32) -> Option<HostId> {
        let index = self.seats.iter().position(|seat| seat.occupant.load(SeqCst) == host_pid)?;
        Some(HostId(index as u32))
    }

    pub fn vacate(&self, host: HostId) {
        self.occupant(host).store(VACANT, SeqCst);
    }
}
