//! The choices that say what kind of machine a guest runs on.

use cachesim::{CacheSetup, Event};
use serde::{Deserialize, Serialize};

/// A guest's instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Isa {
    X86_64,
    Aarch64,
    /// ARMv7, with Thumb-2.
    Arm,
}

impl Isa {
    pub fn pointer_size(self) -> u64 {
        if self == Isa::Arm { 4 } else { 8 }
    }
}

/// The CPU that an x86_64 guest is told it has. Each ARM instruction set has one model only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CpuModel {
    X86_64V2,
    #[default]
    X86_64V3,
}

impl CpuModel {
    pub fn name(self) -> &'static str {
        match self {
            CpuModel::X86_64V2 => "x86-64-v2",
            CpuModel::X86_64V3 => "x86-64-v3",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EngineKind {
    Native,
    Unicorn,
}

/// What is simulated beside the five exact counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Simulations {
    pub caches: Option<CacheSetup>,
    pub branches: bool,
}

impl Simulations {
    pub fn events(&self) -> Vec<Event> {
        Event::collected(self.caches.is_some(), self.branches)
    }
}
