//! The full profile as JSON. Lines and instructions are arrays, because there are millions of them.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufRead, Write};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Flaw;
use super::lines::MOST_EVENTS;
use crate::text::hex;
use crate::{
    Call, CodeBytes, Costs, Function, InlinedCall, Instruction, Line, Object, Process, Profile, Run, Stack,
};

const FORMAT: &str = "icount-profile";
/// Raised when a field changes its meaning. Readers skip fields that they do not know.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<'a> {
    format: Cow<'a, str>,
    #[serde(deserialize_with = "known_version")]
    version: u32,
    run: Cow<'a, Run>,
    events: Cow<'a, [String]>,
    totals: Costs,
    objects: Cow<'a, [Object]>,
    files: Cow<'a, [String]>,
    functions: Cow<'a, [Function]>,
    inlined: Cow<'a, [InlinedCall]>,
    processes: Cow<'a, [Process]>,
    #[serde(default)]
    stacks: Cow<'a, [Stack]>,
    #[serde(default)]
    stacks_are_folded: bool,
}

pub(crate) fn newer_version(found: impl Display, known: u32) -> String {
    format!("format version {found} is newer than this icount, which reads up to version {known}")
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        version @ ..=VERSION => Ok(version),
        version => Err(D::Error::custom(newer_version(version, VERSION))),
    }
}

pub fn write_json(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let document = Document {
        format: FORMAT.into(),
        version: VERSION,
        run: Cow::Borrowed(&profile.run),
        events: Cow::Borrowed(&profile.events),
        totals: profile.totals(),
        objects: Cow::Borrowed(&profile.objects),
        files: Cow::Borrowed(&profile.files),
        functions: Cow::Borrowed(&profile.functions),
        inlined: Cow::Borrowed(&profile.inlined),
        processes: Cow::Borrowed(&profile.processes),
        stacks: Cow::Borrowed(&profile.stacks),
        stacks_are_folded: profile.stacks_are_folded,
    };
    // A buffer of a known type spares a virtual call for each token.
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, &document)?;
    out.write_all(b"\n")?;
    out.flush()
}

pub(super) fn parse(mut input: impl BufRead) -> Result<Profile, Flaw> {
    let mut text = Vec::new();
    input.read_to_end(&mut text)?;
    let document: Document = serde_json::from_slice(&text).map_err(|error| {
        let cause =
            if error.is_eof() { format!("the file is truncated: {error}") } else { error.to_string() };
        Flaw { line: Some(error.line() as u64), cause }
    })?;
    drop(text);
    let flaw = |cause| Flaw { line: None, cause };
    if document.format != FORMAT {
        return Err(flaw(format!("the format is `{}`, not `{FORMAT}`", document.format)));
    }
    let mut profile = Profile {
        run: document.run.into_owned(),
        events: document.events.into_owned(),
        objects: document.objects.into_owned(),
        files: document.files.into_owned(),
        functions: document.functions.into_owned(),
        inlined: document.inlined.into_owned(),
        processes: document.processes.into_owned(),
        stacks: document.stacks.into_owned(),
        stacks_are_folded: document.stacks_are_folded,
    };
    validate(&profile, &document.totals).map_err(flaw)?;
    profile.canonicalise();
    Ok(profile)
}

/// Checks all that the views rely on: indexes, the number and size of counts, and that every part adds up.
fn validate(profile: &Profile, totals: &Costs) -> Result<(), String> {
    let events = profile.events.len();
    if !(1..=MOST_EVENTS).contains(&events) {
        return Err(format!("a profile has from 1 to {MOST_EVENTS} events"));
    }
    let index = |list: &str, index: Option<u32>, len: usize| match index {
        Some(index) if index as usize >= len => Err(format!("there is no entry {index} in `{list}`")),
        _ => Ok(()),
    };
    let file = |file: u32| index("files", Some(file), profile.files.len());
    let width =
        |len: usize| (len == events).then_some(()).ok_or_else(|| format!("{len} counts for {events} events"));
    let costs = |costs: &Costs| match costs.fits() {
        true => width(costs.len()),
        false => Err("a count overflows 64 bits".into()),
    };

    for (position, call) in profile.inlined.iter().enumerate() {
        file(call.call_file)?;
        index("inlined", call.caller, position)?;
    }
    for function in &profile.functions {
        let check = || {
            file(function.file)?;
            index("objects", function.object, profile.objects.len())?;
            function.lines.iter().try_for_each(|line| file(line.file).and_then(|()| costs(&line.costs)))?;
            for call in &function.calls {
                file(call.file)?;
                index("functions", Some(call.callee), profile.functions.len())?;
                costs(&call.inclusive)?;
            }
            let mut in_code = Costs::zero(events);
            for instruction in &function.code {
                file(instruction.file)?;
                index("inlined", instruction.inlined, profile.inlined.len())?;
                width(instruction.counts.len())?;
                in_code.add_counts(&instruction.counts);
            }
            let agrees = function.code.is_empty() || in_code == profile.costs_of(function);
            agrees.then_some(()).ok_or_else(|| String::from("its code and its lines have different costs"))
        };
        check().map_err(|cause| format!("in the function {}: {cause}", function.name))?;
    }
    for (position, stack) in profile.stacks.iter().enumerate() {
        index("stacks", stack.parent, position)?;
        index("functions", Some(stack.function), profile.functions.len())?;
        costs(&stack.own)?;
    }
    if *totals != profile.totals() {
        return Err("`totals` is not the sum of the functions' costs".into());
    }
    costs(totals)?;
    let mut in_threads = Costs::zero(events);
    let threads = profile.processes.iter().flat_map(|process| &process.threads);
    for (function, spent) in threads.flat_map(|thread| &thread.functions) {
        index("functions", Some(*function), profile.functions.len())?;
        costs(spent)?;
        in_threads += spent;
    }
    if !profile.processes.is_empty() && in_threads != *totals {
        return Err("`totals` is not the sum of the threads' costs".into());
    }
    Ok(())
}

impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.file, self.line, &self.costs).serialize(serializer)
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.file, self.line, self.callee, self.count, &self.inclusive).serialize(serializer)
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.parent, self.function, &self.own).serialize(serializer)
    }
}

impl Serialize for Instruction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.address, hex(&self.bytes), self.file, self.line, self.inlined, &self.counts)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CodeBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?;
        let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        match (0..text.len()).step_by(2).map(byte).collect::<Option<Vec<u8>>>() {
            Some(bytes) if bytes.len() <= CodeBytes::CAPACITY => Ok(CodeBytes::new(&bytes)),
            _ => Err(D::Error::custom("expected the bytes of one instruction in hexadecimal")),
        }
    }
}
