//! Owns the arena, enters generated code, and brings its faults back out.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::assembler::{Assembler, HostAddr};
use super::context::{Context, HostSignal, field};
use super::gates::Gates;
use super::layout::{CodeOffset, LOOKUP_ENTRIES, Layout, PLANE_SLOTS, RETURN_ENTRIES};
use super::pages::{Pages, WORTH_HUGE_PAGE, populating_step};
use crate::{EngineError, GuestAddr, PAGE_SIZE};

const FAULT_SIGNALS: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
const SIGNAL_STACK_BYTES: usize = 128 << 10;
const TRAP_FLAG: i64 = 0x100;

// What the signal handler needs. It cannot use thread-local storage, since `fs` is the guest's.
static CODE_START: AtomicU64 = AtomicU64::new(0);
static CODE_END: AtomicU64 = AtomicU64::new(0);
static LEAVE_GATE: AtomicU64 = AtomicU64::new(0);
static SIGNAL_FIELD: AtomicU64 = AtomicU64::new(0);

pub struct Arena {
    pages: Pages,
    signal_stack: Pages,
    pub layout: Layout,
    pub gates: Gates,
}

impl Arena {
    pub fn new(area_bytes: usize) -> Result<Self, EngineError> {
        let pages = Pages::new(Layout::bytes_needed(area_bytes))?;
        let layout = Layout::new(pages.address(), area_bytes);
        let mut code = Assembler::new(layout.gates);
        let gates = Gates::assemble(&mut code, &layout);
        let mut arena = Self { pages, signal_stack: Pages::new(SIGNAL_STACK_BYTES)?, layout, gates };
        arena.pages.make_executable(arena.offsets(&arena.layout.code()))?;
        arena.pages.guard(arena.offsets(&arena.layout.guard))?;
        arena.install(&code);
        arena.pages.populate(
            arena.offsets(&(arena.layout.lookup_table..arena.layout.lookup_table.plus(LOOKUP_ENTRIES * 8))),
        );
        arena.reset_tables();
        arena.catch_faults()?;
        Ok(arena)
    }

    fn offset(&self, address: HostAddr) -> usize {
        (address.0 - self.pages.address().0) as usize
    }

    fn offsets(&self, range: &Range<HostAddr>) -> Range<usize> {
        self.offset(range.start)..self.offset(range.end)
    }

    pub fn context(&mut self) -> &mut Context {
        // SAFETY: the layout keeps aligned room for a context here, any bits are valid in it, and generated
        // code runs only while `self` is borrowed by `enter`.
        unsafe { &mut *(self.layout.context.0 as *mut Context) }
    }

    pub fn write(&mut self, at: HostAddr, bytes: &[u8]) {
        self.pages.bytes(self.offsets(&(at..at.plus(bytes.len())))).copy_from_slice(bytes);
    }

    pub fn install(&mut self, code: &Assembler) {
        let written = self.offsets(&(code.origin()..code.here()));
        let step = populating_step(written.start - self.offset(code.area_start()));
        let next_step = written.start.next_multiple_of(step);
        if written.end > next_step && step > PAGE_SIZE as usize {
            self.pages.populate(next_step..next_step + step);
        }
        self.pages.bytes(written).copy_from_slice(code.bytes());
    }

    pub fn lookup_table(&mut self) -> &mut [u64] {
        self.pages.words(self.offset(self.layout.lookup_table), LOOKUP_ENTRIES)
    }

    /// Where an indirect branch of a trace has gone the last four times, if that is one place.
    pub fn steady_target(&mut self, history: CodeOffset) -> Option<GuestAddr> {
        let &mut [latest, low_bits] =
            self.pages.words(self.offset(self.layout.target_histories) + history.0 as usize, 2)
        else {
            return None;
        };
        (low_bits == low_bits.rotate_left(16)).then_some(GuestAddr(latest))
    }

    /// All the planes of the log. The guard page lies among them.
    pub fn log(&mut self) -> &mut [u64] {
        self.pages.words(self.offset(self.layout.log), 3 * PLANE_SLOTS)
    }

    /// `range` is the part of a code area that has been written.
    pub fn use_huge_pages(&mut self, range: Range<HostAddr>) {
        let range = self.offsets(&range);
        if range.len() >= WORTH_HUGE_PAGE {
            self.pages.make_huge(range);
        }
    }

    /// Forgets every address of translated code.
    pub fn reset_tables(&mut self) {
        let Gates { lookup_missed, return_missed, .. } = self.gates;
        self.lookup_table().fill(lookup_missed.0);
        self.pages.words(self.offset(self.layout.return_table), RETURN_ENTRIES).fill(return_missed.0);
    }

    /// Gives the translated code's memory back, after which none of it may run.
    pub fn release_code(&mut self) {
        self.pages.release(self.offsets(&(self.layout.traces.main.start..self.layout.code().end)));
    }

    /// Runs generated code from the context's `entry` until it leaves or faults.
    ///
    /// It goes in and comes out by jumps, so that the host's return predictor still holds the guest's calls.
    #[inline(always)]
    pub fn enter(&mut self) {
        self.context().signal.number = 0;
        // SAFETY: the gate follows the C calling convention. The code behind it writes only the arena, the
        // counters and guest memory, unless the guest itself goes astray: icount is no sandbox.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip + 2f]",
                "push rax",
                "jmp rdi",
                "2:",
                in("rdi") self.gates.enter.0,
                clobber_abi("C"),
            );
        }
    }

    fn catch_faults(&self) -> Result<(), EngineError> {
        CODE_START.store(self.layout.gates.0, Relaxed);
        CODE_END.store(self.layout.code().end.0, Relaxed);
        LEAVE_GATE.store(self.gates.leave.0, Relaxed);
        SIGNAL_FIELD.store(field!(self.layout, signal).0, Relaxed);
        let ss_sp = self.signal_stack.address().0 as *mut c_void;
        let stack = libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
        // SAFETY: zeros are a valid action and set, the stack lives until `drop` disables it, and the handler
        // has the signature that `SA_SIGINFO` asks for.
        let failed = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            let mut faults: libc::sigset_t = std::mem::zeroed();
            let mut failed = libc::sigaltstack(&stack, std::ptr::null_mut());
            for signal in FAULT_SIGNALS {
                failed |= libc::sigaction(signal, &action, std::ptr::null_mut())
                    | libc::sigaddset(&mut faults, signal);
            }
            failed | libc::sigprocmask(libc::SIG_UNBLOCK, &faults, std::ptr::null_mut())
        };
        match failed {
            0 => Ok(()),
            _ => Err(EngineError::Host {
                action: "catch guest faults",
                source: std::io::Error::last_os_error(),
            }),
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        CODE_END.store(0, Relaxed);
        let disabled = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: this only takes the signal stack out of use.
        unsafe { libc::sigaltstack(&disabled, std::ptr::null_mut()) };
    }
}

/// Notes a fault of generated code, and resumes at the gate that leaves it. Any other fault is icount's own.
extern "C" fn on_fault(number: i32, info: *mut libc::siginfo_t, interrupted: *mut c_void) {
    // SAFETY: the kernel passes valid pointers. `SIGNAL_FIELD` points into the arena whose code was running,
    // so nothing borrows it. The system call needs no thread-local storage, as the C library's wrapper might.
    unsafe {
        let registers = &mut (*interrupted.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let instruction = registers[libc::REG_RIP as usize] as u64;
        let was_sent = (*info).si_code <= 0;
        if was_sent || instruction < CODE_START.load(Relaxed) || instruction >= CODE_END.load(Relaxed) {
            let default_action = [0_u64; 4];
            libc::syscall(libc::SYS_rt_sigaction, number, &default_action, 0, 8);
            libc::syscall(libc::SYS_kill, libc::syscall(libc::SYS_getpid), number);
            return;
        }
        *(SIGNAL_FIELD.load(Relaxed) as *mut HostSignal) = HostSignal {
            number,
            code: (*info).si_code,
            address: (*info).si_addr() as u64,
            page_fault_code: registers[libc::REG_ERR as usize] as u64,
            instruction,
        };
        registers[libc::REG_RIP as usize] = LEAVE_GATE.load(Relaxed) as i64;
        registers[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
}
