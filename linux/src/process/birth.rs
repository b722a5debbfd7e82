//! How address spaces come to be: at the start of the run, at `fork` and at `execve`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use emulator::calls::CallTracker;
use emulator::{EngineError, GUEST_END, GuestAddr, Memory, Registers};
use loaders::{Command, LoadError, Program, Startup, SysrootChoice};
use recording::Backing;
use rustix::fs::Mode;

use super::space::{Origin, Shape};
use super::{Executed, Heritage, Host, Pid, Process, Space, Thread};
use crate::fs::{self, View};
use crate::kernel::Kernel;
use crate::machine::{FIRST_PID, GROUP_ID, LIMIT_STACK, LIMITS, SUPERVISOR_PID, USER_ID};
use crate::signals::{Actions, SIGKILL, Termination};
use crate::supervisor::RunError;
use crate::worker::HostId;
use crate::{files, host};

/// The length of a thread's name.
pub const NAME_BYTES: usize = 15;

/// An address space that its host process has yet to set up, for the only thread of process `pid`.
#[expect(clippy::large_enum_variant, reason = "it is kept in a box, and only for a moment")]
pub enum Birth {
    Forked {
        pid: Pid,
        memory: Memory,
        shape: Shape,
        registers: Registers,
        child_tid: GuestAddr,
        tracker: Option<Box<CallTracker>>,
    },
    /// `stale` is what the host process has mapped, if it was forked for this.
    Executed { pid: Pid, program: Program, stale: Memory, instrumented: bool },
}

/// A process's view of the file system, as the loader needs it.
struct GuestFiles<'a> {
    view: View<'a>,
    /// Keeps the host paths valid that have been handed out.
    places: Vec<fs::Place>,
}

impl loaders::Files for GuestFiles<'_> {
    fn host_path(&mut self, path: &Path) -> Result<PathBuf, rustix::io::Errno> {
        let found = self.view.resolve(fs::AT_FDCWD, path.as_os_str().as_bytes(), true).and_then(|place| {
            let host_path = place.on_host()?.standalone();
            self.places.push(place);
            Ok(OsString::from_vec(host_path).into())
        });
        found.map_err(|errno| rustix::io::Errno::from_raw_os_error(errno.0))
    }

    fn backing(&mut self, file: &File, _host_path: &Path) -> Backing {
        self.view.kernel.backing_of(file.as_fd())
    }
}

impl Kernel {
    pub fn start_first_process(&mut self) -> Result<(), RunError> {
        let failed = |what: &str, error: std::io::Error| RunError::Failed(format!("cannot {what}: {error}"));
        let cwd = fs::initial_directory(self)
            .map_err(|errno| failed("open the working directory", errno.into()))?;
        let host =
            self.token.reserve_seat().ok_or_else(|| RunError::Failed("no room for a process".into()))?;
        let own = Heritage {
            executed: Rc::default(),
            cwd,
            // Each guest process has its own, so the host's must let everything through.
            umask: rustix::process::umask(Mode::empty()).bits(),
            limits: LIMITS.map(|(_, _, limit)| limit),
            actions: Actions::default(),
            no_new_privileges: false,
        };
        let mut process = Process::new(FIRST_PID, SUPERVISOR_PID, host, own, 0);
        let inherited = inherited_descriptors().map_err(|error| failed("list /proc/self/fd", error))?;
        for (number, fd) in inherited.into_iter().filter_map(|number| Some((number, host::adopt(number)?))) {
            let file =
                files::inherit(self, fd).map_err(|errno| failed("inherit a descriptor", errno.into()))?;
            process.descriptors.set(number as usize, file, false);
        }
        self.next_id += 1;
        self.add_process(process, Thread::new(FIRST_PID, FIRST_PID, &self.run_queue));

        let refused = |error: LoadError| match error.not_found {
            true => RunError::NotFound(error.to_string()),
            false => RunError::CannotRun(error.to_string()),
        };
        let (arguments, environment) = (self.config.command.clone(), self.config.environment.clone());
        let name = arguments.first().map_or(OsStr::new(""), OsString::as_os_str);
        let path = loaders::find_program(name, std::env::var_os("PATH").as_deref()).map_err(refused)?;
        let program = self.prepare_program(FIRST_PID, &path, arguments, environment).map_err(refused)?;
        self.adopt_program(FIRST_PID, &path, &program);
        let instrumented = self.config.instrumented_at_start;
        self.add_host(
            host,
            Birth::Executed { pid: FIRST_PID, program, stale: Memory::default(), instrumented },
        );
        Ok(())
    }

    pub fn add_process(&mut self, process: Process, thread: Thread) {
        let pid = process.pid;
        if let Some(parent) = self.processes.get_mut(process.parent) {
            parent.children.insert(pid);
        }
        self.processes.insert(pid, process);
        self.pids.insert(pid);
        self.threads.insert(pid, thread);
        self.run_queue.push(pid);
    }

    /// Has a host process forked from the current one before anything else runs.
    pub fn add_host(&mut self, host: HostId, birth: Birth) {
        self.hosts.insert(host.0, Host { processes: 1, birth: Some(Box::new(birth)) });
        self.unstarted_hosts.push(host);
    }

    pub fn prepare_program(
        &mut self,
        pid: Pid,
        path: &Path,
        arguments: Vec<OsString>,
        environment: Vec<OsString>,
    ) -> Result<Program, LoadError> {
        let (given, qemu_prefix) = (self.config.sysroot.clone(), std::env::var_os("QEMU_LD_PREFIX"));
        let sysroot =
            SysrootChoice { given: given.as_deref(), qemu_prefix: qemu_prefix.as_deref().map(Path::new) };
        let stack_limit = self.processes[pid].own.limits[LIMIT_STACK].soft;
        let mut files =
            GuestFiles { view: View { kernel: self, pid, tid: pid, space: None }, places: Vec::new() };
        loaders::prepare(Command { path, arguments, environment, stack_limit, sysroot }, &mut files)
    }

    /// Names a process after the program that it is about to run.
    pub fn adopt_program(&mut self, pid: Pid, path: &Path, program: &Program) {
        let executable = match program.executable() {
            Backing::File(file) => file.path.as_bytes(),
            Backing::Unlinked { name, .. } => name.as_bytes(),
            Backing::Anonymous | Backing::Named(_) => path.as_os_str().as_bytes(),
        };
        self.processes[pid].own.executed = Rc::new(Executed {
            arguments: program.arguments.clone(),
            environment: program.environment.clone(),
            executable: executable.to_vec(),
            sysroot: program.sysroot.clone(),
        });
        let name = path.file_name().unwrap_or_default().as_bytes();
        self.threads[pid].name = name[..name.len().min(NAME_BYTES)].to_vec();
    }

    /// Sets up the address space of host `me` in place of `old`. If that fails, its process is ended.
    pub fn give_birth(&mut self, me: HostId, old: Option<Space>, birth: Birth) -> Option<Space> {
        let (Birth::Forked { pid, .. } | Birth::Executed { pid, .. }) = birth;
        let old = old.map(|space| self.record(space));
        let error = match self.build_space(old, birth) {
            Ok(space) => return Some(space),
            Err(error) => error,
        };
        let executable = String::from_utf8_lossy(&self.processes[pid].own.executed.executable);
        let message = format!("cannot run {}: {error}", executable.escape_debug());
        match error {
            _ if self.instructions == 0 => self.start_error = Some(RunError::Failed(message)),
            EngineError::Unavailable(_) => {
                self.announce(&message);
                self.caveat(message);
            }
            _ => self.fail(message),
        }
        self.end_processes_of(me, Termination::Signalled(SIGKILL));
        None
    }

    fn build_space(&mut self, old: Option<Memory>, birth: Birth) -> Result<Space, EngineError> {
        let (pid, memory, shape, registers, origin) = match birth {
            Birth::Forked { pid, mut memory, shape, registers, child_tid, tracker } => {
                // The new engine has translated nothing.
                memory.unwatch(&(GuestAddr::NULL..GUEST_END))?;
                // Linux ignores a bad pointer here too.
                let _ = memory.write(child_tid, &pid.to_le_bytes());
                memory.take_code_changes();
                (pid, memory, shape, registers, Origin::Forked(tracker))
            }
            Birth::Executed { pid, program, stale, instrumented } => {
                let mut memory = old.unwrap_or(stale);
                memory.clear()?;
                let mut random = [0; 16];
                self.random.fill(&mut random);
                let loaded = program.load(&mut memory, Startup { uid: USER_ID, gid: GROUP_ID, random })?;
                let shape = Shape {
                    isa: program.isa(),
                    layout: loaded.layout,
                    heap: loaded.brk..loaded.brk,
                    stack: loaded.stack,
                    arguments: loaded.arguments,
                    auxv: loaded.auxv,
                    instrumented,
                };
                (pid, memory, shape, loaded.registers, Origin::Executed)
            }
        };
        let mut space = Space::new(self, &self.processes[pid], memory, shape, origin)?;
        space.abi.map_kernel_pages(&mut space.memory)?;
        space.add_thread(&mut self.threads[pid], &registers)?;
        Ok(space)
    }
}

fn inherited_descriptors() -> std::io::Result<Vec<i32>> {
    let names =
        std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut numbers: Vec<i32> = names.filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
