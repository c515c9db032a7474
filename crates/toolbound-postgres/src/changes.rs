//! One workspace's objects for undo.
//!
//! Their locks belong to a connection, and every write goes through that same connection. So a
//! process that has lost its lock cannot write.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;

use crate::database::{Database, Values};
use crate::session::Session;

/// The query for who has the lock `$2` of the workspace `$1`.
macro_rules! holder_of_lock {
    () => {
        "SELECT pid FROM pg_locks
         WHERE locktype = 'advisory' AND objsubid = 1 AND granted
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND (classid::bigint << 32 | objid::bigint) = hashtextextended(encode($1, 'hex') || $2, 0)"
    };
}

/// A connection for the changes of one workspace.
pub struct ChangeSession {
    database: Arc<Database>,
    session: Session,
}

impl ChangeSession {
    /// Opens a connection of its own.
    pub fn open(database: &Arc<Database>) -> io::Result<Self> {
        // A first copy of a workspace is thousands of writes. A durable one follows them.
        let setup = "SET synchronous_commit = off";
        Ok(Self {
            session: Session::open(database, database.deadline(), setup, |_| ())?,
            database: Arc::clone(database),
        })
    }

    /// Whether the connection has been lost, and its locks with it.
    pub fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    /// Takes the lock called `name`, unless another connection has it.
    pub fn try_lock(&self, name: &str) -> io::Result<bool> {
        let statement = "SELECT pg_try_advisory_lock(hashtextextended(encode($1, 'hex') || $2, 0))";
        Ok(self.query(statement, &[&self.database.workspace, &name])?[0].get(0))
    }

    /// Gives back the lock called `name`.
    pub fn unlock(&self, name: &str) -> io::Result<()> {
        let statement = "SELECT pg_advisory_unlock(hashtextextended(encode($1, 'hex') || $2, 0))";
        self.query(statement, &[&self.database.workspace, &name])
            .map(drop)
    }

    /// Whether any connection has the lock called `name`. Every lock counts as held for `grace` after
    /// the database has started, since its holder may be about to take it again.
    pub fn is_locked(&self, name: &str, grace: Duration) -> io::Result<bool> {
        let statement = concat!(
            "SELECT now() < pg_postmaster_start_time() + make_interval(secs => $3) OR EXISTS (",
            holder_of_lock!(),
            ")"
        );
        let rows = self.query(
            statement,
            &[&self.database.workspace, &name, &grace.as_secs_f64()],
        )?;
        Ok(rows[0].get(0))
    }

    /// Closes the connection that has the lock called `name`, if it has been silent for `silence`. Its
    /// process may have stalled or been cut off.
    pub fn break_lock(&self, name: &str, silence: Duration) -> io::Result<()> {
        let statement = concat!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE usename = current_user AND state_change < now() - make_interval(secs => $3) AND pid IN (",
            holder_of_lock!(),
            ")"
        );
        self.query(
            statement,
            &[&self.database.workspace, &name, &silence.as_secs_f64()],
        )
        .map(drop)
    }

    /// An object, if it exists.
    pub fn read(&self, kind: &str, name: &str) -> io::Result<Option<Vec<u8>>> {
        let statement =
            "SELECT bytes FROM toolbound_changes WHERE (workspace, kind, name) = ($1, $2, $3)";
        let rows = self.query(statement, &[&self.database.workspace, &kind, &name])?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    /// The size of an object, if it exists.
    pub fn size(&self, kind: &str, name: &str) -> io::Result<Option<u64>> {
        let statement = "SELECT octet_length(bytes) FROM toolbound_changes WHERE (workspace, kind, name) = ($1, $2, $3)";
        let rows = self.query(statement, &[&self.database.workspace, &kind, &name])?;
        Ok(rows.first().map(|row| row.get::<_, i32>(0) as u64))
    }

    /// Makes or replaces an object. A durable write also makes all earlier ones durable.
    pub fn write(&self, kind: &str, name: &str, bytes: &[u8], is_durable: bool) -> io::Result<()> {
        let statement = "
            INSERT INTO toolbound_changes (workspace, kind, name, bytes) VALUES ($1, $2, $3, $4)
            ON CONFLICT (workspace, kind, name) DO UPDATE SET bytes = $4, written_at = now()
            RETURNING set_config('synchronous_commit', $5::boolean::text, true)";
        self.query(
            statement,
            &[&self.database.workspace, &kind, &name, &bytes, &is_durable],
        )
        .map(drop)
    }

    /// Removes an object, if it exists.
    pub fn remove(&self, kind: &str, name: &str) -> io::Result<()> {
        let statement =
            "DELETE FROM toolbound_changes WHERE (workspace, kind, name) = ($1, $2, $3)";
        self.query(statement, &[&self.database.workspace, &kind, &name])
            .map(drop)
    }

    /// The name and size of every object of a kind.
    pub fn list(&self, kind: &str) -> io::Result<Vec<(String, u64)>> {
        let statement = "SELECT name, octet_length(bytes) FROM toolbound_changes WHERE (workspace, kind) = ($1, $2)";
        let rows = self.query(statement, &[&self.database.workspace, &kind])?;
        Ok(Vec::from_iter(
            rows.iter()
                .map(|row| (row.get(0), row.get::<_, i32>(1) as u64)),
        ))
    }

    /// Removes the objects of other workspaces that have not changed for `change_retention`.
    pub fn remove_abandoned_workspaces(&self) -> io::Result<()> {
        let statement = "
            DELETE FROM toolbound_changes WHERE workspace IN (
                SELECT workspace FROM toolbound_changes WHERE workspace <> $1 GROUP BY workspace
                HAVING max(written_at) < now() - make_interval(secs => $2))";
        let retention = self.database.limits.change_retention().as_secs_f64();
        self.database
            .query(statement, &[&self.database.workspace, &retention])
            .map(drop)
    }

    fn query(&self, statement: &str, values: Values<'_>) -> io::Result<Vec<Row>> {
        self.session
            .query(self.database.deadline(), statement, values)
    }
}

impl std::fmt::Debug for ChangeSession {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChangeSession").finish_non_exhaustive()
    }
}
