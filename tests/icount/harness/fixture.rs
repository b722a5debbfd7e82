//! Compiles the sources in `guest-fixtures/`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Guest, TempDir, project_path, run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    X86_64,
    Aarch64,
    /// ARMv7 compiled to ARM instructions. Debian's libraries are Thumb all the same.
    Arm,
    Thumb,
}

impl Target {
    /// One target for each architecture that this build of icount runs.
    pub const ALL: &[Self] =
        if cfg!(feature = "unicorn") { &[Self::X86_64, Self::Aarch64, Self::Thumb] } else { &[Self::X86_64] };

    /// The name of `gcc`, `strip` or another such tool for this target.
    pub fn tool(self, name: &str) -> String {
        format!("{}-{name}", self.triple())
    }

    /// The `qemu-user` command that stands in for the hardware, where the host is not it.
    pub fn qemu(self) -> Option<Command> {
        let mut qemu = Command::new(match self {
            Self::X86_64 => return None,
            Self::Aarch64 => "qemu-aarch64",
            Self::Arm | Self::Thumb => "qemu-arm",
        });
        qemu.arg("-L").arg(Path::new("/usr").join(self.triple()));
        Some(qemu)
    }

    fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-linux-gnu",
            Self::Aarch64 => "aarch64-linux-gnu",
            Self::Arm | Self::Thumb => "arm-linux-gnueabihf",
        }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::X86_64 | Self::Aarch64 => &[],
            Self::Arm => &["-marm", "-D_FILE_OFFSET_BITS=64"],
            Self::Thumb => &["-mthumb", "-D_FILE_OFFSET_BITS=64"],
        }
    }
}

pub fn fixture_path(name: &str) -> PathBuf {
    project_path("guest-fixtures").join(name)
}

/// How to compile a guest: by default with `-O2 -g` and the C library, for x86_64.
#[derive(Clone, Debug, Hash)]
pub struct Fixture {
    source: PathBuf,
    target: Target,
    freestanding: bool,
    flags: Vec<String>,
}

impl Fixture {
    /// `source` is a `.c`, `.cpp`, `.s`, `.S` or `.rs` file in `guest-fixtures/`, or an absolute path.
    /// Assembly is freestanding.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let source = fixture_path("").join(source);
        let freestanding = source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s"));
        Self { source, target: Target::X86_64, freestanding, flags: Vec::new() }
    }

    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Static, at a fixed address and without the C library: the source defines `_start`.
    pub fn freestanding(self) -> Self {
        Self { freestanding: true, ..self }
    }

    /// With the C library, even if it is assembly.
    pub fn hosted(self) -> Self {
        Self { freestanding: false, ..self }
    }

    /// More flags, which come last.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// Compiles it, unless an earlier test or run has done so from the same sources.
    #[track_caller]
    pub fn build(&self) -> Guest {
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("guests/{:016x}", self.fingerprint()));
        let program = folder.join(self.source.file_stem().unwrap());
        if !program.exists() {
            fs::create_dir_all(&folder).unwrap();
            let private = TempDir::new_in(&folder).unwrap();
            let unfinished = private.path().join(program.file_name().unwrap());
            run(self.compiler().arg("-o").arg(&unfinished)).success();
            // Unlike a rename, this leaves alone a program that another test has just built and is running.
            let linked = fs::hard_link(&unfinished, &program);
            assert!(program.exists(), "cannot make {}: {linked:?}", program.display());
        }
        Guest::for_target(program, self.target)
    }

    fn compiler(&self) -> Command {
        let extension = self.source.extension().unwrap();
        if extension == "rs" {
            assert_eq!(self.target, Target::X86_64, "Rust fixtures are built for the host");
            let mut rustc = Command::new("rustc");
            rustc.args(["--edition=2024", "-O", "-g"]).arg(&self.source).args(&self.flags);
            return rustc;
        }
        let mut gcc = Command::new(self.target.tool(if extension == "cpp" { "g++" } else { "gcc" }));
        gcc.args(["-O2", "-g", "-Wall", "-Wextra", "-Werror"]).args(self.target.flags());
        gcc.arg("-I").arg(self.source.parent().unwrap()).arg("-I").arg(fixture_path("")).arg(&self.source);
        if self.freestanding {
            gcc.args([
                "-static",
                "-no-pie",
                "-fno-pie",
                "-nostdlib",
                "-ffreestanding",
                "-fno-stack-protector",
                "-lgcc",
            ]);
        } else {
            gcc.args(["-pthread", "-lm"]);
        }
        gcc.args(&self.flags);
        gcc
    }

    /// Covers the command, the source, and every header that it might include.
    fn fingerprint(&self) -> u64 {
        let mut inputs = vec![self.source.clone()];
        let mut folders = vec![fixture_path(""), project_path("include")];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == "h" || extension == "inc") {
                    inputs.push(path);
                }
            }
        }
        inputs.sort();
        let mut hasher = DefaultHasher::new();
        format!("{:?}", self.compiler()).hash(&mut hasher);
        for input in inputs {
            fs::read(&input).unwrap_or_else(|error| panic!("{}: {error}", input.display())).hash(&mut hasher);
        }
        hasher.finish()
    }
}
