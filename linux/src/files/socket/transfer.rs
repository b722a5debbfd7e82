//! Moves bytes, messages and descriptors between sockets.

use std::rc::{Rc, Weak};

use super::{Address, BUFFER_BYTES, Family, Kind, Socket};
use crate::errno::{EAGAIN, ECONNREFUSED, EDESTADDRREQ, EMSGSIZE, ENOTCONN, EPIPE, Result, require};
use crate::files::{OpenFile, READABLE, WRITABLE};
use crate::kernel::Kernel;
use crate::process::Pid;

const LARGEST_UDP_MESSAGE: usize = 65_507;

/// All that is sent beside the bytes.
#[derive(Default)]
pub struct Envelope {
    /// An address, and for a path the guest's socket that is there.
    pub to: Option<(Address, Option<Rc<Socket>>)>,
    pub files: Vec<Rc<OpenFile>>,
}

pub(super) struct Message {
    pub bytes: Vec<u8>,
    /// How much of it has been read, on a stream.
    consumed: usize,
    from: Option<Address>,
    sender: Pid,
    files: Vec<Rc<OpenFile>>,
}

#[derive(Default)]
pub struct Received {
    /// Larger than the buffer if a message was cut short.
    pub len: usize,
    pub from: Option<Address>,
    pub sender: Pid,
    pub files: Vec<Rc<OpenFile>>,
}

impl Socket {
    /// Sends what there is room for. The envelope's files go with the first byte.
    pub fn send(&self, kernel: &mut Kernel, data: &[u8], envelope: &mut Envelope) -> Result<usize> {
        self.take_error()?;
        require(!self.state.borrow().sending_ended, EPIPE)?;
        if self.kind == Kind::Datagram {
            return self.send_datagram(kernel, data, envelope);
        }
        if self.has_twin() {
            return self.send_outside(kernel, data, None);
        }
        require(
            self.state.borrow().remote.is_some(),
            if self.family == Family::Unix { ENOTCONN } else { EPIPE },
        )?;
        let Some(peer) = self.peer() else {
            self.state.borrow_mut().sending_ended = true;
            self.queue.wake_all();
            return Ok(data.len());
        };
        if self.kind == Kind::Stream && data.is_empty() {
            return Ok(0);
        }
        require(self.kind == Kind::Stream || data.len() <= BUFFER_BYTES, EMSGSIZE)?;
        require(peer.has_room(), EAGAIN)?;
        Ok(peer.deliver(kernel, &data[..data.len().min(BUFFER_BYTES)], None, envelope))
    }

    fn send_datagram(&self, kernel: &mut Kernel, data: &[u8], envelope: &mut Envelope) -> Result<usize> {
        let is_unix = self.family == Family::Unix;
        require(data.len() <= if is_unix { BUFFER_BYTES } else { LARGEST_UDP_MESSAGE }, EMSGSIZE)?;
        let connected = self.state.borrow().remote.clone().map(|remote| (remote, self.peer()));
        let (address, target) =
            envelope.to.clone().or(connected).ok_or(if is_unix { ENOTCONN } else { EDESTADDRREQ })?;
        self.bind_implicitly(kernel)?;
        match target.or_else(|| kernel.network.find(self.kind, &address)) {
            Some(target) if target.has_room() => {
                Ok(target.deliver(kernel, data, Some(self.source(&address)), envelope))
            }
            Some(target) if is_unix => {
                if let Some(tid) = kernel.current {
                    target.queue.add(&kernel.threads[tid].sleeper, WRITABLE);
                }
                Err(EAGAIN)
            }
            Some(_) => Ok(data.len()),
            None if self.has_twin() => self.send_outside(kernel, data, Some(&address)),
            None if is_unix => Err(ECONNREFUSED),
            None if kernel.network.has_used(self.kind, &address) => {
                let mut state = self.state.borrow_mut();
                state.error = state.remote.is_some().then_some(ECONNREFUSED);
                self.queue.wake_all();
                Ok(data.len())
            }
            None => self.send_outside(kernel, data, Some(&address)),
        }
    }

    fn deliver(&self, kernel: &Kernel, data: &[u8], from: Option<Address>, envelope: &mut Envelope) -> usize {
        let sender = kernel.current.map_or(0, |tid| kernel.threads[tid].pid);
        let files = std::mem::take(&mut envelope.files);
        let mut state = self.state.borrow_mut();
        state.inbox.push_back(Message { bytes: data.to_vec(), consumed: 0, from, sender, files });
        state.inbox_bytes += data.len();
        self.queue.wake(READABLE);
        data.len()
    }

    fn take_error(&self) -> Result<()> {
        self.state.borrow_mut().error.take().map_or(Ok(()), Err)
    }

    pub fn receive(&self, kernel: &mut Kernel, buffer: &mut [u8], peek: bool) -> Result<Received> {
        if self.state.borrow().inbox.is_empty() {
            self.take_error()?;
            let state = self.state.borrow();
            return match &state.twin {
                _ if state.receiving_ended => Ok(Received::default()),
                _ if self.kind != Kind::Datagram && state.remote.is_none() => Err(ENOTCONN),
                Some(twin) => self.receive_outside(kernel, twin, buffer, peek),
                None => Err(EAGAIN),
            };
        }
        let was_full = !self.has_room();
        let mut state = self.state.borrow_mut();
        let (mut received, mut finished, mut freed) = (Received::default(), 0, 0);
        for message in &mut state.inbox {
            let (rest, room) = (&message.bytes[message.consumed..], &mut buffer[received.len..]);
            let copied = rest.len().min(room.len());
            room[..copied].copy_from_slice(&rest[..copied]);
            let used = if self.kind == Kind::Stream { copied } else { rest.len() };
            finished += usize::from(used == rest.len());
            let (len, from) = (received.len + used, message.from.clone());
            received = Received { len, from, sender: message.sender, files: message.files.clone() };
            if !peek {
                message.consumed += used;
                message.files.clear();
                freed += used;
            }
            if self.kind != Kind::Stream || received.len == buffer.len() || !received.files.is_empty() {
                break;
            }
        }
        if !peek {
            state.inbox.drain(..finished);
            state.inbox_bytes -= freed;
        }
        if was_full {
            self.queue.wake(WRITABLE);
            Weak::upgrade(&state.peer).inspect(|peer| peer.queue.wake(WRITABLE));
        }
        Ok(received)
    }
}
