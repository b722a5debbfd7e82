//! Signals: their numbers, sets and actions, which are the same for every guest.

mod deliver;
mod info;
mod send;

use std::fmt;

use emulator::GuestAddr;

pub use info::{Detail, Pending, SIGINFO_BYTES, SigInfo};

use crate::errno::{EINVAL, ENOMEM, EPERM, Result, require};

/// From 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub u8);

macro_rules! signals {
    ($($name:ident)*) => { $(pub const $name: Signal = Signal(libc::$name as u8);)* };
}

signals! {
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGBUS SIGFPE SIGKILL SIGSEGV SIGPIPE SIGALRM SIGTERM SIGCHLD SIGCONT
    SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGVTALRM SIGPROF SIGWINCH SIGSYS
}

const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ",
    "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

/// One bit for each signal, as in a `sigset_t`.
pub type SigSet = u64;

pub const UNBLOCKABLE: SigSet = SIGKILL.bit() | SIGSTOP.bit();
const STOPPING: SigSet = SIGSTOP.bit() | SIGTSTP.bit() | SIGTTIN.bit() | SIGTTOU.bit();
const HARMLESS: SigSet = SIGCHLD.bit() | SIGCONT.bit() | SIGURG.bit() | SIGWINCH.bit();
/// These are taken before any other.
const SYNCHRONOUS: SigSet =
    SIGILL.bit() | SIGTRAP.bit() | SIGBUS.bit() | SIGFPE.bit() | SIGSEGV.bit() | SIGSYS.bit();

impl Signal {
    pub fn new(number: i32) -> Result<Self> {
        require((1..=64).contains(&number), EINVAL).map(|()| Self(number as u8))
    }

    /// For calls where zero means no signal.
    pub fn optional(number: i32) -> Result<Option<Self>> {
        (number != 0).then(|| Self::new(number)).transpose()
    }

    pub const fn bit(self) -> SigSet {
        1 << (self.0 - 1)
    }

    /// Whether several can be pending at once.
    pub fn is_realtime(self) -> bool {
        usize::from(self.0) > NAMES.len()
    }

    pub fn asks_to_end(self) -> bool {
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&self)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.get(usize::from(self.0) - 1) {
            Some(name) => write!(out, "SIG{name}"),
            None => write!(out, "signal {}", self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    Exited(u8),
    Signalled(Signal),
}

const SIG_DFL: GuestAddr = GuestAddr(0);
const SIG_IGN: GuestAddr = GuestAddr(1);
pub const SA_RESTORER: u32 = 0x0400_0000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Action {
    pub handler: GuestAddr,
    pub flags: u32,
    pub restorer: GuestAddr,
    pub mask: SigSet,
}

impl Action {
    pub fn has(&self, flag: i32) -> bool {
        self.flags & flag as u32 != 0
    }

    pub fn is_handler(&self) -> bool {
        self.handler > SIG_IGN
    }

    pub fn is_set_to_ignore(&self) -> bool {
        self.handler == SIG_IGN
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.is_set_to_ignore() || self.handler == SIG_DFL && signal.bit() & HARMLESS != 0
    }

    /// For `SIGCHLD`'s action.
    pub fn leaves_no_zombies(&self) -> bool {
        self.is_set_to_ignore() || self.has(libc::SA_NOCLDWAIT)
    }

    /// For `SIGCHLD`'s action.
    pub fn hears_of_stops(&self) -> bool {
        !self.has(libc::SA_NOCLDSTOP)
    }
}

#[derive(Clone)]
pub struct Actions([Action; 64]);

impl Default for Actions {
    fn default() -> Self {
        Self([Action::default(); 64])
    }
}

impl Actions {
    pub fn get(&self, signal: Signal) -> Action {
        self.0[usize::from(signal.0) - 1]
    }

    pub fn set(&mut self, signal: Signal, action: Action) {
        self.0[usize::from(signal.0) - 1] = action;
    }

    /// What was ignored stays ignored.
    pub fn clear_handlers(&mut self) {
        for action in &mut self.0 {
            *action = Action {
                handler: if action.is_handler() { SIG_DFL } else { action.handler },
                ..Action::default()
            };
        }
    }

    pub fn matching(&self, test: impl Fn(&Action) -> bool) -> SigSet {
        self.0.iter().enumerate().map(|(index, action)| SigSet::from(test(action)) << index).sum()
    }
}

#[derive(Default)]
pub struct ThreadSignals {
    pub mask: SigSet,
    /// The mask to go back to, while a syscall has put another in its place.
    pub saved_mask: Option<SigSet>,
    /// What `sigtimedwait` is waiting for.
    pub awaited: SigSet,
    pub pending: Pending,
    pub stack: AltStack,
}

/// A thread's alternate signal stack, which is off when its size is zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct AltStack {
    pub start: GuestAddr,
    pub size: u64,
    pub disarms: bool,
}

impl AltStack {
    const AUTODISARM: u32 = 1 << 31;
    const SMALLEST: u64 = 2048;

    pub fn holds(&self, stack_pointer: GuestAddr) -> bool {
        !self.disarms && stack_pointer > self.start && stack_pointer - self.start <= self.size
    }

    /// The three words of a `stack_t`.
    pub fn describe(&self, stack_pointer: GuestAddr) -> [u64; 3] {
        let state = if self.size == 0 { libc::SS_DISABLE } else { self.holds(stack_pointer).into() };
        [self.start.0, (state as u32 | if self.disarms { Self::AUTODISARM } else { 0 }).into(), self.size]
    }

    /// Takes the setting from a `stack_t`.
    pub fn change(&mut self, [start, flags, size]: [u64; 3], stack_pointer: GuestAddr) -> Result<()> {
        require(!self.holds(stack_pointer), EPERM)?;
        let disarms = flags as u32 & Self::AUTODISARM != 0;
        *self = match (flags as u32 & !Self::AUTODISARM) as i32 {
            libc::SS_DISABLE => Self::default(),
            0 | libc::SS_ONSTACK if size < Self::SMALLEST => return Err(ENOMEM),
            0 | libc::SS_ONSTACK => Self { start: GuestAddr(start), size, disarms },
            _ => return Err(EINVAL),
        };
        Ok(())
    }
}
