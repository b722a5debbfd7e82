//! A log of syscalls and signals in the style of `strace`. It holds nothing of the host's, so it repeats.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufWriter, Write};
use std::rc::Rc;

use emulator::GuestAddr;
use rustc_hash::{FxHashMap, FxHasher};

use crate::Tracing;
use crate::errno::{BLOCKED, NO_RETURN, RESTART, SysResult};
use crate::process::Tid;
use crate::sched::Time;
use crate::syscalls::{Arguments, Shown, Wide};
use crate::task::Task;

const BYTES_SHOWN: usize = 32;
const STRINGS_SHOWN: usize = 32;

pub struct Tracer {
    out: Box<dyn Write>,
    everything: bool,
    /// Each unfinished syscall as it looked when it was made.
    entries: FxHashMap<Tid, String>,
    digest: FxHasher,
}

impl Tracer {
    pub fn new(tracing: Tracing, file: Option<File>) -> Self {
        let out: Box<dyn Write> = match file {
            Some(file) => Box::new(BufWriter::new(file)),
            None => Box::new(io::stderr()),
        };
        Self {
            out,
            everything: tracing == Tracing::Everything,
            entries: FxHashMap::default(),
            digest: FxHasher::default(),
        }
    }

    /// Takes note of something that the current syscall tells the guest.
    pub fn digest(&mut self, bytes: &[u8]) {
        if self.everything {
            self.digest.write(bytes);
        }
    }

    pub fn flush(&mut self) {
        // A trace that cannot be written is no reason to lose the run.
        let _ = self.out.flush();
    }
}

impl Task<'_> {
    pub fn trace_event(&mut self, event: fmt::Arguments) {
        let Some(tracer) = &mut self.kernel.tracer else { return };
        let Time { seconds, nanos } = Time::from_nanos(self.kernel.clock.now);
        // As in `flush`.
        let _ = tracer.out.write_all(format!("{seconds}.{nanos:09} [{}] {event}\n", self.tid).as_bytes());
    }

    pub fn trace_slice_end(&mut self) {
        if self.kernel.tracer.as_ref().is_some_and(|tracer| tracer.everything) {
            let pc = self.registers().pc();
            self.trace_event(format_args!("--- slice ends at {pc} ---"));
        }
    }

    pub fn trace_entry(&mut self) {
        let (syscall, raw) = (Rc::clone(&self.call().syscall), self.call().arguments);
        let mut arguments = Arguments::new(raw, self.word_size());
        let shown: Vec<_> = syscall.shown.iter().map(|&shown| self.show(shown, &mut arguments)).collect();
        if let Some(tracer) = &mut self.kernel.tracer {
            tracer.entries.insert(self.tid, format!("{}({})", syscall.name, shown.join(", ")));
        }
    }

    pub fn trace_result(&mut self, result: SysResult) {
        let call = self.kernel.threads.get(self.tid).and_then(|thread| thread.call.as_ref());
        let mut outcome = match result {
            Err(BLOCKED) if call.is_some_and(|call| call.is_retry) => return,
            Err(BLOCKED) => "...".into(),
            Err(NO_RETURN) => "= ?".into(),
            Err(RESTART) => "= ? (interrupted)".into(),
            Err(errno) => format!("= -1 {errno}"),
            Ok(value) if value >> 24 == 0 => format!("= {value}"),
            Ok(value) => format!("= {value:#x}"),
        };
        if let (Some(call), Ok(len)) = (call, result)
            && let Some(index) = call.syscall.shown.iter().position(|&shown| shown == Shown::Out)
        {
            let _ = write!(outcome, " {}", self.show_bytes(GuestAddr(call.arguments[index]), len as usize));
        }
        let Some(tracer) = &mut self.kernel.tracer else { return };
        let digest = std::mem::take(&mut tracer.digest).finish();
        if digest != 0 {
            let _ = write!(outcome, " #{digest:016x}");
        }
        let entry = match result {
            Err(BLOCKED) => tracer.entries.get(&self.tid).cloned(),
            _ => tracer.entries.remove(&self.tid),
        };
        self.trace_event(format_args!("{} {outcome}", entry.unwrap_or_default()));
    }

    fn show(&self, shown: Shown, arguments: &mut Arguments) -> String {
        match shown {
            Shown::Int => arguments.take::<i32>().to_string(),
            Shown::Long => arguments.take::<i64>().to_string(),
            Shown::Wide => arguments.take::<Wide>().0.to_string(),
            Shown::Mode => match arguments.take::<u32>() {
                0 => "0".into(),
                mode => format!("0{mode:o}"),
            },
            Shown::Bits => format!("{:#x}", arguments.take::<u32>()),
            Shown::Ptr | Shown::Out => arguments.take::<GuestAddr>().to_string(),
            Shown::Path => self.show_string(arguments.take()),
            Shown::Data => self.show_bytes(arguments.take(), arguments.clone().take()),
            Shown::Strings => {
                let list: GuestAddr = arguments.take();
                let pointer = |index| self.read_words(list + (index * self.word_size()) as u64).ok();
                let pointers = (0..STRINGS_SHOWN).map_while(pointer).take_while(|&[pointer]| pointer != 0);
                let strings: Vec<_> =
                    pointers.map(|[pointer]| self.show_string(GuestAddr(pointer))).collect();
                format!("[{}]", strings.join(", "))
            }
        }
    }

    fn show_string(&self, address: GuestAddr) -> String {
        self.read_path(address)
            .map_or_else(|_| address.to_string(), |text| format!("\"{}\"", text.escape_ascii()))
    }

    fn show_bytes(&self, address: GuestAddr, len: usize) -> String {
        let more = if len > BYTES_SHOWN { "..." } else { "" };
        let bytes = self.bytes(address, len.min(BYTES_SHOWN));
        bytes.map_or_else(|_| address.to_string(), |bytes| format!("\"{}\"{more}", bytes.escape_ascii()))
    }
}
