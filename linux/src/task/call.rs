//! A syscall in progress. One that cannot finish sleeps, and its handler runs again when the thread wakes.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use emulator::GuestAddr;

use super::Task;
use crate::errno::{BLOCKED, EINTR, ENOSYS, Errno, NO_RETURN, RESTART, Result, SysResult};
use crate::files::{ALWAYS_REPORTED, Events, OpenFile};
use crate::kernel::Kernel;
use crate::machine::SYSCALL_NANOS;
use crate::process::{Pid, Tid};
use crate::sched::{Alarm, AlarmKey, NEVER, WaitQueue};
use crate::syscalls::{Arguments, Syscall};

/// How often a syscall is tried again while something outside, which cannot be polled, is in its way.
const OUTSIDE_RETRY: Duration = Duration::from_millis(2);

pub struct Call {
    pub syscall: Rc<Syscall>,
    pub number: u64,
    pub arguments: [u64; 6],
    /// Whether it has slept before.
    pub is_retry: bool,
    pub deadline: u64,
    alarm: Option<AlarmKey>,
    /// The handler's own note of how far it has got.
    pub progress: u64,
    /// The file that it sleeps on, which stays open even if its descriptor is closed meanwhile.
    pub held: Option<Rc<OpenFile>>,
}

/// What a sleeping thread waits for.
#[derive(Clone, Copy, Debug)]
pub enum Waiting {
    Futex(GuestAddr),
    Descriptor(i32),
    Descriptors,
    FifoPeer,
    Lock,
    Child,
    VforkChild(Pid),
    Signal,
    Continue,
}

impl fmt::Display for Waiting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Futex(address) => write!(out, "the futex at {address}"),
            Self::Descriptor(fd) => write!(out, "descriptor {fd}"),
            Self::Descriptors => out.write_str("one of its descriptors"),
            Self::FifoPeer => out.write_str("the other end of a FIFO"),
            Self::Lock => out.write_str("a file lock"),
            Self::Child => out.write_str("a child process"),
            Self::VforkChild(pid) => write!(out, "process {pid} to execute a program or exit"),
            Self::Signal => out.write_str("a signal"),
            Self::Continue => out.write_str("SIGCONT"),
        }
    }
}

impl Kernel {
    /// Takes a thread out of its syscall, and out of all that the syscall waited on.
    pub fn end_call(&mut self, tid: Tid) {
        self.leave_futex(tid);
        let thread = &mut self.threads[tid];
        thread.sleeper.stop_waiting();
        self.clock.cancel(thread.call.as_ref().and_then(|call| call.alarm));
        thread.call = None;
    }
}

impl Task<'_> {
    pub fn begin_syscall(&mut self, number: u64, arguments: [u64; 6]) {
        self.spend(SYSCALL_NANOS);
        let Some(syscall) = self.space.syscalls.count(number) else {
            let name = self.space.syscalls.count_unsupported(number);
            let result = self.unsupported(format_args!("the syscall {name}"), ENOSYS);
            self.trace_event(format_args!("{name}(...) = -1 ENOSYS"));
            return self.set_result(result);
        };
        let (deadline, alarm, held) = (NEVER, None, None);
        self.thread().call =
            Some(Call { syscall, number, arguments, is_retry: false, deadline, alarm, progress: 0, held });
        if self.kernel.tracer.is_some() {
            self.trace_entry();
        }
    }

    /// Runs the handler of the thread's syscall, and says whether its turn can go straight on.
    pub fn attempt_syscall(&mut self) -> bool {
        let word_size = self.word_size();
        let call = self.call();
        let (handler, arguments) = (call.syscall.handler, Arguments::new(call.arguments, word_size));
        let result = handler(self, arguments);
        if self.kernel.tracer.is_some() {
            self.trace_result(result);
        }
        match result {
            Err(BLOCKED) => {
                self.fall_asleep();
                return false;
            }
            // The thread may be gone.
            Err(NO_RETURN) => {
                if self.kernel.threads.get(self.tid).is_some() {
                    self.kernel.end_call(self.tid);
                }
                return false;
            }
            Err(RESTART) if self.next_handler_restarts() => {
                let (abi, mut registers) = (self.space.abi, self.registers());
                abi.restart_syscall(&mut registers, self.call().number, self.call().arguments[0]);
                self.set_registers(&registers);
            }
            Err(RESTART) => self.set_result(Err(EINTR)),
            result => self.set_result(result),
        }
        self.kernel.end_call(self.tid);
        if self.thread().signals.saved_mask.is_some() && result != Err(EINTR) {
            self.restore_mask();
        }
        self.kernel.unstarted_hosts.is_empty()
    }

    fn set_result(&mut self, result: SysResult) {
        let slot = self.thread().slot;
        self.space.engine.set_result(slot, result.unwrap_or_else(|errno| i64::from(-errno.0) as u64));
    }

    fn fall_asleep(&mut self) {
        let (tid, kernel) = (self.tid, &mut *self.kernel);
        let thread = &mut kernel.threads[tid];
        if let Some(call) = &mut thread.call {
            call.is_retry = true;
            kernel.clock.cancel(call.alarm);
            call.alarm = kernel.clock.set_alarm(call.deadline, Alarm::Thread(tid));
        }
        self.sleep();
    }

    /// Ends the thread's turn until something wakes it.
    pub fn sleep(&mut self) {
        self.thread().streak = 0;
        self.kernel.current = None;
        let has_news = self.thread().alerted && self.has_default_action();
        let sleeper = &self.thread().sleeper;
        sleeper.sleep();
        if has_news {
            sleeper.wake();
        }
    }

    pub fn call(&mut self) -> &mut Call {
        self.thread().call.as_mut().expect("handlers run only within a syscall")
    }

    /// Sets the syscall's deadline, the first time that its handler runs.
    pub fn set_deadline(&mut self, deadline: impl FnOnce(&mut Self) -> Result<u64>) -> Result<()> {
        if !self.call().is_retry {
            self.call().deadline = deadline(self)?;
        }
        Ok(())
    }

    /// The same, from a relative `timespec` that may be null.
    pub fn set_timeout(&mut self, timeout: GuestAddr) -> Result<()> {
        if timeout.is_null() {
            return Ok(());
        }
        self.set_deadline(|task| Ok(task.kernel.clock.after(task.read_timespec(timeout)?.as_nanos())))
    }

    pub fn time_left(&mut self) -> u64 {
        let now = self.kernel.clock.now;
        self.call().deadline.saturating_sub(now)
    }

    pub fn wait_on(&mut self, queue: &WaitQueue, events: Events) {
        queue.add(&self.thread().sleeper, events | ALWAYS_REPORTED);
    }

    /// What a handler returns to sleep. A signal handler cuts the sleep short with `interrupted`.
    pub fn block(&mut self, waiting: Waiting, interrupted: Errno) -> Errno {
        self.thread().waiting = waiting;
        if self.thread().alerted && self.has_handler_to_run() { interrupted } else { BLOCKED }
    }

    /// The file behind `fd`, or the one that was there when this syscall fell asleep.
    pub fn held_file(&mut self, fd: i32) -> Result<Rc<OpenFile>> {
        self.call().held.clone().map_or_else(|| self.file(fd), Ok)
    }

    /// Sleeps until `file` may have `events`.
    pub fn block_on(&mut self, fd: i32, file: &Rc<OpenFile>, events: Events) -> Errno {
        if let Some(queue) = file.object.queue() {
            self.wait_on(queue, events);
        }
        self.call().held = Some(Rc::clone(file));
        let interrupted = if self.call().deadline == NEVER { RESTART } else { EINTR };
        self.block(Waiting::Descriptor(fd), interrupted)
    }

    /// Sleeps a moment of real time, because a process outside the run is in the way.
    pub fn block_on_outsider(&mut self, waiting: Waiting) -> Errno {
        self.kernel.caveat(format!("the guest waited for {waiting} that is outside the run"));
        self.kernel.wait_outside(OUTSIDE_RETRY);
        self.call().deadline = self.kernel.clock.after(OUTSIDE_RETRY.as_nanos() as u64);
        self.block(waiting, RESTART)
    }
}
