//! Audit records that the database has not taken, in `audit.unsent.jsonl` in the state folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use limits_core::Limits;
use limits_core::internal::fixed::replicas::RECORDS_AT_ONCE;
use limits_core::internal::key;
use toolbound_postgres::internal::Database;

use crate::support::files;
use crate::support::sync::lock;

pub(super) struct Unsent {
    folder: PathBuf,
    path: PathBuf,
    limits: Limits,
    /// This process's threads take turns first, so that only another process can time them out.
    threads: Mutex<()>,
}

impl Unsent {
    pub(super) fn new(state_folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: state_folder.to_owned(),
            path: state_folder.join("audit.unsent.jsonl"),
            limits: limits.clone(),
            threads: Mutex::default(),
        }
    }

    pub(super) fn keep(&self, record: &str) -> io::Result<()> {
        files::make_private_folder(&self.folder)?;
        let _threads = lock(&self.threads);
        let _processes = files::lock_folder(&self.folder, self.limits.job_store_timeout())?;
        let mut file = files::private()
            .append(true)
            .create(true)
            .open(&self.path)?;
        // The line break comes first, since a full disk may have cut the last record short.
        let line = format!("\n{record}");
        let size = file.metadata()?.len() + line.len() as u64;
        if size > self.limits.max_audit_size() as u64 {
            let cause =
                "the database is away, and the records that wait for it fill `max_audit_size`";
            return Err(io::Error::other(cause));
        }
        files::SizeLimit::of_process().check(size)?;
        file.write_all(line.as_bytes())
    }

    /// No lock is held while the database is waited for. It ignores a record that comes twice.
    pub(super) fn send_to(&self, database: &Database) -> io::Result<()> {
        if files::is_absent(&self.path) {
            return Ok(());
        }
        let most = self
            .limits
            .max_audit_size()
            .max(Limits::default().max_audit_size());
        let read =
            || files::read_whole(files::open_regular(&self.path)?, key::max_audit_size, most);
        let bytes = read()?;
        let text = String::from_utf8_lossy(&bytes);
        let is_whole = |line: &&str| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
        for records in Vec::from_iter(text.lines().filter(is_whole)).chunks(RECORDS_AT_ONCE) {
            database.add_records(records, Instant::now() + self.limits.job_store_timeout())?;
        }
        let _threads = lock(&self.threads);
        let _processes = files::lock_folder(&self.folder, self.limits.job_store_timeout())?;
        if read().is_ok_and(|now| now == bytes) {
            files::remove_leftover(&self.path);
        }
        Ok(())
    }
}
