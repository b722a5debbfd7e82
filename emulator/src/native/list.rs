//! Containers in pages of their own, for records and tables that can take many megabytes.
//!
//! The worker's heap is shared memory, whose pages cost more, and a `Vec` there copies itself as it grows.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::pages::{HUGE_PAGE, Pages, WORTH_HUGE_PAGE, populating_step};

pub struct List<T: Copy> {
    pages: Option<Pages>,
    items: NonNull<T>,
    len: usize,
    /// How many items fit in the pages that have been populated.
    room: usize,
}

impl<T: Copy> Default for List<T> {
    fn default() -> Self {
        Self { pages: None, items: NonNull::dangling(), len: 0, room: 0 }
    }
}

impl<T: Copy> List<T> {
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.extend_from_slice(&[item]);
    }

    #[inline(always)]
    pub fn extend_from_slice(&mut self, items: &[T]) {
        if self.len + items.len() > self.room {
            self.make_room(self.len + items.len());
        }
        // SAFETY: there is room, and `items` cannot be part of `self`, which is borrowed mutably.
        unsafe { self.items.add(self.len).as_ptr().copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        self.len += items.len();
    }

    pub fn resize(&mut self, len: usize, item: T) {
        self.len = self.len.min(len);
        (self.len..len).for_each(|_| self.push(item));
    }

    pub fn use_huge_pages(&mut self) {
        let bytes = self.len * size_of::<T>();
        if let Some(pages) = self.pages.as_mut().filter(|_| bytes >= WORTH_HUGE_PAGE) {
            pages.make_huge(0..bytes);
        }
    }

    #[cold]
    fn make_room(&mut self, items: usize) {
        let (populated, needed) = (self.room * size_of::<T>(), items * size_of::<T>());
        let wanted = needed.next_multiple_of(populating_step(needed));
        self.reserve(wanted.next_power_of_two().max(HUGE_PAGE)).populate(populated..wanted);
        self.room = wanted / size_of::<T>();
    }

    fn reserve(&mut self, bytes: usize) -> &mut Pages {
        let pages = self.pages.take().map_or_else(|| Pages::new(bytes), |pages| pages.grown(bytes));
        let pages = self.pages.insert(pages.unwrap_or_else(|_| handle_alloc_error(Layout::new::<T>())));
        self.items = NonNull::from(pages.bytes(0..bytes)).cast();
        pages
    }
}

/// # Safety
///
/// All zeros is a value of the type.
pub unsafe trait Zeroable: Copy {}
// SAFETY: they are integers.
unsafe impl Zeroable for u8 {}
// SAFETY: as above.
unsafe impl Zeroable for u16 {}
// SAFETY: as above.
unsafe impl Zeroable for u32 {}
// SAFETY: as above.
unsafe impl Zeroable for u64 {}
// SAFETY: an array has nothing but its items.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

impl<T: Zeroable> List<T> {
    /// They take memory only where they are used.
    pub fn zeros(len: usize) -> Self {
        let mut list = Self::default();
        list.reserve(len * size_of::<T>());
        (list.len, list.room) = (len, len);
        list
    }
}

impl<T: Copy> Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items have been written or are zeros, and pages are aligned for any of them.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

/// One large value that starts as zeros, and takes memory only where it is used.
pub struct Zeroed<T: Zeroable>(List<T>);

impl<T: Zeroable> Default for Zeroed<T> {
    fn default() -> Self {
        Self(List::zeros(1))
    }
}

impl<T: Zeroable> Deref for Zeroed<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the list has one item.
        unsafe { self.0.items.as_ref() }
    }
}

impl<T: Zeroable> DerefMut for Zeroed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { self.0.items.as_mut() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_survive_growth() {
        let (mut list, items) = (List::default(), (0..400_000).map(|index| [index; 3]));
        items.clone().for_each(|item: [u32; 3]| list.push(item));
        assert!(list.iter().copied().eq(items));
    }
}
