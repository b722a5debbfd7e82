//! Finds source files, and sets a function's costs beside their lines.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::{Excerpt, ExcerptRow};
use crate::{Function, JIT, Line, Profile, UNKNOWN};

const LARGEST_FILE: u64 = 64 << 20;
/// Minified code has lines of megabytes.
const LONGEST_LINE: usize = 400;

struct SourceFile {
    lines: Vec<String>,
    is_newer: bool,
}

pub struct Sources {
    folders: Vec<PathBuf>,
    profile_written: Option<SystemTime>,
    context: u32,
    files: FxHashMap<String, Option<SourceFile>>,
}

impl Sources {
    /// `folders` are searched for sources that have moved. `context` lines are shown around each with a cost.
    pub fn new(profile: &Path, folders: &[PathBuf], context: u32) -> Self {
        let profile_written = profile.metadata().and_then(|metadata| metadata.modified()).ok();
        Self { folders: folders.into(), profile_written, context, files: FxHashMap::default() }
    }

    /// One for each file that `function` has lines in, its own first.
    pub fn excerpts(&mut self, profile: &Profile, function: &Function) -> Vec<Excerpt> {
        let mut by_file: Vec<&[Line]> = function.lines.chunk_by(|a, b| a.file == b.file).collect();
        by_file.sort_by_key(|lines| lines[0].file != function.file);
        by_file.into_iter().map(|lines| self.excerpt(profile.file(lines[0].file), lines)).collect()
    }

    fn excerpt(&mut self, path: &str, lines: &[Line]) -> Excerpt {
        if !self.files.contains_key(path) {
            self.files.insert(path.into(), self.read(path));
        }
        let source = self.files[path].as_ref();
        let heading = match source {
            None if path == UNKNOWN || path == JIT => "no source lines".into(),
            None => format!("{path} (not found)"),
            Some(source) if source.is_newer => format!("{path} (changed since the profile was written)"),
            Some(_) => path.into(),
        };
        let text = source.map_or(&[][..], |source| &source.lines);
        let plain = |number: u32| ExcerptRow {
            label: number.to_string(),
            text: text.get(number as usize - 1).cloned().unwrap_or_default(),
            ..ExcerptRow::default()
        };
        let last_line = text.len() as u32;
        let mut rows = Vec::new();
        let mut next = 1;
        for (index, line) in lines.iter().enumerate() {
            let costs = Some(line.costs.clone());
            if line.line == 0 {
                rows.push(ExcerptRow { costs, text: "(no line)".into(), ..ExcerptRow::default() });
                continue;
            }
            let first = line.line.saturating_sub(self.context).max(next);
            if first > next && next > 1 && source.is_some() {
                rows.push(ExcerptRow { text: "...".into(), ..ExcerptRow::default() });
            }
            rows.extend((first..line.line.min(last_line + 1)).map(plain));
            rows.push(ExcerptRow { costs, ..plain(line.line) });
            let limit = lines.get(index + 1).map_or(u32::MAX, |following| following.line - 1);
            let last = line.line.saturating_add(self.context).min(limit).min(last_line);
            rows.extend((line.line..=last).skip(1).map(plain));
            next = last.max(line.line).saturating_add(1);
        }
        Excerpt { heading, rows }
    }

    /// Tries the path as it is, then ever shorter tails of it in each folder.
    fn read(&self, path: &str) -> Option<SourceFile> {
        let tails = std::iter::once(0).chain(path.match_indices('/').map(|(slash, _)| slash + 1));
        let tails = tails.map(|start| &path[start..]).filter(|tail| !tail.starts_with('/'));
        let moved = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(tail)));
        let (found, metadata) = std::iter::once(PathBuf::from(path)).chain(moved).find_map(|candidate| {
            let metadata = candidate.metadata().ok()?;
            (metadata.is_file() && (1..=LARGEST_FILE).contains(&metadata.len()))
                .then_some((candidate, metadata))
        })?;
        let bytes = std::fs::read(found).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let shown = |line: &str| line[..line.floor_char_boundary(LONGEST_LINE)].replace('\t', "    ");
        Some(SourceFile {
            lines: text.trim_start_matches('\u{feff}').lines().map(shown).collect(),
            is_newer: self
                .profile_written
                .is_some_and(|written| metadata.modified().is_ok_and(|it| it > written)),
        })
    }
}
