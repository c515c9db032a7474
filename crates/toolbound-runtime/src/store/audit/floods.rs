//! Telling a flood of refusals from a few, and counting it.
//!
//! A refusal costs its caller nothing, and one for a bad token needs no right at all. So each
//! caller has an allowance for each kind of refusal, which is renewed every `AUDIT_FLOOD_PERIOD`.
//! Refusals within it get a record each. The rest are counted into a [`Summary`].

use std::collections::BTreeMap;
use std::mem;
use std::time::Instant;

use limits_core::internal::fixed::runtime::{
    AUDIT_FLOOD_BYTES, AUDIT_FLOOD_PART, AUDIT_FLOOD_PERIOD, AUDIT_FLOOD_SOURCES,
};
use limits_core::{Lane, Limits};

use super::{AuditEntry, Record};
use crate::model::{Cause, Status};
use crate::support::clock;

/// The `who` of the callers for whom there is no room to count one by one.
const SEVERAL: &str = "several";

/// Whether `record` is of a request to a server for which nothing ran.
pub(super) fn can_flood(record: &Record<'_>) -> bool {
    let is_store_away = record.status == Status::NotStarted && record.error == Some("storage");
    (matches!(record.status, Status::Refused | Status::Busy) || is_store_away)
        && record.entry.lane != Lane::Direct
        && record.entry.script.is_none()
        && record.job_id.is_none()
}

/// A caller, and the kind of error.
type Source = (String, String);

pub(super) struct Floods {
    most_alike: usize,
    most_bytes: usize,
    period_began: Instant,
    written: BTreeMap<Source, Written>,
    summaries: BTreeMap<Source, Summary>,
}

/// What one source has written in this period.
#[derive(Default)]
struct Written {
    records: usize,
    bytes: usize,
}

/// Refusals that have no record yet.
pub(super) struct Summary {
    /// Its `tool` is already scrubbed, and is empty unless all the calls named the same.
    pub(super) entry: AuditEntry,
    pub(super) status: Status,
    pub(super) error: String,
    pub(super) count: u64,
    pub(super) since_ms: i64,
}

pub(super) enum Verdict {
    Write,
    /// Counted, and no summary was waiting before. So nobody is yet due to write them.
    CountedFirst,
    Counted,
}

impl Floods {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            most_alike: limits.max_audit_refusals(),
            most_bytes: AUDIT_FLOOD_BYTES.min(limits.max_audit_size() / AUDIT_FLOOD_PART),
            period_began: Instant::now(),
            written: BTreeMap::new(),
            summaries: BTreeMap::new(),
        }
    }

    /// Decides whether a refusal, which takes `bytes` in the log, gets a record of its own.
    pub(super) fn admit(&mut self, record: &Record<'_>, bytes: usize) -> Verdict {
        if self.period_began.elapsed() >= AUDIT_FLOOD_PERIOD {
            self.period_began = Instant::now();
            self.written.clear();
        }
        let error = record.error.unwrap_or_default();
        let mut source = (record.entry.who.clone(), error.to_owned());
        if self.written.len() >= AUDIT_FLOOD_SOURCES && !self.written.contains_key(&source) {
            source.0 = SEVERAL.to_owned();
            return self.count(source, record);
        }

        // Other refusals show what a token's holder was trying, so more of them are worth keeping.
        let are_alike = record.status == Status::Busy || error == Cause::Unauthorized.to_string();
        let written = self.written.entry(source.clone()).or_default();
        if written.bytes >= self.most_bytes || (are_alike && written.records >= self.most_alike) {
            return self.count(source, record);
        }
        written.records += 1;
        written.bytes += bytes;
        Verdict::Write
    }

    pub(super) fn take_summaries(&mut self) -> Vec<Summary> {
        mem::take(&mut self.summaries).into_values().collect()
    }

    fn count(&mut self, source: Source, record: &Record<'_>) -> Verdict {
        let verdict = if self.summaries.is_empty() {
            Verdict::CountedFirst
        } else {
            Verdict::Counted
        };
        let begin = |(who, error): &Source| Summary {
            entry: entry_of(who, record),
            status: record.status,
            error: error.clone(),
            count: 0,
            since_ms: clock::now_millis(),
        };
        let summary = self.summaries.entry(source).or_insert_with_key(begin);
        summary.count += 1;
        if summary.entry.tool != record.tool {
            summary.entry.tool.clear();
        }
        verdict
    }
}

fn entry_of(who: &str, first: &Record<'_>) -> AuditEntry {
    let mut entry = AuditEntry::new(who, &first.tool, first.entry.lane);
    if who == first.entry.who {
        entry.name.clone_from(&first.entry.name);
    }
    entry
}
