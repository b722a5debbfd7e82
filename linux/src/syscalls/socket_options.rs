//! Socket options. Most are only remembered, as they tune a network that guests do not have between them.

use emulator::GuestAddr;
use libc::{SO_RCVTIMEO, SO_SNDTIMEO, SOL_SOCKET};

use crate::errno::{EINPROGRESS, EINVAL, ENOPROTOOPT, EOPNOTSUPP, Result, SysResult, require};
use crate::files::socket::{BUFFER_BYTES, Family, Kind, Socket};
use crate::machine::{GROUP_ID, USER_ID};
use crate::sched::Time;
use crate::task::{Record, Task};

/// The timeouts with 64-bit fields, on a 32-bit guest.
const SO_RCVTIMEO_NEW: i32 = 66;
const SO_SNDTIMEO_NEW: i32 = 67;
const LARGEST_OPTION: u32 = 256;

fn check_level(socket: &Socket, level: i32) -> Result<()> {
    require(level == SOL_SOCKET || socket.family != Family::Unix, EOPNOTSUPP)?;
    require(level != libc::IPPROTO_TCP || socket.kind == Kind::Stream, ENOPROTOOPT)?;
    require(level != libc::IPPROTO_IPV6 || socket.family == Family::Inet6, ENOPROTOOPT)
}

pub fn setsockopt(task: &mut Task, fd: i32, level: i32, name: i32, value: GuestAddr, len: u32) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    check_level(&socket, level)?;
    require(len <= LARGEST_OPTION && (len >= 4 || level != SOL_SOCKET), EINVAL)?;
    let bytes = task.bytes(value, len as usize)?.to_vec();
    socket.set_twin_option(level, name, &bytes)?;
    let mut state = socket.state.borrow_mut();
    if let (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO | SO_RCVTIMEO_NEW | SO_SNDTIMEO_NEW) = (level, name) {
        let [seconds, micros] =
            task.read_numbers(value, if name >= SO_RCVTIMEO_NEW { 8 } else { task.word_size() })?;
        let nanos = Time { seconds: seconds as i64, nanos: (micros as u32).saturating_mul(1000) }.as_nanos();
        let is_receiving = matches!(name, SO_RCVTIMEO | SO_RCVTIMEO_NEW);
        *(if is_receiving { &mut state.receive_patience } else { &mut state.send_patience }) =
            (nanos > 0).then_some(nanos);
    }
    state.options.insert((level, name), bytes);
    Ok(0)
}

pub fn getsockopt(
    task: &mut Task,
    fd: i32,
    level: i32,
    name: i32,
    out: GuestAddr,
    len: GuestAddr,
) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    check_level(&socket, level)?;
    let outside_error =
        ((level, name) == (SOL_SOCKET, libc::SO_ERROR)).then(|| socket.outside_connection().err());
    let mut state = socket.state.borrow_mut();
    let number = |value: i32| value.to_le_bytes().to_vec();
    let value = match (level, name) {
        (SOL_SOCKET, libc::SO_TYPE) => number(socket.kind as i32),
        (SOL_SOCKET, libc::SO_DOMAIN) => number(socket.family as i32),
        (SOL_SOCKET, libc::SO_PROTOCOL) if socket.family == Family::Unix => number(0),
        (SOL_SOCKET, libc::SO_PROTOCOL) if socket.kind == Kind::Stream => number(libc::IPPROTO_TCP),
        (SOL_SOCKET, libc::SO_PROTOCOL) => number(libc::IPPROTO_UDP),
        (SOL_SOCKET, libc::SO_ACCEPTCONN) => number(state.is_listening().into()),
        (SOL_SOCKET, libc::SO_ERROR) => number(
            state
                .error
                .take()
                .or(outside_error.flatten())
                .filter(|&errno| errno != EINPROGRESS)
                .map_or(0, |errno| errno.0),
        ),
        (SOL_SOCKET, libc::SO_PEERCRED) => {
            Record::new(4).u32(state.peer_pid).u32(USER_ID).u32(GROUP_ID).bytes
        }
        (SOL_SOCKET, libc::SO_SNDBUF | libc::SO_RCVBUF) => number(BUFFER_BYTES as i32),
        option if let Some(value) = state.options.get(&option) => value.clone(),
        (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO) => vec![0; 2 * task.word_size()],
        (SOL_SOCKET, libc::SO_LINGER) => vec![0; 8],
        (SOL_SOCKET, libc::SO_PEERSEC) | (libc::IPPROTO_TCP, libc::TCP_INFO) => return Err(ENOPROTOOPT),
        (libc::IPPROTO_IP, libc::IP_TTL) => number(64),
        _ => number(0),
    };
    let room = usize::try_from(task.read_u32(len)? as i32).map_err(|_| EINVAL)?;
    task.write_address(out, len, &value[..room.min(value.len())]).map(|()| 0)
}
