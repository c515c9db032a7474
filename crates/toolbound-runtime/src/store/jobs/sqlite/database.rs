//! The open database: its schema and its queries.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use limits_core::Limits;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

use super::presence::Presence;
use super::rows::{SELECT_JOBS, job_in, result_json};
use crate::store::jobs::store::{DATABASE_FILE, Job};
use crate::support::sync::{TimedMutex, lock};
use crate::support::{clock, files};

/// `MIGRATIONS[n]` takes the database from version `n` to the next. Never edit one; append.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE jobs (
        sequence   INTEGER PRIMARY KEY AUTOINCREMENT,
        id         TEXT NOT NULL UNIQUE,
        server     TEXT NOT NULL,
        owner      TEXT NOT NULL,
        tool       TEXT NOT NULL,
        created_ms INTEGER NOT NULL,
        updated_ms INTEGER NOT NULL,
        finished   INTEGER NOT NULL,
        result     TEXT NOT NULL
    ) STRICT;
    CREATE INDEX jobs_by_age ON jobs (finished, updated_ms);
    CREATE INDEX jobs_by_owner ON jobs (finished, owner, updated_ms);
"];

pub(super) struct Database {
    reader: Mutex<Connection>,
    writer: TimedMutex<Connection>,
    path: PathBuf,
    /// Of the file that was opened at `path`.
    inode: u64,
    presence: Presence,
    kept_jobs: i64,
    retention: Duration,
    timeout: Duration,
}

impl Database {
    pub(super) fn open(state_folder: &Path, limits: &Limits) -> io::Result<Self> {
        let path = state_folder.join(DATABASE_FILE);
        let timeout = limits.job_store_timeout();
        let presence = Presence::new(state_folder)?;
        // Switching to WAL ignores SQLite's busy timeout, so servers that start together take turns.
        let _guard = presence.exclude_others(timeout)?;
        // SQLite gives its side files the mode of this file. An existing one is not opened here,
        // since closing it would drop the locks of any other connection in this process.
        if files::is_absent(&path) {
            files::private().create_new(true).open(&path)?;
        }
        Ok(Self {
            reader: Mutex::new(connect(&path, timeout)?),
            writer: TimedMutex::new(connect(&path, timeout)?),
            inode: path.metadata()?.ino(),
            path,
            presence,
            kept_jobs: limits.max_stored_jobs().try_into().unwrap_or(i64::MAX),
            retention: limits.job_retention(),
            timeout,
        })
    }

    pub(super) fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.presence.announce(deadline)?;
        self.write(deadline, |transaction| {
            transaction.execute(
                "INSERT INTO jobs (id, server, owner, tool, created_ms, updated_ms, finished, result)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?5, 0, ?6)",
                params![job.id, self.presence.server_id, job.owner, job.tool, job.created_ms, result_json(job)?],
            )?;
            transaction.execute("DELETE FROM jobs WHERE finished = 1 AND updated_ms < ?1", [self.horizon_ms()])?;
            let stored: i64 = transaction.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0))?;
            if stored > self.kept_jobs {
                // The owner with the most finished jobs loses those that ended first. Going by
                // when they began would drop a long job the moment it finished.
                transaction.execute(
                    "DELETE FROM jobs WHERE sequence IN (
                         SELECT sequence FROM jobs WHERE finished = 1 AND owner = (
                             SELECT owner FROM jobs WHERE finished = 1
                             GROUP BY owner ORDER BY count(*) DESC, min(updated_ms) LIMIT 1)
                         ORDER BY updated_ms LIMIT ?1)",
                    [stored - self.kept_jobs],
                )?;
            }
            Ok(())
        })
    }

    pub(super) fn update(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.write(deadline, |transaction| {
            save(transaction, job, &self.presence.server_id)
        })
    }

    pub(super) fn get(&self, id: &str) -> io::Result<Option<Job>> {
        let query = format!("{SELECT_JOBS} WHERE id = ?1 AND (finished = 0 OR updated_ms >= ?2)");
        self.read(|connection| {
            connection
                .query_row(&query, params![id, self.horizon_ms()], job_in)
                .optional()
        })
    }

    pub(super) fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        let query = format!(
            "{SELECT_JOBS} WHERE sequence IN (
                 SELECT sequence FROM jobs WHERE finished = 0 OR updated_ms >= ?2
                 ORDER BY sequence DESC LIMIT ?1)
             ORDER BY sequence"
        );
        let bounds = [count.try_into().unwrap_or(i64::MAX), self.horizon_ms()];
        self.read(|connection| {
            for job in connection.prepare(&query)?.query_map(bounds, job_in)? {
                visit(job?);
            }
            Ok(())
        })
    }

    pub(super) fn recover(&self, interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        let mut dead: Vec<String> = self.read(|connection| {
            connection
                .prepare("SELECT DISTINCT server FROM jobs WHERE finished = 0 AND server != ?1")?
                .query_map([&self.presence.server_id], |row| row.get(0))?
                .collect()
        })?;
        dead.retain(|server| !self.presence.is_alive(server));
        if dead.is_empty() {
            return Ok(Vec::new());
        }
        self.write(Instant::now() + self.timeout, |transaction| {
            let mut unfinished = transaction
                .prepare(&format!("{SELECT_JOBS} WHERE finished = 0 AND server = ?1"))?;
            let mut recovered = Vec::new();
            for server in &dead {
                for mut job in unfinished
                    .query_map([server], job_in)?
                    .collect::<Result<Vec<_>, _>>()?
                {
                    interrupt(&mut job);
                    save(transaction, &job, server)?;
                    recovered.push(job);
                }
            }
            Ok(recovered)
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        query(&lock(&self.reader)).map_err(io::Error::other)
    }

    /// Makes `change` in one transaction.
    fn write<T>(
        &self,
        deadline: Instant,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> io::Result<T> {
        // SQLite would go on writing to a deleted file, which no restart could find.
        if !self
            .path
            .metadata()
            .is_ok_and(|found| found.ino() == self.inode)
        {
            return Err(io::Error::other(
                "it was deleted or replaced, so the server must be restarted",
            ));
        }
        let mut writer = self.writer.lock_until(deadline)?;
        let write = || -> rusqlite::Result<T> {
            set_busy_timeout(&writer, deadline.saturating_duration_since(Instant::now()))?;
            let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = change(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        write().map_err(io::Error::other)
    }

    /// Finished jobs that were last changed before this time are past their retention.
    fn horizon_ms(&self) -> i64 {
        let horizon = SystemTime::now().checked_sub(self.retention);
        horizon.map_or(0, clock::unix_millis)
    }
}

/// Opens and migrates the database. The caller has excluded the other servers meanwhile.
fn connect(path: &Path, timeout: Duration) -> io::Result<Connection> {
    let open = || -> rusqlite::Result<_> {
        let mut connection = Connection::open(path)?;
        set_busy_timeout(&connection, timeout)?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(found as usize) {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
            transaction.commit()?;
        }
        Ok((connection, found))
    };
    match open().map_err(io::Error::other)? {
        (connection, found) if found as usize <= MIGRATIONS.len() => Ok(connection),
        (_, found) => Err(io::Error::other(format!(
            "a newer Toolbound wrote it (schema version {found}); upgrade this one"
        ))),
    }
}

fn set_busy_timeout(connection: &Connection, time: Duration) -> rusqlite::Result<()> {
    connection.busy_timeout(time.min(Duration::from_millis(i32::MAX as u64)))
}

fn save(connection: &Connection, job: &Job, server: &str) -> rusqlite::Result<()> {
    let finished = job.result.status.is_final();
    connection
        .execute(
            "UPDATE jobs SET updated_ms = ?1, finished = ?2, result = ?3 WHERE id = ?4 AND server = ?5",
            params![job.updated_ms, finished, result_json(job)?, job.id, server],
        )
        .map(drop)
}
