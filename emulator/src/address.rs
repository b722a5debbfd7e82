//! Addresses as the running guest sees them.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// The page size of every guest.
pub const PAGE_SIZE: u64 = 4096;

/// An address in the guest. Arithmetic wraps, as the guest's own does: [`Memory`](crate::Memory) checks it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GuestAddr(pub u64);

impl GuestAddr {
    pub const NULL: Self = Self(0);

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn page_start(self) -> Self {
        Self(self.0 & !(PAGE_SIZE - 1))
    }

    /// The first page boundary at or above this address.
    pub fn page_end(self) -> Self {
        (self + (PAGE_SIZE - 1)).page_start()
    }

    pub fn is_page_aligned(self) -> bool {
        self.0.is_multiple_of(PAGE_SIZE)
    }
}

impl Add<u64> for GuestAddr {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl AddAssign<u64> for GuestAddr {
    fn add_assign(&mut self, bytes: u64) {
        *self = *self + bytes;
    }
}

impl Sub<u64> for GuestAddr {
    type Output = Self;

    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl Sub for GuestAddr {
    type Output = u64;

    fn sub(self, lower: Self) -> u64 {
        self.0.wrapping_sub(lower.0)
    }
}

impl fmt::Display for GuestAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl fmt::Debug for GuestAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
