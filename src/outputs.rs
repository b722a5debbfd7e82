//! What a run leaves behind: its profile files, and the summary on stderr.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use linux::Config;
use recording::{CpuModel, MODEL_VERSION, Recording, Simulations};
use report::formats::{
    CallgrindHeader, check_writable, write_cachegrind, write_callgrind, write_json, write_whole,
};
use report::text::{grouped, printable};
use report::views::{Style, Tone, write_summary};
use report::{InstructionSet, Profile};
use symbols::{Detail, PlaceNames, Search};

use crate::run::GuestArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The Cachegrind file. %p is icount's pid, %q{VAR} a variable and %% a percent sign
    #[arg(short, long, value_name = "FILE", default_value = "cachegrind.out.%p")]
    out: OsString,
    /// Also write the full profile: by instruction, inlined call, object, thread and process
    #[arg(long, value_name = "FILE")]
    json: Option<OsString>,
    /// Track calls, so that the summary and --json have inclusive costs, callers and stacks
    #[arg(long)]
    calls: bool,
    /// Track calls, and also write them as a Callgrind file
    #[arg(long, value_name = "FILE")]
    callgrind: Option<OsString>,
    /// Track calls, and write when each began and ended, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<OsString>,
    /// Leave shorter calls out of the trace. An instruction takes 1ns
    #[arg(long, value_name = "TIME", default_value = "10us", value_parser = humantime::parse_duration, requires = "trace")]
    trace_min_duration: Duration,
    /// Look for debug files and unstripped copies here too (repeatable)
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Print no summary, only caveats and warnings
    #[arg(short, long)]
    pub quiet: bool,
}

/// The inputs of a run that its recording does not hold.
pub struct RunSettings {
    pub command: Vec<OsString>,
    /// Only x86_64 guests have a choice.
    pub cpu: Option<CpuModel>,
    pub simulations: Simulations,
    pub sysroot: Option<PathBuf>,
    /// Every other option that can alter the counts, without its dashes.
    pub options: Vec<(&'static str, String)>,
}

/// Outputs that were writable before the guest started.
pub struct Outputs {
    cachegrind: PathBuf,
    json: Option<PathBuf>,
    callgrind: Option<PathBuf>,
    trace: Option<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    quiet: bool,
}

impl OutputArgs {
    /// Makes the run follow calls if an output needs them.
    pub fn configure(&self, guest: &GuestArgs, config: &mut Config) {
        if self.calls || self.callgrind.is_some() || self.trace.is_some() {
            config.calls.get_or_insert_with(|| guest.call_config());
        }
        if let Some(calls) = &mut config.calls {
            calls.debug_dirs.clone_from(&self.debug_dir);
            let shortest = u64::try_from(self.trace_min_duration.as_nanos()).unwrap_or(u64::MAX);
            calls.options.keeps_stacks = self.calls || self.json.is_some();
            calls.options.shortest_visit = self.trace.as_ref().map(|_| shortest);
        }
    }

    pub fn prepare(&self) -> Result<Outputs> {
        let optional = |pattern: &Option<OsString>| pattern.as_deref().map(writable).transpose();
        let outputs = Outputs {
            cachegrind: writable(&self.out)?,
            json: optional(&self.json)?,
            callgrind: optional(&self.callgrind)?,
            trace: optional(&self.trace)?,
            debug_dirs: self.debug_dir.clone(),
            quiet: self.quiet,
        };
        for path in outputs.paths().filter(|path| !path.starts_with("/dev")) {
            ensure!(
                outputs.paths().filter(|other| *other == path).count() == 1,
                "two outputs are both {}",
                path.display()
            );
        }
        for folder in &self.debug_dir {
            folder.read_dir().with_context(|| format!("cannot read --debug-dir {}", folder.display()))?;
        }
        Ok(outputs)
    }
}

impl Outputs {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.cachegrind].into_iter().chain(&self.json).chain(&self.callgrind).chain(&self.trace)
    }

    /// Writes the files and the summary. `started` is when icount did.
    pub fn write(
        &self,
        mut recording: Recording,
        settings: &RunSettings,
        started: Instant,
    ) -> Result<Profile> {
        let detail = if self.json.is_some() { Detail::Full } else { Detail::Lines };
        let (profile, places) = name(&mut recording, settings, &self.debug_dirs, detail);
        let save = |path: Option<&PathBuf>, fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            path.map_or(Ok(()), |path| {
                write_whole(path, fill).with_context(|| format!("cannot write {}", path.display()))
            })
        };
        // If one file fails, the others and the summary may still save the run. The largest comes last.
        let saved = save(Some(&self.cachegrind), &|out| write_cachegrind(&profile, out))
            .and(save(self.callgrind.as_ref(), &|out| {
                write_callgrind(&profile, &CallgrindHeader::default(), out)
            }))
            .and(save(self.json.as_ref(), &|out| write_json(&profile, out)))
            .and(save(self.trace.as_ref(), &|out| places.write_trace(recording.visits.iter(), out)));
        terminal::remark(|style, out| {
            if !self.quiet {
                writeln!(out)?;
                write_summary(&profile, style, out)?;
                writeln!(out)?;
            }
            profile.run.write_doubts(style, out)?;
            if self.quiet || saved.is_err() {
                Ok(())
            } else {
                self.write_footer(&profile, started, style, out)
            }
        });
        saved.map(|()| profile)
    }

    fn write_footer(
        &self,
        profile: &Profile,
        started: Instant,
        style: Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for note in &profile.run.notes {
            writeln!(out, "{}", printable(note))?;
        }
        let paths = self.paths().map(|path| path.to_string_lossy());
        let seconds = started.elapsed().as_secs_f64();
        let speed = profile.totals()[0] as f64 / seconds / 1e6;
        let speed = if speed < 10.0 { format!("{speed:.1}") } else { grouped(speed as i128) };
        writeln!(out, "Profile: {}", style.paint(Tone::Strong, &paths.collect::<Vec<_>>().join(", ")))?;
        writeln!(out, "icount took {seconds:.2} s: {speed} million instructions a second")
    }
}

/// The profile of a run that writes no files.
pub fn profile(mut recording: Recording, settings: &RunSettings) -> Result<Profile> {
    Ok(name(&mut recording, settings, &[], Detail::Lines).0)
}

fn name(
    recording: &mut Recording,
    settings: &RunSettings,
    debug_dirs: &[PathBuf],
    detail: Detail,
) -> (Profile, PlaceNames) {
    let search = Search { debug_dirs: debug_dirs.to_vec(), sysroot: settings.sysroot.clone() };
    let (mut profile, places) = symbols::profile(recording, &settings.simulations.events(), &search, detail);
    describe(&mut profile, settings);
    (profile, places)
}

/// Records the run's command and settings in its profile.
pub fn describe(profile: &mut Profile, settings: &RunSettings) {
    let cpu = match profile.objects.first().and_then(|object| object.isa) {
        Some(InstructionSet::Aarch64) => "aarch64",
        Some(InstructionSet::Arm) => "armv7",
        Some(InstructionSet::X86_64) | None => settings.cpu.unwrap_or_default().name(),
    };
    let caches =
        settings.simulations.caches.iter().flat_map(|it| [("I1", it.i1), ("D1", it.d1), ("LL", it.ll)]);
    let machine = [("model", MODEL_VERSION.to_string()), ("cpu", cpu.into())].into_iter();
    let all =
        machine.chain(caches.map(|(name, cache)| (name, cache.to_string()))).chain(settings.options.clone());
    profile.run.settings = all.map(|(name, value)| (name.into(), value)).collect();
    profile.run.command = settings.command.join(" ".as_ref()).to_string_lossy().into();
}

/// The file that `pattern` names, if it can be written.
pub fn writable(pattern: &OsStr) -> Result<PathBuf> {
    let path = expand(pattern, std::process::id())
        .with_context(|| format!("bad output name {}", pattern.display()))?;
    check_writable(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Replaces `%p`, `%q{VAR}` and `%%`, as Valgrind does.
pub fn expand(pattern: &OsStr, pid: u32) -> Result<PathBuf> {
    let (mut rest, mut name) = (pattern.as_bytes(), Vec::new());
    loop {
        rest = match rest {
            [] => return Ok(OsString::from_vec(name).into()),
            [b'%', b'p', after @ ..] => {
                name.extend(pid.to_string().bytes());
                after
            }
            [b'%', b'q', b'{', after @ ..] => {
                let end = after.iter().position(|&byte| byte == b'}').context("%q{ has no closing brace")?;
                let variable = OsStr::from_bytes(&after[..end]);
                let value = std::env::var_os(variable)
                    .with_context(|| format!("{} is not set", variable.display()))?;
                name.extend(value.into_vec());
                &after[end + 1..]
            }
            [b'%', byte @ b'%', after @ ..] | [byte @ (..b'%' | b'&'..), after @ ..] => {
                name.push(*byte);
                after
            }
            [b'%', ..] => bail!("% must be followed by p, q{{VAR}} or %"),
        };
    }
}
