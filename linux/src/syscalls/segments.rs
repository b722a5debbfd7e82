//! System V shared memory. Segments belong to the run: no other process sees them, and none outlasts it.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};

use emulator::{Contents, GuestAddr, MapRequest, PAGE_SIZE, Protection};
use libc::{IPC_CREAT, IPC_EXCL, IPC_PRIVATE, MAP_FIXED, MAP_FIXED_NOREPLACE};
use recording::Backing;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};

use crate::errno::{EEXIST, EINVAL, ENOENT, SysResult, require};
use crate::machine::{GROUP_ID, MEMORY_BYTES, USER_ID};
use crate::process::Pid;
use crate::task::Task;

const NAME_PREFIX: &str = "/SYSV";
/// Asks for the current form of a structure, which is the only one here.
const IPC_64: i32 = 0x100;
const SHM_EXEC: i32 = 0o100_000;

/// By id, which is also an inode number.
#[derive(Default)]
pub struct Segments(BTreeMap<i32, Segment>);

struct Segment {
    key: i32,
    size: u64,
    mode: u32,
    creator: Pid,
    memory: OwnedFd,
}

pub fn shmget(task: &mut Task, key: i32, size: u64, flags: i32) -> SysResult {
    let mut segments = task.kernel.segments.0.iter();
    if let Some((&id, segment)) = segments.find(|(_, segment)| key != IPC_PRIVATE && segment.key == key) {
        require(flags & (IPC_CREAT | IPC_EXCL) != IPC_CREAT | IPC_EXCL, EEXIST)?;
        return require(size <= segment.size, EINVAL).map(|()| id as u64);
    }
    require(key == IPC_PRIVATE || flags & IPC_CREAT != 0, ENOENT)?;
    require((1..=MEMORY_BYTES).contains(&size), EINVAL)?;
    let memory = memfd_create("segment", MemfdFlags::CLOEXEC)?;
    ftruncate(&memory, size.next_multiple_of(PAGE_SIZE))?;
    let id = task.kernel.inodes.next_number();
    task.kernel
        .segments
        .0
        .insert(id as i32, Segment { key, size, mode: flags as u32 & 0o777, creator: task.pid, memory });
    Ok(id)
}

pub fn shmat(task: &mut Task, id: i32, address: GuestAddr, flags: i32) -> SysResult {
    let segment = task.kernel.segments.0.get(&id).ok_or(EINVAL)?;
    let (memory, len) = (segment.memory.try_clone()?, segment.size.next_multiple_of(PAGE_SIZE));
    let name = format!("{NAME_PREFIX}{:08x} (deleted)", segment.key).into();
    let placement = match address {
        GuestAddr::NULL => 0,
        _ if flags & libc::SHM_REMAP != 0 => MAP_FIXED,
        _ => MAP_FIXED_NOREPLACE,
    };
    let address = if flags & libc::SHM_RND != 0 { address.page_start() } else { address };
    let start = task
        .find_room(address, len, placement)
        .map_err(|errno| if errno == EEXIST { EINVAL } else { errno })?;
    let mut protection = Protection::READ;
    protection.set(Protection::WRITE, flags & libc::SHM_RDONLY == 0);
    protection.set(Protection::EXECUTE, flags & SHM_EXEC != 0);
    let (contents, backing) =
        (Contents::File { file: memory.as_fd(), offset: 0 }, Backing::Unlinked { name, inode: id as u64 });
    task.map(MapRequest { start, len, protection, shared: true, contents, backing }).map(|()| start.0)
}

pub fn shmdt(task: &mut Task, start: GuestAddr) -> SysResult {
    let mapping = &task.space.memory.region_at(start).ok_or(EINVAL)?.1.mapping;
    let is_segment = matches!(&mapping.backing, Backing::Unlinked { name, .. } if name.as_encoded_bytes().starts_with(NAME_PREFIX.as_bytes()));
    require(is_segment && mapping.start == start.0, EINVAL)?;
    task.unmap(start..start + mapping.len).map(|()| 0)
}

pub fn shmctl(task: &mut Task, id: i32, command: i32, out: GuestAddr) -> SysResult {
    let segment = task.kernel.segments.0.get(&id).ok_or(EINVAL)?;
    match command & !IPC_64 {
        // Mappings keep the memory.
        libc::IPC_RMID => drop(task.kernel.segments.0.remove(&id)),
        libc::IPC_STAT => {
            let is_attachment =
                |backing: &Backing| matches!(backing, Backing::Unlinked { inode, .. } if *inode == id as u64);
            let regions = task.space.memory.regions(GuestAddr::NULL..task.space.shape.layout.end);
            let attachments = regions.filter(|(_, region)| is_attachment(&region.mapping.backing)).count();
            let ids = [segment.key as u32, USER_ID, GROUP_ID, USER_ID, GROUP_ID, segment.mode, 0];
            let record =
                ids.into_iter().fold(task.record(), |record, id| record.u32(id)).words([0, 0, segment.size]);
            let record = record.raw(&[0; 24]).u32(segment.creator).u32(0).words([attachments as u64, 0, 0]);
            task.write(out, &record.bytes)?;
        }
        libc::SHM_LOCK | libc::SHM_UNLOCK => {}
        _ => return task.unsupported(format_args!("the shmctl command {command}"), EINVAL),
    }
    Ok(0)
}
