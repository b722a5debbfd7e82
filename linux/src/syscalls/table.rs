//! Every syscall that the ABIs share, by Linux's name for it. Dispatch, traces and the docs all read this.

use emulator::GuestAddr;
use libc::{AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};

use super::*;
use crate::errno::{ENOSPC, ENOSYS, EPERM, Errno};
use crate::files::{O_CREAT, O_TRUNC, O_WRONLY};
use crate::fs::AT_FDCWD;
use crate::machine::{GROUP_ID, USER_ID};

const NULL: GuestAddr = GuestAddr::NULL;
const NO_FOLLOW: u32 = AT_SYMLINK_NOFOLLOW as u32;

static FAMILIES: [(&str, &[Syscall]); 11] = [
    ("Reading and writing", TRANSFERS),
    ("Descriptors", DESCRIPTORS),
    ("Names and directories", NAMES),
    ("File attributes", ATTRIBUTES),
    ("Waiting for events", EVENTS),
    ("Sockets", SOCKETS),
    ("Memory", MEMORY),
    ("Threads and processes", PROCESSES),
    ("Signals", SIGNALS),
    ("Time", TIME),
    ("Identity and scheduling", IDENTITY),
];

const TRANSFERS: &[Syscall] = syscalls! {
    read(Int, Out, Long) => io::read;
    write(Int, Data, Long) => io::write;
    readv(Int, Ptr, Int) => io::readv;
    writev(Int, Ptr, Int) => io::writev;
    pread64(Int, Out, Long, Wide) => io::pread;
    pwrite64(Int, Data, Long, Wide) => io::pwrite;
    preadv(Int, Ptr, Int, Long, Long) => io::preadv;
    pwritev(Int, Ptr, Int, Long, Long) => io::pwritev;
    preadv2(Int, Ptr, Int, Long, Long, Bits) => io::preadv2;
    pwritev2(Int, Ptr, Int, Long, Long, Bits) => io::pwritev2;
    lseek(Int, Long, Int) => io::lseek;
    sendfile(Int, Int, Ptr, Long) => copy::sendfile;
    copy_file_range(Int, Ptr, Int, Ptr, Long, Bits) => copy::copy_file_range;
    splice(Int, Ptr, Int, Ptr, Long, Bits) => copy::splice;
    fsync(Int) => io::fsync;
    fdatasync(Int) => io::fsync;
    sync_file_range(Int) => io::advise;
    syncfs(Int) => io::advise;
    sync() => succeed;
    fadvise64(Int) => io::advise;
    readahead(Int) => io::advise;
};

const DESCRIPTORS: &[Syscall] = syscalls! {
    openat(Int, Path, Bits, Mode) => open::openat;
    open(Path, Bits, Mode) => |task, path, flags, mode| open::openat(task, AT_FDCWD, path, flags, mode);
    creat(Path, Mode) => |task, path, mode| open::openat(task, AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
    memfd_create(Path, Bits) => open::memfd_create;
    pipe2(Ptr, Bits) => open::pipe2;
    pipe(Ptr) => |task, fds| open::pipe2(task, fds, 0);
    close(Int) => control::close;
    close_range(Int, Int, Bits) => control::close_range;
    dup(Int) => control::dup;
    dup2(Int, Int) => control::dup2;
    dup3(Int, Int, Bits) => control::dup3;
    fcntl(Int, Int, Ptr) => control::fcntl;
    ioctl(Int, Bits, Ptr) => control::ioctl;
    flock(Int, Int) => locks::flock;
};

const NAMES: &[Syscall] = syscalls! {
    getcwd(Out, Long) => names::getcwd;
    chdir(Path) => names::chdir;
    fchdir(Int) => names::fchdir;
    umask(Mode) => names::umask;
    getdents64(Int, Ptr, Int) => names::getdents64;
    getdents(Int, Ptr, Int) => names::getdents;
    mkdirat(Int, Path, Mode) => names::mkdirat;
    mkdir(Path, Mode) => |task, path, mode| names::mkdirat(task, AT_FDCWD, path, mode);
    mknodat(Int, Path, Mode) => names::mknodat;
    mknod(Path, Mode) => |task, path, mode| names::mknodat(task, AT_FDCWD, path, mode);
    unlinkat(Int, Path, Bits) => names::unlinkat;
    unlink(Path) => |task, path| names::unlinkat(task, AT_FDCWD, path, 0);
    rmdir(Path) => |task, path| names::unlinkat(task, AT_FDCWD, path, AT_REMOVEDIR as u32);
    renameat2(Int, Path, Int, Path, Bits) => names::renameat2;
    renameat(Int, Path, Int, Path) => |task, at, old, to, new| names::renameat2(task, at, old, to, new, 0);
    rename(Path, Path) => |task, old, new| names::renameat2(task, AT_FDCWD, old, AT_FDCWD, new, 0);
    linkat(Int, Path, Int, Path, Bits) => names::linkat;
    link(Path, Path) => |task, old, new| names::linkat(task, AT_FDCWD, old, AT_FDCWD, new, 0);
    symlinkat(Path, Int, Path) => names::symlinkat;
    symlink(Path, Path) => |task, target, path| names::symlinkat(task, target, AT_FDCWD, path);
    readlinkat(Int, Path, Out, Int) => names::readlinkat;
    readlink(Path, Out, Int) => |task, path, out, len| names::readlinkat(task, AT_FDCWD, path, out, len);
};

const ATTRIBUTES: &[Syscall] = syscalls! {
    statx(Int, Path, Bits, Bits, Ptr) => status::statx;
    newfstatat(Int, Path, Ptr, Bits) => status::fstatat;
    stat(Path, Ptr) => |task, path, out| status::fstatat(task, AT_FDCWD, path, out, 0);
    lstat(Path, Ptr) => |task, path, out| status::fstatat(task, AT_FDCWD, path, out, NO_FOLLOW);
    fstat(Int, Ptr) => status::fstat;
    statfs(Path, Ptr) => status::statfs;
    fstatfs(Int, Ptr) => status::fstatfs;
    faccessat2(Int, Path, Int, Bits) => status::faccessat;
    faccessat(Int, Path, Int) => |task, at, path, mode| status::faccessat(task, at, path, mode, 0);
    access(Path, Int) => |task, path, mode| status::faccessat(task, AT_FDCWD, path, mode, 0);
    fchmodat2(Int, Path, Mode, Bits) => attributes::fchmodat;
    fchmodat(Int, Path, Mode) => |task, at, path, mode| attributes::fchmodat(task, at, path, mode, 0);
    chmod(Path, Mode) => |task, path, mode| attributes::fchmodat(task, AT_FDCWD, path, mode, 0);
    fchmod(Int, Mode) => attributes::fchmod;
    fchownat(Int, Path, Int, Int, Bits) => attributes::fchownat;
    chown(Path, Int, Int) => |task, path, user, group| attributes::fchownat(task, AT_FDCWD, path, user, group, 0);
    lchown(Path, Int, Int) => |task, path, user, group| attributes::fchownat(task, AT_FDCWD, path, user, group, NO_FOLLOW);
    fchown(Int, Int, Int) => attributes::fchown;
    utimensat(Int, Path, Ptr, Bits) => attributes::utimensat;
    futimesat(Int, Path, Ptr) => attributes::futimesat;
    utimes(Path, Ptr) => |task, path, times| attributes::futimesat(task, AT_FDCWD, path, times);
    utime(Path, Ptr) => attributes::utime;
    truncate(Path, Long) => attributes::truncate;
    ftruncate(Int, Long) => attributes::ftruncate;
    fallocate(Int, Bits, Wide, Wide) => attributes::fallocate;
    getxattr(Path, Path, Out, Long) => attributes::getxattr::<attributes::Followed>;
    lgetxattr(Path, Path, Out, Long) => attributes::getxattr::<attributes::Unfollowed>;
    fgetxattr(Int, Path, Out, Long) => attributes::getxattr::<i32>;
    listxattr(Path, Out, Long) => attributes::listxattr::<attributes::Followed>;
    llistxattr(Path, Out, Long) => attributes::listxattr::<attributes::Unfollowed>;
    flistxattr(Int, Out, Long) => attributes::listxattr::<i32>;
    setxattr(Path, Path, Data, Long, Bits) => attributes::setxattr::<attributes::Followed>;
    lsetxattr(Path, Path, Data, Long, Bits) => attributes::setxattr::<attributes::Unfollowed>;
    fsetxattr(Int, Path, Data, Long, Bits) => attributes::setxattr::<i32>;
    removexattr(Path, Path) => attributes::removexattr::<attributes::Followed>;
    lremovexattr(Path, Path) => attributes::removexattr::<attributes::Unfollowed>;
    fremovexattr(Int, Path) => attributes::removexattr::<i32>;
};

const EVENTS: &[Syscall] = syscalls! {
    poll(Ptr, Int, Int) => poll::poll;
    ppoll(Ptr, Int, Ptr, Ptr) => poll::ppoll;
    select(Int, Ptr, Ptr, Ptr, Ptr) => poll::select;
    pselect6(Int, Ptr, Ptr, Ptr, Ptr, Ptr) => poll::pselect;
    epoll_create1(Bits) => events::epoll_create1;
    epoll_create(Int) => events::epoll_create;
    epoll_ctl(Int, Int, Int, Ptr) => events::epoll_ctl;
    epoll_wait(Int, Ptr, Int, Int) => |task, fd, out, most, timeout| events::epoll_pwait(task, fd, out, most, timeout, NULL);
    epoll_pwait(Int, Ptr, Int, Int, Ptr) => events::epoll_pwait;
    epoll_pwait2(Int, Ptr, Int, Ptr, Ptr) => events::epoll_pwait2;
    eventfd2(Int, Bits) => events::eventfd;
    eventfd(Int) => |task, count| events::eventfd(task, count, 0);
    futex(Ptr, Int, Bits, Ptr, Ptr, Bits) => futex::futex;
    set_robust_list(Ptr) => futex::set_robust_list;
    get_robust_list(Int, Ptr, Ptr) => futex::get_robust_list;
};

const SOCKETS: &[Syscall] = syscalls! {
    socket(Int, Bits, Int) => sockets::socket;
    socketpair(Int, Bits, Int, Ptr) => sockets::socketpair;
    bind(Int, Data, Int) => sockets::bind;
    listen(Int) => sockets::listen;
    connect(Int, Data, Int) => sockets::connect;
    accept4(Int, Ptr, Ptr, Bits) => sockets::accept;
    accept(Int, Ptr, Ptr) => |task, fd, address, len| sockets::accept(task, fd, address, len, 0);
    shutdown(Int, Int) => sockets::shutdown;
    getsockname(Int, Ptr, Ptr) => sockets::getsockname;
    getpeername(Int, Ptr, Ptr) => sockets::getpeername;
    getsockopt(Int, Int, Int, Ptr, Ptr) => socket_options::getsockopt;
    setsockopt(Int, Int, Int, Data, Int) => socket_options::setsockopt;
    sendto(Int, Data, Long, Bits, Ptr, Int) => messages::sendto;
    send(Int, Data, Long, Bits) => |task, fd, data, len, flags| messages::sendto(task, fd, data, len, flags, NULL, 0);
    recvfrom(Int, Out, Long, Bits, Ptr, Ptr) => messages::recvfrom;
    recv(Int, Out, Long, Bits) => |task, fd, out, len, flags| messages::recvfrom(task, fd, out, len, flags, NULL, NULL);
    sendmsg(Int, Ptr, Bits) => messages::sendmsg;
    recvmsg(Int, Ptr, Bits) => messages::recvmsg;
    sendmmsg(Int, Ptr, Int, Bits) => messages::sendmmsg;
    recvmmsg(Int, Ptr, Int, Bits) => messages::recvmmsg;
};

const MEMORY: &[Syscall] = syscalls! {
    brk(Ptr) => memory::brk;
    mmap(Ptr, Long, Bits, Bits, Int, Ptr) => memory::mmap;
    munmap(Ptr, Long) => memory::munmap;
    mprotect(Ptr, Long, Bits) => memory::mprotect;
    mremap(Ptr, Long, Long, Bits, Ptr) => memory::mremap;
    madvise(Ptr, Long, Int) => memory::madvise;
    msync(Ptr, Long, Bits) => memory::msync;
    mincore(Ptr, Long, Ptr) => memory::mincore;
    mlock(Ptr, Long) => memory::mlock;
    mlock2(Ptr, Long) => memory::mlock;
    munlock(Ptr, Long) => memory::mlock;
    mlockall() => succeed;
    munlockall() => succeed;
    shmget(Bits, Long, Mode) => segments::shmget;
    shmat(Int, Ptr, Bits) => segments::shmat;
    shmdt(Ptr) => segments::shmdt;
    shmctl(Int, Int, Ptr) => segments::shmctl;
    membarrier(Int) => memory::membarrier;
};

const PROCESSES: &[Syscall] = syscalls! {
    clone(Bits, Ptr, Ptr, Ptr, Ptr) => process::clone;
    clone3(Ptr, Long) => process::clone3;
    fork() => process::fork;
    vfork() => process::vfork;
    execve(Path, Strings, Ptr) => |task, path, arguments, environment| process::execveat(task, AT_FDCWD, path, arguments, environment, 0);
    execveat(Int, Path, Strings, Ptr, Bits) => process::execveat;
    exit(Int) => wait::exit;
    exit_group(Int) => wait::exit_group;
    wait4(Int, Ptr, Bits, Ptr) => wait::wait4;
    waitid(Int, Int, Ptr, Bits, Ptr) => wait::waitid;
    pidfd_open(Int, Bits) => wait::pidfd_open;
    set_tid_address(Ptr) => identity::set_tid_address;
    getpid() => identity::getpid;
    gettid() => identity::gettid;
    getppid() => identity::getppid;
    getpgid(Int) => identity::getpgid;
    getpgrp() => |task| identity::getpgid(task, 0);
    setpgid(Int, Int) => identity::setpgid;
    getsid(Int) => identity::getsid;
    setsid() => identity::setsid;
    prctl(Int, Ptr) => identity::prctl;
};

const SIGNALS: &[Syscall] = syscalls! {
    rt_sigaction(Int, Ptr, Ptr, Long) => signals::sigaction;
    rt_sigprocmask(Int, Ptr, Ptr, Long) => signals::sigprocmask;
    rt_sigpending(Ptr) => signals::sigpending;
    rt_sigsuspend(Ptr) => signals::sigsuspend;
    rt_sigtimedwait(Ptr, Ptr, Ptr) => signals::sigtimedwait;
    rt_sigreturn() => signals::sigreturn;
    sigaltstack(Ptr, Ptr) => signals::sigaltstack;
    pause() => |task| signals::sigsuspend(task, NULL);
    kill(Int, Int) => signals::kill;
    tgkill(Int, Int, Int) => |task, pid, tid, signal| signals::signal_thread(task, Some(pid), tid, signal, NULL);
    tkill(Int, Int) => |task, tid, signal| signals::signal_thread(task, None, tid, signal, NULL);
    rt_sigqueueinfo(Int, Int, Ptr) => signals::sigqueueinfo;
    rt_tgsigqueueinfo(Int, Int, Int, Ptr) => |task, pid, tid, signal, info| signals::signal_thread(task, Some(pid), tid, signal, info);
    pidfd_send_signal(Int, Int, Ptr) => signals::pidfd_send_signal;
    signalfd4(Int, Ptr, Long, Bits) => signals::signalfd;
    signalfd(Int, Ptr, Long) => |task, fd, set, size| signals::signalfd(task, fd, set, size, 0);
};

const TIME: &[Syscall] = syscalls! {
    clock_gettime(Int, Ptr) => time::clock_gettime;
    clock_getres(Int, Ptr) => time::clock_getres;
    gettimeofday(Ptr, Ptr) => time::gettimeofday;
    time(Ptr) => time::time;
    times(Ptr) => time::times;
    getrusage(Int, Ptr) => time::getrusage;
    clock_nanosleep(Int, Bits, Ptr, Ptr) => time::clock_nanosleep;
    nanosleep(Ptr, Ptr) => |task, time, left| time::clock_nanosleep(task, libc::CLOCK_MONOTONIC, 0, time, left);
    alarm(Int) => timers::alarm;
    setitimer(Int, Ptr, Ptr) => timers::setitimer;
    getitimer(Int, Ptr) => timers::getitimer;
    timer_create(Int, Ptr, Ptr) => timers::timer_create;
    timer_settime(Int, Bits, Ptr, Ptr) => timers::timer_settime;
    timer_gettime(Int, Ptr) => timers::timer_gettime;
    timer_getoverrun(Int) => timers::timer_getoverrun;
    timer_delete(Int) => timers::timer_delete;
    timerfd_create(Int, Bits) => timers::timerfd_create;
    timerfd_settime(Int, Bits, Ptr, Ptr) => timers::timerfd_settime;
    timerfd_gettime(Int, Ptr) => timers::timerfd_gettime;
};

const IDENTITY: &[Syscall] = syscalls! {
    uname(Ptr) => identity::uname;
    sysinfo(Ptr) => identity::sysinfo;
    getrandom(Out, Long, Bits) => identity::getrandom;
    getuid() => |_| Ok(USER_ID.into());
    geteuid() => |_| Ok(USER_ID.into());
    getgid() => |_| Ok(GROUP_ID.into());
    getegid() => |_| Ok(GROUP_ID.into());
    getresuid(Ptr, Ptr, Ptr) => |task, a, b, c| identity::report_ids(task, USER_ID, [a, b, c]);
    getresgid(Ptr, Ptr, Ptr) => |task, a, b, c| identity::report_ids(task, GROUP_ID, [a, b, c]);
    getgroups(Int, Ptr) => identity::getgroups;
    setuid(Int) => |_, id| identity::keep_ids(USER_ID, &[id]);
    setgid(Int) => |_, id| identity::keep_ids(GROUP_ID, &[id]);
    setreuid(Int, Int) => |_, a, b| identity::keep_ids(USER_ID, &[a, b]);
    setregid(Int, Int) => |_, a, b| identity::keep_ids(GROUP_ID, &[a, b]);
    setresuid(Int, Int, Int) => |_, a, b, c| identity::keep_ids(USER_ID, &[a, b, c]);
    setresgid(Int, Int, Int) => |_, a, b, c| identity::keep_ids(GROUP_ID, &[a, b, c]);
    setfsuid() => |_| Ok(USER_ID.into());
    setfsgid() => |_| Ok(GROUP_ID.into());
    capget(Ptr, Ptr) => identity::capget;
    personality() => succeed;
    prlimit64(Int, Int, Ptr, Ptr) => scheduling::prlimit;
    getrlimit(Int, Ptr) => scheduling::getrlimit;
    setrlimit(Int, Ptr) => scheduling::setrlimit;
    sched_yield() => scheduling::sched_yield;
    getcpu(Ptr, Ptr) => scheduling::getcpu;
    sched_getaffinity(Int, Int, Out) => scheduling::sched_getaffinity;
    sched_setaffinity(Int, Int, Ptr) => scheduling::sched_setaffinity;
    sched_getscheduler(Int) => scheduling::sched_getscheduler;
    sched_setscheduler(Int, Int, Ptr) => scheduling::sched_setscheduler;
    sched_getparam(Int, Ptr) => scheduling::sched_getparam;
    sched_setparam(Int, Ptr) => scheduling::sched_setparam;
    sched_get_priority_min(Int) => |_, policy| scheduling::priority_bound(policy, 1);
    sched_get_priority_max(Int) => |_, policy| scheduling::priority_bound(policy, 99);
    sched_rr_get_interval(Int, Ptr) => scheduling::sched_rr_get_interval;
    getpriority(Int, Int) => scheduling::getpriority;
    setpriority(Int, Int, Int) => scheduling::setpriority;
    ioprio_get() => succeed;
    ioprio_set() => succeed;
};

/// Refused as a real kernel might, so that a program that copes needs no caveat.
static REFUSALS: [(Errno, Handler, &str); 3] = [
    (
        ENOSYS,
        |_, _| Err(ENOSYS),
        "rseq io_uring_setup io_setup openat2 futex_waitv userfaultfd seccomp landlock_create_ruleset \
         get_mempolicy set_mempolicy mbind move_pages migrate_pages map_shadow_stack mseal memfd_secret \
         cachestat statmount listmount name_to_handle_at sched_getattr sched_setattr process_madvise \
         pidfd_getfd kcmp keyctl add_key request_key pkey_mprotect pkey_free",
    ),
    (ENOSPC, |_, _| Err(ENOSPC), "pkey_alloc"),
    (
        EPERM,
        |_, _| Err(EPERM),
        "perf_event_open bpf unshare setns mount umount2 pivot_root chroot setgroups capset sethostname \
         setdomainname settimeofday clock_settime reboot swapon swapoff syslog acct iopl ioperm init_module \
         finit_module delete_module",
    ),
];

type Handler = fn(&mut Task, Arguments) -> SysResult;

fn succeed(_task: &mut Task) -> SysResult {
    Ok(0)
}

pub fn find(abi: &dyn Abi, name: &'static str) -> Option<Syscall> {
    let named = |wanted: &str| {
        let shared = FAMILIES.iter().flat_map(|(_, family)| *family);
        abi.own_syscalls().iter().chain(shared).find(|syscall| syscall.name == wanted).copied().or_else(
            || {
                let (_, handler, _) =
                    REFUSALS.iter().find(|(_, _, names)| names.split(' ').any(|name| name == wanted))?;
                Some(Syscall { name, shown: &[], time64: false, handler: *handler })
            },
        )
    };
    // A 32-bit ABI has second forms with wider times or ids, which are the same syscalls otherwise.
    let time64 = name.ends_with("time64") || name == "epoll_pwait2";
    let first_form =
        name.strip_suffix("_time64").or_else(|| name.strip_suffix(if time64 { "64" } else { "32" }));
    Some(Syscall { name, time64, ..named(name).or_else(|| named(first_form?))? })
}

/// The Markdown tables of the page on syscalls.
pub fn support_table() -> String {
    let list = |mut names: Vec<&str>| {
        names.sort_unstable();
        names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" ")
    };
    let mut text = String::from("| Family | Supported |\n|---|---|\n");
    for (title, family) in FAMILIES {
        text += &format!("| {title} | {} |\n", list(family.iter().map(|syscall| syscall.name).collect()));
    }
    text += "\n| Error | Refused, with no caveat |\n|---|---|\n";
    for (errno, _, names) in REFUSALS {
        text += &format!("| `{errno}` | {} |\n", list(names.split(' ').collect()));
    }
    text
}
