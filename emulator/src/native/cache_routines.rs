//! The cache simulator's slow path, generated for one geometry. It is `cachesim`'s model in machine code.

use super::assembler::*;
use super::call_log::{self, Value};
use super::context::{RECENT_MISSES, field};
use super::layout::{CacheRows, Layout};

const SAVED: [Reg; 5] = [RAX, RCX, RDX, RSI, RDI];
/// Where the caller's two pushes lie once the routine has saved its registers.
const LAST_BYTE: i32 = (SAVED.len() as i32 + 1) * 8;
const BUDGET: i32 = LAST_BYTE + 8;
/// Sets with more ways are searched by a loop.
const UNROLLED_WAYS: u32 = 16;

/// Assembles a routine that simulates one access, and returns its address.
///
/// It takes the address in r9, and in r10 the place behind `gs` of the first-level miss counter, which that
/// of the last level follows. The caller pushes the budget, and then the access's size less one.
pub fn assemble(
    code: &mut Assembler,
    layout: &Layout,
    first_level: CacheRows,
    last_level: CacheRows,
) -> HostAddr {
    let start = code.here();
    SAVED.into_iter().for_each(|register| code.push(register));
    for level in [first_level, last_level] {
        let line_mask = -(level.geometry.line() as i32);
        code.load(RAX, R9);
        code.alu(Alu::Add, RAX, RSP.at(LAST_BYTE));
        code.alu(Alu::Xor, RAX, R9);
        code.alu_value(Alu::And, Width::Qword, RAX, line_mask);
        let straddles = code.skip_if(Condition::NOT_EQUAL);
        let hits = touch(code, level, R9.at(0));
        let missed = code.skip();
        hits.into_iter().for_each(|hit| code.land(hit));
        finish(code);

        code.land(straddles);
        let second_line = R9.at(-line_mask);
        let first_hits = touch(code, level, R9.at(0));
        let ignored = touch(code, level, second_line);
        ignored.into_iter().for_each(|hit| code.land(hit));
        let first_missed = code.skip();
        first_hits.into_iter().for_each(|hit| code.land(hit));
        let both_hit = touch(code, level, second_line);
        let second_missed = code.skip();
        both_hit.into_iter().for_each(|hit| code.land(hit));
        finish(code);

        [missed, first_missed, second_missed].into_iter().for_each(|miss| code.land(miss));
        count_miss(code, layout);
    }
    finish(code);
    start
}

fn finish(code: &mut Assembler) {
    SAVED.into_iter().rev().for_each(|register| code.pop(register));
    code.ret();
}

/// Moves the line that holds `address` to the front of its set. Falls through on a miss.
fn touch(code: &mut Assembler, rows: CacheRows, address: Mem) -> Vec<Forward> {
    let (line, ways) = (rows.geometry.line(), rows.geometry.ways());
    code.lea(RAX, address);
    code.alu_value(Alu::And, Width::Qword, RAX, -(line as i32));
    code.rotate_right(RDX, RAX, (64 + line.ilog2() - rows.stride.ilog2()) % 64);
    code.alu_value(Alu::And, Width::Dword, RDX, ((rows.geometry.sets() - 1) * rows.stride) as i32);
    code.set(RCX, rows.start.0);
    code.alu(Alu::Add, RDX, RCX);
    let shift_one = |code: &mut Assembler, way: Mem, moving: Reg, displaced: Reg| {
        code.load(displaced, way);
        code.store(way, moving);
        code.alu(Alu::Cmp, displaced, RAX);
        code.skip_if(Condition::EQUAL)
    };
    if ways <= UNROLLED_WAYS {
        let carrier = |way: u32| if way == 0 { RAX } else { [RSI, RDI][way as usize % 2] };
        return (0..ways)
            .map(|way| shift_one(code, RDX.at(way as i32 * 8), carrier(way), carrier(way + 1)))
            .collect();
    }
    code.lea(RCX, RDX.at(ways as i32 * 8));
    code.load(RSI, RAX);
    let next_way = code.here();
    let hit = shift_one(code, RDX.at(0), RSI, RDI);
    code.load(RSI, RDI);
    code.alu_value(Alu::Add, Width::Qword, RDX, 8);
    code.alu(Alu::Cmp, RDX, RCX);
    code.jump_if(Condition::BELOW, next_way);
    vec![hit]
}

/// Raises the counter that r10 points to in a way that a fault can take back, and moves r10 on to the next level's.
fn count_miss(code: &mut Assembler, layout: &Layout) {
    code.alu_value(Alu::Cmp, Width::Qword, field!(layout, call_log_cursor), 0);
    let counts_itself = code.skip_if(Condition::EQUAL);
    code.push(R9);
    call_log::append(code, layout, Value::In(R10), Value::Constant(1));
    code.pop(R9);
    let logged = code.skip();
    code.land(counts_itself);
    code.increment(R10.at(0).in_gs());
    code.load(RAX, field!(layout, misses_logged));
    code.lea(RCX, RAX.at(1));
    code.store(field!(layout, misses_logged), RCX);
    code.alu_value(Alu::And, Width::Dword, RAX, RECENT_MISSES as i32 - 1);
    code.shift(Shift::Left, RAX, 4);
    code.lea(RCX, field!(layout, recent_misses));
    code.store(RCX.plus(RAX), R10);
    code.load(RDX, RSP.at(BUDGET));
    code.store(Mem { displacement: 8, ..RCX.plus(RAX) }, RDX);
    code.land(logged);
    code.alu_value(Alu::Add, Width::Qword, R10, 8);
}
