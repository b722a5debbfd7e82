//! Explains why an ARM program's loader gave up. Its own message names the library, but not where to get it.

use emulator::GuestAddr;
use recording::Isa;

use crate::errno::{ENOENT, Errno};
use crate::task::Task;

const LOADER_FAILURE: u32 = 127;

impl Task<'_> {
    /// Keeps the name of the library that the loader is searching for.
    pub fn note_open(&mut self, path: GuestAddr, error: Option<Errno>) {
        if self.space.shape.isa == Isa::X86_64 {
            return;
        }
        let path = self.read_path(path).unwrap_or_default();
        let name = String::from_utf8_lossy(path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        if name.starts_with("lib") && name.contains(".so") {
            self.space.missing_library = (error == Some(ENOENT)).then(|| name.into_owned());
        }
    }

    pub fn explain_exit(&mut self, status: u32) {
        if let Some(library) = self.space.missing_library.take().filter(|_| status == LOADER_FAILURE) {
            let (isa, sysroot) = (self.space.shape.isa, self.process().own.executed.sysroot.clone());
            self.kernel.announce(&loaders::missing_library(isa, sysroot.as_ref(), &library));
        }
    }
}
