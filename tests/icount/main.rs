//! The command, end to end. Each topic is a module, so that all of them link once.

mod arm;
mod calls;
mod decisions;
mod harness;
mod kernel;
mod names;
mod oracles;
mod x86;
