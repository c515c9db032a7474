//! Tells the runner of a program's TCP sockets, for a sandbox that has a network link.
//!
//! In a network namespace the broker only looks on, since the namespace is what confines the
//! program. Without one, no `connect` of the program's ever reaches the network. For an address that
//! the link names, the broker makes a connection to itself, puts one end in place of the program's
//! socket and hands the other to the runner.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};

use limits_core::internal::fixed::net::REPORT_WAIT;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Answer;
use super::caller::Caller;
use crate::linux::confine::{Confinement, Internet};
use crate::linux::network::LinkReport;
use crate::linux::wire;

/// The broker's end of a network link.
pub(in crate::linux::confine) struct LinkEnd {
    pub(in crate::linux::confine) confinement: Confinement,
    pub(in crate::linux::confine) reports: OwnedFd,
    pub(in crate::linux::confine) handed_over: Vec<SocketAddr>,
}

impl LinkEnd {
    /// Answers `bind` or `connect`, or leaves the call to the broker's Unix sockets.
    pub(super) fn judge(&self, caller: &Caller<'_>) -> Result<Option<Answer>, Errno> {
        let address = tcp_address(caller);
        if self.confinement.internet == Internet::HandedOver {
            return self.connect(caller, address).map(Some);
        }
        if let Some(address) = address {
            let report = match caller.call_number() {
                libc::SYS_bind => LinkReport::Bind(address.port()),
                _ => LinkReport::Connect(canonical(address)),
            };
            // A lost report costs only an explanation.
            let _ = wire::send(self.reports.as_fd(), &report, &[]);
        }
        if self.confinement.needs_socket_broker() {
            return Ok(None);
        }
        Ok(Some(Answer::GoOn))
    }

    fn connect(&self, caller: &Caller<'_>, address: Option<SocketAddr>) -> Result<Answer, Errno> {
        let Some(address) = address else {
            // This Landlock checks Unix sockets. It also allows no TCP port, in case the program
            // swaps the socket now.
            if self.confinement.landlock.has_unix_sockets() {
                return Ok(Answer::GoOn);
            }
            return Err(Errno::ACCESS);
        };
        let report = LinkReport::Connect(canonical(address));
        if !self.handed_over.contains(&canonical(address)) {
            let _ = wire::send(self.reports.as_fd(), &report, &[]);
            return Err(Errno::ACCESS);
        }
        let number = caller.arguments()[0] as i32;
        let is_nonblocking = caller.flags(number)?.contains(OFlags::NONBLOCK);
        let hand_over = || {
            let (near, far) = connected_pair(address.is_ipv6())?;
            near.set_nonblocking(is_nonblocking)?;
            wire::send(self.reports.as_fd(), &report, &[far.as_fd()])?;
            io::Result::Ok(near)
        };
        let near = hand_over().map_err(|_| Errno::CONNREFUSED)?;
        caller.replace(number, &near.into())?;
        Ok(Answer::Done)
    }
}

/// The address that the caller gives, if it is one of the internet and the socket is for TCP.
fn tcp_address(caller: &Caller<'_>) -> Option<SocketAddr> {
    let &[number, pointer, length, ..] = caller.arguments();
    let mut buffer = [0; size_of::<libc::sockaddr_in6>()];
    let length = buffer.len().min(length as u32 as usize);
    let bytes = caller.read(pointer, &mut buffer[..length]).ok()?;
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        // The flow label comes before the address.
        libc::AF_INET6 => IpAddr::from(*rest.get(size_of::<u32>()..)?.first_chunk::<16>()?),
        _ => return None,
    };
    if !caller.is_tcp_socket(number as i32) {
        return None;
    }
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

/// Writes an IPv4 address as one, even if it was given to an IPv6 socket.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Two ends of a TCP connection. A Unix pair would not do, since programs set TCP's options.
fn connected_pair(is_ipv6: bool) -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut address = listener.local_addr()?;
    if is_ipv6 {
        address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
    }
    let near = TcpStream::connect_timeout(&address, REPORT_WAIT)?;
    near.set_nodelay(true)?;
    // Another process of this machine may have connected first.
    let (far, peer) = listener.accept()?;
    if peer != canonical(near.local_addr()?) {
        return Err(Errno::CONNREFUSED.into());
    }
    Ok((near, far))
}
