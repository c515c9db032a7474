//! A workspace's changes in `toolbound_changes`.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fmt, io, thread};

use limits_core::internal::fixed::replicas::CHANGE_LOCK_RETRY;
use toolbound_changes::internal::{Guard, Kind, Patience, Store};
use toolbound_postgres::internal::ChangeSession;

use super::replica::Postgres;
use crate::policy::Policy;
use crate::support::sync::lock;

/// No call's id is empty.
const STORE_LOCK: &str = "";

pub(super) struct PostgresChanges {
    postgres: Arc<Postgres>,
    workspace: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    session: Option<Arc<ChangeSession>>,
    /// A connection can take its own lock twice, so this keeps out the other threads.
    is_locked: bool,
}

impl PostgresChanges {
    pub(super) fn new(postgres: Arc<Postgres>, policy: &Policy) -> Self {
        Self {
            postgres,
            workspace: policy.workspace.root().to_owned(),
            state: Arc::default(),
        }
    }

    /// A lost connection is not replaced while the lock is held, since the lock went with it.
    fn session(&self) -> io::Result<Arc<ChangeSession>> {
        let mut state = lock(&self.state);
        if let Some(session) = &state.session
            && (state.is_locked || !session.is_closed())
        {
            return Ok(Arc::clone(session));
        }
        self.postgres.reachable()?;
        let workspace = self.workspace.as_os_str().as_bytes();
        let session = ChangeSession::open(&self.postgres.database, workspace)?;
        Ok(Arc::clone(state.session.insert(Arc::new(session))))
    }

    fn try_lock(&self) -> io::Result<Option<Guard>> {
        let session = self.session()?;
        let mut state = lock(&self.state);
        let is_current = state
            .session
            .as_ref()
            .is_some_and(|now| Arc::ptr_eq(now, &session));
        if state.is_locked || !is_current || !session.try_lock(STORE_LOCK)? {
            return Ok(None);
        }
        state.is_locked = true;
        Ok(Some(Box::new(Held {
            session,
            name: STORE_LOCK.to_owned(),
            state: Some(Arc::clone(&self.state)),
        })))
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
        loop {
            match self.try_lock()? {
                None if !patience.is_over() => thread::sleep(CHANGE_LOCK_RETRY),
                guard => return Ok(guard),
            }
        }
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
        let session = self.session()?;
        if !session.try_lock(id)? {
            return Err(io::Error::other("another call has this id"));
        }
        Ok(Box::new(Held {
            session,
            name: id.to_owned(),
            state: None,
        }))
    }

    fn is_held(&self, id: &str) -> bool {
        // A call that may be alive must not be closed as lost.
        self.session()
            .and_then(|session| session.is_locked(id))
            .unwrap_or(true)
    }

    fn sweep(&self) -> io::Result<()> {
        self.session()?.remove_abandoned_workspaces()
    }
}

impl fmt::Debug for PostgresChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresChanges")
            .field(&self.workspace)
            .finish()
    }
}

#[derive(Debug)]
struct Held {
    session: Arc<ChangeSession>,
    name: String,
    /// Present for the lock of the whole store.
    state: Option<Arc<Mutex<State>>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        // A failure closes the connection, which gives the lock back too.
        let _ = self.session.unlock(&self.name);
        if let Some(state) = &self.state {
            lock(state).is_locked = false;
        }
    }
}
