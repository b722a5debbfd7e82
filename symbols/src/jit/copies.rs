//! Finds where V8 has copied its builtins.
//!
//! When its code range is too far from the binary for short calls, V8 maps its builtins again at the end of
//! that range, or in older versions copies them there. Its symbols and its perf map name only the original.

use std::ops::Range;

use recording::{CodeLog, LoggedStretch};
use rustc_hash::FxHashMap;

/// Shorter code is likely to match by chance.
const SHORTEST_PROBE: usize = 32;
/// How far from the end of its mapping a copy may start, beyond its own size.
const SLACK: u64 = 4 << 20;
const MOST_MISSES: u32 = 1000;
/// Code this far apart must agree on where the copy is, which rules out a copy of one builtin.
const SMALLEST_SPREAD: u64 = 8192;

/// How the symbol of a builtin starts.
pub const BUILTIN_SYMBOL: &[u8] = b"Builtins_";

/// Whether an entry of this name is for a builtin.
pub fn is_builtin(name: &[u8]) -> bool {
    [BUILTIN_SYMBOL, b"Builtin:", b"BytecodeHandler:"].iter().any(|prefix| name.starts_with(prefix))
}

/// The guest addresses of the copy of `builtins` in each mapping that has one.
pub fn find_copies(code: &CodeLog, builtins: &[u8]) -> FxHashMap<u32, Range<u64>> {
    let len = builtins.len() as u64;
    let mut copies = FxHashMap::default();
    let mut misses: FxHashMap<u32, u32> = FxHashMap::default();
    // The first address that spoke for each start of a copy.
    let mut witnesses: FxHashMap<(u32, u64), u64> = FxHashMap::default();
    for LoggedStretch { mapping, start, bytes, .. } in
        code.stretches().filter(|it| it.bytes.len() >= SHORTEST_PROBE)
    {
        let Some(room) = code.mappings().get(&mapping).map(|it| it.start..it.start + it.len) else {
            continue;
        };
        let is_plausible = room.end - room.start >= len && start + len + SLACK >= room.end;
        if !is_plausible || copies.contains_key(&mapping) || misses.get(&mapping) >= Some(&MOST_MISSES) {
            continue;
        }
        let offset = memchr::memmem::find(builtins, bytes);
        let Some(copy) = offset.and_then(|offset| start.checked_sub(offset as u64)) else {
            *misses.entry(mapping).or_default() += 1;
            continue;
        };
        if witnesses.entry((mapping, copy)).or_insert(start).abs_diff(start) >= SMALLEST_SPREAD {
            copies.insert(mapping, copy..copy + len);
        }
    }
    copies
}
