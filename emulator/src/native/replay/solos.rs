//! Replays the records of instructions whose accesses vary in number.

use cachesim::{Counts, Event, Outcome};

use super::branches::HISTORY;
use super::ledger::{Ledger, SoloRun};
use super::{Marker, Simulator, beside, branch_code};
use crate::X86Registers;
use crate::native::layout::Plane;
use crate::native::mode::Mode;
use crate::native::records::ExitKind;
use crate::x86::{Decoded, Flow, Lanes};

/// What follows a solo's marker.
pub mod solo_slots {
    /// The elements of a `rep`, or the mask of the lanes.
    pub const AMOUNT: u8 = 1;
    /// Where each access of a `rep` began, or the base of the lanes.
    pub const ADDRESSES: u8 = 2;
    /// Where a `rep`'s first access has got to, which tells its direction.
    pub const FINAL_ADDRESS: u8 = 4;
    /// A gather's vector of indices.
    pub const INDICES: u8 = 3;
    pub const COUNT: u8 = 7;
}

/// The misses of a solo's probes: the fetch, two accesses and the branch.
type Misses = [[u64; 2]; 4];
const FETCH: usize = 0;
const FIRST_ACCESS: usize = 1;
const BRANCH: usize = 3;

/// After so many equal outcomes, the history is all alike and its counter is saturated.
const BRANCHES_TO_LEARN: u64 = HISTORY as u64 + 3;

/// The exact counts of `amount` elements or lanes, beside those of the run that an exit of this kind counts.
pub fn element_cost(decoded: &Decoded, kind: ExitKind, amount: u64) -> Counts {
    let ((reads, writes), mut cost) = (decoded.reads_and_writes(), Counts::default());
    (cost[Event::Dr], cost[Event::Dw]) = (u64::from(reads) * amount, u64::from(writes) * amount);
    match decoded.flow {
        Flow::Repeat { .. } if kind == ExitKind::Amount => {
            (cost[Event::Ir], cost[Event::Bc]) = (amount, amount)
        }
        Flow::Repeat { while_equal: Some(_) } => cost[Event::Bc] = amount,
        _ => {}
    }
    cost
}

/// Returns whether it was a hit.
fn count(misses: &mut [u64; 2], outcome: Outcome) -> bool {
    misses[0] += u64::from(outcome != Outcome::Hit);
    misses[1] += u64::from(outcome == Outcome::LastLevelMiss);
    outcome == Outcome::Hit
}

fn active_lanes(record: &[u64], lanes: Lanes) -> u64 {
    record[usize::from(solo_slots::AMOUNT)] & ((1 << lanes.count) - 1)
}

impl Simulator {
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub(super) fn replay_solo(&mut self, log: &[u64], position: usize, mode: &Mode, ledger: &mut Ledger) {
        let (record, marker) = (&log[position..], Marker(log[position]));
        let (decoded, mut misses) = (&ledger.records.solos[&marker.exit()], Misses::default());
        let amount = match decoded.lanes {
            Some(lanes) => active_lanes(record, lanes).count_ones().into(),
            None => record[usize::from(solo_slots::AMOUNT)],
        };
        if mode.simulations.caches.is_some() {
            match decoded.lanes {
                Some(lanes) => self.touch_lanes(decoded, lanes, record, &mut misses),
                None => self.touch_elements(decoded, record, marker.is_finished(), &mut misses),
            }
        }
        if mode.simulations.branches && decoded.lanes.is_none() {
            let outcomes =
                (0..amount.min(BRANCHES_TO_LEARN)).map(|_| true).chain(marker.is_finished().then_some(false));
            for is_taken in outcomes {
                let code = branch_code(decoded.address(), is_taken);
                misses[BRANCH][0] += u64::from(self.branches.mispredicts(code));
            }
        }
        ledger.add_solo(&SoloRun {
            exit: marker.exit(),
            amount,
            misses,
            is_finished: marker.is_finished(),
            stack_pointer: if mode.tracks_calls { beside(log, position, Plane::StackPointer) } else { 0 },
        });
    }

    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn touch_lanes(&mut self, decoded: &Decoded, lanes: Lanes, record: &[u64], misses: &mut Misses) {
        let (Some(caches), Some(access)) = (&mut self.caches, decoded.accesses[0]) else { return };
        let fetch = caches.fetch_values(decoded.address(), decoded.len);
        count(&mut misses[FETCH], caches.fetch(fetch, decoded.address(), decoded.len));
        let (base, indices) =
            (record[usize::from(solo_slots::ADDRESSES)], &record[solo_slots::INDICES.into()..]);
        for lane in (0..lanes.count as usize).filter(|lane| active_lanes(record, lanes) >> lane & 1 != 0) {
            let offset = match lanes.index_size {
                Some(4) => ((indices[lane / 2] >> (lane % 2 * 32)) as i32 as u64)
                    .wrapping_mul(access.address.scale.into()),
                Some(_) => indices[lane].wrapping_mul(access.address.scale.into()),
                None => lane as u64 * u64::from(access.size),
            };
            count(&mut misses[FIRST_ACCESS], caches.data(base.wrapping_add(offset), access.size));
        }
    }

    /// An element that only hits leaves the caches as any number more in the same lines would.
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn touch_elements(&mut self, decoded: &Decoded, record: &[u64], is_finished: bool, misses: &mut Misses) {
        let (Some(caches), Some(first)) = (&mut self.caches, decoded.accesses[0]) else { return };
        let starts = &record[solo_slots::ADDRESSES.into()..][..decoded.accesses.iter().flatten().count()];
        let is_downward = (record[usize::from(solo_slots::FINAL_ADDRESS)].wrapping_sub(starts[0]) as i64) < 0;
        let (size, amount) = (u64::from(first.size), record[usize::from(solo_slots::AMOUNT)]);
        let stride = if is_downward { size.wrapping_neg() } else { size };
        let (fetch, mut element) = (caches.fetch_values(decoded.address(), decoded.len), 0);
        while element < amount {
            let mut only_hits =
                count(&mut misses[FETCH], caches.fetch(fetch, decoded.address(), decoded.len));
            let mut in_same_lines = u64::MAX;
            for (start, misses) in starts.iter().zip(&mut misses[FIRST_ACCESS..]) {
                let address = start.wrapping_add(element.wrapping_mul(stride));
                only_hits &= count(misses, caches.data(address, first.size));
                let leading_byte = if is_downward { address + size - 1 } else { address };
                in_same_lines =
                    in_same_lines.min(caches.bytes_left_in_line(leading_byte, is_downward) >> size.ilog2());
            }
            element += if only_hits { in_same_lines.max(1) } else { 1 };
        }
        if is_finished {
            count(&mut misses[FETCH], caches.fetch(fetch, decoded.address(), decoded.len));
        }
    }

    /// An instruction that faults counts nothing, but touches the caches. `record` is a solo's.
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    pub fn touch_before_fault(&mut self, decoded: &Decoded, registers: &X86Registers, record: &[u64]) {
        if let Some(lanes) = decoded.lanes {
            return self.touch_lanes(decoded, lanes, record, &mut Misses::default());
        }
        let Some(caches) = &mut self.caches else { return };
        let fetch = caches.fetch_values(decoded.address(), decoded.len);
        caches.fetch(fetch, decoded.address(), decoded.len);
        for access in decoded.accesses.iter().flatten() {
            caches.data(access.evaluate(registers).0, access.size);
        }
    }
}
