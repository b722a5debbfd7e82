//! The inlined calls that each address lies in, following split DWARF where there is any.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, LittleEndian, SectionId};

use super::{Reader, load, load_with_supplement, warn_corrupt};
use crate::elf::{DebugFiles, Elf};
use crate::store::Store;

pub struct InlinedFrame<'s> {
    /// Mangled, if the function has a linkage name.
    pub name: &'s [u8],
    pub call_file: &'s str,
    pub call_line: u32,
}

fn is_needed(section: SectionId) -> bool {
    use SectionId::*;
    !matches!(section, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes | DebugNames)
}

/// Calls `each` with the index of every address that lies in inlined calls, and those, outermost first.
pub fn inlined_frames<'a>(
    binary: &Path,
    elf: &Elf<'a>,
    addresses: &[u64],
    files: &DebugFiles<'a>,
    mut each: impl FnMut(usize, &[InlinedFrame]),
) {
    let scratch = Store::default();
    let context = match Context::from_dwarf(load_with_supplement(elf, is_needed, &scratch, files)) {
        Ok(context) => context,
        Err(error) => return warn_corrupt(elf, error, files),
    };
    let package = LazyCell::new(|| {
        let package = files.package(binary)?;
        let section = |id: SectionId| {
            let name = id.dwo_name();
            let bytes = name.map_or(&[][..], |name| package.section(name, &scratch, files.warnings));
            Ok(Reader::new(bytes, LittleEndian))
        };
        let loaded = DwarfPackage::load(section, Reader::new(&[], LittleEndian));
        loaded.inspect_err(|&error| warn_corrupt(&package, error, files)).ok()
    });
    let mut frames = Vec::new();
    for (index, &address) in addresses.iter().enumerate() {
        let mut lookup = context.find_frames(address);
        let found = loop {
            lookup = match lookup {
                LookupResult::Output(found) => break found,
                LookupResult::Load { load, continuation } => {
                    let packaged =
                        package.as_ref().and_then(|it| it.find_cu(load.dwo_id, &load.parent).ok()?);
                    continuation
                        .resume(packaged.or_else(|| split_unit(binary, &load, &scratch, files)).map(Arc::new))
                }
            };
        };
        frames.clear();
        let outcome = found.and_then(|mut found| {
            // Each frame gives its function, and the place in it of the code or call before.
            let mut callee = None;
            while let Some(frame) = found.next()? {
                if let Some(name) = callee {
                    let call_file = frame.location.as_ref().and_then(|at| at.file).unwrap_or(report::UNKNOWN);
                    let call_line = frame.location.as_ref().and_then(|at| at.line).unwrap_or(0);
                    frames.push(InlinedFrame { name, call_file, call_line });
                }
                callee =
                    Some(frame.function.map_or(report::UNKNOWN.as_bytes(), |function| function.name.slice()));
            }
            Ok(())
        });
        frames.reverse();
        match outcome {
            Ok(()) if frames.is_empty() => (),
            Ok(()) => each(index, &frames),
            Err(error) => warn_corrupt(elf, error, files),
        }
    }
}

fn split_unit<'s, 'a: 's>(
    binary: &Path,
    wanted: &SplitDwarfLoad<Reader<'s>>,
    scratch: &'s Store,
    files: &DebugFiles<'a>,
) -> Option<Dwarf<Reader<'s>>> {
    let path = |part: Reader<'s>| Path::new(OsStr::from_bytes(part.slice()));
    let name = wanted.comp_dir.map_or(Path::new(""), path).join(path(wanted.path?));
    let found = files.split_files(binary, &name).find_map(|elf| {
        let mut dwarf = load(&elf, |id| id.dwo_name().filter(|_| is_needed(id)), scratch, files);
        dwarf.make_dwo(&wanted.parent);
        let mut units = dwarf.units();
        let mut ids =
            std::iter::from_fn(|| units.next().ok()?).filter_map(|unit| dwarf.unit(unit).ok()?.dwo_id);
        ids.any(|id| id == wanted.dwo_id).then_some(dwarf)
    });
    if found.is_none() {
        let problem =
            format!("split DWARF such as {} is missing or stale, so inlined calls are too", name.display());
        files.warnings.add(binary, problem);
    }
    found
}
