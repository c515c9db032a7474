//! The open connections, and the bound on their number.
//!
//! A new connection takes the place of an idle one, so that holding sockets shuts nobody out. If
//! none is idle it becomes one of a few spare connections, on which only a cancellation is served.
//! A connection that loses its place just after it opened or spoke becomes a spare one too, since the
//! server has not yet seen whether it brings a cancellation.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;
use toolbound_runtime::Limits;
use toolbound_runtime::internal::fixed::server::{
    DESCRIPTORS_PER_TOOL, NEW_CONNECTION_TIME, SERVER_DESCRIPTORS, SPARE_CONNECTIONS,
};
use toolbound_runtime::internal::{key, lock};

use crate::quota::{Claim, Quota};

pub(super) struct Connections {
    pub(super) capacity: usize,
    /// Counts the connections that cannot be evicted, so that one token cannot hold them all.
    pub(super) busy: Arc<Quota>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Arc<Connection>>,
    spare: HashMap<u64, Arc<Connection>>,
    next_id: u64,
}

pub(super) struct Connection {
    /// The address that the client reached.
    pub(super) local: SocketAddr,
    has_had_request: AtomicBool,
    /// `None` while a request with a valid token is being served.
    idle_since: Mutex<Option<Instant>>,
    pub(super) made_spare: CancellationToken,
    pub(super) evicted: CancellationToken,
}

impl Table {
    /// Frees a place among the open connections, if one of them is idle.
    fn free_open_place(&mut self) -> bool {
        let Some((id, connection)) = take_longest_idle(&mut self.open, |_| true) else {
            return false;
        };
        if !connection.had_its_chance_by(Instant::now()) && self.has_spare_place() {
            self.add_spare(id, connection);
        } else {
            connection.evicted.cancel();
        }
        true
    }

    fn has_spare_place(&self) -> bool {
        self.spare.len() < SPARE_CONNECTIONS
    }

    fn add_spare(&mut self, id: u64, connection: Arc<Connection>) {
        connection.made_spare.cancel();
        self.spare.insert(id, connection);
    }
}

fn take_longest_idle(
    connections: &mut HashMap<u64, Arc<Connection>>,
    may_take: impl Fn(&Connection) -> bool,
) -> Option<(u64, Arc<Connection>)> {
    let idle = connections
        .iter()
        .filter(|(_, connection)| may_take(connection))
        .filter_map(|(&id, connection)| lock(&connection.idle_since).map(|since| (since, id)));
    let (_, longest_idle) = idle.min()?;
    connections.remove_entry(&longest_idle)
}

/// `max_connections`, or fewer if that many would leave the tools short of file descriptors.
fn capacity(limits: &Limits) -> usize {
    let allowed = match getrlimit(Resource::Nofile).current {
        Some(count) => usize::try_from(count).unwrap_or(usize::MAX),
        None => usize::MAX,
    };
    let tools = limits.max_running_tools() + limits.max_interactive_jobs();
    let reserved =
        SERVER_DESCRIPTORS + DESCRIPTORS_PER_TOOL * tools + limits.max_waiting_approvals();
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
        if let Some((_, idle)) = take_longest_idle(&mut lock(&self.table).open, |_| true) {
            idle.evicted.cancel();
        }
    }

    /// Closes a spare connection that had had its chance by `time`, if every spare place is taken.
    pub(super) fn free_spare_place(&self, time: Instant) {
        let mut table = lock(&self.table);
        if !table.has_spare_place()
            && let Some((_, old)) =
                take_longest_idle(&mut table.spare, |spare| spare.had_its_chance_by(time))
        {
            old.evicted.cancel();
        }
    }

    /// A place for a new connection. If there is none, a spare one will soon be free.
    pub(super) fn enter(self: &Arc<Self>, local: SocketAddr) -> Option<Place> {
        let mut table = lock(&self.table);
        let has_open_place = table.open.len() < self.capacity || table.free_open_place();
        if !has_open_place && !table.has_spare_place() {
            return None;
        }
        let connection = Arc::new(Connection {
            local,
            has_had_request: AtomicBool::new(false),
            idle_since: Mutex::new(Some(Instant::now())),
            made_spare: CancellationToken::new(),
            evicted: CancellationToken::new(),
        });
        table.next_id += 1;
        let id = table.next_id;
        if has_open_place {
            table.open.insert(id, Arc::clone(&connection));
        } else {
            table.add_spare(id, Arc::clone(&connection));
        }
        Some(Place {
            among: Arc::clone(self),
            id,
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
        let mut table = lock(&self.among.table);
        table.open.remove(&self.id);
        table.spare.remove(&self.id);
    }
}

impl Connection {
    pub(super) fn is_spare(&self) -> bool {
        self.made_spare.is_cancelled()
    }

    pub(super) fn is_idle(&self) -> bool {
        lock(&self.idle_since).is_some()
    }

    /// Whether, by `time`, it had been idle for long enough to have sent a cancellation.
    pub(super) fn had_its_chance_by(&self, time: Instant) -> bool {
        lock(&self.idle_since).is_some_and(|since| since + NEW_CONNECTION_TIME <= time)
    }

    pub(super) fn note_request(&self) {
        self.has_had_request.store(true, Ordering::Relaxed);
        if let Some(since) = &mut *lock(&self.idle_since) {
            *since = Instant::now();
        }
    }

    pub(super) fn has_had_request(&self) -> bool {
        self.has_had_request.load(Ordering::Relaxed)
    }

    /// Keeps this connection from being evicted while the guard lives.
    pub(super) fn keep(self: &Arc<Self>, claim: Claim) -> InUseGuard {
        let mut guard = self.keep_briefly();
        guard.claim = Some(claim);
        guard
    }

    /// As [`keep`](Self::keep), for a wait that the client cannot draw out. It needs no share.
    pub(super) fn keep_briefly(self: &Arc<Self>) -> InUseGuard {
        *lock(&self.idle_since) = None;
        InUseGuard {
            connection: Arc::clone(self),
            claim: None,
        }
    }
}

pub(super) struct InUseGuard {
    connection: Arc<Connection>,
    claim: Option<Claim>,
}

impl Drop for InUseGuard {
    fn drop(&mut self) {
        *lock(&self.connection.idle_since) = Some(Instant::now());
    }
}
