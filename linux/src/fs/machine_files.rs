//! The files in `/proc` and `/sys` that describe the machine.

use std::collections::{BTreeMap, BTreeSet};

use super::{Node, View};
use crate::machine::{
    FREE_MEMORY_BYTES, HOST_NAME, KERNEL_RELEASE, KERNEL_VERSION, MAX_THREADS, MEMORY_BYTES,
};
use crate::machine::{NANOS_PER_SECOND, NANOS_PER_TICK, PID_LIMIT, UPTIME_AT_START};

/// Each CPU's caches: level, type, kilobytes and ways. The last is shared.
const CACHES: [(u32, &str, u32, u32); 4] =
    [(1, "Data", 32, 8), (1, "Instruction", 32, 8), (2, "Unified", 256, 8), (3, "Unified", 8192, 16)];

/// Those that never change, each by its path without the first slash. The others are there but empty.
pub struct MachineFiles(BTreeMap<String, String>);

impl MachineFiles {
    fn new(cpus: u32) -> Self {
        let mut files = BTreeMap::new();
        let mut add =
            |path: &str, value: &dyn ToString| files.insert(path.to_owned(), value.to_string() + "\n");
        for changing in ["cpuinfo", "stat", "uptime", "sys/kernel/random/uuid"] {
            add(&format!("proc/{changing}"), &"");
        }
        add("proc/version", &format!("Linux version {KERNEL_RELEASE} {KERNEL_VERSION}"));
        add("proc/loadavg", &"0.00 0.00 0.00 1/1 1");
        add("proc/filesystems", &"nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\n\text4");
        add("proc/meminfo", &memory_summary());
        add("proc/sys/fs/pipe-max-size", &(1 << 20));
        add("proc/sys/kernel/hostname", &HOST_NAME);
        add("proc/sys/kernel/ngroups_max", &65_536);
        add("proc/sys/kernel/osrelease", &KERNEL_RELEASE);
        add("proc/sys/kernel/ostype", &"Linux");
        add("proc/sys/kernel/pid_max", &PID_LIMIT);
        add("proc/sys/kernel/threads-max", &MAX_THREADS);
        add("proc/sys/kernel/random/boot_id", &"00000000-0000-4000-8000-000000000000");
        add("proc/sys/net/core/somaxconn", &4096);
        add("proc/sys/vm/max_map_count", &65_530);
        add("proc/sys/vm/mmap_min_addr", &65_536);
        add("proc/sys/vm/overcommit_memory", &0);
        add("sys/kernel/mm/transparent_hugepage/enabled", &"always madvise [never]");

        let all = if cpus == 1 { "0".to_owned() } else { format!("0-{}", cpus - 1) };
        for list in ["online", "possible", "present"] {
            add(&format!("sys/devices/system/cpu/{list}"), &all);
        }
        for cpu in 0..cpus {
            let mut add = |name: &str, value: &dyn ToString| {
                add(&format!("sys/devices/system/cpu/cpu{cpu}/{name}"), value)
            };
            add("online", &1);
            add("topology/core_id", &cpu);
            add("topology/physical_package_id", &0);
            add("topology/thread_siblings_list", &cpu);
            add("topology/core_siblings_list", &all);
            for (index, (level, kind, kilobytes, ways)) in CACHES.into_iter().enumerate() {
                let mut add =
                    |name: &str, value: &dyn ToString| add(&format!("cache/index{index}/{name}"), value);
                add("level", &level);
                add("type", &kind);
                add("size", &format!("{kilobytes}K"));
                add("ways_of_associativity", &ways);
                add("coherency_line_size", &64);
                add("number_of_sets", &(kilobytes * 1024 / 64 / ways));
                add("shared_cpu_list", if level == 3 { &all } else { &cpu });
            }
        }
        Self(files)
    }

    fn names_in(&self, directory: &str) -> BTreeSet<String> {
        let prefix = format!("{directory}/");
        let below = self.0.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        below.filter_map(|rest| rest.split('/').next()).map(str::to_owned).collect()
    }
}

fn memory_summary() -> String {
    let (total, free) = (MEMORY_BYTES >> 10, FREE_MEMORY_BYTES >> 10);
    let sizes = [("MemTotal", total), ("MemFree", free), ("MemAvailable", free)];
    let zeros =
        ["Buffers", "Cached", "Active", "Inactive", "SwapTotal", "SwapFree", "Shmem"].map(|name| (name, 0));
    let lines = sizes.into_iter().chain(zeros).chain([("Hugepagesize", 2048)]);
    lines.map(|(name, size)| format!("{:<16}{size:>8} kB", format!("{name}:"))).collect::<Vec<_>>().join("\n")
}

impl View<'_> {
    pub(super) fn machine_file(&mut self, names: &[&str]) -> Option<Node> {
        let (path, engine, now) = (names.join("/"), self.kernel.config.engine, self.kernel.clock.now);
        let ticks = (UPTIME_AT_START + now) / NANOS_PER_TICK;
        Some(match &path[..] {
            "proc/cpuinfo" => {
                let abi = self.space?.abi;
                let entry = |cpu| format!("processor\t: {cpu}\n{}\n", abi.describe_cpu(&engine, cpu));
                Node::text((0..engine.cpus).map(entry).collect::<String>())
            }
            "proc/uptime" => Node::text(format!("{}.{:02} 0.00\n", ticks / 100, ticks % 100)),
            "proc/stat" => {
                let busy = self.kernel.instructions / NANOS_PER_TICK;
                let line = |name: String, busy, total: u64| {
                    format!("{name} {busy} 0 0 {} 0 0 0 0 0 0\n", total - busy)
                };
                let mut text = line("cpu ".into(), busy, ticks * u64::from(engine.cpus));
                text.extend(
                    (0..engine.cpus)
                        .map(|cpu| line(format!("cpu{cpu}"), if cpu == 0 { busy } else { 0 }, ticks)),
                );
                let boot = self.kernel.clock.epoch.seconds - (UPTIME_AT_START / NANOS_PER_SECOND) as i64;
                Node::text(text + &format!("intr 0\nctxt 0\nbtime {boot}\nprocesses 1\nprocs_running 1\n"))
            }
            "proc/sys/kernel/random/uuid" => {
                let [a, b] = [(); 2].map(|()| format!("{:016x}", self.kernel.random.word()));
                Node::text(format!("{}-{}-4{}-8{}-{}\n", &a[..8], &a[8..12], &a[13..], &b[1..4], &b[4..]))
            }
            _ => {
                let files = self.kernel.machine_files.get_or_init(|| MachineFiles::new(engine.cpus));
                if let Some(contents) = files.0.get(&path) {
                    return Some(Node::text(contents));
                }
                let mut entries = files.names_in(&path);
                if path == "proc" {
                    entries.extend(["self", "thread-self", "mounts"].map(str::to_owned));
                    entries.extend(self.kernel.pids.iter().map(u32::to_string));
                }
                (!entries.is_empty()).then(|| Node::listing(entries))?
            }
        })
    }
}
