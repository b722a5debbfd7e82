//! The running thread's view of the kernel, which is what every syscall handler is given.

mod access;
mod call;

use std::rc::Rc;

use emulator::{MapError, Registers};

pub use access::Record;
pub use call::{Call, Waiting};

use crate::errno::{ENOMEM, Errno, Result};
use crate::files::OpenFile;
use crate::kernel::Kernel;
use crate::process::{Pid, Process, Space, Thread, Tid};

pub struct Task<'a> {
    pub kernel: &'a mut Kernel,
    pub space: &'a mut Space,
    pub tid: Tid,
    pub pid: Pid,
}

impl Task<'_> {
    pub fn thread(&mut self) -> &mut Thread {
        &mut self.kernel.threads[self.tid]
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.kernel.processes[self.pid]
    }

    pub fn registers(&mut self) -> Registers {
        self.space.engine.registers(self.kernel.threads[self.tid].slot)
    }

    pub fn set_registers(&mut self, registers: &Registers) {
        self.space.engine.set_registers(self.kernel.threads[self.tid].slot, registers);
    }

    /// The file behind a descriptor, even one that was opened with `O_PATH`.
    pub fn any_file(&self, fd: i32) -> Result<Rc<OpenFile>> {
        self.kernel.processes[self.pid].descriptors.get(fd).map(|descriptor| Rc::clone(&descriptor.file))
    }

    pub fn file(&self, fd: i32) -> Result<Rc<OpenFile>> {
        self.any_file(fd)?.usable()
    }

    /// Gives `file` the lowest free descriptor.
    pub fn install(&mut self, file: Rc<OpenFile>, close_on_exec: bool) -> Result<u64> {
        self.process().install(0, file, close_on_exec).map(|fd| fd as u64)
    }

    /// Passes Linux's refusals on to the guest, and ends the run if it is the host that got in the way.
    pub fn mapped(&mut self, result: std::result::Result<(), MapError>) -> Result<()> {
        result.map_err(|error| match error {
            MapError::Refused(errno) => errno.into(),
            MapError::Host { .. } => {
                self.kernel.fail(error);
                ENOMEM
            }
        })
    }

    /// Refuses something that Linux would do, and leaves a caveat.
    pub fn unsupported<T>(&mut self, what: impl std::fmt::Display, errno: Errno) -> Result<T> {
        self.kernel.caveat(format!("{what} is not supported, and failed with {errno}"));
        Err(errno)
    }
}
