//! An address space and its engine. Only the host process that holds them can reach them.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;

use emulator::{Engine, EngineError, GuestAddr, Memory, Registers};
use loaders::Layout;
use recording::{CodeLog, Image, Isa};

use super::{Process, Thread};
use crate::abi::{self, Abi};
use crate::kernel::Kernel;
use crate::syscalls::Dispatch;

pub struct Space {
    pub memory: Memory,
    pub engine: Box<dyn Engine>,
    pub abi: &'static dyn Abi,
    pub word_size: usize,
    pub syscalls: Dispatch,
    pub shape: Shape,
    image: Image,
}

/// What a forked address space inherits beside its memory.
#[derive(Clone)]
pub struct Shape {
    pub isa: Isa,
    pub layout: Layout,
    pub heap: Range<GuestAddr>,
    pub stack: Range<GuestAddr>,
    pub arguments: Range<GuestAddr>,
    pub auxv: Vec<u8>,
    pub instrumented: bool,
}

impl Space {
    pub fn new(
        kernel: &Kernel,
        process: &Process,
        memory: Memory,
        shape: Shape,
    ) -> Result<Self, EngineError> {
        let isa = shape.isa;
        let abi = abi::of(isa);
        let mut engine = kernel.config.engine.start(isa)?;
        engine.set_instrumented(shape.instrumented);
        let image = Image {
            pid: process.pid,
            parent_pid: process.parent,
            started: kernel.clock.now,
            command: process.own.executed.arguments.clone(),
            executable: OsString::from_vec(process.own.executed.executable.clone()),
            isa,
            threads: Vec::new(),
            syscalls: Default::default(),
            code: CodeLog::default(),
        };
        let word_size = isa.pointer_size() as usize;
        Ok(Self { memory, engine, abi, word_size, syscalls: Dispatch::new(abi), shape, image })
    }

    pub fn add_thread(&mut self, thread: &mut Thread, registers: &Registers) -> Result<(), EngineError> {
        thread.slot = self.engine.add_thread(registers)?;
        self.image.threads.push(recording::Thread {
            pid: thread.pid,
            tid: thread.tid,
            name: OsString::new(),
        });
        Ok(())
    }

    pub fn remove_thread(&mut self, thread: &Thread) {
        self.engine.remove_thread(thread.slot);
        self.image.threads[thread.slot.0 as usize].name = OsString::from_vec(thread.name.clone());
    }

    pub fn set_instrumented(&mut self, on: bool) {
        if self.shape.instrumented != on {
            self.shape.instrumented = on;
            self.engine.set_instrumented(on);
        }
    }
}

impl Kernel {
    /// Hands in the counts of an address space that has no threads left. Its memory is still mapped.
    pub fn record(&mut self, space: Space) -> Memory {
        let image =
            Image { syscalls: space.syscalls.into_counts(), code: space.engine.finish(), ..space.image };
        if let Err(error) = self.images.append(&image) {
            self.fail(format!("cannot store the counts in a temporary file: {error}"));
        }
        space.memory
    }
}
