//! Socket addresses, and their `sockaddr` form.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::errno::{EAFNOSUPPORT, EINVAL, Result, require};
use crate::task::Record;

const UNIX_PATH_BYTES: usize = 108;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Unix = 1,
    Inet = 2,
    Inet6 = 10,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A path, an abstract name with its leading NUL, or nothing.
    Unix(Vec<u8>),
    Inet(SocketAddr),
}

impl Family {
    pub fn with_number(number: i32) -> Option<Self> {
        [Self::Unix, Self::Inet, Self::Inet6].into_iter().find(|&family| family as i32 == number)
    }

    /// The address of a socket that is not bound.
    pub fn unnamed(self) -> Address {
        match self {
            Self::Unix => Address::Unix(Vec::new()),
            Self::Inet => Address::Inet((Ipv4Addr::UNSPECIFIED, 0).into()),
            Self::Inet6 => Address::Inet((Ipv6Addr::UNSPECIFIED, 0).into()),
        }
    }
}

impl Address {
    pub fn decode(bytes: &[u8], expected: Family) -> Result<Self> {
        let (family, rest) = bytes.split_first_chunk().ok_or(EINVAL)?;
        require(u16::from_le_bytes(*family) == expected as u16, EAFNOSUPPORT)?;
        if expected == Family::Unix {
            require(rest.len() <= UNIX_PATH_BYTES, EINVAL)?;
            let path_end = rest.iter().position(|&byte| byte == 0).filter(|&end| end > 0);
            return Ok(Self::Unix(rest[..path_end.unwrap_or(rest.len())].to_vec()));
        }
        let (port, rest) = rest.split_first_chunk().ok_or(EINVAL)?;
        let ip = match expected {
            Family::Inet => IpAddr::from(*rest.first_chunk::<4>().ok_or(EINVAL)?),
            _ => IpAddr::from(*rest.get(4..).and_then(<[u8]>::first_chunk::<16>).ok_or(EINVAL)?),
        };
        Ok(Self::Inet(SocketAddr::new(ip, u16::from_be_bytes(*port))))
    }

    /// As a socket of `family` sees it: to an IPv6 socket, an IPv4 peer has a mapped address.
    pub fn encode(&self, family: Family) -> Vec<u8> {
        let head = Record::new(4).u16(family as u16);
        let record = match self {
            Self::Unix(name) if name.first().is_some_and(|&byte| byte != 0) => head.raw(name).raw(&[0]),
            Self::Unix(name) => head.raw(name),
            Self::Inet(address) => {
                let head = head.raw(&address.port().to_be_bytes());
                match (family, address.ip().to_canonical()) {
                    (Family::Inet, IpAddr::V4(ip)) => head.raw(&ip.octets()).pad_to(16),
                    (_, IpAddr::V4(ip)) => head.u32(0).raw(&ip.to_ipv6_mapped().octets()).u32(0),
                    (_, IpAddr::V6(ip)) => head.u32(0).raw(&ip.octets()).u32(0),
                }
            }
        };
        record.bytes
    }

    /// The path in the file system that it names, if any.
    pub fn path(&self) -> Option<&[u8]> {
        match self {
            Self::Unix(name) if name.first().is_some_and(|&byte| byte != 0) => Some(name),
            _ => None,
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.inet().and_then(local_destination).is_some()
    }

    pub fn inet(&self) -> Option<SocketAddr> {
        match self {
            Self::Inet(address) => Some(*address),
            Self::Unix(_) => None,
        }
    }
}

/// Where traffic to `address` arrives, if that is on this machine.
pub fn local_destination(address: SocketAddr) -> Option<SocketAddr> {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    ip.is_loopback().then(|| SocketAddr::new(ip, address.port()))
}
