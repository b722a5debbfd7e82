//! The options that say what runs and on what machine, which `run` and `verify` share.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use cachesim::{CacheSetup, Geometry};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, value_parser};
use emulator::calls::CallOptions;
use emulator::{EngineConfig, Tuning};
use linux::{CallConfig, Config, DEFAULT_EPOCH, DEFAULT_SLICE, MAX_CPUS, Tracing};
use recording::{CpuModel, EngineKind, Simulations};
use symbols::{JitSwitch, jit_switch};

use crate::outputs::RunSettings;
use crate::terminal;

/// A shell sets these anew for every command.
const UNSTEADY_VARIABLES: [&str; 3] = ["_", "OLDPWD", "SHLVL"];
const CLEAN_ENVIRONMENT: [(&str, &str); 4] =
    [("HOME", "/nonexistent"), ("LANG", "C.UTF-8"), ("PATH", "/usr/local/bin:/usr/bin:/bin"), ("TZ", "UTC0")];
/// The end of the year 9999.
const LATEST_EPOCH: i64 = 253_402_300_799;

#[derive(clap::Args)]
pub struct GuestArgs {
    /// Simulate the caches. Giving a cache's shape turns this on too
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "yes")]
    cache_sim: Option<bool>,
    /// Simulate the branch predictors
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "yes")]
    branch_sim: Option<bool>,
    /// The first-level instruction cache [default: 32768,8,64]
    #[arg(long = "I1", value_name = "SIZE,WAYS,LINE")]
    i1: Option<Geometry>,
    /// The first-level data cache [default: 32768,8,64]
    #[arg(long = "D1", value_name = "SIZE,WAYS,LINE")]
    d1: Option<Geometry>,
    /// The last-level cache [default: 8388608,16,64]
    #[arg(long = "LL", value_name = "SIZE,WAYS,LINE")]
    ll: Option<Geometry>,
    /// The seed of the guest's randomness. Any but 0 also varies the slices
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many instructions a thread runs before the next has its turn
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SLICE, value_parser = value_parser!(u64).range(1..1 << 60))]
    slice: u64,
    /// When the run begins: a date, a time such as 2037-01-01T12:00:00Z, or seconds since 1970 [default: 2037-01-01]
    #[arg(long, value_name = "TIME", value_parser = parse_epoch)]
    epoch: Option<i64>,
    /// How many CPUs the guest is told it has
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=i64::from(MAX_CPUS)))]
    cpus: u32,
    /// The CPU of an x86_64 guest
    #[arg(long, value_name = "MODEL", default_value = "x86-64-v3")]
    #[arg(value_parser = one_of([CpuModel::X86_64V2, CpuModel::X86_64V3].map(|model| (model.name(), model))))]
    cpu: CpuModel,
    /// What runs the guest's code [default: the fastest that can]
    #[arg(long, value_parser = one_of([("native", EngineKind::Native), ("unicorn", EngineKind::Unicorn)]))]
    engine: Option<EngineKind>,
    /// Where a guest's interpreter and libraries are looked for first
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Start from a small fixed environment instead of icount's own
    #[arg(long)]
    clean_env: bool,
    /// Set a variable, or with no value pass icount's own on (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Ask d8, node, java or CPython 3.12+ to name the code that it generates
    #[arg(long)]
    jit_names: bool,
    /// Count from the start, or only once the guest asks for it
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    #[arg(default_value = "yes", action = ArgAction::Set)]
    instr_at_start: bool,
    /// Count only inside functions whose names match, with * and ? (repeatable)
    #[arg(long, value_name = "PATTERN")]
    toggle_collect: Vec<String>,
    /// Whether a thread is counted before anything toggles that [default: no with --toggle-collect]
    #[arg(long, value_name = "yes|no", value_parser = yes_or_no(), hide_possible_values = true)]
    collect_at_start: Option<bool>,
    /// Stop after about this many instructions, write the profile and exit with 124
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_instructions: Option<u64>,
    #[arg(long, hide = true)]
    no_chaining: bool,
    #[arg(long, hide = true, value_name = "BYTES")]
    code_cache: Option<u32>,
    #[arg(long, hide = true, value_name = "RUNS", value_parser = value_parser!(u32).range(1..))]
    hot_after: Option<u32>,
    /// The program and its arguments. Options end where it begins
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn one_of<T: Copy + Send + Sync + 'static>(
    choices: [(&'static str, T); 2],
) -> impl TypedValueParser<Value = T> {
    let [(first_name, first), (second_name, second)] = choices;
    PossibleValuesParser::new([first_name, second_name])
        .map(move |name| if name == first_name { first } else { second })
}

fn yes_or_no() -> impl TypedValueParser<Value = bool> {
    one_of([("yes", true), ("no", false)])
}

fn parse_epoch(text: &str) -> Result<i64, &'static str> {
    let date = || {
        let time = humantime::parse_rfc3339_weak(text)
            .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")));
        time.ok()?.duration_since(UNIX_EPOCH).ok().map(|since| since.as_secs() as i64)
    };
    let seconds = text.parse().ok().or_else(date).filter(|seconds| (0..=LATEST_EPOCH).contains(seconds));
    seconds
        .ok_or("expected 2037-01-01, 2037-01-01T12:00:00Z or seconds since 1970, in the years 1970 to 9999")
}

const SYSROOT_ADVICE: &str = "Debian's packages libc6-arm64-cross and libc6-armhf-cross are found without it";

impl GuestArgs {
    pub fn config(&self, tracing: Tracing) -> Result<Config> {
        let absolute = |folder: &PathBuf| {
            let readable = folder.read_dir().and_then(|_| folder.canonicalize());
            readable.with_context(|| format!("cannot read --sysroot {} ({SYSROOT_ADVICE})", folder.display()))
        };
        let mut command = self.command.clone();
        match self.jit_switch() {
            Some(switch) => drop(command.splice(1..1, switch.arguments.iter().map(OsString::from))),
            None if self.jit_names => terminal::remark(|_, out| {
                writeln!(
                    out,
                    "warning: --jit-names has no effect: the program is not d8, node, java or CPython 3.12+"
                )
            }),
            None => (),
        }
        Ok(Config {
            command,
            environment: self.environment()?,
            engine: EngineConfig {
                kind: self.engine,
                cpu: self.cpu,
                cpus: self.cpus,
                simulations: self.simulations(),
                tuning: Tuning {
                    no_chaining: self.no_chaining,
                    code_cache_bytes: self.code_cache,
                    hot_after: self.hot_after,
                },
            },
            seed: self.seed,
            slice: self.slice,
            epoch: self.epoch.unwrap_or(DEFAULT_EPOCH),
            sysroot: self.sysroot.as_ref().map(absolute).transpose()?,
            instrumented_at_start: self.instr_at_start,
            max_instructions: self.max_instructions,
            tracing,
            calls: (!self.toggle_collect.is_empty() || self.collect_at_start.is_some())
                .then(|| self.call_config()),
        })
    }

    /// How to follow calls, if anything needs that.
    pub fn call_config(&self) -> CallConfig {
        let collect_at_start = self.collect_at_start.unwrap_or(self.toggle_collect.is_empty());
        let options = CallOptions { collect_at_start, keeps_stacks: false, shortest_visit: None };
        CallConfig { options, toggle_patterns: self.toggle_collect.clone(), debug_dirs: Vec::new() }
    }

    /// What a profile records of how it was made.
    pub fn settings(&self, config: &Config) -> RunSettings {
        let mut options = vec![
            ("seed", config.seed.to_string()),
            ("slice", config.slice.to_string()),
            ("epoch", config.epoch.to_string()),
            ("cpus", self.cpus.to_string()),
        ];
        options.extend(self.clean_env.then(|| ("clean-env", "yes".into())));
        options.extend((!self.instr_at_start).then(|| ("instr-at-start", "no".into())));
        options.extend(
            (!self.toggle_collect.is_empty()).then(|| ("toggle-collect", self.toggle_collect.join(" "))),
        );
        options.extend(
            self.collect_at_start.map(|on| ("collect-at-start", if on { "yes" } else { "no" }.into())),
        );
        options.extend(self.jit_switch().map(|switch| ("jit-names", switch.arguments.join(","))));
        options.extend(self.max_instructions.map(|most| ("max-instructions", most.to_string())));
        let (cpu, simulations, sysroot) = (Some(self.cpu), self.simulations(), config.sysroot.clone());
        RunSettings { command: self.command.clone(), cpu, simulations, sysroot, options }
    }

    fn jit_switch(&self) -> Option<JitSwitch> {
        let name = self.command.first().filter(|_| self.jit_names)?;
        jit_switch(&loaders::find_program(name, std::env::var_os("PATH").as_deref()).ok()?)
    }

    fn simulations(&self) -> Simulations {
        let (default, has_shape) = (CacheSetup::default(), self.i1.or(self.d1).or(self.ll).is_some());
        let caches = CacheSetup {
            i1: self.i1.unwrap_or(default.i1),
            d1: self.d1.unwrap_or(default.d1),
            ll: self.ll.unwrap_or(default.ll),
        };
        Simulations {
            caches: self.cache_sim.unwrap_or(has_shape).then_some(caches),
            branches: self.branch_sim.unwrap_or(false),
        }
    }

    /// Sorted by name.
    fn environment(&self) -> Result<Vec<OsString>> {
        let mut variables: BTreeMap<OsString, OsString> = match self.clean_env {
            true => CLEAN_ENVIRONMENT.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            false => std::env::vars_os()
                .filter(|(name, _)| !UNSTEADY_VARIABLES.iter().any(|other| name == other))
                .collect(),
        };
        for setting in &self.env {
            let mut parts = setting.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            let name = parts.next().unwrap_or_default();
            ensure!(!name.is_empty(), "--env {} names no variable", setting.display());
            variables.extend(
                parts
                    .next()
                    .map(OsString::from)
                    .or_else(|| std::env::var_os(name))
                    .map(|value| (name.into(), value)),
            );
        }
        Ok(variables.into_iter().map(|(name, value)| [name, value].join(OsStr::new("="))).collect())
    }
}
