//! Makes and ends connections between guests.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;

use super::address::local_destination;
use super::{Address, Family, Kind, Socket};
use crate::errno::{
    EAGAIN, ECONNREFUSED, EINVAL, EISCONN, ENOTCONN, EOPNOTSUPP, EPROTOTYPE, Result, require,
};
use crate::files::READABLE;
use crate::kernel::Kernel;
use crate::process::Pid;

impl Socket {
    pub fn pair(kind: Kind, owner: Pid) -> [Rc<Self>; 2] {
        let pair = [(); 2].map(|()| Self::new(Family::Unix, kind, owner));
        pair[0].link(&pair[1], Family::Unix.unnamed());
        pair[1].link(&pair[0], Family::Unix.unnamed());
        pair
    }

    fn link(&self, peer: &Socket, remote: Address) {
        let peer_pid = peer.state.borrow().owner;
        let mut state = self.state.borrow_mut();
        (state.peer, state.remote, state.peer_pid) = (peer.me.clone(), Some(remote), peer_pid);
    }

    /// Gives an Internet socket a port if it has none.
    pub(super) fn bind_implicitly(&self, kernel: &mut Kernel) -> Result<()> {
        let needs_port = self.family != Family::Unix && self.state.borrow().local.is_none();
        if needs_port { kernel.network.bind(self, self.family.unnamed()) } else { Ok(()) }
    }

    /// The address that traffic from this socket to `destination` comes from.
    pub(super) fn source(&self, destination: &Address) -> Address {
        let local = self.state.borrow().local.clone().unwrap_or(self.family.unnamed());
        match (local.inet(), destination.inet().and_then(local_destination)) {
            (Some(own), Some(target)) if own.ip().to_canonical().is_unspecified() => {
                let loopback = if target.is_ipv4() { [127, 0, 0, 1].into() } else { target.ip() };
                Address::Inet(SocketAddr::new(loopback, own.port()))
            }
            _ => local,
        }
    }

    pub fn listen(&self, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        require(self.kind != Kind::Datagram, EOPNOTSUPP)?;
        self.bind_implicitly(kernel)?;
        let mut state = self.state.borrow_mut();
        require(state.local.is_some() && state.remote.is_none(), EINVAL)?;
        if !state.is_listening() && self.family != Family::Unix {
            kernel.network.unvisited.push((kernel.clock.now, self.me.clone()));
        }
        state.backlog.get_or_insert_with(VecDeque::new);
        state.owner = pid;
        Ok(())
    }

    /// Connects to `address`, where `target` is the guest's socket there, if any.
    pub fn connect(&self, kernel: &mut Kernel, address: Address, target: Option<Rc<Socket>>) -> Result<()> {
        require(target.as_ref().is_none_or(|target| target.kind == self.kind), EPROTOTYPE)?;
        let address = address.inet().and_then(local_destination).map_or(address, Address::Inet);
        if self.kind != Kind::Datagram {
            require(self.state.borrow().remote.is_none(), EISCONN)?;
            require(!self.state.borrow().is_listening(), EINVAL)?;
            require(
                target.as_ref().is_some_and(|target| target.state.borrow().is_listening()),
                ECONNREFUSED,
            )?;
        }
        require(target.is_some() || self.family != Family::Unix, ECONNREFUSED)?;
        self.bind_implicitly(kernel)?;
        let source = self.source(&address);
        if self.family != Family::Unix {
            self.state.borrow_mut().local = Some(source.clone());
        }
        match target {
            Some(listener) if self.kind != Kind::Datagram => self.call(kernel, &listener, source, address),
            Some(target) => self.link(&target, address),
            None => self.state.borrow_mut().remote = Some(address),
        }
        Ok(())
    }

    fn call(&self, kernel: &mut Kernel, listener: &Socket, source: Address, address: Address) {
        kernel.network.unvisited.retain(|(_, other)| !other.ptr_eq(&listener.me));
        let mut listening = listener.state.borrow_mut();
        let accepted = Socket::new(listener.family, self.kind, listening.owner);
        let local = listening.local.clone().filter(|_| self.family == Family::Unix).unwrap_or(address);
        accepted.state.borrow_mut().options = listening.options.clone();
        accepted.state.borrow_mut().local = Some(local.clone());
        accepted.link(self, source);
        self.link(&accepted, local);
        listening.backlog.get_or_insert_default().push_back(accepted);
        listener.queue.wake(READABLE);
        self.queue.wake_all();
    }

    /// Makes a datagram socket forget its peer.
    pub fn disconnect(&self) {
        let mut state = self.state.borrow_mut();
        (state.remote, state.peer) = Default::default();
    }

    pub fn accept(&self, kernel: &mut Kernel) -> Result<Rc<Socket>> {
        let mut state = self.state.borrow_mut();
        require(!state.receiving_ended, EINVAL)?;
        if let Some(accepted) = state.backlog.as_mut().ok_or(EINVAL)?.pop_front() {
            return Ok(accepted);
        }
        self.accept_outsider(kernel, state.twin.as_ref().ok_or(EAGAIN)?, state.owner)
    }

    pub fn shut_down(&self, receiving: bool, sending: bool) -> Result<()> {
        let mut state = self.state.borrow_mut();
        if let Some(twin) = state.twin.as_ref().filter(|_| !state.is_listening()) {
            return super::twin::shut_down(twin, receiving, sending);
        }
        require(state.remote.is_some() || state.is_listening() || self.family == Family::Unix, ENOTCONN)?;
        state.receiving_ended |= receiving;
        state.sending_ended |= sending;
        self.queue.wake_all();
        if let Some(peer) = state.peer.upgrade().filter(|_| self.kind != Kind::Datagram) {
            let mut state = peer.state.borrow_mut();
            state.receiving_ended |= sending;
            state.sending_ended |= receiving && self.family == Family::Unix;
            peer.queue.wake_all();
        }
        Ok(())
    }
}
