//! A profile's total, divided up. Every way of dividing it adds up to the same total.

use std::borrow::Cow;
use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use crate::{Costs, Function, Metric, ObjectKind, Profile, Thread, Tier, UNKNOWN};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Function,
    /// Functions, with the code of inlined ones taken out and shown on its own.
    Inlined,
    /// Each function's part in each file.
    FileFunction,
    File,
    Object,
    Area,
    Thread,
    Process,
}

impl By {
    /// The headings of a row's name and place.
    pub(super) fn headings(self) -> [&'static str; 2] {
        match self {
            By::Function | By::Inlined => ["Function", "Where"],
            By::FileFunction => ["Function", "File"],
            By::File => ["File", ""],
            By::Object => ["Object", "Path"],
            By::Area => ["Area", ""],
            By::Thread => ["Thread", "Process"],
            By::Process => ["Process", ""],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub name: Cow<'a, str>,
    pub place: Cow<'a, str>,
    pub costs: Costs,
    /// For a function, where calls were tracked.
    pub inclusive: Option<Costs>,
}

/// The rows, costliest first, or why the profile cannot be divided that way.
pub fn breakdown<'a>(profile: &'a Profile, by: By, sort: &Metric) -> Result<Vec<Row<'a>>, String> {
    let mut rows = unsorted_rows(profile, by)?;
    rows.sort_by(|a, b| costlier_first(a, b, sort));
    Ok(rows)
}

/// Like [`breakdown`], with only the first `count` rows in order.
pub(super) fn costliest<'a>(
    profile: &'a Profile,
    by: By,
    sort: &Metric,
    count: usize,
) -> Result<Vec<Row<'a>>, String> {
    let mut rows = unsorted_rows(profile, by)?;
    let (compare, count) = (|a: &Row, b: &Row| costlier_first(a, b, sort), count.min(rows.len()));
    if count < rows.len() {
        rows.select_nth_unstable_by(count, compare);
    }
    rows[..count].sort_by(compare);
    Ok(rows)
}

fn costlier_first(a: &Row, b: &Row, sort: &Metric) -> Ordering {
    let size = |row: &Row| sort.of(&row.costs).abs();
    size(b).cmp(&size(a)).then_with(|| (&a.name, &a.place).cmp(&(&b.name, &b.place)))
}

fn unsorted_rows<'a>(profile: &'a Profile, by: By) -> Result<Vec<Row<'a>>, String> {
    let functions = || profile.functions.iter();
    let missing = match by {
        By::Object if functions().any(|function| function.object.is_none()) => "objects",
        By::Inlined if !profile.has_code() => "inlined functions",
        By::Thread | By::Process if profile.processes.is_empty() => "threads or processes",
        _ => "",
    };
    if !missing.is_empty() {
        return Err(format!(
            "this profile does not record {missing}; one from `icount run --json FILE` does"
        ));
    }

    let mut sums = Sums { events: profile.events.len(), rows: FxHashMap::default() };
    Ok(match by {
        By::Function => {
            let mut inclusive = profile.has_calls().then(|| profile.inclusive_costs()).into_iter().flatten();
            let row = |function: &'a Function| Row {
                inclusive: inclusive.next(),
                name: function.name.as_str().into(),
                place: profile.place_of(function).into(),
                costs: profile.costs_of(function),
            };
            functions().map(row).collect()
        }
        By::Thread | By::Process => thread_rows(profile, by),
        _ => {
            functions().for_each(|function| sums.add_function(profile, function, by));
            sums.rows
                .into_iter()
                .map(|((name, place), costs)| Row { name, place, costs, inclusive: None })
                .collect()
        }
    })
}

struct Sums<'a> {
    events: usize,
    rows: FxHashMap<(Cow<'a, str>, Cow<'a, str>), Costs>,
}

impl<'a> Sums<'a> {
    fn row(&mut self, name: impl Into<Cow<'a, str>>, place: &'a str) -> &mut Costs {
        self.rows.entry((name.into(), place.into())).or_insert_with(|| Costs::zero(self.events))
    }

    fn add_function(&mut self, profile: &'a Profile, function: &'a Function, by: By) {
        match (by, profile.object_of(function)) {
            (By::Object, Some(object)) => {
                *self.row(object.name(), &object.path) += &profile.costs_of(function)
            }
            (By::Area, _) => *self.row(profile.area_of(function), "") += &profile.costs_of(function),
            (By::Inlined, _) => {
                for instruction in &function.code {
                    let row = match instruction.inlined {
                        Some(call) => {
                            let name = format!("{} [inlined]", profile.inlined[call as usize].name);
                            self.row(name, profile.file(instruction.file))
                        }
                        None => self.row(&function.name, profile.place_of(function)),
                    };
                    row.add_counts(&instruction.counts);
                }
            }
            _ => {
                for line in &function.lines {
                    let file = profile.file(line.file);
                    let row =
                        if by == By::File { self.row(file, "") } else { self.row(&function.name, file) };
                    *row += &line.costs;
                }
            }
        }
    }
}

fn thread_rows(profile: &Profile, by: By) -> Vec<Row<'_>> {
    let spent = |threads: &[Thread]| {
        let parts = threads.iter().flat_map(|thread| &thread.functions).map(|(_, costs)| costs);
        Costs::sum(profile.events.len(), parts)
    };
    let mut rows = Vec::new();
    for process in &profile.processes {
        let title = format!("{} {}", process.pid, process.command);
        if by == By::Process {
            rows.push(Row {
                name: title.into(),
                place: "".into(),
                costs: spent(&process.threads),
                inclusive: None,
            });
            continue;
        }
        rows.extend(process.threads.iter().map(|thread| Row {
            name: format!("{} {}", thread.tid, thread.name).into(),
            place: title.clone().into(),
            costs: spent(std::slice::from_ref(thread)),
            inclusive: None,
        }));
    }
    rows
}

impl Profile {
    /// The program, a library, a tier of JIT code, or unnamed code.
    pub fn area_of<'a>(&'a self, function: &Function) -> Cow<'a, str> {
        match (function.tier, self.object_of(function)) {
            _ if function.unnamed && self.is_generated(function) => "JIT: unnamed".into(),
            _ if function.unnamed || function.name == UNKNOWN => "unnamed code".into(),
            (Some(Tier::Interpreted), _) => "JIT: interpreted".into(),
            (Some(Tier::Baseline), _) => "JIT: baseline".into(),
            (Some(Tier::MidTier), _) => "JIT: mid-tier".into(),
            (Some(Tier::Optimised), _) => "JIT: optimised".into(),
            (Some(Tier::Builtin), _) => "JIT: builtins".into(),
            _ if self.is_generated(function) => "JIT: other".into(),
            (_, Some(object)) if object.kind == ObjectKind::Program => {
                format!("program: {}", object.name()).into()
            }
            (_, Some(object)) => format!("library: {}", object.name()).into(),
            (_, None) => "named code".into(),
        }
    }
}
