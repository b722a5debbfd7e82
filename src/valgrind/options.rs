//! Valgrind's command line, turned into icount's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

/// Options that mean the same to `icount run`, with its name for each.
const SHARED: [(&str, &str); 11] = [
    ("cache-sim", "cache-sim"),
    ("simulate-cache", "cache-sim"),
    ("branch-sim", "branch-sim"),
    ("I1", "I1"),
    ("D1", "D1"),
    ("LL", "LL"),
    ("L2", "LL"),
    ("instr-at-start", "instr-at-start"),
    ("instr-atstart", "instr-at-start"),
    ("collect-atstart", "collect-at-start"),
    ("toggle-collect", "toggle-collect"),
];

/// Options about Valgrind's own workings, its error reports or the spelling of its files. A final `-` stands
/// for all that begin so.
const MEANINGLESS: &str = "alignment allow-mismatched-debuginfo aspace-minaddr child-silent-after-fork \
    compress-pos compress-strings default-suppressions dump-instr dump-line enable-debuginfod error- \
    exit-on-first-error fair-sched fullpath-after gen-suppressions keep-debuginfo kernel-variant main-stacksize \
    max-stackframe max-threads merge-recursive-frames num-callers num-transtab-sectors px- read-inline-info \
    read-var-info redzone-size run-cxx-freeres run-libc-freeres scheduling-quantum separate-recs show- \
    sigill-diagnostics sim-hints smc-check soname-synonyms suppressions time-stamp track-fds \
    valgrind-stacksize verbose vex- vgdb vgdb-";

/// Options that are supported only with the value that they have by default.
const ONLY_DEFAULT: [(&str, &str); 14] = [
    ("cacheuse", "no"),
    ("collect-bus", "no"),
    ("collect-jumps", "no"),
    ("collect-systime", "no"),
    ("combine-dumps", "no"),
    ("demangle", "yes"),
    ("dump-every-bb", "0"),
    ("separate-callers", "0"),
    ("simulate-hwpref", "no"),
    ("simulate-wb", "no"),
    ("skip-direct-rec", "no"),
    ("skip-plt", "yes"),
    ("trace-jump", "no"),
    ("xml", "no"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Cachegrind,
    Callgrind,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Tool::Cachegrind => "cachegrind",
            Tool::Callgrind => "callgrind",
        }
    }
}

pub enum LogTarget {
    Descriptor(u32),
    File(OsString),
}

pub enum Request {
    Help,
    Version,
    Run(Options),
}

pub struct Options {
    pub tool: Tool,
    pub out_file: OsString,
    pub log: LogTarget,
    pub quiet: bool,
    pub traces_children: bool,
    pub separates_threads: bool,
    pub debug_dirs: Vec<PathBuf>,
    /// For `icount run`, ending with the program and its arguments.
    pub guest: Vec<OsString>,
}

/// An argument's name without its dashes and its tool, and its value.
fn split<'a>(argument: &'a OsStr, tool: Option<&OsStr>) -> Option<(&'a str, &'a OsStr)> {
    let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(parts.next()?).unwrap_or("?").trim_start_matches('-');
    let value = OsStr::from_bytes(parts.next().unwrap_or_default());
    match name.split_once(':') {
        Some((meant_for, name)) => (tool == Some(meant_for.as_ref())).then_some((name, value)),
        None => Some((name, value)),
    }
}

fn is_meaningless(name: &str) -> bool {
    name == "v"
        || MEANINGLESS
            .split_whitespace()
            .any(|known| name == known || (known.ends_with('-') && name.starts_with(known)))
}

fn yes_or_no(argument: &OsStr, value: &OsStr) -> Result<bool> {
    match value.to_str() {
        Some("yes") => Ok(true),
        Some("no") => Ok(false),
        _ => bail!("{} must be yes or no", argument.display()),
    }
}

/// `defaults` is `VALGRIND_OPTS`, which the command line overrides.
pub fn parse(defaults: &OsStr, arguments: &[OsString]) -> Result<Request> {
    let end =
        arguments.iter().position(|argument| argument == "--" || !argument.as_bytes().starts_with(b"-"));
    let (given, command) = arguments.split_at(end.unwrap_or(arguments.len()));
    let command = command.strip_prefix(&[OsString::from("--")]).unwrap_or(command);
    let defaults = defaults.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let all: Vec<&OsStr> =
        defaults.map(OsStr::from_bytes).chain(given.iter().map(OsString::as_os_str)).collect();
    let last = |wanted: &str| {
        all.iter()
            .rev()
            .filter_map(|it| split(it, None))
            .find(|(name, _)| *name == wanted)
            .map(|(_, value)| value)
    };
    if last("version").is_some() {
        return Ok(Request::Version);
    }
    if last("help").or(last("h")).is_some() {
        return Ok(Request::Help);
    }
    let tool_name = last("tool").unwrap_or("memcheck".as_ref());
    let tool = [Tool::Cachegrind, Tool::Callgrind].into_iter().find(|tool| tool_name == tool.name());
    let tool = tool.with_context(|| {
        format!(
            "the tool {} is not supported: icount offers --tool=cachegrind and --tool=callgrind",
            tool_name.display()
        )
    })?;
    let mut options = Options {
        tool,
        out_file: format!("{}.out.%p", tool.name()).into(),
        log: LogTarget::Descriptor(2),
        quiet: false,
        traces_children: false,
        separates_threads: false,
        debug_dirs: Vec::new(),
        guest: Vec::new(),
    };
    for argument in all {
        let Some((name, value)) = split(argument, Some(tool_name)) else { continue };
        match name {
            "tool" => {}
            "q" | "quiet" => options.quiet = true,
            "trace-children" => options.traces_children = yes_or_no(argument, value)?,
            "separate-threads" => options.separates_threads = yes_or_no(argument, value)?,
            "extra-debuginfo-path" => options.debug_dirs.push(value.into()),
            "log-file" => options.log = LogTarget::File(value.into()),
            "log-fd" => {
                let number = value.to_str().and_then(|text| text.parse().ok());
                options.log = LogTarget::Descriptor(
                    number.with_context(|| format!("{} names no descriptor", argument.display()))?,
                );
            }
            _ if name.strip_suffix("-out-file") == Some(tool.name()) => options.out_file = value.into(),
            _ if is_meaningless(name)
                || ONLY_DEFAULT.iter().any(|&(known, default)| name == known && value == default) => {}
            _ => match SHARED.iter().find(|(known, _)| name == *known) {
                Some((_, own)) => {
                    options.guest.push([OsStr::new(&format!("--{own}")), value].join("=".as_ref()))
                }
                None => bail!("the option {} is not supported", argument.display()),
            },
        }
    }
    if command.is_empty() {
        bail!("no program was given");
    }
    options.guest.extend([OsString::from("--")].into_iter().chain(command.iter().cloned()));
    Ok(Request::Run(options))
}
