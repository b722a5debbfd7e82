//! Shadow stacks, collection switches, and standing in for Valgrind.

mod collection;
mod harnesses;
mod stacks;
mod stand_in;

use std::collections::BTreeMap;
use std::path::Path;

use crate::harness::*;

/// The Ir of each distinct stack, whose functions are joined by `;`.
struct Stacks(BTreeMap<String, u64>);

impl Stacks {
    /// Also checks that following calls changes neither what the guest does nor what it costs.
    #[track_caller]
    fn of(guest: &Guest, options: &[&str]) -> Self {
        let folder = scratch();
        let json = folder.path().join("profile.json");
        let followed =
            guest.counted(&[options, &["--calls", "--json", json.to_str().unwrap()]].concat()).success();
        let plain = guest.counted(options);
        assert_eq!(followed.output.stdout, plain.output.stdout);
        followed.profile.assert_same_counts(&plain.profile);
        let folded = icount(folder.path(), &["report", "profile.json", "--folded"]).success().stdout;
        let mut stacks = Self(BTreeMap::new());
        for (stack, count) in folded.lines().map(|row| row.rsplit_once(' ').unwrap()) {
            *stacks.0.entry(stack.to_owned()).or_default() += count.parse::<u64>().unwrap();
        }
        assert_eq!(stacks.0.values().sum::<u64>(), plain.profile.total("Ir"), "all stacks, then the total");
        stacks
    }

    /// Every stack that has `function` on top, from the last of `roots` in it on, with its own Ir.
    fn ending_in(&self, function: &str, roots: &[&str]) -> BTreeMap<String, u64> {
        let mut found = BTreeMap::new();
        for (stack, count) in &self.0 {
            let frames: Vec<&str> = stack.split(';').collect();
            if frames.last() == Some(&function) {
                let start = frames.iter().rposition(|frame| roots.contains(frame)).unwrap_or(0);
                *found.entry(frames[start..].join(";")).or_default() += count;
            }
        }
        found
    }
}

/// A strict reader of uncompressed Callgrind files, for Ir alone. Levels of recursion keep their `'2`.
#[derive(Debug, Default)]
struct CallgrindFile {
    text: String,
    own: BTreeMap<String, u64>,
    /// The count and inclusive Ir, by caller and callee.
    calls: BTreeMap<(String, String), (u64, u64)>,
    total: u64,
}

impl CallgrindFile {
    #[track_caller]
    fn read(path: impl AsRef<Path>) -> Self {
        let text =
            std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()));
        let (mut file, mut caller, mut callee, mut count) = (Self::default(), "", "", None);
        let number = |row: &str, index: usize| {
            row.split(' ').nth(index).map_or(0, |word| word.parse::<u64>().unwrap())
        };
        for row in text.lines() {
            match row.split_once('=') {
                Some(("fn", name)) => caller = name,
                Some(("cfn", name)) => callee = name,
                Some(("calls", rest)) => count = Some(number(rest, 0)),
                _ if row.starts_with("totals:") => file.total = number(row, 1),
                _ if !row.starts_with(|first: char| first.is_ascii_digit()) => {}
                _ => match count.take() {
                    Some(count) => {
                        let calls = file.calls.entry((caller.into(), callee.into())).or_default();
                        *calls = (calls.0 + count, calls.1 + number(row, 1));
                    }
                    None => *file.own.entry(caller.into()).or_default() += number(row, 1),
                },
            }
        }
        Self { text, ..file }
    }

    /// The cost of the calls to a function, not counting those at deeper levels of its recursion.
    fn inclusive(&self, function: &str) -> u64 {
        self.calls.iter().filter(|((_, callee), _)| callee == function).map(|(_, (_, cost))| cost).sum()
    }
}

/// Runs the guest under the real Callgrind.
fn callgrind(guest: &Guest, options: &[&str]) -> CallgrindFile {
    let mut valgrind = Valgrind::newest().tool("valgrind");
    valgrind.args([
        "--tool=callgrind",
        "--compress-strings=no",
        "--compress-pos=no",
        "--callgrind-out-file=theirs",
    ]);
    valgrind.args(options);
    guest.under(Some(valgrind)).success();
    CallgrindFile::read(guest.folder().join("theirs"))
}

fn own_callgrind(guest: &Guest, options: &[&str]) -> CallgrindFile {
    guest.counted(&[options, &["--callgrind=ours"]].concat()).success();
    CallgrindFile::read(guest.folder().join("ours"))
}

/// Bound at start, since the two tools' CPUs make the dynamic linker save registers differently.
fn shapes() -> Guest {
    Fixture::new("calls/shapes.c").flags(&["-Wl,-z,now"]).build()
}
