//! How a cache probe is written down: a value in the log, and a code that goes with the fragment.
//!
//! A data access's value is its address, and its code tells its size. A fetch's value is an address at the very
//! top of the address space, where the lines of all code pages lie side by side, each as long as a data line.
//! Such a value fits in an instruction, is never that of data, and is probed just as data is.

use std::hint::select_unpredictable;

use cachesim::CacheSetup;
use rustc_hash::FxHashMap;

use crate::{GuestAddr, PAGE_SIZE};

/// Stacks end and heaps begin at round addresses, so their lines have other hints than the first pages' do.
const FIRST_FETCH: u64 = i32::MIN as u64 + 0x28_0000;
/// One more fragment cannot need more pages than this.
const SPARE_PAGES: usize = 512;

pub fn is_fetch(value: u64) -> bool {
    value >= FIRST_FETCH
}

/// The code of a fetch: where the instruction lies, seen from the line that is probed.
#[derive(Clone, Copy, Debug)]
pub enum Fetch {
    Within,
    /// It ends in the next line.
    RunsOn,
    /// It begins in the line before.
    RunsIn,
    /// The same, where that line has the probe before this one.
    RunsInAgain,
}

pub struct ProbeCodes {
    setup: CacheSetup,
    code_line_bits: u32,
    data_line_bits: u32,
    /// For each code of an access and of a fetch, the offset and the size of its bytes.
    extents: [[(i16, u16); 256]; 2],
    pages: Vec<GuestAddr>,
    numbers: FxHashMap<GuestAddr, u32>,
    /// The number of the page that was last asked for.
    latest: u32,
}

impl ProbeCodes {
    pub fn new(setup: CacheSetup) -> Self {
        let mut extents = [[(0, 0); 256]; 2];
        extents[1][..4].copy_from_slice(&[(0, 1), (setup.i1.line() as i16 - 1, 2), (-1, 2), (-1, 2)]);
        Self {
            setup,
            code_line_bits: setup.i1.line().ilog2(),
            data_line_bits: setup.d1.line().ilog2(),
            extents,
            pages: Vec::new(),
            numbers: FxHashMap::default(),
            latest: 0,
        }
    }

    /// Of the values that one code page takes up.
    fn page_bits(&self) -> u32 {
        PAGE_SIZE.ilog2() - self.code_line_bits + self.data_line_bits
    }

    pub fn is_full(&self) -> bool {
        self.pages.len() + SPARE_PAGES > (FIRST_FETCH.wrapping_neg() >> self.page_bits()) as usize
    }

    /// The value for fetching the line that holds `byte`.
    #[inline]
    pub fn fetch(&mut self, byte: GuestAddr) -> i32 {
        if self.pages.get(self.latest as usize) != Some(&byte.page_start()) {
            self.latest = *self.numbers.entry(byte.page_start()).or_insert_with(|| {
                self.pages.push(byte.page_start());
                self.pages.len() as u32 - 1
            });
        }
        let line = (byte.0 % PAGE_SIZE) >> self.code_line_bits;
        (FIRST_FETCH + (u64::from(self.latest) << self.page_bits() | line << self.data_line_bits)) as i32
    }

    /// The address of a data access, or of the line that is fetched.
    #[inline(always)]
    pub fn address_of(&self, value: u64) -> u64 {
        let page =
            select_unpredictable(is_fetch(value), value.wrapping_sub(FIRST_FETCH) >> self.page_bits(), 0);
        let offset = (value >> self.data_line_bits << self.code_line_bits) % PAGE_SIZE;
        select_unpredictable(is_fetch(value), self.pages[page as usize].0 + offset, value)
    }

    /// Whether [`Self::like_probe`] holds for fetches too.
    pub fn tells_fetches(&self) -> bool {
        self.setup.ll.line() >= self.setup.i1.line()
    }

    /// Bytes that lie in the same last-level lines as the access or the instruction of a probe.
    #[inline(always)]
    pub fn like_probe(&self, address: u64, is_fetch: bool, code: u8) -> (u64, u32) {
        let (offset, size) = self.extents[usize::from(is_fetch)][usize::from(code)];
        (address.wrapping_add_signed(offset.into()), size.into())
    }

    pub fn forget_pages(&mut self) {
        self.pages.clear();
        self.numbers.clear();
    }

    /// How much of an access of this size is simulated.
    pub fn cut(&self, size: u32) -> u32 {
        size.min(self.setup.smallest_line())
    }

    /// An access may straddle two lines only if its code plus these bits of its address is 128 or more.
    pub fn offset_mask(&self) -> u8 {
        self.setup.d1.line().min(128) as u8 - 1
    }

    pub fn data(&mut self, size: u32) -> u8 {
        let size = self.cut(size);
        // Each of the few sizes above 128 is a multiple of 64.
        let code = if size <= 128 { size + 126 - u32::from(self.offset_mask()) } else { 128 + size / 64 };
        self.extents[0][code as usize] = (0, size as u16);
        code as u8
    }
}
