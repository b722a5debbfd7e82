//! The state of a whole run.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use rand_core::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use recording::{Caveat, Ending, ImageLog};

use crate::Config;
use crate::files::socket::Network;
use crate::fs::{Inodes, JitLogs, MachineFiles, PrivateNames};
use crate::machine::{FIRST_PID, SUPERVISOR_PID};
use crate::process::{Calls, Host, Pid, Process, Table, Thread, Tid};
use crate::sched::{Clock, Futexes, Outside, RunQueue, WaitQueue};
use crate::signals::{SIGKILL, Termination};
use crate::supervisor::{Outcome, RunError};
use crate::syscalls::Segments;
use crate::trace::Tracer;
use crate::worker::{HostId, Token};

/// Past this many, further caveats say nothing new.
const MAX_CAVEATS: usize = 100;

pub struct Kernel {
    pub config: Config,
    pub token: &'static Token,
    pub clock: Clock,
    pub random: Random,
    /// Instructions run so far, counted or not.
    pub instructions: u64,

    pub threads: Table<Thread>,
    /// Includes those that have ended and are not yet waited for.
    pub processes: Table<Process>,
    pub pids: BTreeSet<Pid>,
    pub next_id: u32,
    /// By [`HostId`].
    pub hosts: BTreeMap<u32, Host>,
    pub unstarted_hosts: Vec<HostId>,
    /// The process group that hears Ctrl-C.
    pub foreground: Pid,

    pub run_queue: Rc<RunQueue>,
    /// The thread whose turn it is, and what is left of its slice.
    pub current: Option<Tid>,
    pub budget: i64,
    pub futexes: Futexes,
    /// Woken by every signal, for the sake of `signalfd`.
    pub signal_arrivals: Rc<WaitQueue>,
    pub outside: Outside,

    pub inodes: Inodes,
    pub private_names: PrivateNames,
    pub jit_logs: JitLogs,
    pub machine_files: OnceCell<MachineFiles>,
    pub network: Network,
    pub segments: Segments,

    pub images: ImageLog,
    pub calls: Calls,
    pub tracer: Option<Tracer>,
    pub first_termination: Option<Termination>,
    /// Why the first program never began.
    pub start_error: Option<RunError>,
    /// Set once the run is being cut short.
    forced_ending: Option<Ending>,
    caveats: Vec<Caveat>,
}

impl Kernel {
    pub fn new(
        config: Config,
        images: ImageLog,
        calls: Calls,
        line: OwnedFd,
        tracer: Option<Tracer>,
    ) -> Self {
        Self {
            token: Token::new(),
            clock: Clock::new(config.epoch),
            random: Random::new(config.seed),
            instructions: 0,
            threads: Table::default(),
            processes: Table::default(),
            pids: BTreeSet::new(),
            next_id: FIRST_PID,
            hosts: BTreeMap::new(),
            unstarted_hosts: Vec::new(),
            foreground: SUPERVISOR_PID,
            run_queue: Rc::default(),
            current: None,
            budget: 0,
            futexes: Futexes::default(),
            signal_arrivals: Rc::default(),
            outside: Outside::new(line),
            inodes: Inodes::default(),
            private_names: PrivateNames::new(&config),
            jit_logs: JitLogs::default(),
            machine_files: OnceCell::new(),
            network: Network::default(),
            segments: Segments::default(),
            images,
            calls,
            tracer,
            first_termination: None,
            start_error: None,
            forced_ending: None,
            caveats: Vec::new(),
            config,
        }
    }

    /// Notes a reason to doubt the counts, unless it is noted already.
    pub fn caveat(&mut self, message: impl Into<String>) {
        self.note(Caveat { message: message.into(), site: None });
    }

    pub fn note(&mut self, caveat: Caveat) {
        let address = |caveat: &Caveat| caveat.site.as_ref().map(|site| site.address);
        let same = |other: &Caveat| other.message == caveat.message && address(other) == address(&caveat);
        if self.caveats.len() < MAX_CAVEATS && !self.caveats.iter().any(same) {
            self.caveats.push(caveat);
        }
    }

    /// Tells the user now what cannot wait for the summary.
    pub fn announce(&self, message: &str) {
        // With standard error gone there is nobody to tell.
        let _ = std::io::stderr().write_all(format!("icount: {message}\n").as_bytes());
    }

    /// Ends every process, each of which still hands in its counts.
    pub fn shut_down(&mut self, ending: Ending) {
        self.forced_ending.get_or_insert(ending);
        self.kill_all();
    }

    pub fn kill_all(&mut self) {
        for pid in self.pids.clone() {
            self.doom(pid, Termination::Signalled(SIGKILL));
        }
    }

    /// icount cannot go on.
    pub fn fail(&mut self, reason: impl ToString) {
        self.shut_down(Ending::Failed(reason.to_string()));
    }

    pub fn finish(mut self) -> Result<Outcome, RunError> {
        self.private_names.publish();
        if let Some(tracer) = &mut self.tracer {
            tracer.flush();
        }
        if let Some(error) = self.start_error {
            return Err(error);
        }
        self.report_on_calls();
        let ending = self.forced_ending.unwrap_or(match self.first_termination {
            Some(Termination::Exited(status)) => Ending::Exited(status),
            Some(Termination::Signalled(signal)) => Ending::Signalled(signal.0),
            None => Ending::Failed("the worker's processes ended unexpectedly".into()),
        });
        Ok(Outcome { ending, caveats: self.caveats, jit_logs: self.jit_logs.into_logs() })
    }
}

/// The run's randomness. Slices have a stream of their own, so that the guest's does not depend on them.
pub struct Random {
    guest: Xoshiro256PlusPlus,
    slices: Option<Xoshiro256PlusPlus>,
}

impl Random {
    fn new(seed: u64) -> Self {
        let slices = (seed != 0).then(|| Xoshiro256PlusPlus::seed_from_u64(!seed));
        Self { guest: Xoshiro256PlusPlus::seed_from_u64(seed), slices }
    }

    pub fn word(&mut self) -> u64 {
        self.guest.next_u64()
    }

    pub fn fill(&mut self, bytes: &mut [u8]) {
        self.guest.fill_bytes(bytes);
    }

    /// `nominal` with seed zero, and otherwise from half to one and a half times that.
    pub fn slice(&mut self, nominal: u64) -> u64 {
        match &mut self.slices {
            Some(stream) => nominal.div_ceil(2) + stream.next_u64() % nominal.max(1),
            None => nominal,
        }
    }
}
