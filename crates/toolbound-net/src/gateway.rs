//! The thread that takes whatever comes over a call's link: events, queries and connections.
//!
//! It never waits for anything but its sockets. A connection is judged here if its address tells
//! where it leads, and is then served by a thread of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::net::{ACCEPT_PAUSE, FINAL_TURNS, QUERY_SIZE, TAKEN_PER_TURN};
use rustix::event::{PollFd, PollFlags};
use toolbound_exec::internal::NetworkEvent;

use crate::connection::{Connections, Route};
use crate::inside::dns::{Query, Reply};
use crate::inside::names::{self, Names};
use crate::inside::published::PublishedPorts;
use crate::inside::{listeners, proxy};
use crate::link::Link;
use crate::lock;
use crate::relay::reset_on_close;
use crate::rules::{Destination, is_local_name, refusal_of_name};
use crate::stop::Stop;

pub(crate) struct Gateway {
    pub(crate) link: Link,
    connections: Arc<Connections>,
    names: Names,
    published: PublishedPorts,
    /// The ports that the program has tried to bind.
    pub(crate) bound: Arc<Mutex<BTreeSet<u16>>>,
    /// By port, where the program has tried to connect on its own loopback.
    tried_on_loopback: BTreeMap<u16, SocketAddr>,
    pub(crate) has_used_proxy: bool,
    /// Whether nothing of this call's is left on the link.
    pub(crate) is_drained: bool,
}

impl Gateway {
    pub(crate) fn new(link: Link, connections: Arc<Connections>, listen: &[u16]) -> Self {
        let listen = if link.namespace.is_some() {
            listen
        } else {
            &[]
        };
        Self {
            link,
            connections,
            names: Names::default(),
            published: PublishedPorts::new(listen),
            bound: Arc::default(),
            tried_on_loopback: BTreeMap::new(),
            has_used_proxy: false,
            is_drained: false,
        }
    }

    /// Serves the link until the program has `ended`, and then takes what it has left there.
    pub(crate) fn run(&mut self, ended: &Stop) {
        while self.wait(ended) {
            self.take_from_program();
            self.publish();
        }
        self.published = PublishedPorts::new(&[]);
        self.is_drained = (0..FINAL_TURNS).any(|_| self.take_from_program() == 0);
        self.refuse_what_was_meant_for_the_machine();
    }

    /// Waits for something to do. Returns false once the program has ended.
    fn wait(&self, ended: &Stop) -> bool {
        let mut sockets = vec![self.link.sandbox.descriptor()];
        sockets.extend(self.link.name_server.iter().map(AsFd::as_fd));
        sockets.extend(self.link.listeners.iter().map(AsFd::as_fd));
        sockets.extend(self.published.sockets().map(|(socket, _)| socket.as_fd()));
        let readable = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
        let sockets = sockets.into_iter().map(readable).collect();
        ended.wait(sockets, self.published.next_check()).is_ok()
    }

    /// Takes a turn at each of the link's sockets, and says how many things it took.
    fn take_from_program(&mut self) -> usize {
        let mut taken = (0..TAKEN_PER_TURN)
            .map_while(|_| self.answer_query())
            .count();
        taken += (0..TAKEN_PER_TURN).map_while(|_| self.take_event()).count();
        for listener in &self.link.listeners {
            for socket in self.accept(listener) {
                taken += 1;
                if let Ok(address) = socket.local_addr() {
                    self.admit(socket, address);
                }
            }
        }
        taken
    }

    fn accept(&self, listener: &TcpListener) -> Vec<TcpStream> {
        let mut sockets = Vec::new();
        for _ in 0..TAKEN_PER_TURN {
            match listener.accept() {
                Ok((socket, _)) => sockets.push(socket),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                Err(cause) => {
                    self.connections.note_failure(format!(
                        "a connection had to wait: {cause}; check Toolbound's limit on open files"
                    ));
                    // The listener is still readable, so the next wait would return at once.
                    thread::sleep(ACCEPT_PAUSE);
                    break;
                }
            }
        }
        sockets
    }

    /// Starts a connection that the program has made to `address`, if the row allows it.
    fn admit(&self, socket: TcpStream, address: SocketAddr) {
        match self
            .connections
            .rules
            .check(&self.names.destination(address))
        {
            Ok(host) => self.connections.start(socket, Route::To(host)),
            Err(refusal) => {
                lock(&self.connections.tally).refuse(refusal);
                reset_on_close(&socket);
            }
        }
    }

    fn answer_query(&mut self) -> Option<()> {
        let mut packet = [0; QUERY_SIZE];
        let (length, asker) = self
            .link
            .name_server
            .as_ref()?
            .recv_from(&mut packet)
            .ok()?;
        if let Some(query) = Query::parse(&packet[..length]) {
            let answer = query.answer(self.reply_to(&query));
            // A program asks again if an answer is lost.
            let _ = self.link.name_server.as_ref()?.send_to(&answer, asker);
        }
        Some(())
    }

    /// No name is looked up here. A listed one is looked up when a connection to it is made.
    fn reply_to(&mut self, query: &Query<'_>) -> Reply {
        let Some(name) = &query.name else {
            return Reply::NoSuchName;
        };
        if name != "localhost" && self.connections.rules.lists(name) {
            return self
                .names
                .address_of(name)
                .map_or(Reply::Failure, Reply::Address);
        }
        let machine = rustix::system::uname();
        if is_local_name(name)
            || machine
                .nodename()
                .to_bytes()
                .eq_ignore_ascii_case(name.as_bytes())
        {
            return Reply::Address(Ipv4Addr::LOCALHOST);
        }
        if query.asks_for_address() {
            lock(&self.connections.tally).refuse(refusal_of_name(name));
        }
        Reply::NoSuchName
    }

    fn take_event(&mut self) -> Option<()> {
        match self.link.sandbox.next_event()? {
            NetworkEvent::Bind(port) => {
                lock(&self.bound).insert(port);
                self.published.notice_bind(port);
            }
            NetworkEvent::Connect(address) => self.notice_attempt(address),
            NetworkEvent::Connection(proxy::ADDRESS, socket) => {
                self.has_used_proxy = true;
                self.connections.start(socket, Route::ByProxy);
            }
            NetworkEvent::Connection(address, socket) => self.admit(socket, address),
        }
        Some(())
    }

    /// Names an attempt that the kernel or the sandbox turns away before it gets here.
    fn notice_attempt(&mut self, address: SocketAddr) {
        let destination = self.names.destination(address);
        let Err(refusal) = self.connections.rules.check(&destination) else {
            return;
        };
        let is_loopback = address.ip().is_loopback() || address.ip().is_unspecified();
        let stays_inside = self.link.namespace.is_some()
            && matches!(destination, Destination::Address(_))
            && (is_loopback || names::is_spare(address.ip()));
        if !stays_inside {
            lock(&self.connections.tally).refuse(refusal);
        } else if is_loopback {
            if !lock(&self.bound).contains(&address.port()) {
                self.link.visits.note(address.port());
            }
            let first = self
                .tried_on_loopback
                .entry(address.port())
                .or_insert(address);
            // IPv4 sorts first, and is how people know the address.
            *first = address.min(*first);
        }
    }

    /// A connection on the call's own loopback is no refusal, even if it fails, as when a test waits
    /// for its server. It counts as one if only the machine has a listener on that port.
    fn refuse_what_was_meant_for_the_machine(&mut self) {
        let tried = &mut self.tried_on_loopback;
        tried.retain(|port, _| !lock(&self.bound).contains(port));
        let (Some(namespace), false) = (&self.link.namespace, tried.is_empty()) else {
            return;
        };
        let (machine, own) = (
            listeners::on_this_machine(),
            listeners::in_namespace(namespace),
        );
        for (port, &address) in tried.iter() {
            if machine.contains_key(port) && !own.contains_key(port) {
                lock(&self.connections.tally).refuse(Destination::Address(address).refusal());
            }
        }
    }

    /// Keeps the `listen=` ports up to date, and takes the connections that have come to them.
    fn publish(&mut self) {
        let Some(namespace) = &self.link.namespace else {
            return;
        };
        if self
            .published
            .next_check()
            .is_some_and(|due| due <= Instant::now())
        {
            // Another call on a shared loopback may listen on one of these ports, and has no right
            // to be reached. Without events the two cannot be told apart.
            let is_own =
                |port| lock(&self.bound).contains(&port) || !self.link.sandbox.has_events();
            for note in self
                .published
                .update(is_own, || listeners::in_namespace(namespace))
            {
                self.connections.note_failure(note);
            }
        }
        for (listener, inside) in self.published.sockets() {
            for socket in self.accept(listener) {
                self.link.visits.note(inside.port());
                self.connections
                    .start(socket, Route::Into(Arc::clone(namespace), inside));
            }
        }
    }
}
