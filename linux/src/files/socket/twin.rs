//! A socket's twin on the host, through which it reaches peers outside the run.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::{Rc, Weak};

use rustix::event::PollFlags;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketAddrAny, SocketAddrUnix};
use rustix::net::{SocketFlags, SocketType};

use super::address::local_destination;
use super::{Address, Family, Kind, Received, Socket};
use crate::errno::{EINPROGRESS, Errno, Result};
use crate::files::{READABLE, WRITABLE};
use crate::host;
use crate::kernel::Kernel;
use crate::machine::NANOS_PER_SECOND;
use crate::process::Pid;
use crate::sched::OutsideFd;

const CAVEAT: &str = "the guest talked to a socket outside the run";
/// A listener that no guest has connected to for this long is taken to be meant for the outside.
const LISTENER_PATIENCE: u64 = 5 * NANOS_PER_SECOND;
const HOST_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn to_host(address: &Address) -> Result<SocketAddrAny> {
    Ok(match address {
        Address::Inet(address) => (*address).into(),
        Address::Unix(name) => match name.strip_prefix(&[0]) {
            Some(name) => SocketAddrUnix::new_abstract_name(name)?.into(),
            None => SocketAddrUnix::new(name.as_slice())?.into(),
        },
    })
}

fn from_host(address: SocketAddrAny) -> Option<Address> {
    SocketAddr::try_from(address).ok().map(Address::Inet)
}

pub fn shut_down(twin: &OutsideFd, receiving: bool, sending: bool) -> Result<()> {
    let how = match (receiving, sending) {
        (true, true) => Shutdown::Both,
        (true, false) => Shutdown::Read,
        (false, _) => Shutdown::Write,
    };
    Ok(net::shutdown(twin.fd(), how)?)
}

impl Socket {
    pub fn has_twin(&self) -> bool {
        self.state.borrow().twin.is_some()
    }

    fn new_host_socket(&self) -> Result<OwnedFd> {
        let (family, kind) =
            (AddressFamily::from_raw(self.family as u16), SocketType::from_raw(self.kind as u32));
        let fd = net::socket_with(family, kind, HOST_FLAGS, None)?;
        for (&(level, name), value) in &self.state.borrow().options {
            if let Ok(value) = value.as_slice().try_into() {
                // The guest has been told already that the option is set.
                let _ = host::set_socket_option(fd.as_fd(), level, name, i32::from_le_bytes(value));
            }
        }
        Ok(fd)
    }

    fn adopt_twin(&self, kernel: &mut Kernel, fd: OwnedFd) -> Rc<OutsideFd> {
        let twin = kernel.outside.register(fd, Rc::clone(&self.queue));
        twin.expect(READABLE | WRITABLE);
        self.state.borrow_mut().twin = Some(Rc::clone(&twin));
        twin
    }

    /// Connects to the host's `address`. A refusal from this machine leaves no trace, so it repeats.
    pub fn connect_outside(&self, kernel: &mut Kernel, address: &Address) -> Result<()> {
        let fd = self.new_host_socket()?;
        let is_local = address.inet().is_none_or(|address| local_destination(address).is_some());
        let mut result = net::connect(&fd, &to_host(address)?).map_err(Errno::from);
        if is_local && result == Err(EINPROGRESS) && kernel.wait_frozen(fd.as_fd(), PollFlags::OUT, None) {
            result = net::sockopt::socket_error(&fd)?.map_err(Errno::from);
        }
        if result.is_ok() || result == Err(EINPROGRESS) {
            kernel.caveat(CAVEAT);
            let local = net::getsockname(&fd).ok().and_then(from_host);
            self.adopt_twin(kernel, fd);
            let mut state = self.state.borrow_mut();
            (state.local, state.remote) = (local, Some(address.clone()));
        }
        result
    }

    /// How a connection to the outside has turned out, or `EINPROGRESS`.
    pub fn outside_connection(&self) -> Result<()> {
        let Some(twin) = self.state.borrow().twin.clone() else { return Ok(()) };
        if twin.ready(WRITABLE) == 0 {
            return Err(EINPROGRESS);
        }
        Ok(net::sockopt::socket_error(twin.fd())??)
    }

    pub fn set_twin_option(&self, level: i32, name: i32, value: &[u8]) -> Result<()> {
        match (&self.state.borrow().twin, value.try_into()) {
            (Some(twin), Ok(value)) => {
                host::set_socket_option(twin.fd(), level, name, i32::from_le_bytes(value))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn send_outside(
        &self,
        kernel: &mut Kernel,
        data: &[u8],
        to: Option<&Address>,
    ) -> Result<usize> {
        kernel.caveat(CAVEAT);
        let twin = self.state.borrow().twin.clone();
        let twin = match twin {
            Some(twin) => twin,
            None => self.adopt_twin(kernel, self.new_host_socket()?),
        };
        twin.expect(WRITABLE);
        Ok(match to.filter(|_| self.family != Family::Unix) {
            Some(address) => net::sendto(twin.fd(), data, SendFlags::NOSIGNAL, &to_host(address)?),
            None => net::send(twin.fd(), data, SendFlags::NOSIGNAL),
        }?)
    }

    pub(super) fn receive_outside(
        &self,
        kernel: &mut Kernel,
        twin: &OutsideFd,
        buffer: &mut [u8],
        peek: bool,
    ) -> Result<Received> {
        kernel.caveat(CAVEAT);
        let mut flags = if peek { RecvFlags::PEEK } else { RecvFlags::empty() };
        flags.set(RecvFlags::TRUNC, self.kind != Kind::Stream);
        twin.expect(READABLE);
        let (_, len, from) = net::recvfrom(twin.fd(), buffer, flags)?;
        Ok(Received { len, from: from.and_then(from_host), ..Received::default() })
    }

    pub(super) fn accept_outsider(
        &self,
        kernel: &mut Kernel,
        twin: &OutsideFd,
        owner: Pid,
    ) -> Result<Rc<Socket>> {
        twin.expect(READABLE);
        let (fd, remote) = net::acceptfrom_with(twin.fd(), HOST_FLAGS)?;
        kernel.caveat(CAVEAT);
        let accepted = Socket::new(self.family, self.kind, owner);
        let local = net::getsockname(&fd).ok().and_then(from_host);
        accepted.adopt_twin(kernel, fd);
        let mut state = accepted.state.borrow_mut();
        (state.local, state.remote) = (local, remote.and_then(from_host));
        drop(state);
        Ok(accepted)
    }

    fn listen_outside(&self, kernel: &mut Kernel) -> Result<()> {
        let fd = self.new_host_socket()?;
        net::bind(&fd, &to_host(&self.state.borrow().local.clone().unwrap_or(self.family.unnamed()))?)?;
        net::listen(&fd, libc::SOMAXCONN)?;
        self.adopt_twin(kernel, fd);
        Ok(())
    }
}

impl Kernel {
    /// Opens to the outside each listener that will have been awaited in vain for long, by the time `until`.
    pub fn expose_listeners(&mut self, until: u64) {
        let is_due = |(since, listener): &mut (u64, Weak<Socket>)| {
            listener
                .upgrade()
                .is_none_or(|listener| *since + LISTENER_PATIENCE < until && listener.queue.awaited() != 0)
        };
        let due: Vec<_> =
            self.network.unvisited.extract_if(.., is_due).filter_map(|(_, weak)| weak.upgrade()).collect();
        for listener in due {
            // If the port is taken, perhaps by a run beside this one, the listener serves guests alone.
            let _ = listener.listen_outside(self);
        }
    }
}
