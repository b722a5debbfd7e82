//! `fxsave`, `xsave` and their kin. Real CPUs differ in what they skip, and store host code addresses.

use std::ops::Range;

use crate::{Access, BadAddress, Fault, GuestAddr, Memory, VectorState};

const X87: u64 = 1;
const SSE: u64 = 2;
const AVX: u64 = 4;
/// The value of `XCR0`.
pub const ENABLED: u64 = X87 | SSE | AVX;
const COMPACTED: u64 = 1 << 63;

const MXCSR: Range<usize> = VectorState::MXCSR_OFFSET..VectorState::MXCSR_OFFSET + 4;
const MXCSR_AND_MASK: Range<usize> = MXCSR.start..MXCSR.end + 4;
const LEGACY_PARTS: [(u64, Range<usize>); 3] = [
    (X87, 0..MXCSR.start),
    (X87, MXCSR_AND_MASK.end..VectorState::XMM_OFFSET),
    (SSE, VectorState::XMM_OFFSET..VectorState::XMM_OFFSET + 256),
];
const HEADER: usize = VectorState::LEGACY_BYTES;
/// The same in both formats, since no other component comes before it.
pub const UPPER: Range<usize> = HEADER + 64..HEADER + 64 + 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Legacy,
    Standard,
    Compacted,
}

/// The components to transfer, and the size of the area that holds them.
fn extent(format: Format, requested: u64, area: GuestAddr) -> Result<(u64, usize), Fault> {
    let (alignment, components, len) = match format {
        Format::Legacy => (16, X87 | SSE, HEADER),
        _ => (64, requested & ENABLED, if requested & AVX == 0 { UPPER.start } else { UPPER.end }),
    };
    if area.0.is_multiple_of(alignment) { Ok((components, len)) } else { Err(Fault::Protection) }
}

fn page_fault(access: Access) -> impl Fn(BadAddress) -> Fault {
    move |BadAddress(address)| Fault::Page { address, access }
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|byte| bytes[offset + byte]))
}

/// The components that differ from their initial state.
fn in_use(state: &VectorState) -> u64 {
    let initial = VectorState::default();
    let changed = LEGACY_PARTS
        .into_iter()
        .filter(|(_, part)| state.legacy[part.clone()] != initial.legacy[part.clone()]);
    let sse = if state.legacy[MXCSR] == initial.legacy[MXCSR] { 0 } else { SSE };
    let avx = if state.upper == initial.upper { 0 } else { AVX };
    changed.fold(sse | avx, |components, (component, _)| components | component)
}

pub fn save(
    state: &VectorState,
    format: Format,
    requested: u64,
    area: GuestAddr,
    memory: &mut Memory,
) -> Result<(), Fault> {
    let (components, len) = extent(format, requested, area)?;
    let out = memory.writable(area, len).map_err(page_fault(Access::Write))?;
    for (component, part) in LEGACY_PARTS.into_iter().chain([(SSE | AVX, MXCSR_AND_MASK)]) {
        if components & component != 0 {
            out[part.clone()].copy_from_slice(&state.legacy[part]);
        }
    }
    if components & AVX != 0 {
        out[UPPER].copy_from_slice(&state.upper);
    }
    let saved = in_use(state) & components;
    match format {
        Format::Legacy => {}
        Format::Standard => {
            let present = word(out, HEADER) & !components | saved;
            out[HEADER..][..8].copy_from_slice(&present.to_le_bytes());
        }
        Format::Compacted => {
            out[HEADER..][..8].copy_from_slice(&saved.to_le_bytes());
            out[HEADER + 8..][..8].copy_from_slice(&(COMPACTED | components).to_le_bytes());
        }
    }
    Ok(())
}

/// The area's own header says whether it is compacted.
pub fn restore(
    state: &VectorState,
    format: Format,
    requested: u64,
    area: GuestAddr,
    memory: &Memory,
) -> Result<VectorState, Fault> {
    let (components, len) = extent(format, requested, area)?;
    let saved = memory.readable(area, len).map_err(page_fault(Access::Read))?;
    let (present, layout) = match format {
        Format::Legacy => (components, 0),
        _ => (word(saved, HEADER), word(saved, HEADER + 8)),
    };
    let is_compacted = layout & COMPACTED != 0;
    let allowed = if is_compacted { layout & ENABLED } else { ENABLED };
    if present & !allowed != 0 || (!is_compacted && layout != 0) {
        return Err(Fault::Protection);
    }
    let (mut restored, initial) = (state.clone(), VectorState::default());
    for (component, part) in LEGACY_PARTS.into_iter().chain(is_compacted.then_some((SSE, MXCSR))) {
        if components & component != 0 {
            let source = if present & component != 0 { saved } else { &initial.legacy };
            restored.legacy[part.clone()].copy_from_slice(&source[part]);
        }
    }
    if !is_compacted && components & (SSE | AVX) != 0 {
        restored.legacy[MXCSR].copy_from_slice(&saved[MXCSR]);
    }
    if components & AVX != 0 {
        restored.upper.copy_from_slice(if present & AVX != 0 { &saved[UPPER] } else { &initial.upper });
    }
    if word(&restored.legacy, MXCSR.start) as u32 & !VectorState::MXCSR_MASK != 0 {
        return Err(Fault::Protection);
    }
    Ok(restored)
}
