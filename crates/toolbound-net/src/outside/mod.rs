//! Reaching a host that the row allows.

pub(crate) mod dial;
mod public;
mod upstream;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};

use rustix::net::{self, SocketFlags, SocketType};

use self::upstream::Upstream;
pub use self::upstream::upstream_proxy;
use crate::rules::{Allowed, is_local_name};
use crate::stop::Patience;

#[derive(Debug)]
pub(crate) enum Failure {
    /// A name that matched only by `*` has no public address.
    NotPublic,
    Other(io::Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Other(cause)
    }
}

/// A socket that never blocks, connected to `host` directly or through the operator's proxy.
pub(crate) fn connect(host: &Allowed, patience: Patience<'_>) -> Result<TcpStream, Failure> {
    let dial = |addresses: &[SocketAddr]| {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = |family| Ok(net::socket_with(family, SocketType::STREAM, flags, None)?);
        dial::first_to_answer(addresses, socket, patience)
    };
    match Upstream::for_host(host)? {
        Some(upstream) => {
            let connect = |name: &str, port| dial(&resolve(name, port)?);
            Ok(upstream.tunnel_to(host, connect, patience)?)
        }
        None => connect_directly(host, resolve, dial),
    }
}

/// Looks the name up once, and dials only what has been checked, so a second answer changes nothing.
fn connect_directly<S>(
    host: &Allowed,
    resolve: impl FnOnce(&str, u16) -> io::Result<Vec<SocketAddr>>,
    dial: impl FnOnce(&[SocketAddr]) -> io::Result<S>,
) -> Result<S, Failure> {
    let mut addresses = resolve(&host.name, host.port)?;
    if !host.is_exact {
        addresses.retain(|address| public::is_public(address.ip()));
        if addresses.is_empty() {
            return Err(Failure::NotPublic);
        }
    }
    Ok(dial(&addresses)?)
}

/// This cannot be stopped, and takes as long as the system's resolver is set to wait.
fn resolve(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if is_local_name(name) {
        return Ok(vec![
            (Ipv4Addr::LOCALHOST, port).into(),
            (Ipv6Addr::LOCALHOST, port).into(),
        ]);
    }
    Ok((name, port).to_socket_addrs()?.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What would be dialled if the name had these addresses. Nothing is looked up or dialled.
    fn dialled(is_exact: bool, addresses: &[&str]) -> Option<Vec<String>> {
        let host = Allowed {
            name: "a.cdn.test".to_owned(),
            port: 443,
            is_exact,
        };
        let resolve = |_: &str, port| {
            let address = |ip: &&str| SocketAddr::new(ip.parse().unwrap(), port);
            Ok(addresses.iter().map(address).collect())
        };
        let dial = |addresses: &[SocketAddr]| {
            Ok(addresses
                .iter()
                .map(|address| address.ip().to_string())
                .collect())
        };
        match connect_directly(&host, resolve, dial) {
            Ok(dialled) => Some(dialled),
            Err(Failure::NotPublic) => None,
            Err(other) => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_wildcard_never_leads_to_a_private_address() {
        let private = "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 \
                       192.168.1.1 169.254.1.1 100.64.0.1 100.127.0.1 192.0.0.8 198.19.0.1 \
                       224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fc00::1 fd12::1 \
                       ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::a00:1 64:ff9b::a00:1 \
                       64:ff9b:1::1 2002:a00:1::1 2001::1";
        for address in private.split(' ') {
            assert_eq!(dialled(false, &[address]), None, "{address}");
            assert_eq!(dialled(true, &[address]).unwrap(), [address]);
        }
    }

    #[test]
    fn of_mixed_addresses_only_the_public_ones_are_dialled() {
        let public = [
            "203.0.113.7",
            "172.32.0.1",
            "100.128.0.1",
            "2001:db8::1",
            "64:ff9b::cb00:7107",
        ];
        let mixed = [&["10.0.0.1"][..], &public, &["::1"]].concat();
        assert_eq!(dialled(false, &mixed).unwrap(), public);
    }
}
