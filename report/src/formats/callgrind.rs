//! Writes Callgrind's file format, without its compression, which some harnesses cannot read.

use std::io::{self, Write};

use super::cachegrind::write_counts;
use super::descriptions;
use crate::text::printable;
use crate::{Function, Profile, UNKNOWN};

/// Which piece of a run a file holds. The default is the whole run.
#[derive(Clone, Debug, Default)]
pub struct CallgrindHeader {
    pub pid: Option<u32>,
    pub part: Option<u32>,
    pub thread: Option<u32>,
    /// Why the piece ended, such as `Program termination`.
    pub trigger: Option<String>,
}

pub fn write_callgrind(profile: &Profile, header: &CallgrindHeader, out: &mut dyn Write) -> io::Result<()> {
    let number = |out: &mut dyn Write, key: &str, value: Option<u32>| {
        value.map_or(Ok(()), |value| writeln!(out, "{key}: {value}"))
    };
    writeln!(out, "# callgrind format\nversion: 1\ncreator: icount-{}", env!("CARGO_PKG_VERSION"))?;
    number(out, "pid", header.pid)?;
    writeln!(out, "cmd: {}", printable(&profile.run.command))?;
    number(out, "part", header.part)?;
    number(out, "thread", header.thread)?;
    let trigger = header.trigger.iter().map(|trigger| format!("Trigger: {trigger}"));
    for description in descriptions::describe(&profile.run).into_iter().chain(trigger) {
        writeln!(out, "desc: {}", printable(&description))?;
    }
    writeln!(out, "positions: line\nevents: {}", printable(&profile.events.join(" ")))?;
    let (totals, mut text) = (profile.totals(), Vec::new());
    write_counts(out, &mut text, "summary:", &totals)?;
    for function in &profile.functions {
        write_function(profile, function, &mut text, out)?;
    }
    writeln!(out)?;
    write_counts(out, &mut text, "totals:", &totals)
}

fn write_function(
    profile: &Profile,
    function: &Function,
    text: &mut Vec<u8>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let object = |function| printable(profile.object_of(function).map_or(UNKNOWN, |object| &object.path));
    let file = |index| printable(profile.file(index));
    writeln!(out, "\nob={}\nfl={}\nfn={}", object(function), file(function.file), printable(&function.name))?;
    let mut files: Vec<u32> = function.lines.iter().map(|line| line.file).collect();
    files.extend(function.calls.iter().map(|call| call.file));
    files.sort_unstable_by_key(|&index| (index != function.file, index));
    files.dedup();
    for index in files {
        if index != function.file {
            writeln!(out, "fi={}", file(index))?;
        }
        for line in function.lines.iter().filter(|line| line.file == index) {
            write_counts(out, text, itoa::Buffer::new().format(line.line), &line.costs)?;
        }
        for call in function.calls.iter().filter(|call| call.file == index) {
            let callee = &profile.functions[call.callee as usize];
            let first_line =
                callee.lines.iter().find(|line| line.file == callee.file).map_or(0, |line| line.line);
            writeln!(
                out,
                "cob={}\ncfi={}\ncfn={}",
                object(callee),
                file(callee.file),
                printable(&callee.name)
            )?;
            writeln!(out, "calls={} {first_line}", call.count)?;
            write_counts(out, text, itoa::Buffer::new().format(call.line), &call.inclusive)?;
        }
    }
    Ok(())
}
