//! Processes and threads, which are records here, and the address spaces that they run in.

mod birth;
mod calls;
mod end;
mod space;
mod table;
mod timers;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::rc::Rc;

use emulator::{GuestAddr, ThreadSlot};
use loaders::Sysroot;

pub use birth::{Birth, NAME_BYTES};
pub use calls::{Calls, FindFunctions};
pub use space::Space;
pub use table::Table;
pub use timers::{Notify, Timer, TimerClock, Timers};

use crate::errno::{EMFILE, Result};
use crate::files::{Descriptors, OpenFile};
use crate::machine::{LIMIT_FILES, Limit};
use crate::sched::{FutexKey, RunQueue, Sleeper, WaitQueue};
use crate::signals::{Actions, Pending, SIGCHLD, Signal, Termination, ThreadSignals};
use crate::task::{Call, Waiting};
use crate::worker::HostId;

pub type Pid = u32;
pub type Tid = u32;

/// One of the worker's processes, which holds one address space.
pub struct Host {
    /// How many guest processes live in it: more than one only between a `vfork` and its `execve`.
    pub processes: u32,
    /// The address space that it must set up before it does anything else.
    pub birth: Option<Box<Birth>>,
}

pub struct Thread {
    pub tid: Tid,
    pub pid: Pid,
    pub name: Vec<u8>,
    pub slot: ThreadSlot,
    pub sleeper: Rc<Sleeper>,
    pub call: Option<Call>,
    pub waiting: Waiting,
    /// The futex in whose queue it is.
    pub futex: Option<FutexKey>,
    /// It must look at its signals, and at its process's fate, before it runs on.
    pub alerted: bool,
    pub signals: ThreadSignals,
    pub cpu_time: u64,
    /// How many slices it has used up since it last slept.
    pub streak: u64,
    pub clear_child_tid: GuestAddr,
    pub robust_list: GuestAddr,
    pub nice: i32,
    /// As `sched_setaffinity` left it. It has no effect on the schedule.
    pub affinity: Option<Rc<[u8]>>,
    pub policy: i32,
}

impl Thread {
    pub fn new(tid: Tid, pid: Pid, run_queue: &Rc<RunQueue>) -> Self {
        Self {
            tid,
            pid,
            name: Vec::new(),
            slot: ThreadSlot(0),
            sleeper: Sleeper::new(tid, run_queue),
            call: None,
            waiting: Waiting::Continue,
            futex: None,
            alerted: false,
            signals: ThreadSignals::default(),
            cpu_time: 0,
            streak: 0,
            clear_child_tid: GuestAddr::NULL,
            robust_list: GuestAddr::NULL,
            nice: 0,
            affinity: None,
            policy: 0,
        }
    }

    pub fn alert(&mut self) {
        self.alerted = true;
        self.sleeper.wake();
    }
}

/// What a process last executed.
#[derive(Default)]
pub struct Executed {
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    pub executable: Vec<u8>,
    /// Where its absolute paths are looked for first.
    pub sysroot: Option<Sysroot>,
}

/// What a child gets from its parent.
#[derive(Clone)]
pub struct Heritage {
    pub executed: Rc<Executed>,
    pub cwd: Rc<OpenFile>,
    pub umask: u32,
    pub limits: [Limit; 16],
    pub actions: Actions,
    pub no_new_privileges: bool,
}

/// A change that `wait` has yet to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Ended(Termination),
    Stopped(Signal),
    Continued,
}

pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub host: HostId,
    /// Empty once it has ended.
    pub threads: BTreeSet<Tid>,
    pub children: BTreeSet<Pid>,
    pub own: Heritage,
    pub descriptors: Descriptors,
    pub pending: Pending,
    pub timers: Timers,
    pub started: u64,
    pub cpu_time: u64,
    pub children_cpu_time: u64,
    /// How it will end, as soon as one of its threads has a turn.
    pub doomed: Option<Termination>,
    pub stopped: bool,
    pub change: Option<Change>,
    pub exit_signal: Option<Signal>,
    pub parent_death_signal: Option<Signal>,
    pub is_subreaper: bool,
    pub has_executed: bool,
    /// The thread that sleeps until this process executes a program or ends.
    pub vfork_parent: Option<Tid>,
    pub child_changes: Rc<WaitQueue>,
    /// Woken when it ends, for the sake of `pidfd`.
    pub ending: Rc<WaitQueue>,
}

impl Process {
    /// A process with one thread, in the group and session that `parent` leads.
    pub fn new(pid: Pid, parent: Pid, host: HostId, own: Heritage, started: u64) -> Self {
        Self {
            pid,
            parent,
            group: parent,
            session: parent,
            host,
            threads: BTreeSet::from([pid]),
            children: BTreeSet::new(),
            own,
            descriptors: Descriptors::new(pid),
            pending: Pending::default(),
            timers: Timers::default(),
            started,
            cpu_time: 0,
            children_cpu_time: 0,
            doomed: None,
            stopped: false,
            change: None,
            exit_signal: Some(SIGCHLD),
            parent_death_signal: None,
            is_subreaper: false,
            has_executed: false,
            vfork_parent: None,
            child_changes: Rc::default(),
            ending: Rc::default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.threads.is_empty()
    }

    /// One more than the highest descriptor that it may open.
    pub fn descriptor_limit(&self) -> usize {
        self.own.limits[LIMIT_FILES].soft as usize
    }

    /// Gives `file` the lowest free descriptor from `lowest` on.
    pub fn install(&mut self, lowest: usize, file: Rc<OpenFile>, close_on_exec: bool) -> Result<i32> {
        let fd = self.descriptors.first_free(lowest);
        if fd >= self.descriptor_limit() {
            return Err(EMFILE);
        }
        self.descriptors.set(fd, file, close_on_exec);
        Ok(fd as i32)
    }
}
