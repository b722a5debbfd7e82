//! Which socket has which name or port.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::{Rc, Weak};

use super::address::local_destination;
use super::{Address, Kind, Socket};
use crate::errno::{EADDRINUSE, Result, require};

const EPHEMERAL_PORTS: std::ops::Range<u16> = 32_768..61_000;

#[derive(Default)]
pub struct Network {
    /// By the inode number of the socket's file.
    files: BTreeMap<u64, Weak<Socket>>,
    abstract_names: BTreeMap<Vec<u8>, Weak<Socket>>,
    ports: BTreeMap<(Kind, u16), Vec<Weak<Socket>>>,
    names_made: u32,
    /// TCP listeners that no guest has connected to, with the time when they began to listen.
    pub(super) unvisited: Vec<(u64, Weak<Socket>)>,
}

impl Socket {
    /// Whether traffic to `ip` would reach it on its port.
    fn answers(&self, ip: IpAddr) -> bool {
        let state = self.state.borrow();
        let Some(own) = state.local.as_ref().and_then(Address::inet) else { return false };
        let (own, ip) = (own.ip().to_canonical(), ip.to_canonical());
        let is_dual = own.is_ipv6() && !state.is_on(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY);
        own == ip || own.is_unspecified() && (own.is_ipv4() == ip.is_ipv4() || is_dual)
    }

    fn conflicts_with(&self, other: &Socket) -> bool {
        let ip =
            |socket: &Socket| socket.state.borrow().local.as_ref().and_then(Address::inet).map(|at| at.ip());
        let both =
            |name| [self, other].iter().all(|socket| socket.state.borrow().is_on(libc::SOL_SOCKET, name));
        let may_share =
            both(libc::SO_REUSEPORT) || both(libc::SO_REUSEADDR) && !other.state.borrow().is_listening();
        !may_share
            && (ip(self).is_some_and(|ip| other.answers(ip)) || ip(other).is_some_and(|ip| self.answers(ip)))
    }
}

impl Network {
    pub fn name_file(&mut self, inode: u64, socket: &Socket) {
        self.files.insert(inode, socket.me.clone());
    }

    /// `None` if no guest made the file, and `Some(None)` if its socket has been closed.
    pub fn at_file(&self, inode: u64) -> Option<Option<Rc<Socket>>> {
        self.files.get(&inode).map(Weak::upgrade)
    }

    /// Binds a socket to anything but a path. An empty name or a zero port is chosen here.
    pub fn bind(&mut self, socket: &Socket, address: Address) -> Result<()> {
        let mut address = match address {
            Address::Inet(address) => address,
            Address::Unix(mut name) => {
                if name.is_empty() {
                    self.names_made += 1;
                    name = format!("\0{:05x}", self.names_made).into();
                }
                require(
                    self.abstract_names.get(&name).is_none_or(|other| other.strong_count() == 0),
                    EADDRINUSE,
                )?;
                self.abstract_names.insert(name.clone(), socket.me.clone());
                socket.state.borrow_mut().local = Some(Address::Unix(name));
                return Ok(());
            }
        };
        if address.port() == 0 {
            address.set_port(self.free_port(socket.kind)?);
        }
        socket.state.borrow_mut().local = Some(Address::Inet(address));
        let users = self.ports.entry((socket.kind, address.port())).or_default();
        users.retain(|user| user.strong_count() > 0);
        if users.iter().filter_map(Weak::upgrade).any(|other| socket.conflicts_with(&other)) {
            socket.state.borrow_mut().local = None;
            return Err(EADDRINUSE);
        }
        users.push(socket.me.clone());
        Ok(())
    }

    fn free_port(&mut self, kind: Kind) -> Result<u16> {
        for _ in EPHEMERAL_PORTS {
            self.names_made += 1;
            let port = EPHEMERAL_PORTS.start + (self.names_made % EPHEMERAL_PORTS.len() as u32) as u16;
            if self.users(kind, port).next().is_none() {
                return Ok(port);
            }
        }
        Err(EADDRINUSE)
    }

    fn users(&self, kind: Kind, port: u16) -> impl Iterator<Item = Rc<Socket>> {
        self.ports.get(&(kind, port)).into_iter().flatten().filter_map(Weak::upgrade)
    }

    /// The guest's socket that takes traffic of `kind` for an address other than a path.
    pub fn find(&self, kind: Kind, address: &Address) -> Option<Rc<Socket>> {
        match address {
            Address::Unix(name) => self.abstract_names.get(name)?.upgrade(),
            Address::Inet(address) => {
                let target: SocketAddr = local_destination(*address)?;
                let takes = |user: &Rc<Socket>| kind == Kind::Datagram || user.state.borrow().is_listening();
                self.users(kind, target.port()).find(|user| takes(user) && user.answers(target.ip()))
            }
        }
    }

    /// Whether a guest has had this port, so that nobody outside can be meant by it.
    pub fn has_used(&self, kind: Kind, address: &Address) -> bool {
        let target = address.inet().and_then(local_destination);
        target.is_some_and(|target| self.ports.contains_key(&(kind, target.port())))
    }
}
