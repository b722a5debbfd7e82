//! `icount.toml`: the benchmarks, and how much each may grow.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use report::compare::{Allowance, Limit};
use report::gate::read_toml;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

const VERSION: u32 = 1;

pub struct Benchmark {
    pub name: String,
    pub command: Vec<String>,
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    pub input: Option<PathBuf>,
    pub options: Vec<String>,
    pub limits: Vec<Limit>,
    /// The exit status that it should have.
    pub status: u8,
    pub baseline: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(default, rename = "version")]
    _version: u32,
    baselines: Option<PathBuf>,
    #[serde(default)]
    defaults: Defaults,
    #[serde(default)]
    benchmarks: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    folder: Option<PathBuf>,
    env: BTreeMap<String, String>,
    options: Words,
    limits: BTreeMap<String, WrittenAllowance>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    command: Words,
    folder: Option<PathBuf>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    input: Option<PathBuf>,
    #[serde(default)]
    options: Words,
    #[serde(default)]
    limits: BTreeMap<String, WrittenAllowance>,
    #[serde(default)]
    status: u8,
}

/// The benchmarks in order of name. Paths in the file are relative to its folder.
pub fn read(path: &Path) -> Result<Vec<Benchmark>> {
    let ConfigFile { baselines, defaults, benchmarks, .. } = read_toml(path, VERSION)?;
    ensure!(!benchmarks.is_empty(), "{}: there is no [benchmarks.NAME] table", path.display());
    let root = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let baselines = root.join(baselines.unwrap_or_else(|| "icount-baselines".into()));
    let resolve = |(name, entry): (String, Entry)| {
        ensure!(!entry.command.0.is_empty(), "{}: the command of {name} is empty", path.display());
        // A benchmark's own limits replace the defaults whole: otherwise none of those could be lifted.
        let written = if entry.limits.is_empty() { &defaults.limits } else { &entry.limits };
        let mut limits: Vec<_> =
            written.iter().map(|(event, it)| Limit { event: event.clone(), allowance: it.0 }).collect();
        if limits.is_empty() {
            limits.push(Limit { event: "Ir".into(), allowance: Allowance::Absolute(0) });
        }
        Ok(Benchmark {
            baseline: baselines.join(file_name(&name)),
            name,
            command: entry.command.0,
            folder: entry
                .folder
                .as_ref()
                .or(defaults.folder.as_ref())
                .map_or(root.into(), |it| root.join(it)),
            env: defaults.env.clone().into_iter().chain(entry.env).collect(),
            input: entry.input.map(|input| root.join(input)),
            options: [&defaults.options.0[..], &entry.options.0].concat(),
            limits,
            status: entry.status,
        })
    };
    benchmarks.into_iter().map(resolve).collect()
}

/// Differs for different names, and never leads out of the folder.
fn file_name(benchmark: &str) -> String {
    let mut name = String::new();
    for c in benchmark.chars() {
        if c.is_alphanumeric() || "-_.".contains(c) {
            name.push(c);
        } else {
            name.extend(c.to_string().bytes().map(|byte| format!("%{byte:02X}")));
        }
    }
    name + ".toml"
}

/// A list of strings, or one string that is split as a shell would split it.
#[derive(Default)]
struct Words(Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Words::default())
    }
}

impl<'de> Visitor<'de> for Words {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string or a list of strings")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        let words = shlex::split(text).ok_or_else(|| E::custom("a quotation mark is not closed"))?;
        let is_operator = |word: &&String| ["|", "<", ">", ">>", "&&", "||", ";"].contains(&word.as_str());
        match words.iter().find(is_operator) {
            Some(word) => {
                Err(E::custom(format!("no shell runs this, so `{word}` needs [\"sh\", \"-c\", \"...\"]")))
            }
            None => Ok(Self(words)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct WrittenAllowance(Allowance);

impl TryFrom<toml::Value> for WrittenAllowance {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map(Self)
    }
}
