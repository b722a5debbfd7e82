//! Sockets. Unix and loopback traffic between guests stays in memory, so it repeats and takes no port on the
//! host. A socket that turns to anyone else gets a twin on the host, and a caveat.

mod address;
mod connect;
mod network;
mod transfer;
mod twin;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

pub use address::{Address, Family};
pub use network::Network;
pub use transfer::{Envelope, Received};

use super::{
    Events, FAILED, FileObject, HUNG_UP, O_NONBLOCK, O_RDWR, OpenFile, PEER_DONE, READABLE, WRITABLE,
    events_if,
};
use crate::errno::{ECONNRESET, Errno, Result};
use crate::kernel::Kernel;
use crate::process::Pid;
use crate::sched::{OutsideFd, WaitQueue};

/// How much a socket holds unread, and so the size of the largest message.
pub const BUFFER_BYTES: usize = 212_992;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Stream = 1,
    Datagram = 2,
    Packets = 5,
}

pub struct Socket {
    pub family: Family,
    pub kind: Kind,
    pub state: RefCell<State>,
    me: Weak<Socket>,
    queue: Rc<WaitQueue>,
}

#[derive(Default)]
pub struct State {
    pub local: Option<Address>,
    /// Set while it is connected, even after the peer has closed.
    pub remote: Option<Address>,
    peer: Weak<Socket>,
    /// The process that made it, or made it listen.
    owner: Pid,
    pub peer_pid: Pid,
    /// Connections that have not been accepted, if it is listening.
    backlog: Option<VecDeque<Rc<Socket>>>,
    inbox: VecDeque<transfer::Message>,
    inbox_bytes: usize,
    receiving_ended: bool,
    sending_ended: bool,
    pub error: Option<Errno>,
    /// By level and name. Few have any effect between guests.
    pub options: BTreeMap<(i32, i32), Vec<u8>>,
    pub receive_patience: Option<u64>,
    pub send_patience: Option<u64>,
    twin: Option<Rc<OutsideFd>>,
}

impl State {
    pub fn is_listening(&self) -> bool {
        self.backlog.is_some()
    }

    pub fn is_on(&self, level: i32, name: i32) -> bool {
        self.options.get(&(level, name)).is_some_and(|value| value.iter().any(|&byte| byte != 0))
    }
}

impl Socket {
    pub fn new(family: Family, kind: Kind, owner: Pid) -> Rc<Self> {
        let state = RefCell::new(State { owner, ..State::default() });
        Rc::new_cyclic(|me| Self { family, kind, state, me: me.clone(), queue: Rc::default() })
    }

    pub fn open(self: Rc<Self>, kernel: &mut Kernel, flags: u32) -> Rc<OpenFile> {
        let inode = kernel.inodes.invent(libc::S_IFSOCK | 0o777);
        let name = format!("socket:[{}]", inode.number).into();
        OpenFile::new(self, inode, O_RDWR | flags & O_NONBLOCK, name)
    }

    fn peer(&self) -> Option<Rc<Socket>> {
        self.state.borrow().peer.upgrade()
    }

    fn has_room(&self) -> bool {
        self.state.borrow().inbox_bytes < BUFFER_BYTES
    }

    fn ready_in_memory(&self) -> Events {
        let state = self.state.borrow();
        if let Some(backlog) = &state.backlog {
            return events_if(!backlog.is_empty(), READABLE) | events_if(state.receiving_ended, HUNG_UP);
        }
        let is_unconnected = self.kind != Kind::Datagram && state.remote.is_none();
        let drops_excess = self.kind == Kind::Datagram && self.family != Family::Unix;
        events_if(!state.inbox.is_empty(), READABLE)
            | events_if(state.receiving_ended, READABLE | PEER_DONE)
            | events_if(is_unconnected || state.receiving_ended && state.sending_ended, HUNG_UP)
            | events_if(state.error.is_some(), FAILED)
            | events_if(
                drops_excess || state.sending_ended || self.peer().is_none_or(|peer| peer.has_room()),
                WRITABLE,
            )
    }
}

impl FileObject for Socket {
    fn read(&self, kernel: &mut Kernel, buffer: &mut [u8], _offset: Option<u64>) -> Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.receive(kernel, buffer, false).map(|received| received.len.min(buffer.len()))
    }

    fn write(&self, kernel: &mut Kernel, data: &[u8], _offset: Option<u64>) -> Result<usize> {
        self.send(kernel, data, &mut Envelope::default())
    }

    fn ready(&self, _kernel: &mut Kernel, wanted: Events) -> Events {
        let twin = self.state.borrow().twin.clone();
        match twin {
            None => self.ready_in_memory(),
            Some(twin) if self.kind == Kind::Datagram || self.state.borrow().is_listening() => {
                self.ready_in_memory() | twin.ready(wanted & READABLE)
            }
            Some(twin) => twin.ready(wanted),
        }
    }

    fn queue(&self) -> Option<&WaitQueue> {
        Some(&self.queue)
    }

    fn unread(&self) -> Option<usize> {
        let state = self.state.borrow();
        match (state.inbox.front(), &state.twin) {
            (Some(message), _) if self.kind == Kind::Datagram => Some(message.bytes.len()),
            (None, Some(twin)) => rustix::io::ioctl_fionread(twin.fd()).ok().map(|len| len as usize),
            _ => Some(state.inbox_bytes),
        }
    }

    fn patience(&self, events: Events) -> Option<u64> {
        let state = self.state.borrow();
        if events == READABLE { state.receive_patience } else { state.send_patience }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Wakes those who wait to send to it.
        self.queue.wake_all();
        let Some(peer) = self.peer().filter(|_| self.kind != Kind::Datagram) else { return };
        let is_reset = !self.state.get_mut().inbox.is_empty();
        let mut state = peer.state.borrow_mut();
        state.receiving_ended = true;
        // Over TCP, the peer learns that nobody reads only when it has sent something.
        state.sending_ended |= is_reset || self.family == Family::Unix;
        if is_reset {
            state.error = Some(ECONNRESET);
        }
        peer.queue.wake_all();
    }
}
