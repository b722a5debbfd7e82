//! The world beyond the run: the supervisor's signals, and host descriptors that become ready in real time.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::WaitQueue;
use crate::files::{ALWAYS_REPORTED, Events};
use crate::host;
use crate::kernel::Kernel;
use crate::machine::{FIRST_PID, SUPERVISOR_PID};
use crate::signals::{SIGWINCH, SigInfo, Signal};
use crate::supervisor::FROM_TERMINAL;

/// How much virtual time passes between looks outside while threads are running.
const CHECK_EVERY_NANOS: u64 = 1_000_000;
/// No real wait is longer, so that a recall of the token is noticed. Progress is reported as often.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub struct Outside {
    /// Signals come in from the supervisor, and progress goes out.
    line: OwnedFd,
    descriptors: Vec<Weak<OutsideFd>>,
    pub next_check: u64,
    last_report: Instant,
    /// Whether the user has tried to end the run, which then ends with its first process.
    pub interrupted: bool,
}

/// A host descriptor whose readiness is not ours to decide.
pub struct OutsideFd {
    fd: OwnedFd,
    pub queue: Rc<WaitQueue>,
    /// The events that would be news to the queue.
    expected: Cell<Events>,
}

impl OutsideFd {
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    /// The events that hold now. The queue is woken when any other of `wanted` comes to hold.
    pub fn ready(&self, wanted: Events) -> Events {
        let mut polled = [PollFd::new(&self.fd, PollFlags::from_bits_truncate(wanted as u16))];
        // A failure leaves no events, and is tried again at the next check.
        let _ = poll(&mut polled, Some(&host::timespec(Duration::ZERO)));
        let ready = Events::from(polled[0].revents().bits());
        self.expect(wanted & !ready);
        ready
    }

    pub fn expect(&self, events: Events) {
        self.expected.set(self.expected.get() | events & !ALWAYS_REPORTED);
    }

    fn awaited(&self) -> Events {
        self.expected.get() & self.queue.awaited()
    }
}

impl Outside {
    pub fn new(line: OwnedFd) -> Self {
        Self { line, descriptors: Vec::new(), next_check: 0, last_report: Instant::now(), interrupted: false }
    }

    pub fn register(&mut self, fd: OwnedFd, queue: Rc<WaitQueue>) -> Rc<OutsideFd> {
        let outside = Rc::new(OutsideFd { fd, queue, expected: Cell::new(0) });
        self.descriptors.retain(|descriptor| descriptor.strong_count() > 0);
        self.descriptors.push(Rc::downgrade(&outside));
        outside
    }

    fn awaited(&self) -> impl Iterator<Item = Rc<OutsideFd>> {
        self.descriptors.iter().filter_map(Weak::upgrade).filter(|descriptor| descriptor.awaited() != 0)
    }

    pub fn is_awaited(&self) -> bool {
        self.awaited().next().is_some()
    }
}

impl Kernel {
    pub(super) fn check_outside(&mut self) {
        self.outside.next_check = self.clock.after(CHECK_EVERY_NANOS);
        self.wait_outside(Duration::ZERO);
    }

    /// Waits a while in real time, and wakes whoever was waiting for what happens.
    pub fn wait_outside(&mut self, patience: Duration) {
        self.report_progress();
        let awaited: Vec<_> = self.outside.awaited().collect();
        let mut polled = vec![PollFd::new(&self.outside.line, PollFlags::IN)];
        let flags = |descriptor: &OutsideFd| PollFlags::from_bits_truncate(descriptor.awaited() as u16);
        polled.extend(awaited.iter().map(|descriptor| PollFd::new(&descriptor.fd, flags(descriptor))));
        // A failure leaves no events, and the caller comes back.
        let _ = poll(&mut polled, Some(&host::timespec(patience.min(LONGEST_WAIT))));
        for (descriptor, result) in awaited.iter().zip(&polled[1..]) {
            let ready = Events::from(result.revents().bits());
            if ready != 0 {
                let news = if ready & ALWAYS_REPORTED == 0 { ready } else { Events::MAX };
                descriptor.expected.set(descriptor.expected.get() & !news);
                descriptor.queue.wake(news);
            }
        }
        if !polled[0].revents().is_empty() {
            self.hear_supervisor();
        }
    }

    /// Waits with the clock stopped until `fd` is ready. Gives up after `patience`, or at an outside signal.
    pub fn wait_frozen(&mut self, fd: BorrowedFd, events: PollFlags, patience: Option<Duration>) -> bool {
        let started = Instant::now();
        loop {
            let mut polled = [PollFd::new(&fd, events), PollFd::new(&self.outside.line, PollFlags::IN)];
            // A failure leaves no events, and is tried again.
            let _ = poll(&mut polled, Some(&host::timespec(LONGEST_WAIT)));
            if !polled[0].revents().is_empty() {
                return true;
            }
            if !polled[1].revents().is_empty() && self.hear_supervisor()
                || self.token.is_recalled()
                || patience.is_some_and(|patience| started.elapsed() >= patience)
            {
                return false;
            }
        }
    }

    fn report_progress(&mut self) {
        if self.outside.last_report.elapsed() >= LONGEST_WAIT {
            self.outside.last_report = Instant::now();
            // A supervisor that is not listening has no use for it.
            let _ = send(&self.outside.line, &self.instructions.to_le_bytes(), SendFlags::DONTWAIT);
        }
    }

    /// Acts on what the supervisor has sent, and says whether it matters to the guest.
    fn hear_supervisor(&mut self) -> bool {
        let mut byte = [0];
        match recv(&self.outside.line, &mut byte, RecvFlags::DONTWAIT) {
            Ok((1, _)) => self.relay(Signal(byte[0] & !FROM_TERMINAL), byte[0] & FROM_TERMINAL != 0),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => false,
            _ => {
                self.fail("the supervisor has gone");
                true
            }
        }
    }

    fn relay(&mut self, signal: Signal, from_terminal: bool) -> bool {
        let is_target = |pid: &u32| {
            let process = &self.processes[*pid];
            let addressed = if from_terminal { process.group == self.foreground } else { *pid == FIRST_PID };
            addressed && !process.discards(signal)
        };
        let targets: Vec<_> = self.pids.iter().copied().filter(is_target).collect();
        if signal == SIGWINCH && targets.is_empty() {
            return false;
        }
        self.caveat(format!("{signal} came from outside the run, at a moment that will not repeat"));
        for pid in targets {
            self.signal_process(pid, SigInfo::sent_by(signal, SUPERVISOR_PID));
        }
        self.outside.interrupted |= signal.asks_to_end();
        if self.outside.interrupted && self.first_termination.is_some() {
            self.kill_all();
        }
        true
    }
}
