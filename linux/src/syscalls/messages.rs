//! Sends and receives on sockets, descriptors included.

use std::rc::Rc;

use emulator::GuestAddr;
use libc::{
    MSG_CMSG_CLOEXEC, MSG_CTRUNC, MSG_DONTWAIT, MSG_NOSIGNAL, MSG_OOB, MSG_PEEK, MSG_TRUNC, MSG_WAITALL,
};

use super::io::{Segment, total_len};
use super::sockets::Destination;
use crate::errno::{BLOCKED, EAGAIN, EINVAL, EOPNOTSUPP, Result, SysResult, require};
use crate::files::socket::{Envelope, Family, Kind, Received, Socket};
use crate::files::{OpenFile, READABLE};
use crate::machine::{GROUP_ID, USER_ID};
use crate::task::{Record, Task};

// A `msghdr`, in words.
const NAME_LEN: u64 = 1;
const CONTROL_LEN: u64 = 5;
const FLAGS: u64 = 6;
const HEADER_WORDS: u64 = 7;
const MOST_MESSAGES: u32 = 1024;
const MOST_FILES: usize = 253;

struct Header {
    name: (GuestAddr, u32),
    segments: Vec<Segment>,
    control: (GuestAddr, usize),
}

fn read_header(task: &Task, header: GuestAddr) -> Result<Header> {
    let [name, name_len, vector, count, control, control_len] = task.read_words(header)?;
    let segments = task.read_segments(GuestAddr(vector), count as usize)?;
    Ok(Header {
        name: (GuestAddr(name), name_len as u32),
        segments,
        control: (GuestAddr(control), control_len as usize),
    })
}

/// The files that the control messages at `control` pass on.
fn read_rights(task: &Task, (mut control, len): (GuestAddr, usize)) -> Result<Vec<Rc<OpenFile>>> {
    let (word, end, mut files) = (task.word_size() as u64, control + len as u64, Vec::new());
    while control + word + 8 <= end {
        let ([len], [level, kind]) = (task.read_words(control)?, task.read_numbers(control + word, 4)?);
        require(len >= word + 8 && len <= end - control, EINVAL)?;
        if (level as i32, kind as i32) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            for fd in task.bytes(control + word + 8, (len - word - 8) as usize)?.as_chunks().0 {
                files.push(task.any_file(i32::from_le_bytes(*fd))?);
            }
        }
        control += len.next_multiple_of(word);
    }
    require(files.len() <= MOST_FILES, EINVAL).map(|()| files)
}

fn send(task: &mut Task, fd: i32, header: &Header, flags: i32) -> SysResult {
    let (file, socket) = task.socket(fd)?;
    if flags & MSG_OOB != 0 {
        return task.unsupported("out-of-band data", EOPNOTSUPP);
    }
    let mut envelope = Envelope::default();
    if !header.name.0.is_null() && header.name.1 > 0 && socket.kind == Kind::Datagram {
        let address = task.read_address(&socket, header.name.0, header.name.1)?;
        envelope.to = Some(match task.destination(&socket, &address)? {
            Destination::Guest(target) => (address, target),
            Destination::Outside(_) => (address, None),
        });
    }
    if task.call().progress == 0 && socket.family == Family::Unix {
        envelope.files = read_rights(task, header.control)?;
        if !envelope.files.is_empty() && socket.has_twin() {
            return task.unsupported("passing a descriptor out of the run", EINVAL);
        }
    }
    let may_wait = flags & MSG_DONTWAIT == 0;
    let result = task.write_all((fd, &file), &header.segments, may_wait, |kernel, data, _| {
        socket.send(kernel, data, &mut envelope)
    });
    if flags & MSG_NOSIGNAL == 0 { task.signal_broken_pipe(result) } else { result }
}

fn receive(task: &mut Task, fd: i32, segments: &[Segment], flags: i32) -> Result<(Rc<Socket>, Received)> {
    let (file, socket) = task.socket(fd)?;
    require(flags & MSG_OOB == 0, EINVAL)?;
    require(flags & libc::MSG_ERRQUEUE == 0, EAGAIN)?;
    let wants_all = socket.kind == Kind::Stream && flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL;
    let mut received = Received::default();
    loop {
        let done = task.call().progress as usize;
        let result = task.scatter(segments, done, |kernel, buffer| {
            received = socket.receive(kernel, buffer, flags & MSG_PEEK != 0)?;
            Ok(received.len)
        });
        let len = match result.map_err(|errno| match errno {
            EAGAIN => task.wait_for(fd, &file, READABLE, flags & MSG_DONTWAIT == 0),
            errno => errno,
        }) {
            Err(errno) if done == 0 || errno == BLOCKED => return Err(errno),
            result => result.unwrap_or(0),
        };
        if !wants_all || len == 0 || done + len == total_len(segments) || !received.files.is_empty() {
            return Ok((socket, Received { len: done + len, ..received }));
        }
        task.call().progress += len as u64;
    }
}

fn reported_len(received: &Received, segments: &[Segment], flags: i32) -> u64 {
    (if flags & MSG_TRUNC != 0 { received.len } else { received.len.min(total_len(segments)) }) as u64
}

fn write_sender(
    task: &mut Task,
    socket: &Socket,
    received: &Received,
    out: GuestAddr,
    len: GuestAddr,
) -> Result<()> {
    let from = received.from.as_ref().filter(|&from| *from != Family::Unix.unnamed());
    task.write_address(out, len, &from.map(|from| from.encode(socket.family)).unwrap_or_default())
}

pub fn sendto(
    task: &mut Task,
    fd: i32,
    data: GuestAddr,
    len: usize,
    flags: i32,
    to: GuestAddr,
    to_len: u32,
) -> SysResult {
    send(
        task,
        fd,
        &Header { name: (to, to_len), segments: vec![(data, len)], control: Default::default() },
        flags,
    )
}

pub fn recvfrom(
    task: &mut Task,
    fd: i32,
    out: GuestAddr,
    room: usize,
    flags: i32,
    from: GuestAddr,
    from_len: GuestAddr,
) -> SysResult {
    let (socket, received) = receive(task, fd, &[(out, room)], flags)?;
    write_sender(task, &socket, &received, from, from_len)?;
    Ok(reported_len(&received, &[(out, room)], flags))
}

pub fn sendmsg(task: &mut Task, fd: i32, header: GuestAddr, flags: i32) -> SysResult {
    send(task, fd, &read_header(task, header)?, flags)
}

/// The control messages for what was received, in at most `room` bytes, and whether any is missing.
fn control_messages(
    task: &mut Task,
    socket: &Socket,
    received: &Received,
    room: usize,
    flags: i32,
) -> (Vec<u8>, bool) {
    let (word, mut record, mut is_cut) = (task.word_size(), task.record(), false);
    let append = |record: Record, kind: i32, values: &[u32]| {
        let head =
            record.word((word + 8 + 4 * values.len()) as u64).u32(libc::SOL_SOCKET as u32).u32(kind as u32);
        values.iter().fold(head, |record, &value| record.u32(value)).align(word)
    };
    if socket.state.borrow().is_on(libc::SOL_SOCKET, libc::SO_PASSCRED) {
        is_cut = room < word + 8 + 12;
        if !is_cut {
            record = append(record, libc::SCM_CREDENTIALS, &[received.sender, USER_ID, GROUP_ID]);
        }
    }
    let fitting = received.files.iter().take(room.saturating_sub(record.bytes.len() + word + 8) / 4);
    let install =
        |file| task.install(Rc::clone(file), flags & MSG_CMSG_CLOEXEC != 0).ok().map(|fd| fd as u32);
    let fds: Vec<_> = fitting.map_while(install).collect();
    if !fds.is_empty() {
        record = append(record, libc::SCM_RIGHTS, &fds);
    }
    record.bytes.truncate(room);
    (record.bytes, is_cut || fds.len() < received.files.len())
}

pub fn recvmsg(task: &mut Task, fd: i32, pointer: GuestAddr, flags: i32) -> SysResult {
    let (header, word) = (read_header(task, pointer)?, task.word_size() as u64);
    let (socket, received) = receive(task, fd, &header.segments, flags)?;
    write_sender(task, &socket, &received, header.name.0, pointer + NAME_LEN * word)?;
    let (control, is_cut) = control_messages(task, &socket, &received, header.control.1, flags);
    task.write(header.control.0, &control)?;
    task.write_words(pointer + CONTROL_LEN * word, [control.len() as u64])?;
    let truncated = if received.len > total_len(&header.segments) { MSG_TRUNC } else { 0 };
    let result_flags = truncated | flags & MSG_CMSG_CLOEXEC | if is_cut { MSG_CTRUNC } else { 0 };
    task.write_u32(pointer + FLAGS * word, result_flags as u32)?;
    Ok(reported_len(&received, &header.segments, flags))
}

/// Only the first message is waited for.
fn for_each_message(
    task: &mut Task,
    list: GuestAddr,
    count: u32,
    flags: i32,
    transfer: impl Fn(&mut Task, GuestAddr, i32) -> SysResult,
) -> SysResult {
    let (word, count) = (task.word_size() as u64, count.min(MOST_MESSAGES).into());
    for index in 0..count {
        let header = list + index * (HEADER_WORDS + 1) * word;
        match transfer(task, header, if index == 0 { flags } else { flags | MSG_DONTWAIT }) {
            Ok(len) => task.write_u32(header + HEADER_WORDS * word, len as u32)?,
            Err(errno) if index == 0 => return Err(errno),
            Err(_) => return Ok(index),
        }
        task.call().progress = 0;
    }
    Ok(count)
}

pub fn sendmmsg(task: &mut Task, fd: i32, list: GuestAddr, count: u32, flags: i32) -> SysResult {
    for_each_message(task, list, count, flags, |task, header, flags| sendmsg(task, fd, header, flags))
}

pub fn recvmmsg(task: &mut Task, fd: i32, list: GuestAddr, count: u32, flags: i32) -> SysResult {
    for_each_message(task, list, count, flags, |task, header, flags| recvmsg(task, fd, header, flags))
}
