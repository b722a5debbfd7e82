//! The seam between the kernel and whatever executes guest instructions.

use recording::{CodeLog, CpuModel, EngineKind, Isa, Simulations};

use crate::calls::CallTracker;
use crate::{GuestAddr, MapError, Memory, Registers};

/// Runs the threads of one address space, one at a time.
///
/// A host process has one engine at a time. An engine does not survive a host `fork`: the child must
/// neither use nor drop its parent's, and makes its own.
pub trait Engine {
    /// Slots count up from zero, and are not used again.
    fn add_thread(&mut self, registers: &Registers) -> Result<ThreadSlot, EngineError>;

    /// Frees what a finished thread held. Its counts stay.
    fn remove_thread(&mut self, thread: ThreadSlot);

    fn registers(&mut self, thread: ThreadSlot) -> Registers;

    fn set_registers(&mut self, thread: ThreadSlot, registers: &Registers);

    /// Answers the [`Stop::Syscall`] or [`Stop::ClientRequest`] that the thread last stopped with.
    fn set_result(&mut self, thread: ThreadSlot, value: u64);

    /// Runs the thread until it needs the kernel. It always makes progress, even with no budget left.
    fn run(&mut self, thread: ThreadSlot, memory: &mut Memory, turn: &mut Turn) -> Result<Stop, EngineError>;

    /// Turns counting and simulation on or off for all threads. Time passes either way.
    fn set_instrumented(&mut self, on: bool);

    /// Makes the engine report to `tracker`, which then also decides what is collected. It comes before any
    /// thread runs.
    fn track_calls(&mut self, tracker: CallTracker) -> Result<(), EngineError>;

    /// Up to date whenever no thread is running.
    fn calls(&mut self) -> Option<&mut CallTracker>;

    /// Hands over what has been counted so far, and starts again from zero.
    fn take_counts(&mut self) -> CodeLog;

    /// Ends the engine's life, and hands over what it counted.
    fn finish(self: Box<Self>) -> CodeLog;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadSlot(pub u32);

#[derive(Clone, Copy, Debug)]
pub struct EngineConfig {
    /// `None` takes the fastest engine that can run the guest.
    pub kind: Option<EngineKind>,
    pub cpu: CpuModel,
    /// How many CPUs the guest is told it has.
    pub cpus: u32,
    pub simulations: Simulations,
    pub tuning: Tuning,
}

/// Switches that may change an engine's speed but never its counts, which the tests use to prove just that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub no_chaining: bool,
    pub code_cache_bytes: Option<u32>,
    /// How often code runs before it is translated a second time.
    pub hot_after: Option<u32>,
}

impl EngineConfig {
    /// Makes an engine for `isa`, or says why this build or host has none.
    pub fn start(&self, isa: Isa) -> Result<Box<dyn Engine>, EngineError> {
        match (isa, self.kind) {
            #[cfg(target_arch = "x86_64")]
            (Isa::X86_64, None | Some(EngineKind::Native)) => {
                Ok(Box::new(crate::native::NativeEngine::new(self)?))
            }
            (_, Some(EngineKind::Native)) => Err(EngineError::Unavailable(
                "the native engine runs x86_64 programs on x86_64 hosts only; leave out --engine".to_owned(),
            )),
            #[cfg(feature = "unicorn")]
            _ => crate::unicorn::start(self, isa),
            #[cfg(not(feature = "unicorn"))]
            _ => Err(EngineError::Unavailable(
                "this icount was built without Unicorn, which ARM programs and --engine unicorn need; \
                 build it again without --no-default-features"
                    .to_owned(),
            )),
        }
    }
}

/// What a thread spends as it runs.
pub struct Turn<'a> {
    /// Falls by one for each instruction. Once it is zero or less, the engine stops after the next return,
    /// indirect transfer, or taken direct jump or call whose target is not above its own address.
    pub budget: i64,
    /// Virtual nanoseconds since the run began. Rises by one for each instruction, and is what `rdtsc` and
    /// `cntvct` read, counting the instruction that reads it.
    pub clock: u64,
    /// The source of `rdrand` and `rdseed`.
    pub entropy: &'a mut dyn FnMut() -> u64,
}

impl Turn<'_> {
    pub fn spend(&mut self, instructions: u64) {
        self.budget -= instructions as i64;
        self.clock += instructions;
    }
}

/// Why [`Engine::run`] returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    SliceSpent,
    /// The instruction is counted, and the PC is after it.
    Syscall {
        number: u64,
        arguments: [u64; 6],
    },
    /// A Valgrind client request, whose six words are at `arguments`. It is counted if counting is on, and
    /// the PC is after it. Without [`Engine::set_result`] the guest keeps its default answer.
    ClientRequest {
        arguments: GuestAddr,
    },
    /// The PC is at the instruction, which is not counted, unless the fault says otherwise.
    Fault(Fault),
    /// The counts may not repeat elsewhere. Nothing else has happened: note it, and run the thread on.
    Doubt(Doubt),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The address is unmapped, or its permissions forbid the access.
    Page { address: GuestAddr, access: Access },
    /// The address is mapped, but lies beyond the end of its file.
    BeyondFile { address: GuestAddr },
    /// An ARM access that must be aligned was not.
    Misaligned { address: GuestAddr },
    /// x86's general protection fault: a privileged instruction, or a misaligned or non-canonical address.
    Protection,
    /// No CPU runs this instruction.
    Illegal,
    /// Some CPU runs this instruction, but icount cannot.
    Unsupported { mnemonic: String, instruction_set: String },
    /// `code` is Linux's `si_code` for `SIGFPE`.
    Arithmetic { code: i32 },
    /// On x86 a trap: the instruction is counted, and the PC is after it.
    Breakpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The instruction at the PC gives different results on different vendors' CPUs.
    VendorSpecific { mnemonic: String },
}

/// icount's own failure, never the guest's.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("{0}")]
    Unavailable(String),
    #[error("cannot {action}: {source}")]
    Host { action: &'static str, source: std::io::Error },
    #[error(transparent)]
    Memory(#[from] MapError),
    #[error("internal error in the engine: {0}")]
    Internal(String),
}
