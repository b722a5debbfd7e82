//! One program with its inputs, and the ways to run it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use super::{Fixture, ICOUNT, Output, Profile, Running, Target, TempDir, Valgrind, scratch};

/// Every run of it gets the same small environment and the same working directory, at first an empty one.
#[derive(Clone, Debug)]
pub struct Guest {
    pub program: PathBuf,
    pub target: Target,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    input: Vec<u8>,
    folder: Option<PathBuf>,
    scratch: Rc<TempDir>,
}

/// A run that left a profile.
#[derive(Clone, Debug)]
pub struct Counted {
    pub output: Output,
    pub profile: Profile,
}

impl Counted {
    #[track_caller]
    pub fn success(self) -> Self {
        Self { output: self.output.success(), ..self }
    }
}

impl Guest {
    /// A fixture, built in the default way for x86_64.
    #[track_caller]
    pub fn build(source: &str) -> Self {
        Fixture::new(source).build()
    }

    /// An x86_64 program, by its path or its name on `PATH`.
    pub fn installed(program: impl Into<PathBuf>) -> Self {
        Self::for_target(program, Target::X86_64)
    }

    pub fn for_target(program: impl Into<PathBuf>, target: Target) -> Self {
        Self {
            program: program.into(),
            target,
            arguments: Vec::new(),
            environment: vec![("PATH".into(), "/usr/bin:/bin".into())],
            input: Vec::new(),
            folder: None,
            scratch: Rc::new(scratch()),
        }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().to_owned()));
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Its working directory.
    pub fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(self.scratch.path())
    }

    /// Runs it on the host's CPU, or under `qemu-user` if it is for another.
    #[track_caller]
    pub fn native(&self) -> Output {
        self.under(self.target.qemu())
    }

    /// Runs it under `icount run` with these options. It must leave a profile, whatever its status.
    #[track_caller]
    pub fn counted(&self, options: &[&str]) -> Counted {
        let outputs = scratch();
        let file = outputs.path().join("profile");
        let mut icount = Command::new(ICOUNT);
        icount.args(["run", "-o"]).arg(&file).args(options).arg("--");
        self.profiled(icount, &file)
    }

    /// Runs `icount` with `arguments` and then the guest's command.
    #[track_caller]
    pub fn icount(&self, arguments: &[&str]) -> Output {
        let mut icount = Command::new(ICOUNT);
        icount.args(arguments);
        self.under(Some(icount))
    }

    /// Runs it under the newest Cachegrind with the oracle flags, which `options` may override.
    #[track_caller]
    pub fn cachegrind(&self, options: &[&str]) -> Counted {
        let outputs = scratch();
        let file = outputs.path().join("profile");
        let mut valgrind = Valgrind::newest().oracle();
        valgrind.arg(format!("--cachegrind-out-file={}", file.display())).args(options);
        self.profiled(valgrind, &file)
    }

    /// Checks that under icount it prints and exits as it does natively, and that its profile repeats.
    #[track_caller]
    pub fn assert_faithful(&self, options: &[&str]) -> Counted {
        let native = self.native();
        let counted = self.assert_repeats(options);
        let (target, stderr) = (self.target, &counted.output.stderr);
        assert_eq!(counted.output.stdout, native.stdout, "icount's output, then {target:?}'s own\n{stderr}");
        assert_eq!(counted.output.status, native.status, "icount's status, then {target:?}'s own\n{stderr}");
        counted
    }

    /// Checks that two runs under icount print the same and write the same profile.
    #[track_caller]
    pub fn assert_repeats(&self, options: &[&str]) -> Counted {
        let (first, second) = (self.counted(options), self.counted(options));
        assert_eq!(first.output.stdout, second.output.stdout, "two runs on {:?} differ", self.target);
        first.profile.assert_same_counts(&second.profile);
        assert_eq!(first.profile.text, second.profile.text, "two profiles on {:?} differ", self.target);
        first
    }

    /// Runs it as the last arguments of `wrapper`, or by itself.
    #[track_caller]
    pub fn under(&self, wrapper: Option<Command>) -> Output {
        Running::start(&mut self.command(wrapper)).finish(&self.input)
    }

    /// The command that [`Guest::under`] runs.
    pub fn command(&self, wrapper: Option<Command>) -> Command {
        let mut command =
            Command::new(wrapper.as_ref().map_or(self.program.as_os_str(), Command::get_program));
        command.env_clear().envs(self.environment.iter().cloned()).current_dir(self.folder());
        if let Some(wrapper) = wrapper {
            command.args(wrapper.get_args()).arg(&self.program);
            command.envs(wrapper.get_envs().filter_map(|(name, value)| Some((name, value?))));
        }
        command.args(&self.arguments);
        command
    }

    #[track_caller]
    fn profiled(&self, profiler: Command, file: &Path) -> Counted {
        let output = self.under(Some(profiler));
        assert!(
            file.exists(),
            "{:?} left no profile, and status {}\n{}",
            self.program,
            output.status,
            output.stderr
        );
        Counted { output, profile: Profile::read(file) }
    }
}
