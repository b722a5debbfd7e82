//! The fixed identity of the machine that every guest runs on.

pub const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// What `CLOCK_MONOTONIC` reads when a run begins, in nanoseconds.
pub const UPTIME_AT_START: u64 = recording::MONOTONIC_START_NS;
/// How far each syscall moves the clock, in nanoseconds.
pub const SYSCALL_NANOS: u64 = 250;
/// The unit of `clock_t`.
pub const NANOS_PER_TICK: u64 = 10_000_000;

/// Unlikely to be part of a file's name by chance, which lets us tell the names that are made from a pid.
pub const FIRST_PID: u32 = 24_301;
/// The first process's parent, which stands for icount.
pub const SUPERVISOR_PID: u32 = FIRST_PID - 1;
pub const INIT_PID: u32 = 1;
pub const PID_LIMIT: u32 = 1 << 22;
pub const MAX_THREADS: usize = 10_000;
pub const MAX_PROCESSES: usize = 4096;
pub const MAX_CPUS: u32 = 1024;

pub const USER_ID: u32 = 1000;
pub const GROUP_ID: u32 = 1000;
pub const HOST_NAME: &str = "localhost";
pub const KERNEL_RELEASE: &str = "6.1.0";
pub const KERNEL_VERSION: &str = "#1 SMP icount";
pub const MEMORY_BYTES: u64 = 16 << 30;
pub const FREE_MEMORY_BYTES: u64 = 12 << 30;
/// The resident size of every process. The true one depends on the host.
pub const RESIDENT_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub soft: u64,
    pub hard: u64,
}

pub const UNLIMITED: u64 = u64::MAX;
pub const LIMIT_STACK: usize = 3;
pub const LIMIT_FILES: usize = 7;
pub const LIMIT_SIGNALS: usize = 11;

/// Each resource limit in Linux's order, with its name and unit in `/proc/self/limits`.
pub const LIMITS: [(&str, &str, Limit); 16] = {
    const fn limit(soft: u64, hard: u64) -> Limit {
        Limit { soft, hard }
    }
    let none = limit(UNLIMITED, UNLIMITED);
    [
        ("cpu time", "seconds", none),
        ("file size", "bytes", none),
        ("data size", "bytes", none),
        ("stack size", "bytes", limit(8 << 20, UNLIMITED)),
        ("core file size", "bytes", limit(0, UNLIMITED)),
        ("resident set", "bytes", none),
        ("processes", "processes", limit(MAX_THREADS as u64, MAX_THREADS as u64)),
        ("open files", "files", limit(4096, 65_536)),
        ("locked memory", "bytes", limit(8 << 20, 8 << 20)),
        ("address space", "bytes", none),
        ("file locks", "locks", none),
        ("pending signals", "signals", limit(65_536, 65_536)),
        ("msgqueue size", "bytes", limit(819_200, 819_200)),
        ("nice priority", "", limit(0, 0)),
        ("realtime priority", "", limit(0, 0)),
        ("realtime timeout", "us", none),
    ]
};
