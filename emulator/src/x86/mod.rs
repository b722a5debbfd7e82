//! What an x86_64 instruction is and what it costs, whichever engine runs it.

mod accesses;
mod cpuid;
mod decode;
mod intercept;
mod xsave;

pub use accesses::{Address, DataAccess, Lanes};
pub use decode::{Decoded, Decoder, Flow, Undecodable, unsupported};
pub use intercept::Machine;
