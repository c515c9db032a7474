//! The ending that every stored job is owed.

use std::sync::Arc;
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::fixed::replicas::CALL_WAIT;

use super::Shared;
use super::in_flight::InFlightGuard;
use crate::model::{Answer, CallResult, Refusal};
use crate::store::audit::AuditEntry;
use crate::store::jobs::{Beginning, JobControls, JobRequest, LiveJob, LiveOutput};
use crate::support::sync::lock;
use crate::tools::answer_about;

/// A stored job that is owed an ending. Dropping this gives it one.
pub(super) struct JobGuard {
    pub(super) shared: InFlightGuard,
    pub(super) live: Arc<LiveJob>,
    pub(super) entry: AuditEntry,
}

impl JobGuard {
    /// Stores a call that has been running `since` then as a job.
    pub(super) fn adopt(
        shared: &Arc<Shared>,
        entry: &AuditEntry,
        output: LiveOutput,
        cancel: Cancel,
        since: Instant,
    ) -> Result<Self, Refusal> {
        let wait = match shared.replica {
            Some(_) => CALL_WAIT,
            None => shared.services.policy.limits.state_lock_timeout(),
        };
        let deadline = Instant::now() + wait;
        let controls = JobControls {
            output,
            input: None,
            cancel,
            server_stopping: shared.stopping.clone(),
        };
        let beginning = Beginning::RunningSince(since);
        Self::accept(shared, entry, beginning, None, controls, deadline)
    }

    pub(super) fn accept(
        shared: &Arc<Shared>,
        entry: &AuditEntry,
        beginning: Beginning<'_>,
        request: Option<JobRequest>,
        controls: JobControls,
        deadline: Instant,
    ) -> Result<Self, Refusal> {
        let jobs = &shared.services.stores.jobs;
        Ok(Self {
            live: jobs.accept(entry, beginning, request, controls, deadline)?,
            entry: entry.clone(),
            shared: InFlightGuard::new(shared),
        })
    }

    /// The answer for the call that became this job. The job is logged now as well as at its end,
    /// so that a crash cannot hide it.
    pub(super) fn announce(&self, is_awaited: bool) -> Answer {
        let services = &self.shared.services;
        let mut job = self.live.snapshot();
        services.record(&self.entry, &mut job.result);
        answer_about(job, Some(&self.live), services).for_new_job(is_awaited)
    }

    /// Ends a job that did not get through the pipeline, which would have recorded it. If only
    /// this replica stood in its way, another gets the job instead.
    pub(super) fn refuse(&self, refusal: Refusal) {
        if self.live.can_move_after(&refusal) {
            return self.shared.services.stores.jobs.let_go(&self.live, None);
        }
        let mut result = refusal.into();
        self.live.complete(&mut result);
        self.shared.services.record(&self.entry, &mut result);
        self.finish(result);
    }

    /// Stores an ending that has been recorded.
    pub(super) fn finish(&self, result: CallResult) {
        let jobs = &self.shared.services.stores.jobs;
        if jobs.finish(&self.live, result).is_err() {
            save_later(&self.shared);
        }
    }
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        if !self.live.ended.is_set() {
            self.refuse(Refusal::lost());
        }
    }
}

/// Keeps trying to save the results that the store has refused, until the server stops.
fn save_later(shared: &Arc<Shared>) {
    if shared.stopping.is_cancelled() {
        return;
    }
    let for_attempt = Arc::clone(shared);
    let attempt = move |_claim| {
        if let Err(error) = for_attempt.services.stores.jobs.save_unsaved() {
            tracing::debug!(%error, "the job store still refuses results");
            save_later(&for_attempt);
        }
    };
    let services = Arc::clone(&shared.services);
    let soon = Instant::now() + services.policy.limits.job_store_retry();
    let timer = &shared.services.schedule.timer;
    let alarm = timer.at(soon, move || services.schedule.threads.run(attempt));
    lock(&shared.next_save).replace(alarm);
}
