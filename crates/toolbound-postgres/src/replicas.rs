//! Leases, and what replicas tell each other. All times are the database's.

use std::io;
use std::time::{Duration, Instant};

use crate::database::Database;
use crate::schema::refuse_if_newer;
use crate::session::Session;
use crate::tokens::Revocation;

/// What a notification is about. It says only that there is something to look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// A job has entered the shared queue.
    Queue,
    /// Someone has asked for a job to be cancelled.
    Cancels,
    /// There is a message for this replica.
    Messages,
    /// A token has been revoked.
    Revocations,
    /// The connection is lost, and notifications with it.
    Disconnected,
}

/// A replica's own connection. It never waits behind the pool, so that load cannot cost the lease.
pub struct Listener {
    session: Session,
    process: String,
    workspace: Vec<u8>,
}

/// What a replica learns as it renews its lease.
#[derive(Debug)]
pub struct Renewal {
    /// False if the lease had expired. It can never be renewed again.
    pub is_renewed: bool,
    /// The leases that are in force.
    pub replicas: Vec<String>,
    /// Jobs in the shared queue.
    pub queued: u64,
}

impl Listener {
    /// `notify` must not block.
    pub fn open(
        database: &Database,
        deadline: Instant,
        notify: impl Fn(Topic) + Send + 'static,
    ) -> io::Result<Self> {
        // A renewal that a crash loses only ends the lease a little sooner. The lock shows others
        // that this connection is there.
        let setup = format!(
            "SET synchronous_commit = off; LISTEN toolbound_queue; LISTEN toolbound_cancels;
             LISTEN toolbound_revocations; LISTEN \"{0}\";
             SELECT pg_advisory_lock_shared(hashtext('toolbound'), hashtext('{0}'))",
            database.process
        );
        let on_notice = move |channel: Option<&str>| {
            notify(match channel {
                Some("toolbound_queue") => Topic::Queue,
                Some("toolbound_cancels") => Topic::Cancels,
                Some("toolbound_revocations") => Topic::Revocations,
                Some(_) => Topic::Messages,
                None => Topic::Disconnected,
            });
        };
        Ok(Self {
            session: Session::open(database, deadline, &setup, on_notice)?,
            process: database.process.clone(),
            workspace: database.workspace.clone(),
        })
    }

    /// Whether the connection has been lost.
    pub fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    /// Takes a new lease.
    pub fn join(&self, id: &str, length: Duration, deadline: Instant) -> io::Result<()> {
        let statement = "
            INSERT INTO toolbound_replicas (id, process, renewed_at, expires_at, seen_revocation)
            VALUES ($1, $2, now(), now() + make_interval(secs => $3), -1)";
        let values = [&id as _, &self.process as _, &length.as_secs_f64() as _];
        self.session.query(deadline, statement, &values).map(drop)
    }

    /// Renews a lease, and says that its replica obeys the revocations up to `seen_revocation`.
    pub fn renew(
        &self,
        id: &str,
        length: Duration,
        seen_revocation: i64,
        deadline: Instant,
    ) -> io::Result<Renewal> {
        let statement = "
            WITH renewed AS (
                UPDATE toolbound_replicas
                SET renewed_at = now(), expires_at = now() + make_interval(secs => $2), seen_revocation = $3
                WHERE id = $1 AND expires_at > now() RETURNING id)
            SELECT EXISTS (SELECT FROM renewed),
                   ARRAY(SELECT id FROM toolbound_replicas WHERE expires_at > now()),
                   (SELECT count(*) FROM toolbound_jobs WHERE replica IS NULL AND NOT is_finished AND workspace = $4),
                   (SELECT max(version) FROM toolbound_schema)";
        let values = [
            &id as _,
            &length.as_secs_f64() as _,
            &seen_revocation as _,
            &self.workspace as _,
        ];
        let row = &self.session.query(deadline, statement, &values)?[0];
        refuse_if_newer(row.get::<_, i32>(3) as usize)?;
        Ok(Renewal {
            is_renewed: row.get(0),
            replicas: row.get(1),
            queued: row.get::<_, i64>(2) as u64,
        })
    }

    /// The revocations after `sequence`, in order.
    pub fn revocations_after(
        &self,
        sequence: i64,
        deadline: Instant,
    ) -> io::Result<Vec<Revocation>> {
        let statement = "SELECT token_id, sequence, ends_calls FROM toolbound_revocations
                         WHERE sequence > $1 ORDER BY sequence";
        let rows = self.session.query(deadline, statement, &[&sequence])?;
        Ok(rows.iter().map(Revocation::of).collect())
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Listener").field(&self.process).finish()
    }
}

impl Database {
    /// Gives up a lease.
    pub fn leave(&self, id: &str) -> io::Result<()> {
        let statement = "DELETE FROM toolbound_replicas WHERE id = $1";
        self.query(statement, &[&id]).map(drop)
    }

    /// Deletes the leases that have expired, and closes the connections of replicas that have no
    /// other, since a stalled one could hold a lock for ever.
    ///
    /// A database that has been up for less than `grace` is left alone, so that replicas can first
    /// store what their jobs did while it was away.
    pub fn remove_expired_replicas(&self, grace: Duration) -> io::Result<()> {
        let statement = "
            WITH expired AS (
                DELETE FROM toolbound_replicas
                WHERE expires_at <= now() AND now() > pg_postmaster_start_time() + make_interval(secs => $1)
                RETURNING process)
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE usename = current_user AND application_name <> $2
              AND application_name IN (
                  SELECT process FROM expired
                  EXCEPT SELECT process FROM toolbound_replicas WHERE expires_at > now())";
        self.query(statement, &[&grace.as_secs_f64(), &self.process])
            .map(drop)
    }

    /// Sends `body` to one replica, or to every other. It is dropped if it is not read within `life`.
    /// Returns false, and sends nothing, if no such replica is connected.
    pub fn send_message(&self, to: Option<&str>, body: &str, life: Duration) -> io::Result<bool> {
        let statement = "
            WITH recipients AS (
                SELECT id, process FROM toolbound_replicas
                WHERE CASE WHEN id = $1 OR ($1 IS NULL AND process <> $4)
                           THEN NOT pg_try_advisory_xact_lock(hashtext('toolbound'), hashtext(process)) END
                FOR KEY SHARE),
            sent AS (
                INSERT INTO toolbound_messages (recipient, expires_at, body)
                SELECT id, now() + make_interval(secs => $3), $2 FROM recipients)
            SELECT pg_notify(process, ''), set_config('synchronous_commit', 'off', true) FROM recipients";
        let rows = self.query(statement, &[&to, &body, &life.as_secs_f64(), &self.process])?;
        Ok(!rows.is_empty())
    }

    /// Removes up to `count` of this process's messages, and returns them in order. One that has
    /// expired comes as `None`.
    pub fn take_messages(&self, count: i64) -> io::Result<Vec<Option<String>>> {
        let statement = "
            WITH taken AS (
                DELETE FROM toolbound_messages WHERE sequence IN (
                    SELECT sequence FROM toolbound_messages
                    WHERE recipient IN (SELECT id FROM toolbound_replicas WHERE process = $1)
                    ORDER BY sequence LIMIT $2)
                RETURNING sequence, expires_at, body)
            SELECT CASE WHEN expires_at > now() THEN body END FROM taken ORDER BY sequence";
        let rows = self.query(statement, &[&self.process, &count])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}
