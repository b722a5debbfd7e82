//! Makes, names and connects sockets.

use std::net::SocketAddr;
use std::rc::Rc;

use emulator::GuestAddr;
use rustix::fs::{CWD, FileType};

use crate::errno::*;
use crate::files::socket::{Address, Family, Kind, Socket};
use crate::files::{O_CLOEXEC, O_NONBLOCK, OpenFile, READABLE, WRITABLE};
use crate::fs::{AT_FDCWD, Creation};
use crate::task::Task;

const SOCKADDR_STORAGE_BYTES: u32 = 128;
const TYPE_BITS: u32 = 0xf;

/// Whom an address leads to.
pub enum Destination {
    /// A guest's socket, or one that has been closed.
    Guest(Option<Rc<Socket>>),
    /// With the address that it has on the host.
    Outside(Address),
}

impl Task<'_> {
    pub(super) fn socket(&mut self, fd: i32) -> Result<(Rc<OpenFile>, Rc<Socket>)> {
        let file = self.held_file(fd)?;
        let socket = file.share().ok_or(ENOTSOCK)?;
        Ok((file, socket))
    }

    pub(super) fn read_address(&self, socket: &Socket, address: GuestAddr, len: u32) -> Result<Address> {
        require(len <= SOCKADDR_STORAGE_BYTES, EINVAL)?;
        Address::decode(self.bytes(address, len as usize)?, socket.family)
    }

    /// Writes as much of `bytes` as the length at `len` allows, and then their whole length there.
    pub(super) fn write_address(&mut self, out: GuestAddr, len: GuestAddr, bytes: &[u8]) -> Result<()> {
        if out.is_null() {
            return Ok(());
        }
        let room = usize::try_from(self.read_u32(len)? as i32).map_err(|_| EINVAL)?;
        self.write(out, &bytes[..room.min(bytes.len())])?;
        self.write_u32(len, bytes.len() as u32)
    }

    pub(super) fn destination(&mut self, socket: &Socket, address: &Address) -> Result<Destination> {
        if let Some(path) = address.path() {
            let place = self.view().resolve(AT_FDCWD, path, true)?;
            let (inode, on_host) = (self.kernel.status_of(&place)?.inode, place.on_host()?);
            let outside = || {
                Destination::Outside(Address::Unix(self.kernel.private_names.to_host(CWD, &on_host.absolute)))
            };
            return Ok(self.kernel.network.at_file(inode).map_or_else(outside, Destination::Guest));
        }
        Ok(match self.kernel.network.find(socket.kind, address) {
            None if !self.kernel.network.has_used(socket.kind, address) => {
                Destination::Outside(address.clone())
            }
            found => Destination::Guest(found),
        })
    }
}

fn kind_of(task: &mut Task, family: i32, kind: u32, protocol: i32) -> Result<(Family, Kind)> {
    require(kind & !(TYPE_BITS | O_CLOEXEC | O_NONBLOCK) == 0, EINVAL)?;
    let family = match Family::with_number(family) {
        Some(family) => family,
        // Libraries ask netlink for the host's addresses, and cope without.
        None if family == libc::AF_NETLINK => return Err(EAFNOSUPPORT),
        None => return task.unsupported(format_args!("the socket family {family}"), EAFNOSUPPORT),
    };
    let kind = match ((kind & TYPE_BITS) as i32, protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Kind::Stream,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Kind::Datagram,
        (libc::SOCK_SEQPACKET, 0) if family == Family::Unix => Kind::Packets,
        (libc::SOCK_RAW, _) => return Err(EPERM),
        _ => return Err(EPROTONOSUPPORT),
    };
    Ok((family, kind))
}

pub fn socket(task: &mut Task, family: i32, flags: u32, protocol: i32) -> SysResult {
    let (family, kind) = kind_of(task, family, flags, protocol)?;
    let file = Socket::new(family, kind, task.pid).open(task.kernel, flags);
    task.install(file, flags & O_CLOEXEC != 0)
}

pub fn socketpair(task: &mut Task, family: i32, flags: u32, protocol: i32, out: GuestAddr) -> SysResult {
    let (family, kind) = kind_of(task, family, flags, protocol)?;
    require(family == Family::Unix, EOPNOTSUPP)?;
    let files = Socket::pair(kind, task.pid).map(|socket| socket.open(task.kernel, flags));
    task.install_pair(files, flags, out)
}

pub fn bind(task: &mut Task, fd: i32, address: GuestAddr, len: u32) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    let address = task.read_address(&socket, address, len)?;
    require(socket.state.borrow().local.is_none(), EINVAL)?;
    let is_own = |address: SocketAddr| {
        address.ip().to_canonical().is_loopback() || address.ip().to_canonical().is_unspecified()
    };
    if !address.inet().is_none_or(is_own) {
        return task.unsupported("binding to an address other than loopback or any", EADDRNOTAVAIL);
    }
    let Some(path) = address.path() else { return task.kernel.network.bind(&socket, address).map(|()| 0) };
    let path = task.view().resolve_new(AT_FDCWD, path, false, Creation::Other)?.on_host()?;
    match rustix::fs::mknodat(path.base(), &path.relative[..], FileType::Socket, task.masked(0o777), 0) {
        Err(rustix::io::Errno::EXIST) => return Err(EADDRINUSE),
        made => made?,
    }
    let inode = task.kernel.note_made(&path)?;
    task.kernel.network.name_file(inode.number, &socket);
    socket.state.borrow_mut().local = Some(address);
    Ok(0)
}

pub fn listen(task: &mut Task, fd: i32) -> SysResult {
    task.socket(fd)?.1.listen(task.kernel, task.pid).map(|()| 0)
}

pub fn connect(task: &mut Task, fd: i32, address: GuestAddr, len: u32) -> SysResult {
    let (file, socket) = task.socket(fd)?;
    if socket.kind == Kind::Datagram && task.bytes(address, 2)? == [0, 0] {
        socket.disconnect();
        return Ok(0);
    }
    let address = task.read_address(&socket, address, len)?;
    let result = if socket.kind != Kind::Datagram && socket.has_twin() {
        let is_retry = task.call().is_retry;
        socket
            .outside_connection()
            .map_err(|errno| if errno == EINPROGRESS && !is_retry { EALREADY } else { errno })
    } else {
        match task.destination(&socket, &address)? {
            Destination::Guest(target) => socket.connect(task.kernel, address, target),
            // Nothing is sent yet, and a guest may still take that port.
            Destination::Outside(_) if socket.kind == Kind::Datagram && address.is_loopback() => {
                socket.connect(task.kernel, address, None)
            }
            Destination::Outside(_)
                if socket.kind != Kind::Datagram && socket.state.borrow().remote.is_some() =>
            {
                Err(EISCONN)
            }
            Destination::Outside(on_host) => socket.connect_outside(task.kernel, &on_host),
        }
    };
    match result {
        Err(EINPROGRESS) if !file.has(O_NONBLOCK) => Err(task.block_on(fd, &file, WRITABLE)),
        result => result.map(|()| 0),
    }
}

pub fn accept(task: &mut Task, fd: i32, address: GuestAddr, len: GuestAddr, flags: u32) -> SysResult {
    require(flags & !(O_CLOEXEC | O_NONBLOCK) == 0, EINVAL)?;
    let (file, listener) = task.socket(fd)?;
    require(listener.kind != Kind::Datagram, EOPNOTSUPP)?;
    let process = task.process();
    require(process.descriptors.first_free(0) < process.descriptor_limit(), EMFILE)?;
    let accepted = match listener.accept(task.kernel) {
        Err(EAGAIN) => return Err(task.wait_for(fd, &file, READABLE, true)),
        accepted => accepted?,
    };
    let remote = accepted.state.borrow().remote.clone().unwrap_or(accepted.family.unnamed());
    task.write_address(address, len, &remote.encode(accepted.family))?;
    let file = accepted.open(task.kernel, flags);
    task.install(file, flags & O_CLOEXEC != 0)
}

pub fn shutdown(task: &mut Task, fd: i32, how: i32) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    require((libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how), EINVAL)?;
    socket.shut_down(how != libc::SHUT_WR, how != libc::SHUT_RD).map(|()| 0)
}

pub fn getsockname(task: &mut Task, fd: i32, out: GuestAddr, len: GuestAddr) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    let local = socket.state.borrow().local.clone().unwrap_or(socket.family.unnamed());
    task.write_address(out, len, &local.encode(socket.family)).map(|()| 0)
}

pub fn getpeername(task: &mut Task, fd: i32, out: GuestAddr, len: GuestAddr) -> SysResult {
    let (_, socket) = task.socket(fd)?;
    let remote = socket.state.borrow().remote.clone().ok_or(ENOTCONN)?;
    task.write_address(out, len, &remote.encode(socket.family)).map(|()| 0)
}
