//! The files in `/proc/PID`. Those about memory are there only for the process's own address space.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use emulator::{GUEST_END, GuestAddr, PAGE_SIZE, Protection};
use recording::Backing;

use super::{Node, View};
use crate::machine::{GROUP_ID, LIMITS, NANOS_PER_TICK, RESIDENT_BYTES, UNLIMITED, UPTIME_AT_START, USER_ID};
use crate::process::{Process, Space, Thread, Tid};
use crate::signals::Action;

const FILES: &str = "auxv cgroup cmdline comm coredump_filter cwd environ exe fd limits maps mountinfo mounts \
    oom_score_adj root stat statm status task";
/// Each as its source, place and type.
const MOUNTS: [(&str, &str, &str); 4] = [
    ("/dev/sda1", "/", "ext4"),
    ("proc", "/proc", "proc"),
    ("sysfs", "/sys", "sysfs"),
    ("shm", "/dev/shm", "tmpfs"),
];
/// Where a mapping's name begins in its line.
const NAME_COLUMN: usize = 73;

/// A process, or one thread of it.
struct Subject<'a> {
    id: Tid,
    process: &'a Process,
    /// `None` once it has ended.
    thread: Option<&'a Thread>,
    space: Option<&'a Space>,
    cpu_time: u64,
    state: &'static str,
}

impl View<'_> {
    /// The file at or above `names` in the directory of `id`, and how many of the names lead to it.
    pub(super) fn process_file(&self, id: Tid, names: &[&str]) -> Option<(Node, usize)> {
        if let ["task", tid, rest @ ..] = names {
            let tid = tid
                .parse()
                .ok()
                .filter(|tid| self.subject(id, false).is_some_and(|it| it.process.threads.contains(tid)))?;
            return self.subject(tid, true)?.file(rest).map(|(node, used)| (node, used + 2));
        }
        self.subject(id, false)?.file(names)
    }

    fn subject(&self, id: Tid, is_thread: bool) -> Option<Subject<'_>> {
        let kernel = &*self.kernel;
        let process = kernel.processes.get(kernel.threads.get(id).map_or(id, |thread| thread.pid))?;
        let thread = kernel.threads.get(id).or_else(|| kernel.threads.get(*process.threads.first()?));
        let state = match thread {
            None => "Z (zombie)",
            Some(_) if process.stopped => "T (stopped)",
            Some(thread) if thread.tid != self.tid && thread.call.is_some() => "S (sleeping)",
            Some(_) => "R (running)",
        };
        let space =
            self.space.filter(|_| thread.is_some() && process.host == kernel.processes[self.pid].host);
        let cpu_time = thread.filter(|_| is_thread).map_or(process.cpu_time, |thread| thread.cpu_time);
        Some(Subject { id, process, thread, space, cpu_time, state })
    }
}

fn with_terminators(strings: &[OsString]) -> Vec<u8> {
    strings.iter().flat_map(|string| [string.as_bytes(), b"\0"]).flatten().copied().collect()
}

impl Subject<'_> {
    fn file(&self, names: &[&str]) -> Option<(Node, usize)> {
        let (process, executed) = (self.process, &self.process.own.executed);
        let node = match *names {
            [] => return Some((Node::listing(FILES.split_whitespace()), 0)),
            ["fd", fd, ..] => {
                return Some((
                    Node::Descriptor(Rc::clone(&process.descriptors.get(fd.parse().ok()?).ok()?.file)),
                    2,
                ));
            }
            ["fd"] => Node::listing(process.descriptors.iter().map(|(fd, _)| fd)),
            ["task"] => Node::listing(&process.threads),
            ["cwd", ..] => Node::Descriptor(Rc::clone(&process.own.cwd)),
            ["root", ..] => Node::Link(b"/".to_vec()),
            ["exe"] => Node::Link(executed.executable.clone()),
            ["auxv"] => Node::File(self.space.map(|space| space.shape.auxv.clone()).unwrap_or_default()),
            ["cgroup"] => Node::text("0::/\n"),
            ["cmdline"] => {
                Node::File(self.command_line().unwrap_or_else(|| with_terminators(&executed.arguments)))
            }
            ["comm"] => Node::text(self.name() + "\n"),
            ["coredump_filter"] => Node::text("00000033\n"),
            ["environ"] => Node::File(with_terminators(&executed.environment)),
            ["limits"] => Node::text(self.limits()),
            ["maps"] => Node::File(self.space.map(maps).unwrap_or_default()),
            ["mountinfo"] => {
                Node::text(String::from_iter((1..).zip(MOUNTS).map(|(id, (source, place, kind))| {
                    format!("{id} 1 8:{id} / {place} rw - {kind} {source} rw\n")
                })))
            }
            ["mounts"] => Node::text(
                MOUNTS.map(|(source, place, kind)| format!("{source} {place} {kind} rw 0 0\n")).concat(),
            ),
            ["oom_score_adj"] => Node::text("0\n"),
            ["stat"] => Node::text(self.stat()),
            ["statm"] => {
                Node::text(format!("{} {} 0 0 0 0 0\n", self.size() / PAGE_SIZE, RESIDENT_BYTES / PAGE_SIZE))
            }
            ["status"] => Node::text(self.status()),
            _ => return None,
        };
        Some((node, 1))
    }

    fn name(&self) -> String {
        let name = self
            .thread
            .map_or(super::file_name(&self.process.own.executed.executable), |thread| &thread.name);
        String::from_utf8_lossy(name).into_owned()
    }

    /// From memory, where a program may have changed it.
    fn command_line(&self) -> Option<Vec<u8>> {
        let (space, range) = (self.space?, &self.space?.shape.arguments);
        space.memory.readable(range.start, (range.end - range.start) as usize).ok().map(<[u8]>::to_vec)
    }

    fn size(&self) -> u64 {
        let regions =
            self.space.into_iter().flat_map(|space| space.memory.regions(GuestAddr::NULL..GUEST_END));
        regions.map(|(range, _)| range.end - range.start).sum::<u64>().max(RESIDENT_BYTES)
    }

    fn limits(&self) -> String {
        let show = |value: u64| if value == UNLIMITED { "unlimited".to_owned() } else { value.to_string() };
        let mut text = format!("{:<26}{:<21}{:<21}{:<10}\n", "Limit", "Soft Limit", "Hard Limit", "Units");
        for ((name, unit, _), limit) in LIMITS.iter().zip(self.process.own.limits) {
            text += &format!("Max {name:<22}{:<21}{:<21}{unit:<10}\n", show(limit.soft), show(limit.hard));
        }
        text
    }

    fn stat(&self) -> String {
        let Process { parent, group, session, threads, children_cpu_time, started, .. } = self.process;
        let [own, children, started] =
            [self.cpu_time, *children_cpu_time, UPTIME_AT_START + started].map(|time| time / NANOS_PER_TICK);
        let stack = self.space.map_or(0, |space| space.shape.arguments.start.0);
        format!(
            "{} ({}) {} {parent} {group} {session} 0 -1 0 0 0 0 0 {own} 0 {children} 0 20 0 {} 0 {started} {} {} \
             {UNLIMITED} 0 0 {stack}{}\n",
            self.id,
            self.name(),
            &self.state[..1],
            threads.len(),
            self.size(),
            RESIDENT_BYTES / PAGE_SIZE,
            " 0".repeat(24),
        )
    }

    fn status(&self) -> String {
        let Process { pid, parent, threads, own, pending: shared, .. } = self.process;
        let (pending, mask) =
            self.thread.map_or((0, 0), |thread| (thread.signals.pending.set(), thread.signals.mask));
        let (ignored, caught) =
            (own.actions.matching(Action::is_set_to_ignore), own.actions.matching(Action::is_handler));
        let (size, resident) = (self.size() >> 10, RESIDENT_BYTES >> 10);
        format!(
            "Name:\t{}\nUmask:\t{:04o}\nState:\t{}\nTgid:\t{pid}\nPid:\t{}\nPPid:\t{parent}\nTracerPid:\t0\n\
             Uid:{}\nGid:{}\nGroups:\t{GROUP_ID}\nVmPeak:\t{size:8} kB\nVmSize:\t{size:8} kB\n\
             VmHWM:\t{resident:8} kB\nVmRSS:\t{resident:8} kB\nVmSwap:\t       0 kB\nThreads:\t{}\n\
             SigPnd:\t{pending:016x}\nShdPnd:\t{:016x}\nSigBlk:\t{mask:016x}\nSigIgn:\t{ignored:016x}\n\
             SigCgt:\t{caught:016x}\nCapEff:\t0000000000000000\nSeccomp:\t0\n",
            self.name(),
            own.umask,
            self.state,
            self.id,
            format!("\t{USER_ID}").repeat(4),
            format!("\t{GROUP_ID}").repeat(4),
            threads.len(),
            shared.set(),
        )
    }
}

fn maps(space: &Space) -> Vec<u8> {
    let mut text = Vec::new();
    for (range, region) in space.memory.regions(GuestAddr::NULL..GUEST_END) {
        let mapping = &region.mapping;
        let (device, inode, name) = match &mapping.backing {
            Backing::Anonymous => ("00:00", 0, &b""[..]),
            Backing::Named(name) => ("00:00", 0, name.as_bytes()),
            Backing::Unlinked { name, inode } => ("08:01", *inode, name.as_bytes()),
            Backing::File(file) => ("08:01", file.inode, file.path.as_bytes()),
        };
        let offset = if inode == 0 { 0 } else { mapping.offset + (range.start.0 - mapping.start) };
        let letters = [(Protection::READ, 'r'), (Protection::WRITE, 'w'), (Protection::EXECUTE, 'x')];
        let allowed = String::from_iter(
            letters.map(|(bit, letter)| if region.protection.contains(bit) { letter } else { '-' }),
        );
        let sharing = if mapping.shared { 's' } else { 'p' };
        let head = format!(
            "{:08x}-{:08x} {allowed}{sharing} {offset:08x} {device} {inode} ",
            range.start.0, range.end.0
        );
        let width = if name.is_empty() { 0 } else { NAME_COLUMN };
        text.extend([format!("{head:<width$}").as_bytes(), name, b"\n"].into_iter().flatten());
    }
    text
}
