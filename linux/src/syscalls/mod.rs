//! The syscalls: one table for all ABIs, and a file of handlers for each family.
//!
//! A handler takes its arguments as the man page does. One that must wait returns [`Task::block`], and is
//! called again from the top whenever its thread wakes.

pub mod attributes;
mod control;
pub mod copy;
mod events;
mod futex;
mod identity;
pub mod io;
mod locks;
pub mod memory;
mod messages;
mod names;
mod open;
mod poll;
mod process;
mod scheduling;
mod segments;
mod signals;
mod socket_options;
mod sockets;
pub mod status;
mod table;
mod terminal;
mod time;
mod timers;
mod wait;

use std::collections::BTreeMap;
use std::rc::Rc;

use emulator::GuestAddr;

pub use process::clone;
pub use segments::Segments;
pub use table::support_table;

use crate::abi::Abi;
use crate::errno::SysResult;
use crate::task::Task;

/// Syscall numbers below this are looked up by index.
const DENSE_NUMBERS: usize = 512;

#[derive(Clone, Copy)]
pub struct Syscall {
    pub name: &'static str,
    pub shown: &'static [Shown],
    /// Whether a 32-bit guest's `timespec` has 64-bit fields here.
    pub time64: bool,
    pub handler: fn(&mut Task, Arguments) -> SysResult,
}

/// How a trace shows an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    Int,
    Long,
    Wide,
    Bits,
    Mode,
    Ptr,
    Path,
    Strings,
    /// Bytes whose length is the next argument.
    Data,
    /// Bytes whose length is the result.
    Out,
}

/// Lists syscalls as `name(Shown, ...) => handler;`. The handler's types say how arguments are decoded.
macro_rules! syscalls {
    ($($name:ident($($shown:ident),*) => $handler:expr;)*) => {
        &[$($crate::syscalls::Syscall {
            name: stringify!($name),
            shown: &[$($crate::syscalls::Shown::$shown),*],
            time64: false,
            #[allow(unused_mut, unused_variables, clippy::redundant_closure_call)]
            handler: |task, mut arguments| {
                ($handler)(task, $({ stringify!($shown); arguments.take() }),*)
            },
        }),*]
    };
}
pub(crate) use syscalls;

/// A syscall's argument registers, which are taken in order.
#[derive(Clone)]
pub struct Arguments {
    registers: [u64; 6],
    next: usize,
    is_32_bit: bool,
}

impl Arguments {
    pub fn new(registers: [u64; 6], word_size: usize) -> Self {
        Self { registers, next: 0, is_32_bit: word_size == 4 }
    }

    pub fn take<T: Argument>(&mut self) -> T {
        T::take_from(self)
    }

    fn word(&mut self) -> u64 {
        self.next += 1;
        self.registers.get(self.next - 1).copied().unwrap_or(0)
    }
}

pub trait Argument {
    fn take_from(arguments: &mut Arguments) -> Self;
}

macro_rules! plain_arguments {
    ($($number:ty)*) => {
        $(impl Argument for $number {
            fn take_from(arguments: &mut Arguments) -> Self {
                arguments.word() as Self
            }
        })*
    };
}

plain_arguments!(i32 u32 u64 usize);

impl Argument for GuestAddr {
    fn take_from(arguments: &mut Arguments) -> Self {
        Self(arguments.word())
    }
}

/// A C `long`.
impl Argument for i64 {
    fn take_from(arguments: &mut Arguments) -> Self {
        if arguments.is_32_bit { (arguments.word() as i32).into() } else { arguments.word() as i64 }
    }
}

/// 64 bits for every guest: on a 32-bit one, an even register and the next.
#[derive(Clone, Copy, Debug)]
pub struct Wide(pub i64);

impl Argument for Wide {
    fn take_from(arguments: &mut Arguments) -> Self {
        if !arguments.is_32_bit {
            return Self(arguments.word() as i64);
        }
        arguments.next = arguments.next.next_multiple_of(2);
        Self((arguments.word() | arguments.word() << 32) as i64)
    }
}

/// Finds an address space's syscalls by number, and counts them.
pub struct Dispatch {
    abi: &'static dyn Abi,
    dense: Vec<Option<(Rc<Syscall>, u64)>>,
    sparse: BTreeMap<u64, Option<(Rc<Syscall>, u64)>>,
    unsupported: BTreeMap<String, u64>,
}

impl Dispatch {
    pub fn new(abi: &'static dyn Abi) -> Self {
        Self { abi, dense: vec![None; DENSE_NUMBERS], sparse: BTreeMap::new(), unsupported: BTreeMap::new() }
    }

    pub fn count(&mut self, number: u64) -> Option<Rc<Syscall>> {
        let entry = match self.dense.get_mut(number as usize) {
            Some(entry) => entry,
            None => self.sparse.entry(number).or_default(),
        };
        if entry.is_none() {
            *entry = Some((table::find(self.abi, self.abi.syscall_name(number)?)?.into(), 0));
        }
        let (syscall, count) = entry.as_mut()?;
        *count += 1;
        Some(Rc::clone(syscall))
    }

    /// Gives its name.
    pub fn count_unsupported(&mut self, number: u64) -> String {
        let name = self.abi.syscall_name(number).map_or_else(|| format!("syscall_{number}"), str::to_owned);
        *self.unsupported.entry(name.clone()).or_default() += 1;
        name
    }

    pub fn into_counts(self) -> BTreeMap<String, u64> {
        let known = self.dense.into_iter().chain(self.sparse.into_values()).flatten();
        known.map(|(syscall, count)| (syscall.name.to_owned(), count)).chain(self.unsupported).collect()
    }
}
