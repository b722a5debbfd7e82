//! Lets a worker know where functions begin and end, which following calls needs while the guest runs.

use emulator::calls::{FunctionRange, Role};
use linux::Config;
use recording::Mapping;
use symbols::{Name, Search, functions_in};

/// glibc has one for each way of saving vector registers.
const BINDER_PREFIX: &[u8] = b"_dl_runtime_resolve";

pub fn find(
    mapping: &Mapping,
    config: &Config,
    toggles: Option<&dyn Fn(&str) -> bool>,
) -> Vec<FunctionRange> {
    let debug_dirs = config.calls.iter().flat_map(|calls| calls.debug_dirs.clone()).collect();
    let mut ranges = Vec::new();
    functions_in(mapping, &Search { debug_dirs, sysroot: config.sysroot.clone() }, |range, entry, name| {
        let role = match name {
            Name::Stub(_) | Name::StubHead => Role::Stub,
            Name::Symbol(symbol) if symbol.starts_with(BINDER_PREFIX) => Role::Binder,
            Name::Symbol(_) | Name::None => Role::Ordinary,
        };
        let toggles = role != Role::Stub
            && toggles.is_some_and(|toggles| name.text().is_some_and(|name| toggles(&name)));
        let offsets = range.start - mapping.start..range.end - mapping.start;
        ranges.push(FunctionRange { offsets, entry: entry.wrapping_sub(mapping.start), role, toggles });
    });
    ranges
}
