//! An address space and its engine. Only the host process that holds them can reach them.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;

use emulator::calls::CallTracker;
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
    /// The last library that was looked for, unless it was found.
    pub missing_library: Option<String>,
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

pub enum Origin {
    /// With the parent's shadow stack, if calls are followed.
    Forked(Option<Box<CallTracker>>),
    Executed,
}

impl Space {
    pub fn new(
        kernel: &Kernel,
        process: &Process,
        memory: Memory,
        shape: Shape,
        origin: Origin,
    ) -> Result<Self, EngineError> {
        let isa = shape.isa;
        let abi = abi::of(isa);
        let mut engine = kernel.config.engine.start(isa)?;
        engine.set_instrumented(shape.instrumented);
        let (is_forked, tracker) = match origin {
            Origin::Forked(inherited) => (true, inherited.map(|tracker| *tracker)),
            Origin::Executed => (false, kernel.calls.tracker(isa)),
        };
        tracker.map(|tracker| engine.track_calls(tracker)).transpose()?;
        let image = Image {
            is_forked,
            dump: None,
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
        Ok(Self {
            memory,
            engine,
            abi,
            word_size,
            syscalls: Dispatch::new(abi),
            shape,
            missing_library: None,
            image,
        })
    }

    /// The `pid` and `started` of its images.
    pub fn identity(&self) -> (u32, u64) {
        (self.image.pid, self.image.started)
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
    pub fn record(&mut self, mut space: Space) -> Memory {
        self.store_visits(&mut space, true);
        let image =
            Image { syscalls: space.syscalls.into_counts(), code: space.engine.finish(), ..space.image };
        self.store_image(&image);
        space.memory
    }

    /// Hands in the counts so far of an address space that goes on.
    pub fn record_part(&mut self, space: &Space, code: CodeLog, dump: Option<String>) {
        self.store_image(&Image { code, dump, ..space.image.clone() });
    }

    fn store_image(&mut self, image: &Image) {
        if let Err(error) = self.images.append(image) {
            self.fail(format!("cannot store the counts in a temporary file: {error}"));
        }
    }
}
