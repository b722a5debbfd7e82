//! The worker's processes: a host for each guest address space, and the keeper that reaps them.
#![allow(unsafe_code)]

use std::io;
use std::ptr::NonNull;
use std::time::Duration;

use rustix::process::{self, Signal, WaitOptions, WaitStatus};

use super::token::{HostId, KEEPER, Token};
use crate::kernel::Kernel;
use crate::sched::Step;

/// The kernel as all processes see it. No reference to it outlives a turn with the token.
#[derive(Clone, Copy)]
struct Shared {
    kernel: NonNull<Kernel>,
    token: &'static Token,
}

/// Runs the kernel's processes until none is left, and gives the kernel back. The caller is the keeper.
pub fn run_to_end(kernel: Box<Kernel>) -> Box<Kernel> {
    let shared = Shared { token: kernel.token, kernel: NonNull::from(Box::leak(kernel)) };
    shared.resume_from_keeper();
    while let Some((host, status)) = shared.reap(WaitOptions::empty()) {
        if status.exit_status() == Some(0) {
            shared.token.vacate(host);
        } else {
            shared.recover(host, status);
        }
    }
    // SAFETY: this is the box from above, and every other process has ended.
    unsafe { Box::from_raw(shared.kernel.as_ptr()) }
}

impl Shared {
    fn with<T>(self, me: HostId, work: impl FnOnce(&mut Kernel) -> T) -> T {
        self.token.wait_for(me);
        // SAFETY: this process holds the token, and passes it on only after `work` has returned.
        work(unsafe { &mut *self.kernel.as_ptr() })
    }

    fn reap(self, options: WaitOptions) -> Option<(HostId, WaitStatus)> {
        loop {
            match process::wait(options) {
                Err(rustix::io::Errno::INTR) => {}
                reaped => {
                    let (pid, status) = reaped.ok()??;
                    return Some((self.token.seat_of(pid.as_raw_pid())?, status));
                }
            }
        }
    }

    /// Takes the token back after a host has died, so that the kernel can do without it.
    fn recover(self, host: HostId, status: WaitStatus) {
        let mut dead = list_of_dead(host, status);
        self.token.set_recalled(true);
        while self.token.holder() != KEEPER {
            if dead.iter().flatten().any(|(host, _)| *host == self.token.holder()) {
                self.token.pass_to(KEEPER);
            } else if let Some((host, status)) = self.reap(WaitOptions::NOHANG) {
                match dead.iter_mut().find(|slot| slot.is_none()) {
                    Some(slot) if status.exit_status() != Some(0) => *slot = Some((host, status)),
                    _ => self.token.vacate(host),
                }
            } else {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.token.set_recalled(false);
        for &(host, status) in dead.iter().flatten() {
            self.with(KEEPER, |kernel| kernel.lose_host(host, status.terminating_signal()));
            self.token.vacate(host);
        }
        self.resume_from_keeper();
    }

    /// Starts the hosts that are due, and passes the token to any that has work.
    fn resume_from_keeper(self) {
        while let Some(host) = self.with(KEEPER, |kernel| kernel.unstarted_hosts.pop()) {
            if self.start_host(KEEPER, host) {
                self.serve(host);
            }
        }
        let next = self.with(KEEPER, |kernel| kernel.any_host());
        self.token.pass_to(next);
    }

    /// Forks the process for `host`, and says whether this is it.
    fn start_host(self, me: HostId, host: HostId) -> bool {
        // Every host is the keeper's child, and all share one descriptor table.
        let parent = if me == KEEPER { 0 } else { libc::CLONE_PARENT };
        let flags = parent | libc::CLONE_FILES | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
        let occupant = self.token.occupant(host).as_ptr();
        // SAFETY: a worker has one thread, so this is a `fork`. The child leaves the shared heap alone until
        // it has the token, and never returns to the frames that own its parent's objects.
        let pid = unsafe {
            libc::syscall(libc::SYS_clone, libc::c_long::from(flags), 0_usize, occupant, 0_usize, 0_usize)
        };
        if pid < 0 {
            let error = io::Error::last_os_error();
            self.with(me, |kernel| kernel.fail_to_start_host(host, &error));
            self.token.vacate(host);
        } else if pid == 0 {
            // This cannot fail with a valid signal.
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
        }
        pid == 0
    }

    fn serve(self, mut me: HostId) -> ! {
        let mut space = None;
        loop {
            match self.with(me, |kernel| kernel.run_host(me, &mut space)) {
                Step::Pass(next) => self.token.pass_to(next),
                Step::Start(host) => {
                    if self.start_host(me, host) {
                        // That is the parent's, and so is all that it points to.
                        std::mem::forget(space.take());
                        me = host;
                    }
                }
                Step::Retire(next) => {
                    self.token.pass_to(next);
                    // SAFETY: ending at once is always sound. Exit handlers would touch the shared heap.
                    unsafe { libc::_exit(0) }
                }
            }
        }
    }
}

/// Room for every host that can die at once, on the stack because the keeper lacks the token.
fn list_of_dead(
    host: HostId,
    status: WaitStatus,
) -> [Option<(HostId, WaitStatus)>; crate::machine::MAX_PROCESSES] {
    let mut dead = [None; _];
    dead[0] = Some((host, status));
    dead
}
