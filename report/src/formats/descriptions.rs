//! A [`Run`] as the `desc:` lines of a Cachegrind file.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::Run;

/// Raised when a description changes its meaning.
const VERSION: u32 = 1;
const CACHES: [&str; 3] = ["I1", "D1", "LL"];

/// There is always at least one, without which `cg_merge` fails.
pub fn describe(run: &Run) -> Vec<String> {
    let mut settings = run.settings.clone();
    let mut lines = Vec::new();
    for cache in CACHES {
        if let Some(shape) = settings.get(cache).and_then(|geometry| describe_cache(geometry)) {
            lines.push(format!("{cache} cache:         {shape}"));
            settings.remove(cache);
        }
    }
    lines.push(format!("icount format: {VERSION}"));
    lines.extend(describe_pairs("Settings", &settings));
    lines.extend(describe_pairs("Environment", &run.environment));
    lines.extend(describe_pairs("Binaries", &run.binaries));
    lines.extend(describe_pairs("Syscalls", &run.syscalls));
    lines.extend(run.caveats.iter().map(|caveat| format!("Caveat: {caveat}")));
    lines.extend(run.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.extend(run.notes.iter().cloned());
    lines
}

/// Adds what one description says to `run`. One that is not understood is kept as a note.
pub fn absorb(run: &mut Run, description: &str) -> Result<(), String> {
    let (label, value) = description.split_once(':').unwrap_or_default();
    let value = value.trim();
    let understood = match label {
        "icount format" => match value.parse::<u32>() {
            Ok(..=VERSION) => Some(()),
            _ => return Err(super::json::newer_version(value, VERSION)),
        },
        "Settings" => parse_pairs(value).map(|pairs| run.settings.extend(pairs)),
        "Environment" => parse_pairs(value).map(|pairs| run.environment.extend(pairs)),
        "Binaries" => parse_pairs(value).map(|pairs| run.binaries.extend(pairs)),
        "Syscalls" => parse_pairs(value).map(|pairs| run.syscalls.extend(pairs)),
        "Caveat" | "Warning" => {
            let list = if label == "Caveat" { &mut run.caveats } else { &mut run.warnings };
            list.push(value.into());
            Some(())
        }
        _ => label.strip_suffix(" cache").filter(|cache| CACHES.contains(cache)).and_then(|cache| {
            run.settings.insert(cache.into(), parse_cache(value)?);
            Some(())
        }),
    };
    if understood.is_none() && !description.is_empty() {
        run.notes.push(description.into());
    }
    Ok(())
}

fn describe_cache(geometry: &str) -> Option<String> {
    match geometry.split(',').collect::<Vec<_>>()[..] {
        [size, "1", line] => Some(format!("{size} B, {line} B, direct-mapped")),
        [size, ways, line] => Some(format!("{size} B, {line} B, {ways}-way associative")),
        _ => None,
    }
}

fn parse_cache(shape: &str) -> Option<String> {
    let (size, rest) = shape.split_once(" B, ")?;
    let (line, ways) = rest.split_once(" B, ")?;
    let ways = if ways == "direct-mapped" { "1" } else { ways.strip_suffix("-way associative")? };
    Some(format!("{size},{ways},{line}"))
}

/// What would be taken for a separator in `NAME=VALUE NAME=VALUE`, with the escape character first.
const ESCAPES: [(&str, &str); 3] = [("%", "%25"), (" ", "%20"), ("=", "%3D")];

fn describe_pairs(label: &str, pairs: &BTreeMap<String, impl Display>) -> Option<String> {
    let escape = |text: String| ESCAPES.iter().fold(text, |text, (plain, coded)| text.replace(plain, coded));
    let words =
        pairs.iter().map(|(name, value)| format!(" {}={}", escape(name.clone()), escape(value.to_string())));
    (!pairs.is_empty()).then(|| format!("{label}:{}", words.collect::<String>()))
}

fn parse_pairs<T: std::str::FromStr>(text: &str) -> Option<Vec<(String, T)>> {
    let unescape =
        |text: &str| ESCAPES.iter().rfold(text.to_owned(), |text, (plain, coded)| text.replace(coded, plain));
    let pair = |word: &str| {
        let (name, value) = word.split_once('=')?;
        Some((unescape(name), unescape(value).parse().ok()?))
    };
    text.split(' ').map(pair).collect()
}
