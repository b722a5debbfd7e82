//! Maps and unmaps memory. Placement depends on the guest's own map alone.

use std::ops::Range;

use emulator::{Contents, GuestAddr, MapRequest, PAGE_SIZE, Protection};
use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_HUGETLB, MAP_NORESERVE, MAP_PRIVATE};
use recording::Backing;

use crate::errno::{EACCES, EEXIST, EFAULT, EINVAL, ENODEV, ENOMEM, EPERM, Result, SysResult, require};
use crate::files::{Device, Regular};
use crate::task::Task;

const MAP_TYPE: i32 = 0xf;
const MAP_32BIT: i32 = 0x40;
const LOW_AREA: Range<GuestAddr> = GuestAddr(1 << 30)..GuestAddr(1 << 31);
/// Linux refuses a request for writable memory that the machine could never back.
const LARGEST_COMMITMENT: u64 = 1 << 40;
const MREMAP_DONTUNMAP: i32 = 4;
const MADV_POPULATE: Range<i32> = 22..24;
const MADV_DONTNEED_LOCKED: i32 = 24;
/// All commands up to those about restartable sequences.
const MEMBARRIER_COMMANDS: i32 = 0x7f;

/// The pages that hold `len` bytes from `start`, which must begin one.
fn pages(start: GuestAddr, len: u64) -> Result<Range<GuestAddr>> {
    require(start.is_page_aligned(), EINVAL)?;
    let end =
        len.checked_next_multiple_of(PAGE_SIZE).and_then(|len| start.0.checked_add(len)).ok_or(ENOMEM)?;
    Ok(start..GuestAddr(end))
}

fn whole_pages(len: u64) -> Result<u64> {
    require(len > 0, EINVAL)?;
    len.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)
}

impl Task<'_> {
    pub(super) fn map(&mut self, request: MapRequest) -> Result<()> {
        let result = self.space.memory.map(request);
        self.mapped(result)
    }

    pub(super) fn unmap(&mut self, range: Range<GuestAddr>) -> Result<()> {
        let result = self.space.memory.unmap(range.start, range.end - range.start);
        self.mapped(result)
    }

    fn mapped_pages(&self, start: GuestAddr, len: u64) -> Result<Range<GuestAddr>> {
        let range = pages(start, len)?;
        require(self.space.memory.is_mapped(range.clone()), ENOMEM).map(|()| range)
    }

    fn is_available(&self, start: GuestAddr, len: u64) -> bool {
        let area = &self.space.shape.layout.mmap_area;
        pages(start, len).is_ok_and(|range| {
            start >= area.start && range.end <= area.end && self.space.memory.is_free(range)
        })
    }

    fn check_fixed(&mut self, start: GuestAddr, len: u64) -> Result<Range<GuestAddr>> {
        let (range, layout) = (pages(start, len)?, &self.space.shape.layout);
        require(start >= layout.mmap_area.start, EPERM)?;
        match range.end {
            end if end <= layout.end => Ok(range),
            end if self.word_size() == 8 && end.0 <= 1 << 47 => {
                self.unsupported("a fixed mapping above 64 TiB", ENOMEM)
            }
            _ => Err(ENOMEM),
        }
    }

    pub(super) fn find_room(&mut self, hint: GuestAddr, len: u64, flags: i32) -> Result<GuestAddr> {
        if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            let range = self.check_fixed(hint, len)?;
            require(flags & MAP_FIXED_NOREPLACE == 0 || self.space.memory.is_free(range), EEXIST)?;
            return Ok(hint);
        }
        if self.is_available(hint.page_start(), len) {
            return Ok(hint.page_start());
        }
        let area = if flags & MAP_32BIT != 0 { LOW_AREA } else { self.space.shape.layout.mmap_area.clone() };
        self.space.memory.find_free(len, area).ok_or(ENOMEM)
    }

    /// Lets the first thread's stack reach as far as a raised limit allows.
    pub(super) fn grow_stack(&mut self, limit: u64) -> Result<()> {
        let shape = &self.space.shape;
        let more =
            (shape.stack.end - limit.min(shape.layout.largest_stack())).page_start()..shape.stack.start;
        let Some((_, region)) = self.space.memory.region_at(more.end) else { return Ok(()) };
        if !more.is_empty() && self.space.memory.is_free(more.clone()) {
            self.map(MapRequest::anonymous(more.start, more.end - more.start, region.protection))?;
            self.space.shape.stack.start = more.start;
        }
        Ok(())
    }
}

pub fn brk(task: &mut Task, wanted: GuestAddr) -> SysResult {
    let heap = task.space.shape.heap.clone();
    let (old_end, new_end) = (heap.end.page_end(), wanted.page_end());
    if wanted < heap.start || wanted - heap.start > LARGEST_COMMITMENT {
        return Ok(heap.end.0);
    }
    if new_end < old_end {
        task.unmap(new_end..old_end)?;
    } else if new_end > old_end {
        if !task.is_available(old_end, new_end - old_end) {
            return Ok(heap.end.0);
        }
        // Growing the last mapping keeps the heap in one piece, unless the guest has changed it.
        let is_whole = task.space.memory.region_at(heap.start).is_some_and(|(range, region)| {
            *range == (heap.start..old_end) && region.protection == Protection::READ | Protection::WRITE
        });
        if !is_whole
            || task
                .space
                .memory
                .remap(heap.start, old_end - heap.start, heap.start, new_end - heap.start)
                .is_err()
        {
            let request =
                MapRequest::anonymous(old_end, new_end - old_end, Protection::READ | Protection::WRITE);
            task.map(MapRequest { backing: Backing::Named("[heap]".into()), ..request })?;
        }
    }
    task.space.shape.heap.end = wanted;
    Ok(wanted.0)
}

pub fn mmap(
    task: &mut Task,
    hint: GuestAddr,
    len: u64,
    protection: u32,
    flags: i32,
    fd: i32,
    offset: u64,
) -> SysResult {
    let file = (flags & MAP_ANONYMOUS == 0).then(|| task.file(fd)).transpose()?;
    let (len, protection) = (whole_pages(len)?, Protection::from_bits_truncate(protection));
    require((1..=3).contains(&(flags & MAP_TYPE)) && offset.is_multiple_of(PAGE_SIZE), EINVAL)?;
    let (shared, is_writable) = (flags & MAP_TYPE != MAP_PRIVATE, protection.contains(Protection::WRITE));
    let is_committed = is_writable && file.is_none() && flags & MAP_NORESERVE == 0;
    require(flags & MAP_HUGETLB == 0 && (!is_committed || len <= LARGEST_COMMITMENT), ENOMEM)?;
    require(file.as_ref().is_none_or(|file| file.can_read()), EACCES)?;
    let start = task.find_room(hint, len, flags)?;
    let mut request = MapRequest { shared, ..MapRequest::anonymous(start, len, protection) };
    match file.as_ref().filter(|file| file.is::<Device>() != Some(&Device::Zero)) {
        Some(file) => {
            let fd = file.is::<Regular>().and(file.object.on_disk()).ok_or(ENODEV)?;
            if shared && is_writable && file.can_write() {
                file.inode.touch(task.kernel.clock.date());
            }
            (request.contents, request.backing) =
                (Contents::File { file: fd, offset }, task.kernel.backing_of(fd));
        }
        None if shared => {
            request.backing = Backing::Unlinked {
                name: "/dev/zero (deleted)".into(),
                inode: task.kernel.inodes.next_number(),
            };
        }
        None => {}
    }
    task.map(request).map(|()| start.0)
}

pub fn munmap(task: &mut Task, start: GuestAddr, len: u64) -> SysResult {
    let range = pages(start, len).ok().filter(|range| len > 0 && range.end.0 <= 1 << 47).ok_or(EINVAL)?;
    let range = start..range.end.min(task.space.shape.layout.end);
    if range.is_empty() { Ok(0) } else { task.unmap(range).map(|()| 0) }
}

pub fn mprotect(task: &mut Task, start: GuestAddr, len: u64, protection: u32) -> SysResult {
    let grows_down = protection & libc::PROT_GROWSDOWN as u32 != 0;
    let protection = Protection::from_bits(protection & !(libc::PROT_GROWSDOWN as u32)).ok_or(EINVAL)?;
    let mut range = task.mapped_pages(start, len)?;
    if grows_down {
        require(task.space.shape.stack.contains(&start), EINVAL)?;
        range.start = task.space.shape.stack.start;
    }
    if range.is_empty() {
        return Ok(0);
    }
    let result = task.space.memory.protect(range.start, range.end - range.start, protection);
    task.mapped(result).map(|()| 0)
}

pub fn mremap(
    task: &mut Task,
    start: GuestAddr,
    old_len: u64,
    new_len: u64,
    flags: i32,
    target: GuestAddr,
) -> SysResult {
    let (may_move, is_fixed) = (flags & libc::MREMAP_MAYMOVE != 0, flags & libc::MREMAP_FIXED != 0);
    if flags & MREMAP_DONTUNMAP != 0 || old_len == 0 {
        return task.unsupported("an mremap that keeps the old mapping", EINVAL);
    }
    require(flags & !(libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) == 0 && (may_move || !is_fixed), EINVAL)?;
    let (old, new_len) = (pages(start, old_len)?, whole_pages(new_len)?);
    let old_len = old.end - start;
    require(task.space.memory.region_at(start).is_some(), EFAULT)?;
    require(new_len <= old_len.max(LARGEST_COMMITMENT), ENOMEM)?;
    let to = if is_fixed {
        let new = task.check_fixed(target, new_len)?;
        require(new.end <= old.start || old.end <= new.start, EINVAL).map(|()| target)?
    } else if new_len < old_len {
        return task.unmap(start + new_len..old.end).map(|()| start.0);
    } else if new_len == old_len {
        return Ok(start.0);
    } else if task.is_available(old.end, new_len - old_len) {
        start
    } else {
        require(may_move, ENOMEM)?;
        task.find_room(GuestAddr::NULL, new_len, 0)?
    };
    let result = task.space.memory.remap(start, old_len, to, new_len);
    task.mapped(result).map(|()| to.0)
}

pub fn madvise(task: &mut Task, start: GuestAddr, len: u64, advice: i32) -> SysResult {
    let range = pages(start, len).map_err(|_| EINVAL)?;
    match advice {
        // Freed pages are cleared at once. When the host would get round to it is up to chance.
        libc::MADV_DONTNEED | libc::MADV_FREE | MADV_DONTNEED_LOCKED if len > 0 => {
            let result = task.space.memory.discard(start, range.end - start);
            task.mapped(result).map(|()| 0)
        }
        libc::MADV_REMOVE => {
            require(
                task.space.memory.regions(range.clone()).all(|(_, region)| region.mapping.shared),
                EINVAL,
            )?;
            task.space.memory.writable(start, (range.end - start) as usize).map_err(|_| EACCES)?.fill(0);
            Ok(0)
        }
        libc::MADV_NORMAL..=libc::MADV_DONTNEED
        | libc::MADV_FREE..=libc::MADV_DODUMP
        | libc::MADV_COLD
        | libc::MADV_PAGEOUT => task.mapped_pages(start, len).map(|_| 0),
        _ if MADV_POPULATE.contains(&advice) => task.mapped_pages(start, len).map(|_| 0),
        _ => Err(EINVAL),
    }
}

/// The host writes shared pages back in its own time, and every reader sees them meanwhile.
pub fn msync(task: &mut Task, start: GuestAddr, len: u64, flags: i32) -> SysResult {
    require(flags & !(libc::MS_ASYNC | libc::MS_INVALIDATE | libc::MS_SYNC) == 0, EINVAL)?;
    task.mapped_pages(start, len).map(|_| 0)
}

/// Every page is in memory, whatever the host has done with it.
pub fn mincore(task: &mut Task, start: GuestAddr, len: u64, out: GuestAddr) -> SysResult {
    let range = task.mapped_pages(start, len)?;
    task.space.memory.writable(out, ((range.end - start) / PAGE_SIZE) as usize)?.fill(1);
    Ok(0)
}

pub fn mlock(task: &mut Task, start: GuestAddr, len: u64) -> SysResult {
    task.mapped_pages(start.page_start(), len.saturating_add(start - start.page_start())).map(|_| 0)
}

/// With one thread running at a time, every barrier has been passed already.
pub fn membarrier(_task: &mut Task, command: i32) -> SysResult {
    require(command & !MEMBARRIER_COMMANDS == 0, EINVAL)?;
    Ok(if command == 0 { MEMBARRIER_COMMANDS as u64 } else { 0 })
}
