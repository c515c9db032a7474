//! The sockets that join one call's sandbox to Toolbound. They are kept for later calls.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{fs, io};

use limits_core::internal::fixed::net::{NAME_SERVER_TRIES, WAITING_CONNECTIONS};
use rustix::net::{self, AddressFamily, SocketType, sockopt};
use toolbound_allowlist::Host;
use toolbound_exec::internal::{NetworkLink, NetworkNamespace};

use crate::inside::proxy;
use crate::rules::is_local_name;
use crate::visits::Visits;

const DNS_PORT: u16 = 53;

const SOURCES_FILE: &str = "/etc/nsswitch.conf";

#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) sandbox: Arc<NetworkLink>,
    /// `None` on a machine without namespaces, which has neither of the sockets below.
    pub(crate) namespace: Option<Arc<NetworkNamespace>>,
    pub(crate) name_server: Option<UdpSocket>,
    /// One for each port of the row's hosts, on every address.
    pub(crate) listeners: Vec<TcpListener>,
    pub(crate) visits: Arc<Visits>,
}

impl Link {
    /// A link on a loopback that other calls share. It has a name server of its own, so that a
    /// refused name is put down to the right call.
    pub(crate) fn sharing(
        namespace: Arc<NetworkNamespace>,
        visits: Arc<Visits>,
    ) -> io::Result<Self> {
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let mut failure = io::ErrorKind::AddrInUse.into();
        for _ in 0..NAME_SERVER_TRIES {
            let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
            let address = Ipv4Addr::new(127, 53, high, low);
            match Self::in_namespace(&namespace, address, Vec::new()) {
                Ok(link) => return Ok(Self { visits, ..link }),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    /// A link that has `namespace` to itself.
    pub(crate) fn to_hosts(namespace: Arc<NetworkNamespace>, hosts: &[Host]) -> io::Result<Self> {
        // The machine's own file could give a listed name an address that leads nowhere in here.
        let only_localhost = "127.0.0.1 localhost\n::1 localhost\n".to_owned();
        let files = vec![("/etc/hosts".into(), only_localhost)];
        // This is where the C library asks if the machine has no `resolv.conf` to replace.
        let mut link = Self::in_namespace(&namespace, Ipv4Addr::LOCALHOST, files)?;
        for &port in BTreeSet::from_iter(hosts.iter().flat_map(Host::ports)) {
            link.listeners.push(listen(&namespace, port)?);
        }
        Ok(link)
    }

    /// A link without a namespace. A program reaches the proxy, and the listed ports of `localhost`.
    pub(crate) fn by_proxy(hosts: &[Host]) -> io::Result<Self> {
        let mut addresses = vec![proxy::ADDRESS];
        let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        for host in hosts {
            if host.exact_name().is_some_and(is_local_name) {
                for &port in host.ports() {
                    addresses.extend(loopback.map(|ip| SocketAddr::new(ip, port)));
                }
            }
        }
        Ok(Self {
            sandbox: Arc::new(NetworkLink::handing_over(addresses)?),
            namespace: None,
            name_server: None,
            listeners: Vec::new(),
            visits: Arc::default(),
        })
    }

    fn in_namespace(
        namespace: &Arc<NetworkNamespace>,
        name_server: Ipv4Addr,
        mut files: Vec<(PathBuf, String)>,
    ) -> io::Result<Self> {
        let socket = namespace.socket(AddressFamily::INET, SocketType::DGRAM)?;
        net::bind(&socket, &SocketAddr::from((name_server, DNS_PORT)))?;
        // Without `search`, the C library would also ask for each name under the machine's domain.
        let settings = format!("nameserver {name_server}\nsearch .\n");
        files.push(("/etc/resolv.conf".into(), settings));
        files.push((SOURCES_FILE.into(), sources_with_dns()));
        Ok(Self {
            sandbox: Arc::new(NetworkLink::in_namespace(Arc::clone(namespace), files)?),
            namespace: Some(Arc::clone(namespace)),
            name_server: Some(socket.into()),
            listeners: Vec::new(),
            visits: Arc::default(),
        })
    }
}

/// The machine's list of where the C library looks things up, with hosts looked up by DNS.
fn sources_with_dns() -> String {
    let machine = fs::read_to_string(SOURCES_FILE).unwrap_or_default();
    let mut lines = Vec::from_iter(machine.lines());
    lines.retain(|line| !line.trim_start().starts_with("hosts"));
    lines.push("hosts: files dns\n");
    lines.join("\n")
}

/// Listens on every address of both families, or of IPv4 if the kernel has no IPv6.
fn listen(namespace: &NetworkNamespace, port: u16) -> io::Result<TcpListener> {
    let (socket, any) = match namespace.socket(AddressFamily::INET6, SocketType::STREAM) {
        Ok(socket) => {
            sockopt::set_ipv6_v6only(&socket, false)?;
            (socket, IpAddr::from(Ipv6Addr::UNSPECIFIED))
        }
        Err(_) => {
            let socket = namespace.socket(AddressFamily::INET, SocketType::STREAM)?;
            (socket, IpAddr::from(Ipv4Addr::UNSPECIFIED))
        }
    };
    // A machine's default may be BBR, whose pacing halves the speed of a loopback. Every kernel
    // has Reno, and a failure here costs only speed.
    let _ = sockopt::set_tcp_congestion(&socket, "reno");
    net::bind(&socket, &SocketAddr::new(any, port))?;
    net::listen(&socket, WAITING_CONNECTIONS)?;
    Ok(socket.into())
}
