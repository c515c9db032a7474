//! Jobs in an embedded SQLite database.
//!
//! A server that has jobs holds a lock on `servers/ID`. The kernel releases it however the server
//! dies, so "is that server alive?" needs no heartbeat and cannot be fooled by a reused process id.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use limits_core::Limits;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::store::{Job, JobStore};
use crate::error::Cause;
use crate::sync::{Turnstile, lock};
use crate::{CallResult, files, ids};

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

const SELECT_JOBS: &str = "SELECT id, owner, tool, created_ms, updated_ms, result FROM jobs";

pub(super) struct SqliteStore {
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    writers: Turnstile,
    /// The database's path, and the inode that was opened there.
    file: (PathBuf, u64),
    servers: PathBuf,
    server: String,
    presence: Mutex<Option<File>>,
    kept_jobs: i64,
    retention: Duration,
    patience: Duration,
}

impl SqliteStore {
    pub(super) fn open(folder: &Path, limits: &Limits) -> io::Result<Self> {
        let (path, servers) = (folder.join(super::DATABASE_FILE), folder.join("servers"));
        files::make_private_folder(&servers)?;
        // Switching to WAL ignores SQLite's busy timeout, so servers that start together take turns.
        let _guard = files::lock_folder(&servers, limits.job_store_timeout())?;
        // SQLite gives its side files the mode of this one. An existing file is left alone,
        // since closing it would drop the locks of any other connection in this process.
        if files::is_absent(&path) {
            files::private().create_new(true).open(&path)?;
        }
        Ok(Self {
            reader: Mutex::new(connect(&path, limits.job_store_timeout())?),
            writer: Mutex::new(connect(&path, limits.job_store_timeout())?),
            writers: Turnstile::new(),
            file: (path.clone(), path.metadata()?.ino()),
            server: ids::random("srv")?,
            servers,
            presence: Mutex::new(None),
            kept_jobs: limits.max_stored_jobs().try_into().unwrap_or(i64::MAX),
            retention: limits.job_retention(),
            patience: limits.job_store_timeout(),
        })
    }

    /// Shows this server as alive, and clears away the files of dead ones.
    fn announce(&self, until: Instant) -> io::Result<()> {
        let mut presence = lock(&self.presence);
        if presence.is_none() || files::is_absent(&self.servers.join(&self.server)) {
            files::make_private_folder(&self.servers)?;
            let _guard = files::lock_folder(
                &self.servers,
                until.saturating_duration_since(Instant::now()),
            )?;
            for entry in fs::read_dir(&self.servers)? {
                let path = entry?.path();
                if !files::is_locked(&path) {
                    drop(fs::remove_file(path));
                }
            }
            let file = files::private()
                .create_new(true)
                .open(self.servers.join(&self.server))?;
            file.try_lock()?;
            *presence = Some(file);
        }
        Ok(())
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
        query(&lock(&self.reader)).map_err(io::Error::other)
    }

    /// Makes `change` in one transaction.
    fn write<T>(
        &self,
        until: Instant,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> io::Result<T> {
        // SQLite would go on writing to a file that no restart could find.
        let (path, inode) = &self.file;
        if !path.metadata().is_ok_and(|found| found.ino() == *inode) {
            return Err(io::Error::other(
                "it was deleted or replaced, so the server must be restarted",
            ));
        }
        let (_turn, mut writer) = (self.writers.enter(until)?, lock(&self.writer));
        let write = || {
            wait_at_most(&writer, until.saturating_duration_since(Instant::now()))?;
            let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let outcome = change(&transaction)?;
            transaction.commit().map(|()| outcome)
        };
        write().map_err(io::Error::other)
    }

    /// Finished jobs that were last changed before this are past their retention.
    fn horizon_ms(&self) -> i64 {
        SystemTime::now()
            .checked_sub(self.retention)
            .map_or(0, ids::unix_millis)
    }
}

impl JobStore for SqliteStore {
    fn insert(&self, job: &Job, until: Instant) -> io::Result<()> {
        self.announce(until)?;
        self.write(until, |change| {
            change.execute(
                "INSERT INTO jobs (id, server, owner, tool, created_ms, updated_ms, finished, result)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?5, 0, ?6)",
                params![job.id, self.server, job.owner, job.tool, job.created_ms, json(job)?],
            )?;
            change.execute("DELETE FROM jobs WHERE finished = 1 AND updated_ms < ?1", [self.horizon_ms()])?;
            let stored: i64 = change.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0))?;
            if stored > self.kept_jobs {
                // By when they ended, so that a long job is not dropped the moment it finishes.
                change.execute(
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

    fn update(&self, job: &Job, until: Instant) -> io::Result<()> {
        self.write(until, |change| save(change, job, &self.server))
    }

    fn get(&self, id: &str) -> io::Result<Option<Job>> {
        let query = format!("{SELECT_JOBS} WHERE id = ?1 AND (finished = 0 OR updated_ms >= ?2)");
        self.read(|connection| {
            connection
                .query_row(&query, params![id, self.horizon_ms()], job_in)
                .optional()
        })
    }

    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        let query = format!(
            "{SELECT_JOBS} WHERE sequence IN (
                 SELECT sequence FROM jobs WHERE finished = 0 OR updated_ms >= ?2
                 ORDER BY sequence DESC LIMIT ?1)
             ORDER BY sequence"
        );
        let bounds = [count.try_into().unwrap_or(i64::MAX), self.horizon_ms()];
        self.read(|connection| {
            connection
                .prepare(&query)?
                .query_map(bounds, job_in)?
                .try_for_each(|job| job.map(&mut *visit))
        })
    }

    fn recover(&self, interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        let mut dead: Vec<String> = self.read(|connection| {
            connection
                .prepare("SELECT DISTINCT server FROM jobs WHERE finished = 0 AND server != ?1")?
                .query_map([&self.server], |row| row.get(0))?
                .collect()
        })?;
        dead.retain(|server| !files::is_locked(&self.servers.join(server)));
        if dead.is_empty() {
            return Ok(Vec::new());
        }
        self.write(Instant::now() + self.patience, |change| {
            let mut unfinished =
                change.prepare(&format!("{SELECT_JOBS} WHERE finished = 0 AND server = ?1"))?;
            let mut recovered = Vec::new();
            for server in &dead {
                for mut job in unfinished
                    .query_map([server], job_in)?
                    .collect::<Result<Vec<_>, _>>()?
                {
                    interrupt(&mut job);
                    save(change, &job, server)?;
                    recovered.push(job);
                }
            }
            Ok(recovered)
        })
    }
}

/// The caller holds the lock on the `servers` folder, so no other process migrates meanwhile.
fn connect(path: &Path, patience: Duration) -> io::Result<Connection> {
    let open = || -> rusqlite::Result<_> {
        let mut connection = Connection::open(path)?;
        wait_at_most(&connection, patience)?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(found as usize) {
            let change = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            change.execute_batch(migration)?;
            change.pragma_update(None, "user_version", version)?;
            change.commit()?;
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

fn wait_at_most(connection: &Connection, time: Duration) -> rusqlite::Result<()> {
    connection.busy_timeout(time.min(Duration::from_millis(i32::MAX as u64)))
}

fn save(connection: &Connection, job: &Job, server: &str) -> rusqlite::Result<()> {
    let finished = job.result.status.is_final();
    connection
        .execute(
            "UPDATE jobs SET updated_ms = ?1, finished = ?2, result = ?3 WHERE id = ?4 AND server = ?5",
            params![job.updated_ms, finished, json(job)?, job.id, server],
        )
        .map(drop)
}

fn json(job: &Job) -> rusqlite::Result<String> {
    serde_json::to_string(&job.result)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn job_in(row: &Row<'_>) -> rusqlite::Result<Job> {
    let id: String = row.get(0)?;
    // One damaged row must not hide the others.
    let result = serde_json::from_str(&row.get::<_, String>(5)?).unwrap_or_else(|error| {
        let cause = format!("this job's stored result cannot be read: {error}; check what it did");
        CallResult {
            job_id: Some(id.clone()),
            ..Cause::Internal.because(cause).into()
        }
    });
    Ok(Job {
        id,
        owner: row.get(1)?,
        tool: row.get(2)?,
        created_ms: row.get(3)?,
        updated_ms: row.get(4)?,
        result,
    })
}
