//! The lines that Valgrind's tools print, which harnesses read.

use cachesim::{Counts, Event};
use report::text::{grouped, printable};

use super::options::Tool;

/// Each line begins with the process's number.
pub fn prefixed(pid: u32, lines: &[String]) -> String {
    lines.iter().map(|line| format!("=={pid}== {}\n", printable(line))).collect()
}

/// A blank line ends it.
pub fn header(tool: Tool, command: &str, parent: Option<u32>) -> Vec<String> {
    let title = format!("icount {}, standing in for Valgrind's {}", env!("CARGO_PKG_VERSION"), tool.name());
    let parent = parent.map(|pid| format!("Parent PID: {pid}"));
    [title, format!("Command: {command}")].into_iter().chain(parent).chain([String::new()]).collect()
}

pub fn summary(tool: Tool, events: &[Event], totals: &Counts) -> Vec<String> {
    use Event::*;
    let mut lines = vec![String::new()];
    if tool == Tool::Callgrind {
        let row = |cell: &dyn Fn(Event) -> String| {
            events.iter().map(|&event| cell(event)).collect::<Vec<_>>().join(" ")
        };
        lines.push(format!("Events    : {}", row(&|event| event.name().into())));
        lines.push(format!("Collected : {}", row(&|event| totals[event].to_string())));
        lines.push(String::new());
    }
    let sum = |events: &[Event]| events.iter().map(|&event| totals[event]).sum::<u64>();
    let width = grouped(sum(&[Ir, Dr, Dw]).into()).len();
    let row = |label: &str, value: String| format!("{label:<14} {value:>width$}");
    let count = |events: &[Event]| grouped(sum(events).into());
    let rate = |misses: &[Event], all: &[Event], decimals: usize| {
        format!("{:.decimals$}%", 100.0 * sum(misses) as f64 / sum(all).max(1) as f64)
    };
    let counts = |label: &str, first: &[Event], second: &[Event], [first_kind, second_kind]: [&str; 2]| {
        let both = row(label, count(&[first, second].concat()));
        format!("{both}  ({} {first_kind} + {} {second_kind})", count(first), count(second))
    };
    let rates = |label: &str, misses: [&[Event]; 2], all: [&[Event]; 2]| {
        let both = row(label, rate(&misses.concat(), &all.concat(), 1));
        format!("{both}  ({} + {})", rate(misses[0], all[0], 1), rate(misses[1], all[1], 1))
    };
    let (accesses, branches) = (["rd", "wr"], ["cond", "ind"]);
    lines.push(row(if tool == Tool::Callgrind { "I   refs:" } else { "I refs:" }, count(&[Ir])));
    if events.contains(&I1mr) {
        lines.extend([
            row("I1  misses:", count(&[I1mr])),
            row("LLi misses:", count(&[ILmr])),
            row("I1  miss rate:", rate(&[I1mr], &[Ir], 2)),
            row("LLi miss rate:", rate(&[ILmr], &[Ir], 2)),
            String::new(),
            counts(if tool == Tool::Callgrind { "D   refs:" } else { "D refs:" }, &[Dr], &[Dw], accesses),
            counts("D1  misses:", &[D1mr], &[D1mw], accesses),
            counts("LLd misses:", &[DLmr], &[DLmw], accesses),
            rates("D1  miss rate:", [&[D1mr], &[D1mw]], [&[Dr], &[Dw]]),
            rates("LLd miss rate:", [&[DLmr], &[DLmw]], [&[Dr], &[Dw]]),
            String::new(),
            counts("LL refs:", &[I1mr, D1mr], &[D1mw], accesses),
            counts("LL misses:", &[ILmr, DLmr], &[DLmw], accesses),
            rates("LL miss rate:", [&[ILmr, DLmr], &[DLmw]], [&[Ir, Dr], &[Dw]]),
        ]);
    }
    if events.contains(&Bcm) {
        lines.extend([
            String::new(),
            counts("Branches:", &[Bc], &[Bi], branches),
            counts("Mispredicts:", &[Bcm], &[Bim], branches),
            rates("Mispred rate:", [&[Bcm], &[Bim]], [&[Bc], &[Bi]]),
        ]);
    }
    lines
}
