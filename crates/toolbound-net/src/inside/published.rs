//! The ports of `listen=`. Each is open on the machine's loopback while the tool listens on it.
//!
//! No event says that a socket has begun or ceased to listen, so the sandbox's table of listeners is
//! looked at: often after the program has bound one of the ports, and then more and more seldom.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use limits_core::internal::fixed::net::{FIRST_PORT_CHECK, PORT_CHECK_INTERVAL};

use super::listeners::Listeners;

pub(crate) struct PublishedPorts {
    listed: Vec<u16>,
    open: BTreeMap<u16, OpenPort>,
    next_check: Option<Instant>,
    interval: Duration,
}

struct OpenPort {
    /// Where the tool listens, in its sandbox.
    inside: IpAddr,
    outside: Vec<TcpListener>,
}

impl PublishedPorts {
    pub(crate) fn new(listed: &[u16]) -> Self {
        Self {
            listed: listed.to_vec(),
            open: BTreeMap::new(),
            next_check: (!listed.is_empty()).then(|| Instant::now() + PORT_CHECK_INTERVAL),
            interval: PORT_CHECK_INTERVAL,
        }
    }

    /// When [`update`](Self::update) is due.
    pub(crate) fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub(crate) fn notice_bind(&mut self, port: u16) {
        if self.listed.contains(&port) {
            self.interval = FIRST_PORT_CHECK;
            self.next_check = self.next_check.min(Some(Instant::now() + self.interval));
        }
    }

    /// Opens and closes ports to suit the sandbox's listeners, of which only the call's own count.
    /// Returns a note for each port that could not be opened.
    pub(crate) fn update(
        &mut self,
        is_own: impl Fn(u16) -> bool,
        look: impl FnOnce() -> Listeners,
    ) -> Vec<String> {
        self.interval = PORT_CHECK_INTERVAL.min(self.interval * 2);
        self.next_check = Some(Instant::now() + self.interval);
        if !self.listed.iter().any(|&port| is_own(port)) {
            return Vec::new();
        }
        let mut listeners = look();
        listeners.retain(|&port, _| self.listed.contains(&port) && is_own(port));
        self.open.retain(|port, _| listeners.contains_key(port));
        let mut notes = Vec::new();
        for (port, inside) in listeners {
            if let Some(open) = self.open.get_mut(&port) {
                open.inside = inside;
                continue;
            }
            match listen_on_machine(port) {
                Ok(outside) => drop(self.open.insert(port, OpenPort { inside, outside })),
                Err(cause) => notes.push(format!(
                    "port {port} could not be opened on the machine's loopback: {cause}; free it, \
                     or have the tool listen on another port of `listen=`"
                )),
            }
        }
        notes
    }

    /// Each socket on the machine, with the address in the sandbox to which it leads.
    pub(crate) fn sockets(&self) -> impl Iterator<Item = (&TcpListener, SocketAddr)> {
        self.open.iter().flat_map(|(&port, open)| {
            let inside = SocketAddr::new(open.inside, port);
            open.outside.iter().map(move |socket| (socket, inside))
        })
    }
}

fn listen_on_machine(port: u16) -> io::Result<Vec<TcpListener>> {
    let mut sockets = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, port))?];
    match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
        // A browser would take `localhost` to the other program.
        Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => return Err(cause),
        // Not every machine has IPv6.
        bound => sockets.extend(bound),
    }
    for socket in &sockets {
        socket.set_nonblocking(true)?;
    }
    Ok(sockets)
}
