//! What all the calls of one runtime share.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use limits_core::internal::key;
use limits_core::{Cancel, Lane};
use toolbound_net::internal::Networks;

use super::catalog::Catalog;
use super::script::{Functions, NestedCalls, ScriptMemory};
use crate::model::{CallDetails, CallResult, Caller, Cause, Refusal, Status};
use crate::policy::Policy;
use crate::schedule::{NoRoom, Schedule, ShareOwner};
use crate::store::Stores;
use crate::store::approvals::{Approver, Asking};
use crate::store::audit::AuditEntry;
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
        approver: Option<Approver>,
        nested_calls: &'static dyn NestedCalls,
    ) -> Self {
        Self {
            stores: Stores::local(&policy, approver),
            schedule: Schedule::new(&policy.limits),
            networks: Networks::default(),
            catalog: Catalog::default(),
            script_memory: ScriptMemory::new(&policy.limits),
            functions,
            nested_calls,
            totals: Mutex::default(),
            policy,
        }
    }

    /// Writes a call to the audit log and counts it. The call has already happened, so a failure
    /// to log it becomes a note in `result`.
    pub(crate) fn record(&self, entry: &AuditEntry, result: &mut CallResult) {
        let Stores { audit, tokens, .. } = &self.stores;
        tracing::info!(
            id = entry.id,
            who = entry.who,
            tool = entry.shown_tool(tokens),
            lane = entry.lane.name(),
            status = %result.status,
            error = result.error().map(|error| error.kind()),
            duration_ms = result.duration_ms,
            "call",
        );
        if let Err(error) = audit.append(entry, result, tokens) {
            tracing::error!(id = entry.id, %error, "cannot write to the audit log");
            let note = format!("this call is missing from the audit log: {error}");
            result.notes.push(note);
        }
        if result.status.is_final() {
            let mut totals = lock(&self.totals);
            let total = totals
                .entry((entry.lane.name(), result.status))
                .or_default();
            total.count += 1;
            total.time += result.duration();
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

    /// Marks the unfinished jobs of dead servers `interrupted`, in the store and the audit log.
    pub(crate) fn recover_jobs(&self) -> io::Result<()> {
        for mut job in self.stores.jobs.recover()? {
            let entry = AuditEntry::new(&job.owner, &job.tool, Lane::Job);
            self.record(&entry, &mut job.result);
        }
        Ok(())
    }
}
