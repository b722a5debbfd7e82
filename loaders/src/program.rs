//! The two phases of `execve`.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};

use emulator::{GuestAddr, MapError, MapRequest, Memory, PAGE_SIZE, Protection, Registers};
use recording::{Backing, Isa};
use rustix::io::Errno;

use crate::auxv::{self, AT_BASE, AT_EGID, AT_ENTRY, AT_EUID, AT_FLAGS, AT_GID};
use crate::auxv::{AT_PHDR, AT_PHENT, AT_PHNUM, AT_SECURE, AT_UID};
use crate::elf::{Object, does_not_fit};
use crate::error::Refusal;
use crate::files::Executable;
use crate::script::Shebang;
use crate::stack::Strings;
use crate::{Files, Layout, LoadError, Sysroot, SysrootChoice};

/// How many scripts Linux follows, each the interpreter of the one before.
const MAX_SCRIPTS: usize = 5;
/// The stack that a program gets beyond its arguments, however low its limit.
const SMALLEST_STACK: u64 = 128 << 10;

/// The arguments of an `execve`.
#[derive(Clone, Debug)]
pub struct Command<'a> {
    /// As the guest wrote it. It is not looked up on `PATH`: see [`find_program`](crate::find_program).
    pub path: &'a Path,
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    /// The guest's `RLIMIT_STACK`.
    pub stack_limit: u64,
    pub sysroot: SysrootChoice<'a>,
}

/// A program that is known to be loadable. It holds its files open.
pub struct Program {
    /// With the interpreters of scripts in front.
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    /// Where its libraries are, if not in the host's own folders.
    pub sysroot: Option<Sysroot>,
    path: PathBuf,
    stack_size: u64,
    main: Placed,
    interpreter: Option<Placed>,
}

struct Placed {
    object: Object,
    /// The guest address of link-time address zero.
    bias: GuestAddr,
}

/// What the kernel tells a new program.
#[derive(Clone, Copy, Debug)]
pub struct Startup {
    pub uid: u32,
    pub gid: u32,
    pub random: [u8; 16],
}

/// A program in memory, ready for its first instruction.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub registers: Registers,
    pub layout: Layout,
    /// Where the heap starts, on a page boundary.
    pub brk: GuestAddr,
    /// All of it is mapped: it does not grow by itself.
    pub stack: Range<GuestAddr>,
    /// The strings behind `/proc/self/cmdline`.
    pub arguments: Range<GuestAddr>,
    /// The strings behind `/proc/self/environ`.
    pub environment: Range<GuestAddr>,
    /// The contents of `/proc/self/auxv`.
    pub auxv: Vec<u8>,
}

/// Opens and checks all that `command` needs, without touching guest memory.
pub fn prepare(command: Command, files: &mut dyn Files) -> Result<Program, LoadError> {
    let path = command.path;
    Program::open(command, files).map_err(|refusal| refusal.of_program(path))
}

impl Program {
    pub fn isa(&self) -> Isa {
        self.main.object.isa
    }

    /// The ELF file that runs, which for a script is its interpreter.
    pub fn executable(&self) -> &Backing {
        &self.main.object.backing
    }

    /// Maps the program and its stack into an empty `memory`.
    pub fn load(&self, memory: &mut Memory, startup: Startup) -> Result<Loaded, MapError> {
        let (isa, layout) = (self.isa(), Layout::of(self.isa()));
        for placed in [&self.main].into_iter().chain(&self.interpreter) {
            placed.object.map(memory, placed.bias)?;
        }
        let initial = self.strings().lay_out(isa, layout.stack_top, startup.random, self.auxv(startup));
        let stack =
            (layout.stack_top - self.stack_size).min(initial.pointer - SMALLEST_STACK)..layout.stack_top;
        let mut protection = Protection::READ | Protection::WRITE;
        protection.set(Protection::EXECUTE, self.main.object.wants_executable_stack());
        memory.map(MapRequest {
            backing: Backing::Named("[stack]".to_owned()),
            ..MapRequest::anonymous(stack.start, stack.end - stack.start, protection)
        })?;
        for (at, bytes) in [(initial.pointer, &initial.vectors), (initial.strings_start, &initial.strings)] {
            memory.write(at, bytes).map_err(|_| MapError::Refused(Errno::FAULT))?;
        }
        let entry = self.interpreter.as_ref().unwrap_or(&self.main).entry();
        Ok(Loaded {
            registers: Registers::at_entry(isa, entry, initial.pointer),
            layout,
            brk: self.main.range().end,
            stack,
            arguments: initial.arguments,
            environment: initial.environment,
            auxv: initial.auxv,
        })
    }

    fn open(command: Command, files: &mut dyn Files) -> Result<Self, Refusal> {
        let Command { path, mut arguments, environment, stack_limit, sysroot: choice } = command;
        if arguments.is_empty() {
            arguments.push(OsString::new());
        }
        let object = follow_scripts(path, &mut arguments, files, MAX_SCRIPTS)?;
        let (isa, layout) = (object.isa, Layout::of(object.isa));
        let main = Placed::above(object, layout.program_base, &layout)?;
        let (interpreter, sysroot) = match main.object.interpreter()? {
            Some(name) => {
                let (object, sysroot) = open_interpreter(&name, isa, choice, files)
                    .map_err(|refusal| refusal.of_interpreter(&name))?;
                let placed =
                    Placed::highest(object, &layout).map_err(|refusal| refusal.of_interpreter(&name))?;
                if placed.range().start < main.range().end && main.range().start < placed.range().end {
                    return Err(does_not_fit());
                }
                (Some(placed), sysroot)
            }
            None if isa == Isa::X86_64 => (None, None),
            None => (None, choice.candidates(isa).into_iter().find(|sysroot| sysroot.folder().is_dir())),
        };
        let stack_size = stack_limit.min(layout.largest_stack()).next_multiple_of(PAGE_SIZE);
        let program =
            Self { arguments, environment, sysroot, path: path.to_owned(), stack_size, main, interpreter };
        program.strings().check(isa, stack_size)?;
        Ok(program)
    }

    fn strings(&self) -> Strings<'_> {
        Strings { arguments: &self.arguments, environment: &self.environment, program: self.path.as_os_str() }
    }

    fn auxv(&self, Startup { uid, gid, .. }: Startup) -> Vec<(u64, u64)> {
        let Placed { object, bias } = &self.main;
        let mut entries = auxv::machine_entries(self.isa()).to_vec();
        entries.extend([
            (AT_PHDR, (*bias + object.program_headers_address()).0),
            (AT_PHENT, object.header.e_phentsize.into()),
            (AT_PHNUM, object.header.e_phnum.into()),
            (AT_BASE, self.interpreter.as_ref().map_or(0, |interpreter| interpreter.bias.0)),
            (AT_FLAGS, 0),
            (AT_ENTRY, self.main.entry().0),
            (AT_UID, uid.into()),
            (AT_EUID, uid.into()),
            (AT_GID, gid.into()),
            (AT_EGID, gid.into()),
            (AT_SECURE, 0),
        ]);
        entries
    }
}

impl Placed {
    fn above(object: Object, base: GuestAddr, layout: &Layout) -> Result<Self, Refusal> {
        let bias = base.0.next_multiple_of(object.alignment());
        Self::at(object, bias, layout)
    }

    fn highest(object: Object, layout: &Layout) -> Result<Self, Refusal> {
        let bias = layout.mmap_area.end.0.saturating_sub(object.span.end) & !(object.alignment() - 1);
        Self::at(object, bias, layout)
    }

    fn at(object: Object, bias: u64, layout: &Layout) -> Result<Self, Refusal> {
        let placed = Self { bias: GuestAddr(if object.is_relocatable() { bias } else { 0 }), object };
        let (range, area) = (placed.range(), &layout.mmap_area);
        if area.start <= range.start && range.end <= area.end { Ok(placed) } else { Err(does_not_fit()) }
    }

    fn range(&self) -> Range<GuestAddr> {
        self.bias + self.object.span.start..self.bias + self.object.span.end
    }

    fn entry(&self) -> GuestAddr {
        self.bias + self.object.header.e_entry
    }
}

/// Opens the ELF file that runs `path`, putting each script's interpreter in front of `arguments`.
fn follow_scripts(
    path: &Path,
    arguments: &mut Vec<OsString>,
    files: &mut dyn Files,
    scripts_left: usize,
) -> Result<Object, Refusal> {
    let executable = Executable::open(files.host_path(path)?)?;
    let Some(shebang) = Shebang::parse(&executable.head)? else { return Object::parse(executable, files) };
    let Some(scripts_left) = scripts_left.checked_sub(1) else {
        return Err(Refusal::new(Errno::LOOP, "scripts are nested too deeply"));
    };
    let front = [Some(shebang.interpreter.clone().into()), shebang.argument.clone(), Some(path.into())];
    arguments.splice(..1, front.into_iter().flatten());
    follow_scripts(&shebang.interpreter, arguments, files, scripts_left)
        .map_err(|refusal| shebang.blame(refusal))
}

fn open_interpreter(
    name: &Path,
    isa: Isa,
    choice: SysrootChoice,
    files: &mut dyn Files,
) -> Result<(Object, Option<Sysroot>), Refusal> {
    let in_sysroot = choice
        .candidates(isa)
        .into_iter()
        .find_map(|sysroot| Some((sysroot.find(name, true)?, Some(sysroot))));
    let (host_path, sysroot) = match in_sysroot {
        Some(found) => found,
        None => (files.host_path(name)?, None),
    };
    let executable = Executable::open(host_path).map_err(|mut refusal| {
        if refusal.errno == Errno::NOENT {
            refusal.cause.push_str(&choice.advice(isa));
        }
        refusal
    })?;
    match Object::parse(executable, files) {
        Ok(object) if object.isa == isa => Ok((object, sysroot)),
        Ok(_) => Err(Refusal::new(Errno::LIBBAD, "it is for another architecture")),
        Err(refusal) => Err(Refusal::new(Errno::LIBBAD, refusal.cause)),
    }
}
