//! The open connections, and the bound on their number.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;
use toolbound_runtime::Limits;
use toolbound_runtime::internal::fixed::server::{DESCRIPTORS_PER_TOOL, SERVER_DESCRIPTORS};
use toolbound_runtime::internal::{key, lock};

use crate::quota::{Claim, Quota};

/// The open connections. A new one evicts an idle one, so that holding sockets shuts nobody out.
pub(super) struct Connections {
    pub(super) capacity: usize,
    /// Counts the connections that cannot be evicted, so that one token cannot hold them all.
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
    /// `None` while a request with a valid token is being served.
    idle_since: Mutex<Option<Instant>>,
    pub(super) evicted: CancellationToken,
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
    let allowed = match getrlimit(Resource::Nofile).current {
        Some(count) => usize::try_from(count).unwrap_or(usize::MAX),
        None => usize::MAX,
    };
    let reserved = SERVER_DESCRIPTORS + DESCRIPTORS_PER_TOOL * limits.max_running_tools();
    // Where there are too few descriptors for both, connections still get a quarter of them,
    // since a server that nobody can reach is worse than one that runs fewer tools.
    limits
        .max_connections()
        .min(allowed.saturating_sub(reserved).max(allowed / 4))
}

impl Connections {
    pub(super) fn new(limits: &Limits) -> Arc<Self> {
        let capacity = capacity(limits);
        let busy = Quota::new(key::max_connections, capacity, limits.token_share(), 1);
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

    pub(super) fn enter(self: &Arc<Self>, local: SocketAddr) -> Option<Place> {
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

/// A connection's entry in the table, which is removed when this is dropped.
pub(super) struct Place {
    among: Arc<Connections>,
    id: u64,
    pub(super) connection: Arc<Connection>,
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.among.table).open.remove(&self.id);
    }
}

impl Connection {
    /// Keeps this connection from being evicted while the guard lives.
    pub(super) fn keep(self: &Arc<Self>, claim: Claim) -> InUseGuard {
        *lock(&self.idle_since) = None;
        InUseGuard {
            connection: Arc::clone(self),
            _claim: claim,
        }
    }
}

pub(super) struct InUseGuard {
    connection: Arc<Connection>,
    _claim: Claim,
}

impl Drop for InUseGuard {
    fn drop(&mut self) {
        *lock(&self.connection.idle_since) = Some(Instant::now());
    }
}
