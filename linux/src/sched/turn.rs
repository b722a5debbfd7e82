//! One thread's turn: it runs, makes syscalls and takes signals until it sleeps or its slice is spent.

use emulator::{Doubt, GuestAddr, Stop, Turn};
use recording::{Caveat, CodeSite, Ending};

use crate::task::Task;

// Valgrind's client requests.
const RUNNING_ON_VALGRIND: u64 = 0x1001;
const DISCARD_TRANSLATIONS: u64 = 0x1002;
const CACHEGRIND_START: u64 = u32::from_be_bytes(*b"CG\0\0") as u64;
const CACHEGRIND_STOP: u64 = CACHEGRIND_START + 1;

impl Task<'_> {
    pub(super) fn take_turn(&mut self) {
        loop {
            if self.thread().alerted && !self.take_default_actions() {
                return;
            }
            if self.thread().call.is_some() {
                if !self.attempt_syscall() {
                    return;
                }
                continue;
            }
            if self.thread().alerted && self.run_handler() {
                continue;
            }
            if self.kernel.budget <= 0 {
                self.thread().streak += 1;
                self.kernel.current = None;
                self.kernel.run_queue.push(self.tid);
                return;
            }
            self.run_guest();
            if self.kernel.token.is_recalled() {
                return;
            }
        }
    }

    fn run_guest(&mut self) {
        let (slot, kernel) = (self.thread().slot, &mut *self.kernel);
        let allowed =
            kernel.config.max_instructions.map_or(u64::MAX, |most| most.saturating_sub(kernel.instructions));
        if allowed == 0 {
            return kernel.shut_down(Ending::InstructionLimit);
        }
        let budget = (kernel.budget as u64).min(allowed) as i64;
        let mut turn = Turn { budget, clock: kernel.clock.now, entropy: &mut || kernel.random.word() };
        let stop = self.space.engine.run(slot, &mut self.space.memory, &mut turn);
        let spent = turn.clock - kernel.clock.now;
        kernel.instructions += spent;
        kernel.budget -= spent as i64;
        self.spend(spent);
        self.kernel.store_visits(self.space, false);
        match stop {
            Ok(Stop::Syscall { number, arguments }) => self.begin_syscall(number, arguments),
            Ok(Stop::SliceSpent) => self.trace_slice_end(),
            Ok(Stop::ClientRequest { arguments }) => self.answer_client_request(arguments),
            Ok(Stop::Fault(fault)) => self.raise_fault(fault),
            Ok(Stop::Doubt(Doubt::VendorSpecific { mnemonic })) => {
                self.caveat_here(format!("`{mnemonic}` gives different results on different vendors' CPUs"));
            }
            Err(error) => self.kernel.fail(error),
        }
        self.kernel.keep_time();
    }

    /// Lets time pass at this thread's expense.
    pub fn spend(&mut self, nanos: u64) {
        self.kernel.clock.now += nanos;
        self.thread().cpu_time += nanos;
        let process = self.process();
        process.cpu_time += nanos;
        if process.timers.any_on_cpu_time {
            self.kernel.expire_cpu_timers(self.pid);
        }
    }

    /// Notes a caveat about the instruction at the PC.
    pub fn caveat_here(&mut self, message: String) {
        let pc = self.registers().pc();
        let region = self.space.memory.region_at(pc);
        let site = region.map(|(_, region)| CodeSite { address: pc.0, mapping: (*region.mapping).clone() });
        self.kernel.note(Caveat { message, site });
    }

    fn answer_client_request(&mut self, arguments: GuestAddr) {
        let Ok([request, first, second]) = self.read_words(arguments) else { return };
        let slot = self.thread().slot;
        match request {
            RUNNING_ON_VALGRIND => self.space.engine.set_result(slot, 1),
            DISCARD_TRANSLATIONS => {
                self.space.memory.suspect_code(GuestAddr(first)..GuestAddr(first.saturating_add(second)));
            }
            CACHEGRIND_START => self.space.set_instrumented(true),
            CACHEGRIND_STOP => self.space.set_instrumented(false),
            _ => self.answer_callgrind_request(request, first),
        }
    }
}
