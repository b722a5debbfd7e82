//! Terminal requests. Settings go to the host's terminal, and job control stays inside the run.

use std::os::fd::AsFd;
use std::rc::Rc;

use emulator::GuestAddr;

use crate::errno::{ENOTTY, SysResult};
use crate::files::{O_ACCMODE, O_CLOEXEC, O_NONBLOCK, OpenFile, Stream};
use crate::host::{self, IOCTL_BYTES};
use crate::machine::SUPERVISOR_PID;
use crate::task::Task;

// These numbers and sizes are the same for every guest and host.
const TCGETS: u32 = 0x5401;
const TCSETS: u32 = 0x5402;
const TCSETSF: u32 = 0x5404;
const TCSBRK: u32 = 0x5409;
const TCFLSH: u32 = 0x540b;
const TIOCSCTTY: u32 = 0x540e;
const TIOCGPGRP: u32 = 0x540f;
const TIOCSPGRP: u32 = 0x5410;
const TIOCOUTQ: u32 = 0x5411;
const TIOCGWINSZ: u32 = 0x5413;
const TIOCSWINSZ: u32 = 0x5414;
const TIOCNOTTY: u32 = 0x5422;
const TIOCGSID: u32 = 0x5429;
const TIOCGPTPEER: u32 = 0x5441;
const TCGETS2: u32 = 0x802c_542a;
const TCSETS2: u32 = 0x402c_542b;
const TCSETSF2: u32 = 0x402c_542d;
const TIOCGPTN: u32 = 0x8004_5430;
const TIOCSPTLCK: u32 = 0x4004_5431;
const TERMIOS_BYTES: usize = 36;
const TERMIOS2_BYTES: usize = 44;

pub fn is_request(request: u32) -> bool {
    (request >> 8) as u8 == b'T'
}

pub fn ioctl(task: &mut Task, stream: &Stream, request: u32, argument: GuestAddr) -> SysResult {
    let (sent, received) = match request {
        TCGETS => (0, TERMIOS_BYTES),
        TCGETS2 => (0, TERMIOS2_BYTES),
        TIOCGWINSZ => (0, 8),
        TIOCGPTN => (0, 4),
        TCSETS..=TCSETSF => (TERMIOS_BYTES, 0),
        TCSETS2..=TCSETSF2 => (TERMIOS2_BYTES, 0),
        TIOCSWINSZ => (8, 0),
        TIOCSPTLCK => (4, 0),
        TCSBRK..=TCFLSH => return host::terminal_command(stream.fd(), request, argument.0 as u32).map(|_| 0),
        TIOCGPTPEER => return open_peer(task, stream, argument.0 as u32),
        TIOCOUTQ => return task.write_u32(argument, 0).map(|()| 0),
        TIOCSCTTY | TIOCNOTTY => return Ok(0),
        TIOCGPGRP | TIOCGSID => {
            let (foreground, process) = (task.kernel.foreground, &task.kernel.processes[task.pid]);
            let group = if process.session == SUPERVISOR_PID { foreground } else { process.group };
            return task
                .write_u32(argument, if request == TIOCGSID { process.session } else { group })
                .map(|()| 0);
        }
        TIOCSPGRP => {
            if task.process().session == SUPERVISOR_PID {
                task.kernel.foreground = task.read_u32(argument)?;
            }
            return Ok(0);
        }
        _ => return task.unsupported(format_args!("the terminal ioctl {request:#x}"), ENOTTY),
    };
    let mut structure = [0; IOCTL_BYTES];
    structure[..sent].copy_from_slice(task.bytes(argument, sent)?);
    host::terminal_request(stream.fd(), request, &mut structure)?;
    task.write(argument, &structure[..received]).map(|()| 0)
}

fn open_peer(task: &mut Task, stream: &Stream, flags: u32) -> SysResult {
    let fd = host::terminal_peer(stream.fd())?;
    let (inode, name) =
        (task.kernel.inodes.of(&rustix::fs::fstat(&fd)?), task.kernel.guest_path_of(fd.as_fd()));
    let peer = Rc::new(Stream::new(task.kernel, fd, true, false));
    task.install(OpenFile::new(peer, inode, flags & (O_ACCMODE | O_NONBLOCK), name), flags & O_CLOEXEC != 0)
}
