//! Reads Callgrind's file format, with its compressed names and positions, its jumps and its parts.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lines::{LineReader, MOST_EVENTS, parse_number, unexpected};
use super::{Flaw, Keep, descriptions};
use crate::text::base_name;
use crate::{Call, Costs, Function, JIT, Line, Object, ObjectKind, Profile, Tier, UNKNOWN};

pub(super) fn is_callgrind(start: &[u8]) -> bool {
    let marks = ["# callgrind format", "version:", "creator:", "positions:", "pid:", "events:"];
    marks.iter().any(|mark| start.starts_with(mark.as_bytes()))
}

/// Objects, files or functions. `(7) name` gives a name a number, and `(7)` then stands for it.
struct Names {
    all: IndexSet<String, FxBuildHasher>,
    numbered: FxHashMap<u64, u32>,
}

impl Names {
    /// Index 0 is the unknown name.
    fn new() -> Self {
        Self { all: [UNKNOWN.into()].into_iter().collect(), numbered: FxHashMap::default() }
    }

    fn index(&mut self, text: &str) -> Result<u32, String> {
        let numbered = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let numbered =
            numbered.and_then(|(number, name)| Some((number.parse::<u64>().ok()?, name.trim_start())));
        let mut intern =
            |name: &str| self.all.get_index_of(name).unwrap_or_else(|| self.all.insert_full(name.into()).0);
        match numbered {
            Some((number, "")) => {
                self.numbered.get(&number).copied().ok_or_else(|| format!("({number}) has no name"))
            }
            Some((number, name)) => {
                let index = intern(name) as u32;
                self.numbered.insert(number, index);
                Ok(index)
            }
            None => Ok(intern(text) as u32),
        }
    }
}

/// Callgrind writes `f'2` for `f` where it is already on the stack.
fn without_recursion_mark(name: &str) -> &str {
    name.rsplit_once('\'').filter(|(_, depth)| depth.parse::<u32>().is_ok()).map_or(name, |(plain, _)| plain)
}

/// Such descriptions are not about the run, and nor are those of caches that were not simulated.
fn is_about_part(description: &str) -> bool {
    description.starts_with("Timerange:")
        || description.starts_with("Trigger:")
        || description.ends_with("cache:")
}

/// An object, a file and a name.
type Identity = (u32, u32, u32);

/// What the next line of counts is, if not a cost.
enum Pending {
    Calls(u64),
    Jump,
}

pub(super) struct Reader {
    keep: Keep,
    profile: Profile,
    objects: Names,
    files: Names,
    names: Names,
    functions: IndexMap<Identity, Function, FxBuildHasher>,
    object: u32,
    /// That of `fl=`, and that of the lines, which `fi=` and `fe=` change too.
    files_now: (u32, u32),
    function: Option<usize>,
    callee: (Option<u32>, Option<u32>, Option<u32>),
    pending: Option<Pending>,
    /// How many positions start each line, and which of them is the line number.
    positions: (usize, Option<usize>),
    last_line: u32,
    /// The sum of the `totals:` lines so far.
    totals: Option<Costs>,
    /// Whether the writer is known to end each part with `totals:`.
    expects_totals: bool,
    has_costs_since_totals: bool,
}

impl Reader {
    pub fn new(keep: Keep) -> Self {
        Self {
            keep,
            profile: Profile::default(),
            objects: Names::new(),
            files: Names::new(),
            names: Names::new(),
            functions: IndexMap::default(),
            object: 0,
            files_now: (0, 0),
            function: None,
            callee: (None, None, None),
            pending: None,
            positions: (1, Some(0)),
            last_line: 0,
            totals: None,
            expects_totals: false,
            has_costs_since_totals: false,
        }
    }

    fn function(&mut self, identity: Identity) -> usize {
        let entry = self.functions.entry(identity);
        let index = entry.index();
        entry.or_default();
        index
    }

    fn take_name(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "ob" => self.object = self.objects.index(value)?,
            "fl" => self.files_now = self.files.index(value).map(|file| (file, file))?,
            "fi" | "fe" => self.files_now.1 = self.files.index(value)?,
            "fn" => {
                let name = self.names.index(value)?;
                self.function = Some(self.function((self.object, self.files_now.0, name)));
                self.files_now.1 = self.files_now.0;
            }
            "cob" => self.callee.0 = Some(self.objects.index(value)?),
            "cfi" | "cfl" => self.callee.1 = Some(self.files.index(value)?),
            "cfn" => self.callee.2 = Some(self.names.index(value)?),
            "calls" => {
                let count = u64::try_from(parse_number(value.as_bytes())?.0)
                    .map_err(|_| "a negative number of calls")?;
                self.pending = Some(Pending::Calls(count));
            }
            "jump" | "jcnd" => self.pending = Some(Pending::Jump),
            "jfi" => drop(self.files.index(value)?),
            "jfn" | "frfn" => drop(self.names.index(value)?),
            _ => return Err(format!("`{key}=` is no part of Callgrind's format")),
        }
        Ok(())
    }

    fn take_header(&mut self, key: &str, value: &str) -> Result<(), String> {
        let run = &mut self.profile.run;
        match key {
            "version" if value != "1" => return Err(super::newer_version(value, 1)),
            "creator" => self.expects_totals = value.starts_with("callgrind") || value.starts_with("icount"),
            "cmd" => run.command = value.into(),

            "desc" if is_about_part(value) => (),
            "desc" => descriptions::absorb(run, value)?,
            "positions" => {
                let kinds = || value.split_whitespace();
                self.positions = (kinds().count(), kinds().position(|kind| kind == "line"));
            }
            "events" => {
                let events: Vec<String> =
                    value.split_whitespace().take(MOST_EVENTS + 1).map(Into::into).collect();
                if !(1..=MOST_EVENTS).contains(&events.len()) {
                    return Err(format!("a profile has from 1 to {MOST_EVENTS} events"));
                }
                if !self.profile.events.is_empty() && self.profile.events != events {
                    return Err("this part has other events than the one before".into());
                }
                self.profile.events = events;
            }
            "totals" => {
                let mut totals = self.costs(value.as_bytes())?;
                self.totals.iter().for_each(|earlier| totals += earlier);
                (self.totals, self.has_costs_since_totals) = (Some(totals), false);
            }
            _ => (),
        }
        Ok(())
    }

    fn costs(&self, mut text: &[u8]) -> Result<Costs, String> {
        let events = self.profile.events.len();
        if events == 0 {
            return Err("there are counts before the `events:` line".into());
        }
        let mut counts = Vec::with_capacity(events);
        while !text.trim_ascii_start().is_empty() {
            if counts.len() == events {
                return Err(format!("there are more counts than the {events} events"));
            }
            let count;
            (count, text) = parse_number(text.trim_ascii_start())?;
            counts.push(count);
        }
        counts.resize(events, 0);
        Ok(counts.into_iter().collect())
    }

    fn take_counts(&mut self, mut text: &[u8]) -> Result<(), String> {
        for index in 0..self.positions.0 {
            let position;
            (position, text) =
                text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
            text = text.trim_ascii_start();
            if Some(index) == self.positions.1 {
                let line = match position {
                    b"*" => self.last_line.into(),
                    [b'+', step @ ..] => i128::from(self.last_line) + parse_number(step)?.0,
                    [b'-', ..] => i128::from(self.last_line) + parse_number(position)?.0,
                    _ => parse_number(position)?.0,
                };
                self.last_line = u32::try_from(line).unwrap_or(0);
            }
        }
        let function = self.function.ok_or("there are counts before any `fn=` line")?;
        let (file, costs) = (self.files_now.1, self.costs(text)?);
        let line = if self.keep == Keep::Lines { self.last_line } else { 0 };
        self.has_costs_since_totals = true;
        match self.pending.take() {
            Some(Pending::Jump) => (),
            Some(Pending::Calls(count)) => {
                let (object, callee_file) = (self.callee.0.take(), self.callee.1.take());
                let name = self.callee.2.ok_or("there is a call before any `cfn=` line")?;
                let callee =
                    self.function((object.unwrap_or(self.object), callee_file.unwrap_or(file), name)) as u32;
                // The outermost call has that cost already.
                let name = &self.names.all[name as usize];
                let inclusive =
                    if without_recursion_mark(name) == name { costs } else { Costs::zero(costs.len()) };
                self.functions[function].calls.push(Call { file, line, callee, count, inclusive });
            }
            None => match self.functions[function].lines.last_mut() {
                Some(last) if (last.file, last.line) == (file, line) => last.costs += &costs,
                _ => self.functions[function].lines.push(Line { file, line, costs }),
            },
        }
        Ok(())
    }
}

impl LineReader for Reader {
    fn take(&mut self, line: &[u8], _number: u64) -> Result<(), String> {
        if let [b'0'..=b'9' | b'+' | b'-' | b'*', ..] = line {
            return self.take_counts(line);
        }
        let text = String::from_utf8_lossy(line);
        match text.find(|c: char| !c.is_ascii_alphanumeric()).map(|end| text.split_at(end)) {
            Some((key, rest)) if rest.starts_with('=') => self.take_name(key, rest[1..].trim_start()),
            Some((key, rest)) if rest.starts_with(':') => self.take_header(key, rest[1..].trim_start()),
            _ => Err(unexpected("expected a header, a name or counts", line)),
        }
    }

    fn finish(self, lines: u64) -> Result<Profile, Flaw> {
        let flaw = |cause: String| Flaw { line: Some(lines), cause };
        let mut profile = self.profile;
        let lacks_totals = self.expects_totals && (self.totals.is_none() || self.has_costs_since_totals);
        if profile.events.is_empty() || lacks_totals || self.pending.is_some() {
            return Err(flaw("the file ends without a `totals:` line; it is truncated".into()));
        }
        let program = base_name(profile.run.command.split(' ').next().unwrap_or_default());
        let object = |path: String| {
            let kind = match base_name(&path) {
                JIT => ObjectKind::Jit,
                name if name == program => ObjectKind::Program,
                _ => ObjectKind::Library,
            };
            Object { path, kind, isa: None, build_id: None }
        };
        profile.objects = self.objects.all.into_iter().map(object).collect();
        profile.files = self.files.all.into_iter().collect();
        for ((object, file, name), function) in self.functions {
            let name = without_recursion_mark(&self.names.all[name as usize]);
            let (unnamed, tier) = (Function::is_placeholder(name), Tier::of(name));
            profile.functions.push(Function {
                name: name.into(),
                object: Some(object),
                file,
                unnamed,
                tier,
                ..function
            });
        }
        profile.canonicalise();
        match self.totals {
            Some(totals) if totals != profile.totals() => {
                Err(flaw("`totals:` is not the sum of the counts".into()))
            }
            _ if !profile.totals().fits() => Err(flaw("a total overflows 64 bits".into())),
            _ => Ok(profile),
        }
    }
}
