//! The native engine: runs x86_64 guests on the host's own CPU, from a cache of copies with counting inlined.

mod arena;
mod assembler;
mod busy_pages;
mod code_cache;
mod code_pages;
mod context;
mod counters;
mod dispatch;
mod faults;
mod gates;
mod hot_paths;
mod layout;
mod links;
mod list;
mod log;
mod mode;
mod pages;
mod records;
mod replay;
mod routes;
mod tally;
mod threads;
mod translate;
mod unfinished;
mod validity;

use recording::{CodeLog, Simulations};

use crate::calls::CallTracker;
use crate::x86::Machine;
use crate::{
    Engine, EngineConfig, EngineError, GuestAddr, Memory, Registers, Stop, ThreadSlot, Turn, X86Registers,
};
use arena::Arena;
use code_cache::CodeCache;
use hot_paths::{DEFAULT_HOT_AFTER, HotPaths};
use mode::Mode;
use threads::Threads;
use translate::LARGEST_FRAGMENT_BYTES;

/// Only the part that is used takes memory.
const CODE_CACHE_BYTES: u32 = 768 << 20;

pub struct NativeEngine {
    cache: CodeCache,
    threads: Threads,
    hot_paths: HotPaths,
    /// What has been drained from the counters.
    counted: CodeLog,
    machine: Machine,
    simulations: Simulations,
    is_instrumented: bool,
}

impl NativeEngine {
    pub fn new(config: &EngineConfig) -> Result<Self, EngineError> {
        let missing = missing_host_features();
        if !missing.is_empty() {
            let missing = missing.join(", ");
            return Err(EngineError::Unavailable(format!(
                "the native engine needs an x86-64-v3 host, and this one lacks {missing}"
            )));
        }
        let tuning = config.tuning;
        let cache_bytes = tuning.code_cache_bytes.unwrap_or(CODE_CACHE_BYTES).min(CODE_CACHE_BYTES);
        let arena = Arena::new(cache_bytes as usize / 4 + LARGEST_FRAGMENT_BYTES)?;
        let mode = Mode { simulations: config.simulations, tracks_calls: false };
        let mut engine = Self {
            cache: CodeCache::new(arena, mode, !tuning.no_chaining),
            threads: Threads::default(),
            hot_paths: HotPaths::new(tuning.hot_after.unwrap_or(DEFAULT_HOT_AFTER)),
            counted: CodeLog::default(),
            machine: Machine { model: config.cpu, cpus: config.cpus },
            simulations: config.simulations,
            is_instrumented: true,
        };
        engine.set_logged(0);
        Ok(engine)
    }

    /// Keeps the counts so far and starts over with an empty code cache.
    fn flush(&mut self) {
        self.replay_log();
        self.threads.drain_all(&self.cache.records, &mut self.counted);
        self.threads.forget_ignored(&self.cache.records);
        let simulations = if self.is_instrumented { self.simulations } else { Simulations::default() };
        self.cache.clear(Mode { simulations, tracks_calls: self.cache.calls.is_some() });
        self.set_logged(0);
    }

    fn registers_of(&mut self, thread: ThreadSlot) -> &mut X86Registers {
        self.threads.registers(thread, &mut self.cache.arena.context().registers)
    }
}

fn missing_host_features() -> Vec<&'static str> {
    macro_rules! detect {
        ($($feature:tt),*) => { [$(($feature, is_x86_feature_detected!($feature))),*] };
    }
    // Linux lets programs set their own segment bases from version 5.9 on.
    let has_segment_bases = rustix::param::linux_hwcap().1 & 2 != 0;
    let features = detect!("avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt");
    let all = features.into_iter().chain([("fsgsbase (Linux 5.9 or later)", has_segment_bases)]);
    all.filter(|(_, is_present)| !is_present).map(|(name, _)| name).collect()
}

/// Registers that the gate can load without faulting.
fn loadable(registers: &Registers) -> X86Registers {
    let Registers::X86_64(registers) = registers else { unreachable!("the native engine runs x86_64 alone") };
    X86Registers {
        rflags: X86Registers::loadable_flags(registers.rflags),
        fs_base: X86Registers::canonical(registers.fs_base),
        vector: registers.vector.clone().normalized(),
        ..**registers
    }
}

impl Engine for NativeEngine {
    fn add_thread(&mut self, registers: &Registers) -> Result<ThreadSlot, EngineError> {
        self.threads.add(loadable(registers))
    }

    fn remove_thread(&mut self, thread: ThreadSlot) {
        if let Some(tracker) = self.calls() {
            tracker.end_thread(thread);
        }
        self.threads.remove(thread, &self.cache.records, &mut self.counted);
    }

    fn registers(&mut self, thread: ThreadSlot) -> Registers {
        let registers = self.registers_of(thread);
        Registers::X86_64(Box::new(X86Registers {
            vector: registers.vector.clone().normalized(),
            ..*registers
        }))
    }

    fn set_registers(&mut self, thread: ThreadSlot, registers: &Registers) {
        *self.registers_of(thread) = loadable(registers);
    }

    fn set_result(&mut self, thread: ThreadSlot, value: u64) {
        let register = self.threads.result_register(thread);
        self.registers_of(thread).general[register] = value;
    }

    fn run(&mut self, thread: ThreadSlot, memory: &mut Memory, turn: &mut Turn) -> Result<Stop, EngineError> {
        let context = self.cache.arena.context();
        context.counters = self.threads.switch_to(thread, &mut context.registers, self.is_instrumented)?.0;
        let stack_pointer = GuestAddr(context.registers.general[X86Registers::RSP]);
        if let Some(tracker) = self.calls() {
            tracker.resume(thread, turn.clock, stack_pointer);
        }
        let stop = self.dispatch(memory, turn)?;
        self.replay_log();
        let is_request = matches!(stop, Stop::ClientRequest { .. });
        self.threads.expect_result_in(thread, if is_request { X86Registers::RDX } else { X86Registers::RAX });
        Ok(stop)
    }

    fn set_instrumented(&mut self, on: bool) {
        if let Some(tracker) = self.calls() {
            tracker.set_instrumented(on);
        }
        let was_on = std::mem::replace(&mut self.is_instrumented, on);
        if on != was_on && self.simulations != Simulations::default() {
            self.flush();
        }
    }

    fn track_calls(&mut self, mut tracker: CallTracker) -> Result<(), EngineError> {
        tracker.set_instrumented(self.is_instrumented);
        self.cache.calls = Some(tracker);
        self.flush();
        Ok(())
    }

    fn calls(&mut self) -> Option<&mut CallTracker> {
        self.cache.calls.as_mut()
    }

    fn take_counts(&mut self) -> CodeLog {
        self.threads.drain_all(&self.cache.records, &mut self.counted);
        if let Some(tracker) = &mut self.cache.calls {
            tracker.drain(&mut self.counted);
        }
        std::mem::take(&mut self.counted)
    }

    fn finish(mut self: Box<Self>) -> CodeLog {
        self.cache.arena.release_code();
        self.take_counts()
    }
}
