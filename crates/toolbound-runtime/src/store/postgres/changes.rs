//! A workspace's changes in `toolbound_changes`.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fmt, io, thread};

use limits_core::internal::fixed::replicas::{CHANGE_LOCK_RETRY, RESTART_GRACE_TICKS};
use toolbound_changes::internal::{Guard, Kind, Patience, Store};
use toolbound_postgres::internal::ChangeSession;

use super::replica::Postgres;
use crate::support::sync::lock;

/// No call's id is empty.
const STORE_LOCK: &str = "";

#[derive(Debug)]
pub(super) struct PostgresChanges(Arc<Connection>);

struct Connection {
    postgres: Arc<Postgres>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<ChangeSession>>,
    /// A connection can take its own lock twice, so this keeps out the other threads.
    is_locked: bool,
    /// This process's running calls, each of which has a lock.
    calls: HashSet<String>,
}

impl PostgresChanges {
    pub(super) fn new(postgres: Arc<Postgres>) -> Self {
        let connection = Arc::new(Connection {
            postgres,
            state: Mutex::default(),
        });
        // Others take a call without its lock for lost, so a lost connection is replaced soon.
        let for_upkeep = Arc::downgrade(&connection);
        let reconnect = move || {
            if let Some(connection) = for_upkeep.upgrade()
                && !lock(&connection.state).calls.is_empty()
            {
                let _ = connection.session();
            }
        };
        connection
            .postgres
            .upkeep
            .get_or_init(|| Box::new(reconnect));
        Self(connection)
    }

    fn session(&self) -> io::Result<Arc<ChangeSession>> {
        self.0.session()
    }

    fn guard(&self, name: &str) -> Guard {
        Box::new(Held {
            connection: Arc::clone(&self.0),
            name: name.to_owned(),
        })
    }
}

impl Connection {
    fn session(&self) -> io::Result<Arc<ChangeSession>> {
        self.session_in(&mut lock(&self.state))
    }

    /// A lost connection is not replaced while the store's lock is held, since that went with it.
    fn session_in(&self, state: &mut State) -> io::Result<Arc<ChangeSession>> {
        if let Some(session) = &state.session
            && (state.is_locked || !session.is_closed())
        {
            return Ok(Arc::clone(session));
        }
        self.postgres.reachable()?;
        let session = ChangeSession::open(&self.postgres.database)?;
        for id in &state.calls {
            session.try_lock(id)?;
        }
        Ok(Arc::clone(state.session.insert(Arc::new(session))))
    }

    fn try_lock_store(&self) -> io::Result<bool> {
        let mut state = lock(&self.state);
        if state.is_locked {
            return Ok(false);
        }
        state.is_locked = self.session_in(&mut state)?.try_lock(STORE_LOCK)?;
        Ok(state.is_locked)
    }
}

fn name_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Ledger => "ledger",
        Kind::Index => "index",
        Kind::Change => "paths",
        Kind::Content => "contents",
    }
}

impl Store for PostgresChanges {
    fn lock(&self, patience: &Patience) -> io::Result<Option<Guard>> {
        let postgres = &self.0.postgres;
        let mut next_check = Instant::now() + postgres.ticks(1);
        while !self.0.try_lock_store()? {
            if patience.is_over() {
                return Ok(None);
            }
            if Instant::now() >= next_check && !lock(&self.0.state).is_locked {
                self.session()?
                    .break_lock(STORE_LOCK, postgres.limits.replica_lease())?;
                next_check = Instant::now() + postgres.ticks(1);
            }
            thread::sleep(CHANGE_LOCK_RETRY);
        }
        Ok(Some(self.guard(STORE_LOCK)))
    }

    fn read(&self, kind: Kind, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.session()?.read(name_of(kind), name)
    }

    fn size(&self, kind: Kind, name: &str) -> io::Result<Option<u64>> {
        self.session()?.size(name_of(kind), name)
    }

    fn write(&self, kind: Kind, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.session()?
            .write(name_of(kind), name, bytes, kind == Kind::Ledger)
    }

    fn remove(&self, kind: Kind, name: &str) -> io::Result<()> {
        self.session()?.remove(name_of(kind), name)
    }

    fn list(&self, kind: Kind) -> io::Result<Vec<(String, u64)>> {
        self.session()?.list(name_of(kind))
    }

    /// Only `max_change_store` bounds it, since the database's disk cannot be seen from here.
    fn free_bytes(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }

    fn hold(&self, id: &str) -> io::Result<Guard> {
        let mut state = lock(&self.0.state);
        self.0.session_in(&mut state)?.try_lock(id)?;
        state.calls.insert(id.to_owned());
        Ok(self.guard(id))
    }

    fn is_held(&self, id: &str) -> bool {
        let is_own = lock(&self.0.state).calls.contains(id);
        let grace = self.0.postgres.ticks(RESTART_GRACE_TICKS);
        // A call that may be alive must not be closed as lost.
        is_own
            || self
                .session()
                .and_then(|session| session.is_locked(id, grace))
                .unwrap_or(true)
    }

    fn sweep(&self) -> io::Result<()> {
        self.session()?.remove_abandoned_workspaces()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.postgres.database.fmt(f)
    }
}

#[derive(Debug)]
struct Held {
    connection: Arc<Connection>,
    name: String,
}

impl Drop for Held {
    fn drop(&mut self) {
        let mut state = lock(&self.connection.state);
        state.calls.remove(&self.name);
        if self.name == STORE_LOCK {
            state.is_locked = false;
        }
        if let Some(session) = &state.session {
            // A failure closes the connection, which gives the lock back too.
            let _ = session.unlock(&self.name);
        }
    }
}
