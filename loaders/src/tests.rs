//! Programs made byte by byte, good and bad.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use emulator::{GuestAddr, Memory, Protection};
use goblin::elf::header::{EM_386, EM_AARCH64, EM_RISCV, EM_X86_64};
use recording::{Backing, Isa};
use rustix::io::Errno;
use tempfile::TempDir;

use super::*;

const FILE_BYTES: usize = 0x200;

/// A folder that serves as the guest's working directory.
struct Folder(TempDir);

impl Files for &Folder {
    fn host_path(&mut self, path: &Path) -> Result<PathBuf, Errno> {
        Ok(self.0.path().join(path))
    }

    fn backing(&mut self, _: &File, host_path: &Path) -> Backing {
        Backing::Named(host_path.file_name().unwrap().to_string_lossy().into_owned())
    }
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn prepare(&self, command: Command) -> Result<Program, LoadError> {
        prepare(command, &mut { self })
    }

    fn refusal(&self, name: &str) -> LoadError {
        self.prepare(command(name)).err().expect("the program is refused")
    }
}

fn command(name: &str) -> Command<'_> {
    Command {
        path: Path::new(name),
        arguments: vec!["zero".into(), "one".into()],
        environment: Vec::new(),
        stack_limit: 8 << 20,
        sysroot: SysrootChoice::default(),
    }
}

/// A 64-bit PIE with one writable segment, whose last bytes are beyond the segment's part of the file.
fn elf(machine: u16, interpreter: &str) -> Vec<u8> {
    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    bytes.extend(words(&[3 | u64::from(machine) << 16 | 1 << 32, 0x180, 64, 0, 64 << 32 | 56 << 48, 2]));
    bytes.extend(words(&[1 | 6 << 32, 0, 0, 0, FILE_BYTES as u64, 0x2800, 0x1000]));
    let len = interpreter.len() as u64 + 1;
    bytes.extend(words(&[if interpreter.is_empty() { 0 } else { 3 }, 176, 176, 176, len, len, 1]));
    bytes.extend(interpreter.bytes());
    bytes.resize(FILE_BYTES, 0);
    bytes.extend([0xff; 16]);
    bytes
}

fn patched(mut bytes: Vec<u8>, at: usize, patch: &[u8]) -> Vec<u8> {
    bytes[at..at + patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn files_that_cannot_run_are_named() {
    let good = || elf(EM_X86_64, "");
    let cases = [
        (Vec::new(), "empty"),
        (b"hello\n".to_vec(), "not an ELF program"),
        (b"MZ\x90\0".to_vec(), "PE (Windows)"),
        (b"\xcf\xfa\xed\xfe".to_vec(), "Mach-O"),
        (b"\xca\xfe\xba\xbe\0\0\0\x02".to_vec(), "Mach-O"),
        (b"#!  \n".to_vec(), "names no interpreter"),
        ([b"#!/".as_slice(), &[b'a'; 300]].concat(), "too long"),
        (patched(elf(EM_386, ""), 4, &[1]), "32-bit x86"),
        (elf(EM_RISCV, ""), "RISC-V"),
        (patched(elf(EM_AARCH64.swap_bytes(), ""), 5, &[2]), "big-endian AArch64"),
        (patched(good(), 16, &[1]), "object file"),
        (patched(good(), 64 + 16, &[1]), "damaged"),
    ];
    let truncations = (4..FILE_BYTES).map(|len| (good()[..len].to_vec(), "truncated"));
    let folder = Folder::new();
    for (contents, cause) in cases.into_iter().chain(truncations) {
        folder.add("program", contents);
        let error = folder.refusal("program");
        assert!(error.to_string().contains(cause), "{error} does not say {cause}");
        assert_eq!(error.errno, Errno::NOEXEC, "{error}");
    }
}

#[test]
fn no_damage_to_the_headers_panics() {
    let folder = Folder::new();
    folder.add("ld", elf(EM_X86_64, ""));
    let mut refused = 0;
    for (at, value) in (0..180).flat_map(|at| [0, 0x7f, 0x80, 0xff].map(|value| (at, value))) {
        folder.add("program", patched(elf(EM_X86_64, "ld"), at, &[value]));
        refused += usize::from(folder.prepare(command("program")).is_err());
    }
    assert!(refused > 100, "only {refused} damaged programs were refused");
}

#[test]
fn only_a_missing_program_counts_as_not_found() {
    let folder = Folder::new();
    folder.add("dynamic", elf(EM_X86_64, "/missing/ld.so"));
    folder.add("windows", "#!/bin/sh\r\n");
    fs::set_permissions(folder.add("plain", ""), Permissions::from_mode(0o644)).unwrap();
    let cases = [
        ("two\nlines", Errno::NOENT, true, "cannot run two\\nlines: no such file"),
        ("dynamic", Errno::NOENT, false, "its interpreter /missing/ld.so: no such file"),
        ("windows", Errno::NOENT, false, "Windows line endings"),
        ("plain", Errno::ACCESS, false, "not executable"),
        (".", Errno::ACCESS, false, "directory"),
    ];
    for (name, errno, not_found, cause) in cases {
        let error = folder.refusal(name);
        assert_eq!((error.errno, error.not_found), (errno, not_found), "{error}");
        assert!(error.to_string().contains(cause), "{error} does not say {cause}");
    }
}

#[test]
fn scripts_nest_as_on_linux() {
    let folder = Folder::new();
    folder.add("shell", elf(EM_X86_64, ""));
    folder.add("inner", "#! shell  -a -b \t\nignored");
    folder.add("outer", "#!inner");
    let program = folder.prepare(command("outer")).unwrap();
    assert_eq!(program.arguments, ["shell", "-a -b", "inner", "outer", "one"]);
    assert_eq!(program.executable(), &Backing::Named("shell".to_owned()));
    folder.add("endless", "#!endless\n");
    assert_eq!(folder.refusal("endless").errno, Errno::LOOP);
}

#[test]
fn the_search_passes_over_what_is_not_executable() {
    let folder = Folder::new();
    fs::set_permissions(folder.add("first/tool", ""), Permissions::from_mode(0o644)).unwrap();
    let tool = folder.add("second/tool", "");
    let [first, second] = ["first", "second"].map(|name| folder.0.path().join(name));
    let both = std::env::join_paths([&first, &second]).unwrap();
    assert_eq!(find_program("tool".as_ref(), Some(&both)), Ok(tool));
    assert_eq!(find_program("tool".as_ref(), Some(first.as_ref())).unwrap_err().errno, Errno::ACCESS);
    assert!(find_program("other".as_ref(), Some(&both)).unwrap_err().not_found);
}

#[test]
fn a_sysroot_keeps_absolute_links_inside_and_its_absence_names_the_package() {
    let folder = Folder::new();
    folder.add("program", elf(EM_AARCH64, "/lib/ld-test.so"));
    let real = folder.add("root/usr/lib/ld-1.so", elf(EM_AARCH64, ""));
    let root = folder.0.path().join("root");
    symlink("../../usr/lib", root.join("lib")).unwrap();
    symlink("/lib/ld-1.so", root.join("usr/lib/ld-test.so")).unwrap();
    let with = |given| Command { sysroot: SysrootChoice { given, qemu_prefix: None }, ..command("program") };
    let program = folder.prepare(with(Some(&root))).unwrap();
    assert_eq!(program.isa(), Isa::Aarch64);
    assert_eq!(program.sysroot.unwrap().find(Path::new("/lib/ld-test.so"), true), Some(real));
    for given in [None, Some(Path::new("/missing")), Some(folder.0.path())] {
        let error = folder.prepare(with(given)).err().unwrap().to_string();
        assert!(error.contains("/lib/ld-test.so") && error.contains("libc6-arm64-cross"), "{error}");
    }
}

#[test]
fn an_overlong_argument_is_refused() {
    let folder = Folder::new();
    folder.add("program", elf(EM_X86_64, ""));
    let long = Command { arguments: vec!["a".repeat(128 << 10).into()], ..command("program") };
    assert_eq!(folder.prepare(long).err().unwrap().errno, Errno::TOOBIG);
}

#[test]
fn the_stack_pointer_does_not_move_with_the_environment() {
    let folder = Folder::new();
    folder.add("ld", elf(EM_X86_64, ""));
    folder.add("program", elf(EM_X86_64, "ld"));
    let stack_pointers = [0, 300].map(|variables| {
        let environment = vec![OsString::from("NAME=value"); variables];
        let program = folder.prepare(Command { environment, ..command("program") }).unwrap();
        let mut memory = Memory::default();
        let loaded = program.load(&mut memory, Startup { uid: 1, gid: 1, random: [7; 16] }).unwrap();
        let stack_pointer = loaded.registers.stack_pointer();
        let word = |index: u64| u64::from_le_bytes(memory.read(stack_pointer + 8 * index).unwrap());
        assert_eq!(word(0), 2);
        assert_eq!(memory.c_string(GuestAddr(word(2)), 16), Ok(Some(b"one".as_slice())));
        assert_eq!(loaded.environment.end - loaded.environment.start, 11 * variables as u64);
        assert_eq!(loaded.registers.pc(), loaded.layout.mmap_area.end - 0x3000 + 0x180);
        assert_eq!(memory.read(loaded.brk - 0x3000 + FILE_BYTES as u64), Ok([0; 16]));
        assert!(!memory.region_at(stack_pointer).unwrap().1.protection.contains(Protection::EXECUTE));
        memory.clear().unwrap();
        stack_pointer
    });
    assert_eq!(stack_pointers[0], stack_pointers[1]);
}
