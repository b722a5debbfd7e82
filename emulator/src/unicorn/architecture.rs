//! What the engine needs to know about an instruction set.

use cachesim::{Counts, Event};
use recording::Isa;
use unicorn_engine::uc_error;

use super::machine::{Cpu, Handle};
use crate::{Access, Fault, GuestAddr, Memory, Registers, Stop, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    /// An x86 string instruction with a repeat prefix, which Unicorn enters once for each test of the count.
    /// If it `compares`, each element makes a second branch.
    Repeat {
        compares: bool,
    },
}

impl Flow {
    pub fn is_indirect(self) -> bool {
        matches!(self, Self::IndirectJump | Self::IndirectCall)
    }
}

/// One instruction as it is counted.
#[derive(Clone, Debug)]
pub struct Instruction<Detail> {
    pub len: u8,
    pub flow: Flow,
    /// It may do nothing. If it is a branch, that makes it one Bc.
    pub is_conditional: bool,
    pub reads: u8,
    pub writes: u8,
    /// It makes only those accesses that [`Architecture::observe`] reports, rather than the numbers above.
    pub accesses_vary: bool,
    /// It must be observed even when nothing is simulated.
    pub is_watched: bool,
    /// icount carries it out or refuses it, rather than Unicorn.
    pub is_emulated: bool,
    pub detail: Detail,
}

impl<Detail> Instruction<Detail> {
    pub fn plain(len: u8, detail: Detail) -> Self {
        Self {
            len,
            flow: Flow::Next,
            is_conditional: false,
            reads: 0,
            writes: 0,
            accesses_vary: false,
            is_watched: false,
            is_emulated: false,
            detail,
        }
    }

    pub fn has_accesses(&self) -> bool {
        self.reads + self.writes > 0
    }

    /// What it costs in so many runs, less all that varies from one to the next.
    pub fn fixed_cost(&self, runs: u64) -> Counts {
        let mut counts = Counts::default();
        counts[Event::Ir] = runs;
        if !self.accesses_vary {
            counts[Event::Dr] = runs * u64::from(self.reads);
            counts[Event::Dw] = runs * u64::from(self.writes);
        }
        counts[Event::Bc] = runs * u64::from(self.is_conditional_branch());
        counts[Event::Bi] = runs * u64::from(self.flow.is_indirect() && !self.is_conditional);
        counts
    }

    pub fn is_conditional_branch(&self) -> bool {
        self.is_conditional && self.flow != Flow::Next
    }
}

/// The state that decides how bytes decode. Only ARMv7 has any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    pub thumb: bool,
    /// As in the `it` instruction: the next condition, and a mask that is zero outside an IT block.
    pub it_state: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub is_write: bool,
    pub address: u64,
    pub size: u32,
}

/// What is about to become of an observed instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    Skipped,
    Runs,
    /// Unicorn must stop, for [`Architecture::emulate`].
    Emulated,
}

/// The fault for an encoding whose behaviour the manual leaves open. A CPU may well refuse it.
pub fn unpredictable(bits: u32) -> Fault {
    Fault::Unsupported {
        mnemonic: format!(".inst {bits:#010x}"),
        instruction_set: "UNPREDICTABLE".to_owned(),
    }
}

/// What a CPU exception means.
pub enum Exception {
    /// The PC is after the instruction.
    Syscall(Stop),
    Fault(Fault),
    Misaligned,
    Undefined,
}

pub trait Architecture: 'static {
    /// What [`Architecture::observe`] and [`Architecture::emulate`] need of an instruction.
    type Detail;

    const ISA: Isa;
    /// The low bits of an instruction's address that are always zero.
    const ALIGNMENT_BITS: u32;
    const STACK_POINTER: i32;
    /// The registers that a syscall and a client request answer in.
    const RESULT_REGISTERS: [i32; 2];

    /// Opens a Unicorn of the right model. It takes settings until [`Architecture::enter_user_mode`].
    fn open() -> Result<Handle, uc_error>;

    fn enter_user_mode(unicorn: &mut Handle) -> Result<(), uc_error>;

    fn registers(cpu: Cpu) -> Registers;

    fn set_registers(cpu: Cpu, registers: &Registers);

    fn pc(cpu: Cpu) -> GuestAddr;

    fn mode(_: Cpu) -> Mode {
        Mode::default()
    }

    /// Decodes the instruction that `bytes` begin with, and moves `mode` past it. `bytes` end where
    /// executable memory does.
    fn decode(&mut self, address: GuestAddr, bytes: &[u8], mode: &mut Mode) -> Instruction<Self::Detail>;

    /// Looks at the registers before an instruction runs, and reports the accesses that it will make.
    fn observe(
        &mut self,
        cpu: Cpu,
        address: GuestAddr,
        instruction: &Instruction<Self::Detail>,
        report: impl FnMut(Touch),
    ) -> Outlook;

    /// Carries out an instruction that `turn` has paid for. After `Err` it has not run.
    fn emulate(
        &mut self,
        cpu: Cpu,
        instruction: &Instruction<Self::Detail>,
        memory: &mut Memory,
        turn: &mut Turn,
    ) -> Result<Option<Stop>, Stop>;

    fn exception(cpu: Cpu, number: u32) -> Exception;

    /// The fault for an instruction that Unicorn does not run.
    fn refuse(&self, instruction: &Instruction<Self::Detail>) -> Fault;

    /// Before the fill hook answers for data, Unicorn rewinds the CPU to the start of the instruction, and
    /// then carries on in its middle. This undoes the harm.
    fn repair_after_fill(&self, _: Cpu) {}

    /// Likewise after an instruction has faulted.
    fn repair_after_fault(&self, _: Cpu) {}

    /// The address that a data access to `address` reaches.
    fn untagged(address: GuestAddr) -> GuestAddr {
        address
    }

    fn page_fault(address: GuestAddr, access: Access) -> Fault {
        Fault::Page { address, access }
    }
}
