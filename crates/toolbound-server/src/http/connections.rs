//! The life of one connection, and the bound on their number.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::Limits;

use super::endpoint::Endpoint;
use super::socket::Impatient;
use crate::quota::{Claim, Quota, lock};

/// The open connections. Idle ones give way to new ones, so that holding sockets shuts nobody out.
pub(super) struct Connections {
    pub(super) capacity: usize,
    /// For those that do not give way, so that one token cannot hold them all.
    pub(super) busy: Arc<Quota>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Arc<Connection>>,
    next_id: u64,
}

pub(super) struct Connection {
    /// The address that the client reached.
    pub(super) local: SocketAddr,
    /// Unset while a client that has been let in is being served.
    idle_since: Mutex<Option<Instant>>,
    evicted: CancellationToken,
}

impl Table {
    fn evict_longest_idle(&mut self) -> Option<()> {
        let idle = self
            .open
            .iter()
            .filter_map(|(&id, other)| lock(&other.idle_since).map(|since| (since, id)));
        let (_, longest_idle) = idle.min()?;
        self.open
            .remove(&longest_idle)
            .map(|connection| connection.evicted.cancel())
    }
}

/// `max_connections`, or fewer if that many would leave the tools short of file descriptors.
fn capacity(limits: &Limits) -> usize {
    // Measured: a running tool's pipes, poller, supervisor and stored output; and the server's own.
    const FOR_EACH_TOOL: usize = 9;
    const FOR_THE_SERVER: usize = 64;
    let allowed = getrlimit(Resource::Nofile)
        .current
        .and_then(|count| usize::try_from(count).ok());
    let (allowed, reserved) = (
        allowed.unwrap_or(usize::MAX),
        FOR_THE_SERVER + FOR_EACH_TOOL * limits.max_running_tools(),
    );
    // When there are too few for both, a server that nobody can reach would be the worse choice.
    limits
        .max_connections()
        .min(allowed.saturating_sub(reserved).max(allowed / 4))
}

impl Connections {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        let capacity = capacity(limits);
        let busy = Quota::new("max_connections", capacity, limits.token_share(), 1);
        Arc::new(Self {
            capacity,
            busy,
            table: Mutex::default(),
        })
    }

    pub(super) fn count(&self) -> usize {
        lock(&self.table).open.len()
    }

    /// Frees a file descriptor, if any connection is idle.
    pub(super) fn make_room(&self) {
        lock(&self.table).evict_longest_idle();
    }

    fn enter(self: &Arc<Self>, local: SocketAddr) -> Option<Place> {
        let mut table = lock(&self.table);
        if table.open.len() >= self.capacity {
            table.evict_longest_idle()?;
        }
        let Table { open, next_id } = &mut *table;
        let idle_since = Mutex::new(Some(Instant::now()));
        let connection = Arc::new(Connection {
            local,
            idle_since,
            evicted: CancellationToken::new(),
        });
        *next_id += 1;
        open.insert(*next_id, Arc::clone(&connection));
        Some(Place {
            among: Arc::clone(self),
            id: *next_id,
            connection,
        })
    }
}

struct Place {
    among: Arc<Connections>,
    id: u64,
    connection: Arc<Connection>,
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.among.table).open.remove(&self.id);
    }
}

impl Connection {
    /// Keeps this connection from being evicted while the guard lives.
    pub(super) fn keep(self: &Arc<Self>, claim: Claim) -> Busy {
        *lock(&self.idle_since) = None;
        Busy {
            connection: Arc::clone(self),
            _claim: claim,
        }
    }
}

pub(super) struct Busy {
    connection: Arc<Connection>,
    _claim: Claim,
}

impl Drop for Busy {
    fn drop(&mut self) {
        *lock(&self.connection.idle_since) = Some(Instant::now());
    }
}

/// The task that serves `stream`, if there is room for it.
pub(super) fn admit(
    endpoint: &Arc<Endpoint>,
    stream: TcpStream,
) -> Option<impl Future<Output = ()> + use<>> {
    let Some(place) = endpoint.connections.enter(stream.local_addr().ok()?) else {
        endpoint.count(StatusCode::SERVICE_UNAVAILABLE);
        turn_away(stream);
        return None;
    };
    drop(stream.set_nodelay(true));
    let endpoint = Arc::clone(endpoint);
    Some(async move {
        let conversation = converse(&endpoint, &place.connection, stream);
        place
            .connection
            .evicted
            .run_until_cancelled(conversation)
            .await;
        drop(place);
    })
}

async fn converse(endpoint: &Endpoint, connection: &Arc<Connection>, mut stream: TcpStream) {
    let (limits, closing) = (endpoint.hub.limits(), &endpoint.hub.closing);
    let ending = {
        let answer = |request| async move {
            Ok::<_, Infallible>(endpoint.answer(request, connection).await)
        };
        let socket = TokioIo::new(Impatient::new(&mut stream, limits.body_timeout()));
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits.header_timeout())
                .max_buf_size(limits.max_header_size())
                .serve_connection(socket, service_fn(answer))
        );
        match closing.run_until_cancelled(http.as_mut()).await {
            Some(ending) => ending,
            None => {
                http.as_mut().graceful_shutdown();
                http.await
            }
        }
    };
    // Closing with input unread would reset the connection, and the client could lose a refusal.
    if ending.err().is_none_or(|error| error.is_parse()) {
        let discard = async { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await };
        drop(
            timeout(
                limits.header_timeout(),
                closing.run_until_cancelled(discard),
            )
            .await,
        );
    }
}

/// Says why without waiting: a connection over the bound may hold nothing, not even briefly.
fn turn_away(stream: TcpStream) {
    const WHY: &str =
        "every connection is in use (`max_connections`); try again in a few seconds\n";
    let Ok(mut stream) = stream.into_std() else {
        return;
    };
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1";
    drop(
        stream
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{WHY}", WHY.len()).as_bytes()),
    );
    // Taking what has arrived spares most clients a reset.
    drop(stream.read(&mut [0; 8192]));
}
