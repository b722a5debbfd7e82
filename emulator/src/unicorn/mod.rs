//! The Unicorn engine: runs AArch64, ARMv7 and x86-64-v2 guests on any host.
//!
//! Unicorn supplies the semantics and nothing else. Costs come from decoding each block once, and addresses
//! from the registers: Unicorn's memory hooks are slow, and report the pieces of an access.

mod aarch64;
mod architecture;
mod arm;
mod block;
mod blocks;
mod calls;
mod engine;
mod machine;
mod pages;
mod simulator;
mod tallies;
#[cfg(test)]
mod tests;
mod tracer;
mod x86_64;

use recording::{CpuModel, Isa};

use crate::{Engine, EngineConfig, EngineError};
use aarch64::Aarch64;
use arm::Arm;
use engine::UnicornEngine;
use x86_64::X86_64;

pub fn start(config: &EngineConfig, isa: Isa) -> Result<Box<dyn Engine>, EngineError> {
    Ok(match isa {
        Isa::Aarch64 if config.simulations.caches.is_none() => {
            Box::new(UnicornEngine::<_, false>::new(Aarch64::new()?, config)?)
        }
        Isa::Aarch64 => Box::new(UnicornEngine::<_, true>::new(Aarch64::new()?, config)?),
        // Only a hook tells whether a conditional load or store took place.
        Isa::Arm => Box::new(UnicornEngine::<_, true>::new(Arm::new()?, config)?),
        Isa::X86_64 if config.cpu == CpuModel::X86_64V2 => {
            Box::new(UnicornEngine::<_, true>::new(X86_64::new(config), config)?)
        }
        Isa::X86_64 => {
            let model = config.cpu.name();
            return Err(EngineError::Unavailable(format!(
                "the Unicorn engine has no AVX, so it cannot be an {model} CPU; add --cpu x86-64-v2"
            )));
        }
    })
}

fn disassembler_failure(error: capstone::Error) -> EngineError {
    EngineError::Internal(format!("cannot start Capstone: {error}"))
}
