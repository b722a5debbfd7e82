//! Runs a command under a deadline.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(240);

#[derive(Clone, Debug)]
pub struct Output {
    /// As a shell reports it: 128 + N after signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub stdout_bytes: Vec<u8>,
    command: String,
}

impl Output {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "status of {}\n{}{}", self.command, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_status(0)
    }

    /// Checks for an exit with `status` and one line on stderr that holds all of `words`.
    #[track_caller]
    pub fn expect_refusal(self, status: i32, words: &[&str]) {
        let stderr = self.expect_status(status).stderr;
        assert_eq!(stderr.lines().count(), 1, "not one line: {stderr}");
        for word in words {
            assert!(stderr.contains(word), "{word:?} is missing from: {stderr}");
        }
    }
}

/// Runs `command` to its end, with an empty pipe as its input.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    Running::start(command).finish(&[])
}

/// A command in a process group of its own, with pipes for its three streams.
pub struct Running {
    pub child: Child,
    command: String,
    /// Dropping it calls the watchdog off.
    alive: Sender<()>,
    watchdog: JoinHandle<bool>,
}

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {command:?}: {error}; scripts/test installs the tools"),
        };
        let group = Pid::from_child(&child);
        let (alive, finished) = mpsc::channel();
        let watchdog = thread::spawn(move || {
            let is_late = finished.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout);
            if is_late {
                let _ = kill_process_group(group, Signal::KILL);
            }
            is_late
        });
        Self { child, command: format!("{command:?}"), alive, watchdog }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the command still runs");
    }

    /// Writes `input`, closes the pipe and waits for the end.
    #[track_caller]
    pub fn finish(self, input: &[u8]) -> Output {
        let Self { mut child, command, alive, watchdog } = self;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // A command is free to end without reading its input.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output().expect("the command can be waited for")
        });
        drop(alive);
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text).into_owned());
        assert!(!watchdog.join().unwrap(), "{command} hung\n{stdout}{stderr}");
        let status = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
        Output { status, stdout, stderr, stdout_bytes: output.stdout, command }
    }
}
