//! Checks the ARM decoders on random instructions, against the accesses that Unicorn really makes.

use std::cell::RefCell;
use std::rc::Rc;

use recording::Isa;
use unicorn_engine::{HookType, MemType, Prot, TlbEntry, TlbType, Unicorn};

use super::aarch64::Aarch64;
use super::architecture::{Architecture, Flow, Mode, Outlook, Touch};
use super::arm::Arm;
use super::machine::Cpu;
use crate::{GuestAddr, PAGE_SIZE, Registers};

const CODE: u64 = 0x10_0000;
const DATA: u64 = 0x20_0000;
const TRIALS: usize = 30_000;

fn random_numbers() -> impl FnMut() -> u64 {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    }
}

/// Registers that are aligned for any access, and far from the code.
fn random_registers(isa: Isa, entry: u64, random: &mut impl FnMut() -> u64) -> Registers {
    let mut registers = Registers::at_entry(isa, GuestAddr(entry), GuestAddr(0x7000_0000));
    match &mut registers {
        Registers::Aarch64(state) => {
            state.x.fill_with(|| random() >> 24 & !63);
            state.pstate = random();
        }
        Registers::Arm(state) => {
            state.r[..15].fill_with(|| random() as u32 & !63);
            state.cpsr |= random() as u32 & 0xf000_0000;
        }
        Registers::X86_64(_) => unreachable!(),
    }
    registers
}

/// Runs random instructions one at a time, and returns how many made an access and how many branched.
fn check<A: Architecture>(mut architecture: A, thumb: bool, shape: fn(u64) -> u32) -> (usize, usize) {
    let mut unicorn = A::open().unwrap();
    A::enter_user_mode(&mut unicorn).unwrap();
    unicorn.ctl_set_tlb_type(TlbType::VIRTUAL).unwrap();
    for page in [CODE, DATA] {
        unicorn.mem_map(page, PAGE_SIZE, Prot::ALL).unwrap();
    }
    // Every page is one of the two, so the pieces of an access are known by their offsets alone.
    let fill = |page| TlbEntry { paddr: if page == CODE { CODE } else { DATA }, perms: Prot::ALL };
    let pages = Rc::new(RefCell::new(Vec::new()));
    let filled = Rc::clone(&pages);
    let on_fill = move |_: &mut Unicorn<()>, page, kind| {
        filled.borrow_mut().extend((kind != MemType::FETCH).then_some(page));
        Some(fill(page))
    };
    unicorn.add_tlb_hook(1, 0, on_fill).unwrap();
    let pieces = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&pieces);
    let on_access = move |_: &mut Unicorn<()>, kind, address: u64, size: usize, _| {
        seen.borrow_mut().push((kind == MemType::WRITE, address % PAGE_SIZE, size as u64));
        true
    };
    unicorn.add_mem_hook(HookType::MEM_READ | HookType::MEM_WRITE, 1, 0, on_access).unwrap();
    let (cpu, pristine, mut random) = (Cpu::of(&unicorn), unicorn.context_init().unwrap(), random_numbers());
    let (mut accesses, mut branches, mut wrong) = (0, 0, Vec::new());
    for _ in 0..TRIALS {
        let word = shape(random());
        let address = GuestAddr(CODE + 0x800 + if thumb { random() & 2 } else { 0 });
        let instruction = architecture.decode(address, &word.to_le_bytes(), &mut Mode { thumb, it_state: 0 });
        let end = address + instruction.len.into();
        unicorn.context_restore(&pristine).unwrap();
        A::set_registers(cpu, &random_registers(A::ISA, address.0 | u64::from(thumb), &mut random));
        let mut expected = None;
        let outlook = architecture.observe(cpu, address, &instruction, |touch| expected = Some(touch));
        unicorn.mem_write(address.0, &word.to_le_bytes()).unwrap();
        unicorn.ctl_remove_cache(CODE, CODE + PAGE_SIZE).unwrap();
        cpu.flush_tlb();
        let result = unicorn.emu_start(address.0 | u64::from(thumb), end.0, 0, 1);
        let (pieces, pages, next) = (pieces.take(), pages.take(), A::pc(cpu));
        let is_it = thumb && word & 0xff00 == 0xbf00;
        if result.is_err() || outlook == Outlook::Emulated || is_it {
            continue;
        }
        accesses += usize::from(!pieces.is_empty());
        branches += usize::from(next != end);
        let flow_fits = instruction.flow != Flow::Next || next == end;
        if !flow_fits || !accesses_fit(expected, &pieces, &pages) {
            wrong.push(format!(
                "{word:08x}: {:?} to {next}, {expected:x?} against {pieces:x?} in {pages:x?}",
                instruction.flow
            ));
        }
    }
    assert!(wrong.is_empty(), "{} are wrong:\n{}", wrong.len(), wrong[..wrong.len().min(40)].join("\n"));
    (accesses, branches)
}

fn accesses_fit(expected: Option<Touch>, pieces: &[(bool, u64, u64)], pages: &[u64]) -> bool {
    // A store-exclusive that fails makes no access, and counts all the same.
    let Some(touch) = expected.filter(|_| !pieces.is_empty()) else { return pieces.is_empty() };
    let offsets =
        || pieces.iter().map(|(_, offset, size)| (offset.wrapping_sub(touch.address) % PAGE_SIZE, size));
    let page = GuestAddr(touch.address).page_start().0;
    offsets().map(|(offset, _)| offset).min() == Some(0)
        && offsets().map(|(offset, size)| offset + size).max() == Some(touch.size.into())
        && touch.is_write == pieces[0].0
        && (page == CODE || pages.contains(&page))
}

#[test]
fn aarch64_accesses_are_as_decoded() {
    // Half of the words are forced into the groups of loads and stores, and most of those into the rarer ones.
    let shape = |random: u64| match random >> 61 {
        0 => random as u32 & !0x0200_0000 | 0x0800_0000,
        1 => random as u32 & !0xb200_0000 | 0x0c00_0000,
        2 => random as u32 & !0x3700_0000 | 0x0800_7c00,
        3 => random as u32 & !0x0300_0000 | 0x3800_0000,
        // Unicorn aborts on some unallocated encodings of vector arithmetic.
        _ if random & 0x0e00_0000 == 0x0e00_0000 => random as u32 & !0x0400_0000,
        _ => random as u32,
    };
    let (accesses, branches) = check(Aarch64::new().unwrap(), false, shape);
    assert!(accesses > TRIALS / 5 && branches > TRIALS / 50, "{accesses} accesses, {branches} branches");
}

#[test]
fn arm_accesses_are_as_decoded() {
    let shape = |random: u64| match random >> 61 {
        0 => random as u32 & 0x00ef_ffff | 0xf400_0000,
        1 => random as u32 & 0x01ff_f1ff | 0xec00_0a00,
        2 => random as u32 & 0x01ff_f0ff | 0xe000_0090,
        3 => random as u32 & 0x007f_f00f | 0xe180_0f90,
        _ => random as u32,
    };
    let (accesses, branches) = check(Arm::new().unwrap(), false, shape);
    assert!(accesses > TRIALS / 5 && branches > TRIALS / 50, "{accesses} accesses, {branches} branches");
}

#[test]
fn thumb_accesses_are_as_decoded() {
    let shape = |random: u64| match random >> 61 {
        0 | 1 => random as u32 & 0xffff_01ff | 0xf800,
        2 => random as u32 & 0xffff_01ff | 0xe800,
        3 => random as u32 & 0xf1ff_01ff | 0x0a00_ec00,
        4 => random as u32 & 0x001f_000f | 0xf000_e8d0,
        _ => random as u32,
    };
    let (accesses, branches) = check(Arm::new().unwrap(), true, shape);
    assert!(accesses > TRIALS / 5 && branches > TRIALS / 50, "{accesses} accesses, {branches} branches");
}
