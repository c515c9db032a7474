//! The audit log: one record for each call and each refusal.
//!
//! The log has a fixed size, so whoever can write much to it can push out what came before. Three
//! rules keep that from being cheap:
//!
//! - An [`AuditEntry`] bounds a caller's text by the bytes that it takes in the log.
//! - A script's calls share a [`ScriptShare`], and never rotate the log. So a script rotates it
//!   at most once, with its own last record, as any call may.
//! - Refusals that come in a flood are counted by [`Floods`], and written as summaries.
//!
//! A call that runs for long also gets a provisional record, in case this process is killed.
//! [`AuditLog::read`] leaves that out once the call has a later one.

mod entry;
mod floods;
mod local;
mod record;

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use limits_core::Limits;
use limits_core::internal::fixed::runtime::AUDIT_SUMMARY_DELAY;
use serde::Deserialize;

use super::tokens::Tokens;
use crate::model::{CallResult, Status};
use crate::support::sync::lock;
pub(crate) use entry::{AuditEntry, ScriptShare};
use floods::{Floods, Verdict};
pub(super) use local::LocalAudit;
use record::Record;

/// The `overrun` of a record that must not rotate the log.
pub(super) const NEVER_ROTATE: u64 = u64::MAX;

/// Where the audit log is kept.
pub(crate) trait AuditStore: Send + Sync {
    /// Adds one record, which is a line of JSON. Nothing older is dropped for it unless the store
    /// would be more than `overrun` bytes past its size.
    fn append(&self, line: &[u8], overrun: u64) -> io::Result<()>;

    /// Gives `visit` each record as JSON, oldest first.
    fn read(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()>;
}

pub(crate) struct AuditLog {
    store: Box<dyn AuditStore>,
    floods: Mutex<Floods>,
    /// What the calls of scripts that are still running have written.
    script_bytes: Arc<AtomicU64>,
}

impl AuditLog {
    pub(super) fn new(store: Box<dyn AuditStore>, limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            store,
            floods: Mutex::new(Floods::new(limits)),
            script_bytes: Arc::default(),
        })
    }

    /// The share of a script that is about to run. It must be dropped when the script ends.
    pub(crate) fn script_share(&self, limits: &Limits) -> Arc<ScriptShare> {
        Arc::new(ScriptShare::new(Arc::clone(&self.script_bytes), limits))
    }

    /// Records how a call ended, or that it became a job.
    pub(crate) fn append(
        self: &Arc<Self>,
        entry: &AuditEntry,
        result: &CallResult,
        tokens: &Tokens,
    ) -> io::Result<()> {
        let record = Record::new(entry, result, tokens);
        let line = record.to_line()?;
        if floods::can_flood(&record) {
            let verdict = lock(&self.floods).admit(&record, line.len());
            match verdict {
                Verdict::Write => {}
                Verdict::Counted => return Ok(()),
                Verdict::CountedFirst => {
                    self.summarise_soon();
                    return Ok(());
                }
            }
        }
        self.write(&record, &line)
    }

    /// The record of a call as JSON, for a store that keeps it together with a job.
    pub(crate) fn text_of(
        entry: &AuditEntry,
        result: &CallResult,
        tokens: &Tokens,
    ) -> io::Result<String> {
        Ok(serde_json::to_string(&Record::new(entry, result, tokens))?)
    }

    /// Records that a call is running, so that it is in the log even if it never ends.
    pub(crate) fn append_provisional(
        &self,
        entry: &AuditEntry,
        duration: Duration,
        tokens: &Tokens,
    ) -> io::Result<()> {
        let result = CallResult::new(Status::Running).with_duration(duration);
        let mut record = Record::new(entry, &result, tokens);
        record.provisional = true;
        self.write(&record, &record.to_line()?)
    }

    /// Records the refusals that have only been counted so far.
    pub(crate) fn write_summaries(&self) {
        // The lock is kept, so that a stopping server waits for summaries that are under way.
        let mut floods = lock(&self.floods);
        for summary in floods.take_summaries() {
            let record = Record::of_summary(&summary);
            if let Err(error) = record.to_line().and_then(|line| self.write(&record, &line)) {
                let count = summary.count;
                tracing::error!(count, %error, "cannot write refusals to the audit log");
            }
        }
    }

    /// Gives `visit` each record as JSON, oldest first, but for provisional ones that are outdated.
    pub(crate) fn read(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let (mut unended, mut ended) = (HashSet::new(), HashSet::new());
        self.store.read(&mut |line| match Identity::of(line) {
            Some(call) if call.provisional => drop(unended.insert(call.id)),
            Some(call) if unended.remove(&call.id) => drop(ended.insert(call.id)),
            _ => {}
        })?;
        self.store.read(&mut |line| match Identity::of(line) {
            Some(call) if call.provisional && ended.contains(&call.id) => {}
            _ => visit(line),
        })
    }

    fn write(&self, record: &Record<'_>, line: &[u8]) -> io::Result<()> {
        let overrun = if let Some(script) = &record.entry.script {
            script.count_written(line.len());
            NEVER_ROTATE
        } else if record.status.is_final() {
            self.script_bytes.load(Ordering::Relaxed)
        } else {
            NEVER_ROTATE
        };
        self.store.append(line, overrun)
    }

    fn summarise_soon(self: &Arc<Self>) {
        let log = Arc::clone(self);
        let summarise = move || {
            thread::sleep(AUDIT_SUMMARY_DELAY);
            log.write_summaries();
        };
        let builder = thread::Builder::new().name("toolbound-audit".to_owned());
        if builder.spawn(summarise).is_err() {
            self.write_summaries();
        }
    }
}

/// The fields that tie a provisional record to its call's later one.
#[derive(Deserialize)]
struct Identity {
    id: String,
    #[serde(default)]
    provisional: bool,
}

impl Identity {
    fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}
