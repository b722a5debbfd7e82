//! The syscalls that 32-bit ARM has under other names or in other forms. The work is the shared handlers'.

use emulator::{GuestAddr, PAGE_SIZE, Registers};

use crate::errno::{EFAULT, EINVAL, SysResult, require};
use crate::syscalls::{Syscall, Wide, attributes, copy, io, memory, status, syscalls};
use crate::task::Task;

pub static OWN: &[Syscall] = syscalls! {
    mmap2(Ptr, Long, Bits, Bits, Int, Ptr) => mmap2;
    _llseek(Int, Bits, Bits, Ptr, Int) => llseek;
    truncate64(Path, Wide) => |task, path, Wide(len)| attributes::truncate(task, path, len);
    ftruncate64(Int, Wide) => |task, fd, Wide(len)| attributes::ftruncate(task, fd, len);
    statfs64(Path, Int, Ptr) => |task, path, _: u32, out| status::statfs(task, path, out);
    fstatfs64(Int, Int, Ptr) => |task, fd, _: u32, out| status::fstatfs(task, fd, out);
    sendfile64(Int, Int, Ptr, Long) => copy::sendfile;
    cacheflush(Ptr, Ptr, Bits) => cacheflush;
    set_tls(Ptr) => set_tls;
    get_tls() => get_tls;
};

pub fn name(number: u64) -> Option<&'static str> {
    match number {
        0xf_0002 => return Some("cacheflush"),
        0xf_0005 => return Some("set_tls"),
        0xf_0006 => return Some("get_tls"),
        _ => {}
    }
    let name = ::syscalls::arm::Sysno::new(number as usize)?.name();
    Some(match name {
        "_newselect" => "select",
        "arm_fadvise64_64" => "fadvise64",
        "arm_sync_file_range" => "sync_file_range",
        "fcntl64" => "fcntl",
        "fstat64" => "fstat",
        "fstatat64" => "newfstatat",
        "lstat64" => "lstat",
        "sigreturn" => "rt_sigreturn",
        "stat64" => "stat",
        "ugetrlimit" => "getrlimit",
        // These have narrower structures or ids than the shared syscalls of their names. No C library uses them.
        "stat" => "oldstat",
        "lstat" => "oldlstat",
        "fstat" => "oldfstat",
        "getgroups" => "getgroups16",
        "getresuid" => "getresuid16",
        "getresgid" => "getresgid16",
        _ => name,
    })
}

fn mmap2(
    task: &mut Task,
    hint: GuestAddr,
    len: u64,
    protection: u32,
    flags: i32,
    fd: i32,
    page: u64,
) -> SysResult {
    memory::mmap(task, hint, len, protection, flags, fd, page * PAGE_SIZE)
}

fn llseek(task: &mut Task, fd: i32, high: u64, low: u64, out: GuestAddr, whence: i32) -> SysResult {
    let position = io::lseek(task, fd, (high << 32 | low) as i64, whence)?;
    task.write_u64(out, position).map(|()| 0)
}

/// The engine has seen every write to code already.
fn cacheflush(task: &mut Task, start: GuestAddr, end: GuestAddr, flags: u32) -> SysResult {
    require(start <= end && flags == 0, EINVAL)?;
    require(task.space.memory.is_mapped(start..end), EFAULT).map(|()| 0)
}

fn set_tls(task: &mut Task, tls: GuestAddr) -> SysResult {
    let mut registers = task.registers();
    registers.set_thread_pointer(tls);
    task.set_registers(&registers);
    Ok(0)
}

fn get_tls(task: &mut Task) -> SysResult {
    let Registers::Arm(registers) = task.registers() else { return Err(EINVAL) };
    Ok(registers.tls.into())
}
