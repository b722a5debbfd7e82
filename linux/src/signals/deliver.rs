//! What a thread does about its signals before it runs on.

use emulator::{Access, Fault, GuestAddr};

use super::info::first_of;
use super::{Action, AltStack, Detail, SigInfo, SigSet, Termination};
use super::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, STOPPING, UNBLOCKABLE};
use crate::abi::{SignalFrame, push_signal_frame};
use crate::task::{Task, Waiting};

// Values of `si_code`.
const SEGV_MAPERR: i32 = 1;
const SEGV_ACCERR: i32 = 2;
const ILL_ILLOPC: i32 = 1;

impl Task<'_> {
    /// The signals that this thread could take now: those with a handler, and those without.
    fn deliverable(&mut self) -> (SigSet, SigSet) {
        let unblocked = self.kernel.pending_signals(self.tid) & !self.thread().signals.mask;
        if unblocked == 0 {
            return (0, 0);
        }
        let handled = self.process().own.actions.matching(Action::is_handler);
        (unblocked & handled, unblocked & !handled)
    }

    pub fn has_handler_to_run(&mut self) -> bool {
        self.deliverable().0 != 0
    }

    pub fn has_default_action(&mut self) -> bool {
        self.process().doomed.is_some() || !self.process().stopped && self.deliverable().1 != 0
    }

    pub fn next_handler_restarts(&mut self) -> bool {
        let handled = self.deliverable().0;
        let next = first_of(self.thread().signals.pending.set() & handled).or(first_of(handled));
        next.is_some_and(|signal| self.process().own.actions.get(signal).has(libc::SA_RESTART))
    }

    /// Acts on the signals that have no handler, and says whether the thread's turn goes on.
    pub fn take_default_actions(&mut self) -> bool {
        loop {
            if let Some(termination) = self.process().doomed {
                self.exit_process(termination);
                return false;
            }
            if self.process().stopped {
                self.thread().waiting = Waiting::Continue;
                self.sleep();
                return false;
            }
            let unhandled = self.deliverable().1;
            let Some(SigInfo { signal, .. }) = self.kernel.take_signal(self.tid, unhandled) else {
                return true;
            };
            if self.process().discards(signal) {
                continue;
            }
            self.trace_event(format_args!("--- {signal} ---"));
            if signal.bit() & STOPPING != 0 {
                self.kernel.stop(self.pid, signal);
            } else {
                self.process().doomed = Some(Termination::Signalled(signal));
            }
        }
    }

    /// Enters the handler of one signal, and says whether there was any.
    pub fn run_handler(&mut self) -> bool {
        let handled = self.deliverable().0;
        let Some(info) = self.kernel.take_signal(self.tid, handled) else {
            self.thread().alerted = false;
            return false;
        };
        let signal = info.signal;
        self.trace_event(format_args!("--- {signal} ---"));
        let action = self.process().own.actions.get(signal);
        if action.has(libc::SA_RESETHAND) {
            self.process().own.actions.set(signal, Action::default());
        }
        let mut registers = self.registers();
        let (signals, pointer) = (&mut self.thread().signals, registers.stack_pointer());
        let (stack, mask) = (signals.stack, signals.mask);
        let switches = action.has(libc::SA_ONSTACK) && stack.size != 0 && !stack.holds(pointer);
        let frame = SignalFrame {
            info,
            action,
            mask: signals.saved_mask.take().unwrap_or(mask),
            stack: stack.describe(pointer),
            new_stack: switches.then(|| stack.start + stack.size),
        };
        let pushed = push_signal_frame(&mut self.space.memory, &mut registers, &frame);
        let overflows = (switches || stack.holds(pointer)) && registers.stack_pointer() <= stack.start;
        if pushed.is_err() || overflows {
            if signal == SIGSEGV {
                self.process().own.actions.set(SIGSEGV, Action::default());
            }
            self.force_signal(SigInfo::from_kernel(SIGSEGV));
            return true;
        }
        self.set_registers(&registers);
        self.note_handler_start(registers.stack_pointer());
        if stack.disarms {
            self.thread().signals.stack = AltStack::default();
        }
        self.set_mask(mask | action.mask | if action.has(libc::SA_NODEFER) { 0 } else { signal.bit() });
        true
    }

    pub fn set_mask(&mut self, mask: SigSet) {
        let (pending, shared) = (self.kernel.pending_signals(self.tid), self.process().pending.set());
        let thread = self.thread();
        let old = std::mem::replace(&mut thread.signals.mask, mask & !UNBLOCKABLE);
        thread.alerted |= pending & !thread.signals.mask != 0;
        if shared & mask & !old != 0 {
            self.kernel.retarget_signals(self.pid);
        }
    }

    /// Uses `mask` until the current syscall ends, or a handler that interrupts it returns.
    pub fn set_temporary_mask(&mut self, mask: SigSet) {
        let signals = &mut self.thread().signals;
        signals.saved_mask.get_or_insert(signals.mask);
        self.set_mask(mask);
    }

    pub fn restore_mask(&mut self) {
        if let Some(mask) = self.thread().signals.saved_mask.take() {
            self.set_mask(mask);
        }
    }

    /// Sends this thread a signal that it can neither block nor ignore.
    pub fn force_signal(&mut self, info: SigInfo) {
        let signal = info.signal;
        if self.thread().signals.mask & signal.bit() != 0 || self.process().discards(signal) {
            self.thread().signals.mask &= !signal.bit();
            self.process().own.actions.set(signal, Action::default());
        }
        self.kernel.signal_thread(self.tid, info);
    }

    pub fn raise_fault(&mut self, fault: Fault) {
        let at = |signal, code, address: GuestAddr, access: Option<Access>| SigInfo {
            signal,
            code,
            detail: Detail::Fault { address, access },
        };
        let pc = self.registers().pc();
        let mut info = match fault {
            Fault::Page { address, access } => {
                let is_mapped = self.space.memory.region_at(address).is_some();
                at(SIGSEGV, if is_mapped { SEGV_ACCERR } else { SEGV_MAPERR }, address, Some(access))
            }
            Fault::BeyondFile { address } => at(SIGBUS, libc::BUS_ADRERR, address, Some(Access::Read)),
            Fault::Misaligned { address } => at(SIGBUS, libc::BUS_ADRALN, address, None),
            Fault::Protection => SigInfo::from_kernel(SIGSEGV),
            Fault::Illegal => at(SIGILL, ILL_ILLOPC, pc, None),
            Fault::Unsupported { mnemonic, instruction_set } => {
                self.caveat_here(format!("cannot run the {instruction_set} instruction `{mnemonic}`"));
                at(SIGILL, ILL_ILLOPC, pc, None)
            }
            Fault::Arithmetic { code } => at(SIGFPE, code, pc, None),
            Fault::Breakpoint => at(SIGTRAP, libc::TRAP_BRKPT, pc, None),
        };
        self.space.abi.adjust_fault(&mut info);
        self.force_signal(info);
    }
}
