//! The audit log in `toolbound_audit`.
//!
//! A call is answered only once its record is stored. Calls that end while a commit is under way share
//! the next one, so the cost of a record falls as the load rises.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use limits_core::internal::fixed::replicas::{CALL_WAIT, RECORDS_AT_ONCE, TRIMS_PER_AUDIT_FILE};

use super::replica::Postgres;
use crate::store::audit::{AuditStore, NEVER_ROTATE};
use crate::support::sync::lock;

pub(super) struct PostgresAudit {
    postgres: Arc<Postgres>,
    next: Mutex<NextBatch>,
    /// Held while a batch is committed.
    committing: Mutex<()>,
}

/// Each caller adds one record and then waits, so the number of callers bounds this.
#[derive(Default)]
struct NextBatch {
    records: Vec<String>,
    /// Whether the batch was stored, once that is known.
    outcome: Arc<OnceLock<bool>>,
}

impl PostgresAudit {
    pub(super) fn new(postgres: Arc<Postgres>) -> Self {
        Self {
            postgres,
            next: Mutex::default(),
            committing: Mutex::default(),
        }
    }

    /// Whether the database has taken `record`. The caller that begins a batch commits it.
    fn commit(&self, record: &str) -> bool {
        let mut next = lock(&self.next);
        let begins_batch = next.records.is_empty();
        next.records.push(record.to_owned());
        let outcome = Arc::clone(&next.outcome);
        drop(next);
        if !begins_batch {
            return *outcome.wait();
        }

        let _committing = lock(&self.committing);
        let batch = std::mem::take(&mut *lock(&self.next));
        let records = Vec::from_iter(batch.records.iter().map(String::as_str));
        let stored = (self.postgres.reachable())
            .and_then(|database| database.add_records(&records, Instant::now() + CALL_WAIT))
            .inspect_err(|error| tracing::debug!(%error, "audit records wait in the state folder"));
        *outcome.get_or_init(|| stored.is_ok())
    }
}

impl AuditStore for PostgresAudit {
    fn append(&self, line: &[u8], overrun: u64) -> io::Result<()> {
        let record = String::from_utf8_lossy(line.trim_ascii_end());
        if !self.commit(&record) {
            return self.postgres.unsent.keep(&record);
        }
        if overrun != NEVER_ROTATE {
            self.postgres.trim_audit_after(line.len());
        }
        Ok(())
    }

    fn read(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let database = self.postgres.reachable()?;
        self.postgres.unsent.send_to(database)?;
        database.visit_records(RECORDS_AT_ONCE as i64, &mut |record| {
            visit(record.as_bytes())
        })
    }
}

impl Postgres {
    /// Trimming reads the whole log, so it is done now and then. Chance decides when, since a count
    /// would have to be shared by every process that writes.
    pub(super) fn trim_audit_after(&self, written: usize) {
        let file_size = self.limits.max_audit_size();
        let interval = (file_size / TRIMS_PER_AUDIT_FILE) as u64;
        if getrandom::u64().is_ok_and(|random| random % interval >= written as u64) {
            return;
        }
        let kept = file_size.saturating_mul(self.limits.max_audit_files() + 1);
        if let Err(error) = self.database.trim_records(kept) {
            tracing::warn!(%error, "cannot trim the audit log");
        }
    }
}
