//! The worker's Rust heap: one shared mapping, so that all of its processes see the same objects.
//!
//! It has no lock. A worker has no threads, and only the process that holds the run token allocates.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::{io, ptr};

use dlmalloc::Dlmalloc;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

const LARGEST_ARENA: usize = 256 << 30;
const SMALLEST_ARENA: usize = 256 << 20;
/// A multiple of every host's page size.
const GRANULE: usize = 64 << 10;
/// The pages of a block this big go back to the host when it is freed.
const BIG_BLOCK: usize = 1 << 20;

/// The allocator's state, which is also the start of the arena. Null outside a worker.
static ARENA: AtomicPtr<Dlmalloc<Unused>> = AtomicPtr::new(ptr::null_mut());
static ARENA_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The global allocator of any executable that runs guests. Outside a worker, this is the system's.
pub struct Heap;

/// Makes all later allocations shared with the processes that this one forks.
pub fn share() -> io::Result<()> {
    let mut bytes = LARGEST_ARENA;
    let start = loop {
        let (protection, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: a new mapping, wherever the host has room.
        match unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, protection, flags) } {
            Ok(start) => break start,
            Err(errno) if bytes <= SMALLEST_ARENA => return Err(errno.into()),
            Err(_) => bytes /= 4,
        }
    };
    const { assert!(size_of::<Dlmalloc<Unused>>() <= GRANULE) };
    let unused = Unused { next: Cell::new(start as usize + GRANULE), end: start as usize + bytes };
    // SAFETY: the state fits in the first granule, which is never handed out. A core dump of the arena
    // would fill it with pages.
    unsafe {
        start.cast::<Dlmalloc<Unused>>().write(Dlmalloc::new_with_allocator(unused));
        mm::madvise(start, bytes, Advice::LinuxDontDump)?;
    }
    ARENA_BYTES.store(bytes, Relaxed);
    ARENA.store(start.cast(), Relaxed);
    if is_shared(std::hint::black_box(Box::new(0_u8)).as_ref()) {
        Ok(())
    } else {
        Err(io::Error::other("this executable's global allocator is not icount's"))
    }
}

fn is_shared(block: *const u8) -> bool {
    (block as usize).wrapping_sub(ARENA.load(Relaxed) as usize) < ARENA_BYTES.load(Relaxed)
}

/// Gives back the whole granules of a block, which then read as zeros. Returns their offsets in it.
///
/// # Safety
/// The block is the caller's, and lies in the arena.
unsafe fn release(block: *mut u8, size: usize) -> std::ops::Range<usize> {
    let first = block.align_offset(GRANULE);
    let len = (size - first) / GRANULE * GRANULE;
    // SAFETY: these pages lie within the block.
    match unsafe { mm::madvise(block.add(first).cast(), len, Advice::LinuxRemove) } {
        Ok(()) => first..first + len,
        Err(_) => 0..0,
    }
}

// SAFETY: each block goes back to the allocator that it came from, told by its address, and the arena's
// allocator has one user at a time, as the module's comment says.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that both allocators ask for.
        unsafe {
            match ARENA.load(Relaxed).as_mut() {
                Some(arena) => arena.malloc(layout.size(), layout.align()),
                None => System.alloc(layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`, and only the new block is written.
        unsafe {
            let Some(arena) = ARENA.load(Relaxed).as_mut() else { return System.alloc_zeroed(layout) };
            let block = arena.malloc(layout.size(), layout.align());
            if !block.is_null() {
                let zeroed = if layout.size() >= BIG_BLOCK { release(block, layout.size()) } else { 0..0 };
                block.write_bytes(0, zeroed.start);
                block.add(zeroed.end).write_bytes(0, layout.size() - zeroed.end);
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is the caller's to free, and a shared one implies an arena.
        unsafe {
            if !is_shared(block) {
                return System.dealloc(block, layout);
            }
            if layout.size() >= BIG_BLOCK {
                release(block, layout.size());
            }
            (*ARENA.load(Relaxed)).free(block, layout.size(), layout.align());
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, and the copy stays within both blocks.
        unsafe {
            let Some(arena) = ARENA.load(Relaxed).as_mut() else {
                return System.realloc(block, layout, size);
            };
            if is_shared(block) && layout.size() < BIG_BLOCK {
                return arena.realloc(block, layout.size(), layout.align(), size);
            }
            let moved = arena.malloc(size, layout.align());
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// The part of the arena that the allocator has not asked for yet.
struct Unused {
    next: Cell<usize>,
    end: usize,
}

// SAFETY: it hands out each part of the arena once, and takes nothing back.
unsafe impl dlmalloc::Allocator for Unused {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let (start, size) = (self.next.get(), size.next_multiple_of(GRANULE));
        if size > self.end - start {
            return (ptr::null_mut(), 0, 0);
        }
        self.next.set(start + size);
        (start as *mut u8, size, 0)
    }

    fn remap(&self, _block: *mut u8, _old_size: usize, _new_size: usize, _can_move: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _block: *mut u8, _old_size: usize, _new_size: usize) -> bool {
        false
    }

    fn free(&self, _block: *mut u8, _size: usize) -> bool {
        false
    }

    fn can_release_part(&self, _flags: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        GRANULE
    }
}
