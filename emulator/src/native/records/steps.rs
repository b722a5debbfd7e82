//! What faults and simulations need to know of single steps.

use cachesim::Event;

use crate::native::assembler::Reg;

/// What a fault needs to know of a step.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed)]
pub struct Mark {
    /// From the fragment's entry to the first host instruction of this step that can fault.
    pub host_offset: u16,
    pub displaced: Displaced,
}

/// The guest state that is not in its usual place during one step.
#[derive(Clone, Copy, Debug)]
pub struct Displaced(u8);

impl Displaced {
    /// `dirty` has a bit for each borrowed register whose only good copy is the host's. `spilled` is one of
    /// the first eight registers: it holds an address, while its own value is the context's first spill.
    pub fn new(dirty: u8, r11_is_parked: bool, spilled: Option<Reg>) -> Self {
        Self(dirty | u8::from(r11_is_parked) << 3 | spilled.map_or(0, |register| register.0 + 1) << 4)
    }

    pub fn is_dirty(self, borrowed_index: usize) -> bool {
        self.0 >> borrowed_index & 1 != 0
    }

    pub fn r11_is_parked(self) -> bool {
        self.0 & 8 != 0
    }

    pub fn spilled(self) -> Option<Reg> {
        (self.0 >> 4).checked_sub(1).map(Reg)
    }
}

/// Something that a simulation looks at in one step, with the two counters of the same number.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub step: u8,
    pub kind: ProbeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Fetch,
    Read,
    Write,
    Conditional,
}

impl ProbeKind {
    /// What its counters count. A branch's second one stays at zero.
    pub fn events(self) -> [Event; 2] {
        match self {
            Self::Read => [Event::D1mr, Event::DLmr],
            Self::Write => [Event::D1mw, Event::DLmw],
            Self::Conditional => [Event::Bcm; 2],
            Self::Fetch => [Event::I1mr, Event::ILmr],
        }
    }
}
