//! The life of one connection, on a thread of its own.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;
use std::{mem, thread};

use limits_core::Limits;
use limits_core::internal::fixed::net::{FLUSH_WAIT, OPEN_FILES_PER_CONNECTION};
use limits_core::internal::{format_duration, key};
use rustix::net::SocketType;
use rustix::process::{self, Resource};
use toolbound_exec::internal::NetworkNamespace;

use crate::inside::proxy;
use crate::outside::{self, Failure, dial};
use crate::relay::{Relay, reset_on_close};
use crate::rules::{Allowed, Destination, Rules};
use crate::stop::{Patience, Stop};
use crate::tally::{Counters, Tally};
use crate::{http, lock};

/// What the connections of one call share.
pub(crate) struct Connections {
    pub(crate) rules: Rules,
    pub(crate) tally: Mutex<Tally>,
    limits: Limits,
    stop: Stop,
    open: AtomicUsize,
    /// The same for all calls.
    open_in_all: Arc<AtomicUsize>,
    /// How many connections may still have something of the program's to deliver.
    sending: Mutex<usize>,
    all_sent: Condvar,
}

/// Where a new socket is to lead.
pub(crate) enum Route {
    /// The program's socket, to a host.
    To(Allowed),
    /// The program's socket, to the host that its first request names.
    ByProxy,
    /// A socket of the machine's, to the program's listener.
    Into(Arc<NetworkNamespace>, SocketAddr),
}

/// A connection's place in the counts. Dropping it gives the place up.
struct Connection {
    shared: Arc<Connections>,
    is_sending: bool,
}

impl Connections {
    pub(crate) fn new(
        rules: Rules,
        limits: &Limits,
        open_in_all: &Arc<AtomicUsize>,
    ) -> io::Result<Self> {
        Ok(Self {
            rules,
            tally: Mutex::default(),
            limits: limits.clone(),
            stop: Stop::new()?,
            open: AtomicUsize::new(0),
            open_in_all: Arc::clone(open_in_all),
            sending: Mutex::new(0),
            all_sent: Condvar::new(),
        })
    }

    pub(crate) fn has_open(&self) -> bool {
        self.open.load(Ordering::Relaxed) > 0
    }

    /// Serves `socket` on a new thread, or resets it if there is no room for another connection.
    pub(crate) fn start(self: &Arc<Self>, socket: TcpStream, route: Route) {
        let own = self.open.fetch_add(1, Ordering::Relaxed);
        let in_all = self.open_in_all.fetch_add(1, Ordering::Relaxed);
        *lock(&self.sending) += 1;
        let mut connection = Connection {
            shared: Arc::clone(self),
            is_sending: true,
        };
        // Tools must leave Toolbound the descriptors that it needs in order to answer.
        let open_files = process::getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX);
        let room = usize::try_from(open_files / OPEN_FILES_PER_CONNECTION).unwrap_or(usize::MAX);
        for (count, most, bound) in [
            (
                own,
                self.limits.max_tool_connections(),
                key::max_tool_connections.name(),
            ),
            (
                in_all,
                self.limits.max_total_tool_connections(),
                key::max_total_tool_connections.name(),
            ),
            (in_all, room, "ulimit -n"),
        ] {
            if count >= most {
                self.note_failure(format!(
                    "a connection was reset because {most} were open; open fewer at once, or raise `{bound}`"
                ));
                return reset_on_close(&socket);
            }
        }
        let serve = move || {
            if connection.serve(&socket, route).is_err() {
                reset_on_close(&socket);
            }
            // The program may open its next connection as soon as it sees this one close.
            drop(connection);
        };
        if let Err(cause) = thread::Builder::new()
            .name("connection".into())
            .spawn(serve)
        {
            self.note_failure(format!(
                "a connection was closed for lack of a thread: {cause}"
            ));
        }
    }

    /// Waits for the hosts to take what a program that has succeeded believes to be sent.
    pub(crate) fn flush(&self, must_stop: impl Fn() -> bool) {
        let deadline = Instant::now() + self.limits.tool_connection_flush_timeout();
        while !self.is_all_sent_soon() {
            if Instant::now() >= deadline || must_stop() {
                return self.note_failure(format!(
                    "a connection was still waiting for its host when the call ended, so what the \
                     tool sent last may be lost; have it wait for an answer, or raise `{}`",
                    key::tool_connection_flush_timeout
                ));
            }
        }
    }

    fn is_all_sent_soon(&self) -> bool {
        let sending = lock(&self.sending);
        let waited = (self.all_sent).wait_timeout_while(sending, FLUSH_WAIT, |left| *left > 0);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }

    /// Ends every connection, once it has had a moment to deliver the program's last bytes.
    pub(crate) fn end(&self) -> Tally {
        self.is_all_sent_soon();
        let tally = mem::take(&mut *lock(&self.tally));
        self.stop.raise();
        tally
    }

    pub(crate) fn note_failure(&self, note: String) {
        lock(&self.tally).note_failure(note);
    }

    fn patience(&self) -> Patience<'_> {
        Patience {
            stop: &self.stop,
            deadline: Instant::now() + self.limits.host_connect_timeout(),
        }
    }

    /// Connects to `host`. A failure goes into the tally.
    fn connect(&self, host: &Allowed) -> io::Result<(TcpStream, Arc<Counters>)> {
        let destination = host.destination();
        // This comes first, since the call may end while its host is being dialled.
        let counters = lock(&self.tally).count_connection(&host.name, false);
        counters.failed.fetch_add(1, Ordering::Relaxed);
        match outside::connect(host, self.patience()) {
            Ok(socket) => {
                counters.failed.fetch_sub(1, Ordering::Relaxed);
                Ok((socket, counters))
            }
            Err(Failure::NotPublic) => {
                lock(&self.tally).refuse(destination.refusal());
                self.note_failure(format!(
                    "`{}` has only private addresses, to which a name that matches by `*` may not lead",
                    host.name
                ));
                Err(ErrorKind::PermissionDenied.into())
            }
            Err(Failure::Other(cause)) => {
                self.note_failure(format!(
                    "`{destination}` is allowed, but Toolbound could not connect to it: {cause}"
                ));
                Err(cause)
            }
        }
    }
}

impl Connection {
    fn serve(&mut self, socket: &TcpStream, route: Route) -> io::Result<()> {
        let shared = Arc::clone(&self.shared);
        socket.set_nonblocking(true)?;
        let (other, counters) = match &route {
            Route::To(host) => shared.connect(host)?,
            Route::ByProxy => match answer_as_proxy(&shared, socket)? {
                Some(connected) => connected,
                None => return Ok(()),
            },
            Route::Into(namespace, address) => {
                let new_socket = |family| namespace.socket(family, SocketType::STREAM);
                let inside = dial::first_to_answer(&[*address], new_socket, shared.patience())?;
                let name = format!("localhost:{}", address.port());
                (inside, lock(&shared.tally).count_connection(&name, true))
            }
        };
        let (program, peer) = match route {
            Route::Into(..) => (&other, socket),
            _ => (socket, &other),
        };
        let relay = Relay {
            program,
            peer,
            counters: &counters,
            limits: &shared.limits,
            stop: &shared.stop,
        };
        match relay.run(|| self.finish_sending()) {
            Ok(()) => Ok(()),
            // A reset would discard what the kernel has yet to deliver of the program's last bytes.
            Err(cause) if cause.kind() == ErrorKind::Interrupted && !self.is_sending => Ok(()),
            Err(cause) => {
                if cause.kind() == ErrorKind::TimedOut && cause.raw_os_error().is_none() {
                    let time = format_duration(shared.limits.tool_connection_idle_timeout());
                    shared.note_failure(format!(
                        "a connection was reset after {time} without traffic; if it must last, raise `{}`",
                        key::tool_connection_idle_timeout
                    ));
                }
                reset_on_close(&other);
                Err(cause)
            }
        }
    }

    fn finish_sending(&mut self) {
        if mem::take(&mut self.is_sending) {
            *lock(&self.shared.sending) -= 1;
            self.shared.all_sent.notify_all();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.open.fetch_sub(1, Ordering::Relaxed);
        self.shared.open_in_all.fetch_sub(1, Ordering::Relaxed);
        self.finish_sending();
    }
}

/// Reads the program's request and connects to its host, or answers why not.
fn answer_as_proxy(
    shared: &Connections,
    program: &TcpStream,
) -> io::Result<Option<(TcpStream, Arc<Counters>)>> {
    let fail = |status, text: &str| {
        http::write_all(program, &proxy::failure(status, text), shared.patience())?;
        Ok(None)
    };
    let forbid = |destination: &Destination| {
        fail(
            "403 Forbidden",
            &format!("Toolbound's sandbox does not allow {destination}"),
        )
    };
    let Some(request) = proxy::Request::parse(&http::read_head(program, shared.patience())?) else {
        return fail(
            "400 Bad Request",
            "Toolbound's proxy takes CONNECT, or a full http:// URL",
        );
    };
    let host = match shared.rules.check(&request.destination) {
        Ok(host) => host,
        Err(refusal) => {
            lock(&shared.tally).refuse(refusal);
            return forbid(&request.destination);
        }
    };
    let (peer, counters) = match shared.connect(&host) {
        Ok(connected) => connected,
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            return forbid(&request.destination);
        }
        Err(cause) => return fail("502 Bad Gateway", &cause.to_string()),
    };
    match request.head {
        Some(head) => {
            http::write_all(&peer, &head, shared.patience())?;
            counters
                .sent
                .fetch_add(head.len() as u64, Ordering::Relaxed);
        }
        None => http::write_all(program, proxy::TUNNEL_IS_OPEN, shared.patience())?,
    }
    Ok(Some((peer, counters)))
}
