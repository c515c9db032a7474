//! The open database: its schema and its queries.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use limits_core::Limits;
use rusqlite::config::DbConfig;
use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior, ffi, params,
};

use super::presence::Presence;
use super::rows::{SELECT_JOBS, StoredRow, job_in};
use super::salvage::each_readable;
use super::store_files::{Identity, StoreFiles};
use super::timed_mutex::TimedMutex;
use crate::store::jobs::Job;
use crate::support::sync::lock;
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
    /// Of the files that were opened.
    pub(super) identity: Identity,
    presence: Arc<Presence>,
    kept_jobs: i64,
    retention: Duration,
    timeout: Duration,
}

impl Database {
    /// Opens the database, or makes it. The caller has excluded the other servers meanwhile.
    pub(super) fn open(
        store_files: &StoreFiles,
        presence: &Arc<Presence>,
        limits: &Limits,
    ) -> io::Result<Self> {
        let path = store_files.database();
        let timeout = limits.job_store_timeout();
        // SQLite gives its side files the mode of this file. An existing one is not opened here,
        // since closing it would drop the locks of any other connection in this process.
        if files::is_absent(&path) {
            files::private().create_new(true).open(&path)?;
        }
        Ok(Self {
            reader: Mutex::new(connect(&path, timeout)?),
            writer: TimedMutex::new(connect(&path, timeout)?),
            identity: store_files.identity(),
            path,
            presence: Arc::clone(presence),
            kept_jobs: limits.max_stored_jobs().try_into().unwrap_or(i64::MAX),
            retention: limits.job_retention(),
            timeout,
        })
    }

    pub(super) fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.presence.announce(deadline)?;
        self.write(deadline, |transaction| {
            StoredRow::of(job, &self.presence.server_id)?.save(transaction)?;
            transaction.execute(
                "DELETE FROM jobs WHERE finished = 1 AND updated_ms < ?1",
                [self.horizon_ms()],
            )?;
            let stored: i64 =
                transaction.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0))?;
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
            StoredRow::of(job, &self.presence.server_id)?.save(transaction)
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

    /// Visits the latest `count` jobs that can be read.
    pub(super) fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        let query = format!(
            "{SELECT_JOBS} WHERE sequence IN (
                 SELECT sequence FROM jobs WHERE finished = 0 OR updated_ms >= ?2
                 ORDER BY sequence DESC LIMIT ?1)
             ORDER BY sequence"
        );
        let bounds = [count.try_into().unwrap_or(i64::MAX), self.horizon_ms()];
        let (mut unvisited, mut last_visited) = (count, 0);
        let listed = self.read(|connection| {
            let mut statement = connection.prepare(&query)?;
            let mut rows = statement.query(bounds)?;
            while let Some(row) = rows.next()? {
                visit(job_in(row)?);
                unvisited = unvisited.saturating_sub(1);
                last_visited = row.get("sequence")?;
            }
            Ok(())
        });
        match listed {
            Err(error) if is_damage(&error) => self.list_readable(unvisited, last_visited, visit),
            listed => listed,
        }
    }

    pub(super) fn list_for(
        &self,
        owner: &str,
        only_here: bool,
        finished: usize,
    ) -> io::Result<Vec<Job>> {
        let theirs = "owner = ?1 AND (?2 IS NULL OR server = ?2)";
        let query = format!(
            "{SELECT_JOBS} WHERE (finished = 0 AND {theirs}) OR sequence IN (
                 SELECT sequence FROM jobs WHERE finished = 1 AND {theirs} AND updated_ms >= ?3
                 ORDER BY updated_ms DESC LIMIT ?4)
             ORDER BY sequence"
        );
        let server = only_here.then_some(&self.presence.server_id);
        let count = finished.try_into().unwrap_or(i64::MAX);
        let values = rusqlite::params![owner, server, self.horizon_ms(), count];
        self.read(|connection| {
            let mut statement = connection.prepare(&query)?;
            statement.query_map(values, job_in)?.collect()
        })
    }

    fn list_readable(
        &self,
        count: usize,
        after: i64,
        visit: &mut dyn FnMut(Job),
    ) -> io::Result<()> {
        let horizon = self.horizon_ms();
        let mut latest = VecDeque::new();
        let keep = |job: Job| {
            if !job.result.status.is_final() || job.updated_ms >= horizon {
                latest.push_back(job);
            }
            if latest.len() > count {
                latest.pop_front();
            }
            Ok(())
        };
        self.read(|connection| each_readable(connection, after, job_in, keep))?;
        latest.into_iter().for_each(visit);
        Ok(())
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
                    StoredRow::of(&job, server)?.save(transaction)?;
                    recovered.push(job);
                }
            }
            Ok(recovered)
        })
    }

    /// Copies in the rows that `old` can still read, and then this server's `unfinished` jobs.
    pub(super) fn take_over<'a>(
        &self,
        old: &Self,
        unfinished: impl Iterator<Item = &'a Job>,
    ) -> io::Result<()> {
        let server = &self.presence.server_id;
        self.write(Instant::now() + self.timeout, |transaction| {
            let merge = |row: StoredRow| row.merge(transaction);
            each_readable(&lock(&old.reader), 0, StoredRow::read, merge)?;
            // Any other unfinished row of this server's is an old copy of a job that has ended.
            // Given to a server that does not exist, it is found by the next `recover`.
            let disown = "UPDATE jobs SET server = 'none' WHERE finished = 0 AND server = ?1";
            transaction.execute(disown, [server])?;
            for job in unfinished {
                StoredRow::of(job, server)?.save(transaction)?;
            }
            Ok(())
        })
    }

    /// Keeps the closing of this database from touching its paths, which may be another's by then.
    pub(super) fn retire(&self) {
        let retire = || {
            let writer = self.writer.lock_until(Instant::now())?;
            for connection in [&*lock(&self.reader), &*writer] {
                leave_files_on_close(connection, true).map_err(io::Error::other)?;
            }
            io::Result::Ok(())
        };
        if let Err(error) = retire() {
            tracing::warn!(%error, "cannot retire the job store's old connection");
        }
    }

    /// Reads every page, and fails if one is damaged.
    pub(super) fn check(&self) -> io::Result<()> {
        // A connection of its own has no cached pages that could hide the damage.
        let check = || {
            check_header(&self.path)?;
            let connection = open_existing(&self.path, self.timeout)?;
            connection.prepare(SELECT_JOBS)?;
            let verdict: String =
                connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict == "ok" {
                return Ok(());
            }
            let fault = verdict.lines().last().map(str::to_owned);
            Err(rusqlite::Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_CORRUPT),
                fault,
            ))
        };
        check().map_err(io::Error::other)
    }

    pub(super) fn count_unreadable_results(&self) -> io::Result<u32> {
        let query = "SELECT count(*) FROM jobs WHERE NOT json_valid(result)";
        self.read(|connection| connection.query_row(query, [], |row| row.get(0)))
    }

    pub(super) fn refuse_if_newer(&self) -> io::Result<()> {
        match self.read(schema_version) {
            Ok(version) => refuse_if_newer(version),
            Err(_) => Ok(()),
        }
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

/// Whether `error` says that the files are not a sound job store. A full disk or a lock does not.
pub(super) fn is_damage(error: &io::Error) -> bool {
    use rusqlite::Error::{
        FromSqlConversionFailure, InvalidColumnType, SqlInputError, SqliteFailure, Utf8Error,
    };
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(SqliteFailure(failure, _)) => {
            // The plain error is what a missing table or column gives.
            matches!(
                failure.code,
                ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase
            ) || matches!(
                failure.extended_code.get(),
                ffi::SQLITE_ERROR | ffi::SQLITE_IOERR_SHORT_READ
            )
        }
        Some(
            SqlInputError { .. }
            | InvalidColumnType(..)
            | FromSqlConversionFailure(..)
            | Utf8Error(..),
        ) => true,
        _ => false,
    }
}

/// Opens and migrates the database. One that is damaged or too new is not written to.
fn connect(path: &Path, timeout: Duration) -> io::Result<Connection> {
    let mut connection = open_existing(path, timeout).map_err(io::Error::other)?;
    let found = schema_version(&connection).map_err(io::Error::other)?;
    refuse_if_newer(found)?;
    let mut prepare = || {
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(found as usize) {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
            transaction.commit()?;
        }
        leave_files_on_close(&connection, false)
    };
    prepare().map_err(io::Error::other)?;
    Ok(connection)
}

fn open_existing(path: &Path, timeout: Duration) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    let connection = Connection::open_with_flags(path, flags)?;
    leave_files_on_close(&connection, true)?;
    set_busy_timeout(&connection, timeout)?;
    Ok(connection)
}

/// Fails if the file itself is no database. An ordinary connection would not notice that while the
/// log has a copy of each page that it reads.
fn check_header(path: &Path) -> rusqlite::Result<()> {
    let mut uri = "file:".to_owned();
    for byte in path.as_os_str().as_encoded_bytes() {
        uri.push_str(&format!("%{byte:02x}"));
    }
    uri.push_str("?immutable=1");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    match schema_version(&Connection::open_with_flags(uri, flags)?) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => Err(error),
        // Without its log, the file need not be consistent in any other way.
        _ => Ok(()),
    }
}

fn schema_version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn refuse_if_newer(version: u32) -> io::Result<()> {
    if version as usize <= MIGRATIONS.len() {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "a newer Toolbound wrote it (schema version {version}); upgrade this one"
    )))
}

/// Otherwise the last connection to close moves the log into the database, and deletes it.
fn leave_files_on_close(connection: &Connection, leave: bool) -> rusqlite::Result<()> {
    connection
        .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, leave)
        .map(drop)
}

fn set_busy_timeout(connection: &Connection, time: Duration) -> rusqlite::Result<()> {
    connection.busy_timeout(time.min(Duration::from_millis(i32::MAX as u64)))
}
