//! What all the calls of one runtime share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use limits_core::internal::key;
use limits_core::{Cancel, Lane};
use toolbound_net::internal::Networks;

use super::BuiltIn;
use super::catalog::Catalog;
use super::script::{Functions, NestedCalls, ScriptMemory};
use crate::model::{CallDetails, CallResult, Caller, Cause, Refusal, Status};
use crate::policy::Policy;
use crate::schedule::{NoRoom, Schedule, ShareOwner};
use crate::store::Stores;
use crate::store::approvals::Asking;
use crate::store::audit::{AuditEntry, AuditLog};
use crate::store::jobs::LiveJob;
use crate::support::sync::{Event, lock};

pub(crate) struct Services {
    pub(crate) policy: Policy,
    pub(crate) stores: Stores,
    pub(crate) schedule: Schedule,
    pub(crate) catalog: Catalog,
    pub(crate) networks: Networks,
    pub(crate) script_memory: ScriptMemory,
    pub(crate) functions: Functions,
    pub(crate) nested_calls: &'static dyn NestedCalls,
    pub(crate) totals: Mutex<CallTotals>,
    pub(crate) observers: Mutex<Vec<Weak<dyn CallObserver>>>,
}

/// Is told of each call that ends. It must not block.
pub trait CallObserver: Send + Sync {
    /// Whether it needs the tool's name, which costs a look at the allowlist.
    fn wants_tool(&self) -> bool;

    /// `tool` is empty unless the policy has it, so that callers cannot make up names.
    fn observe(&self, lane: &str, tool: &str, result: &CallResult);
}

/// Finished calls, by the name of their lane and their status.
pub(crate) type CallTotals = BTreeMap<(&'static str, Status), Total>;

/// Calls counted together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Total {
    /// How many there were.
    pub count: u64,
    /// How long they took in all.
    pub time: Duration,
}

impl Services {
    pub(crate) fn new(
        policy: Policy,
        functions: Functions,
        stores: Stores,
        nested_calls: &'static dyn NestedCalls,
    ) -> Self {
        Self {
            stores,
            schedule: Schedule::new(&policy.limits),
            networks: Networks::default(),
            catalog: Catalog::default(),
            script_memory: ScriptMemory::new(&policy.limits),
            functions,
            nested_calls,
            totals: Mutex::default(),
            observers: Mutex::default(),
            policy,
        }
    }

    /// Writes a call to the audit log and counts it. The call has already happened, so a failure
    /// to log it becomes a note in `result`.
    pub(crate) fn record(&self, entry: &AuditEntry, result: &mut CallResult) {
        if entry.is_forwarded {
            return;
        }
        self.count(entry, result);
        let Stores { audit, tokens, .. } = &self.stores;
        if let Some(live) = self.job_that_ends_with(entry, result) {
            live.keep_record(self.record_as_text(entry, result));
        } else if let Err(error) = audit.append(entry, result, tokens) {
            tracing::error!(id = entry.id, %error, "cannot write to the audit log");
            let note = format!("this call is missing from the audit log: {error}");
            result.notes.push(note);
        }
    }

    /// Among replicas, a job's ending and its record are stored together. Otherwise the log could
    /// have two endings for a job whose replica stalled, or none for one whose replica was killed.
    fn job_that_ends_with(&self, entry: &AuditEntry, result: &CallResult) -> Option<Arc<LiveJob>> {
        let is_ending =
            entry.lane == Lane::Job && entry.script_id.is_none() && result.status.is_final();
        if self.stores.cluster.is_none() || !is_ending {
            return None;
        }
        self.stores.jobs.live(result.job_id.as_ref()?, &entry.who)
    }

    pub(crate) fn record_as_text(&self, entry: &AuditEntry, result: &CallResult) -> Option<String> {
        AuditLog::text_of(entry, result, &self.stores.tokens).ok()
    }

    /// Notes a call in the operator's log and in the metrics.
    pub(crate) fn count(&self, entry: &AuditEntry, result: &CallResult) {
        tracing::info!(
            id = entry.id,
            who = entry.who,
            tool = entry.shown_tool(&self.stores.tokens),
            lane = entry.lane.name(),
            status = %result.status,
            error = result.error().map(|error| error.kind()),
            duration_ms = result.duration_ms,
            "call",
        );
        if !result.status.is_final() {
            return;
        }
        let mut totals = lock(&self.totals);
        let total = totals
            .entry((entry.lane.name(), result.status))
            .or_default();
        total.count += 1;
        total.time += result.duration();
        drop(totals);

        let observers = Vec::from_iter(lock(&self.observers).iter().filter_map(Weak::upgrade));
        for observer in observers {
            let has_row = || {
                self.policy
                    .current()
                    .is_ok_and(|now| now.allowlist.rows.entry(&entry.tool).is_some())
            };
            let is_named =
                observer.wants_tool() && (BuiltIn::named(&entry.tool).is_some() || has_row());
            observer.observe(
                entry.lane.name(),
                if is_named { &entry.tool } else { "" },
                result,
            );
        }
    }

    /// Writes a call that has been running for `duration` to the audit log. It is not counted yet.
    pub(super) fn record_provisionally(&self, entry: &AuditEntry, duration: Duration) {
        let Stores { audit, tokens, .. } = &self.stores;
        if let Err(error) = audit.append_provisional(entry, duration, tokens) {
            tracing::error!(id = entry.id, %error, "cannot write to the audit log");
        }
    }

    /// Puts a question to whoever may answer it, under `job_id` or else a new id.
    pub(crate) fn ask_for_approval(
        &self,
        job_id: Option<&str>,
        caller: &Caller,
        details: Arc<CallDetails>,
    ) -> Result<Asking, Refusal> {
        let place = self.schedule.approvals.try_acquire(&ShareOwner::of(caller));
        let place = place.map_err(|no_room| {
            let message = "too many calls are waiting for approval; have some answered, or end them with job_cancel";
            Cause::Busy.because(message).by_limit(match no_room {
                NoRoom::InTotal => key::max_waiting_approvals,
                NoRoom::InShare => key::token_share,
            })
        })?;
        self.stores.approvals.ask(job_id, caller, details, place)
    }

    /// Calls `wake`, which must not block, once a question is `settled`, has expired or is cancelled.
    pub(crate) fn await_answer(
        &self,
        settled: &Event,
        expires: Instant,
        cancel: &Cancel,
        wake: impl FnOnce() + Send + 'static,
    ) {
        let waiters = &self.schedule.approval_waiters;
        waiters.wait(Vec::new(), settled, expires, cancel, |_| wake());
    }
}
