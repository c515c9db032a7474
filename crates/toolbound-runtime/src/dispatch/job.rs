//! A job from its acceptance to its stored result. `store::jobs` describes its states.

use std::sync::Arc;
use std::time::Instant;

use limits_core::Cancel;

use super::Shared;
use super::in_flight::InFlightGuard;
use super::memory::CallMemory;
use super::request::Worker;
use crate::model::{Answer, Call, CallResult, Refusal, Status};
use crate::pipeline;
use crate::schedule::ShareOwner;
use crate::store::audit::AuditEntry;
use crate::store::jobs::{Beginning, JobControls, LiveJob, LiveOutput, interrupted};
use crate::support::sync::lock;
use crate::tools::{Context, Origin};

/// Stores `call` as a job and gives it a place in the job lane, or does neither. Returns the
/// answer for its client. The caller holds the one permit of `job_admission`.
pub(super) fn enqueue(
    shared: &Arc<Shared>,
    call: Call,
    memory: CallMemory,
    entry: &AuditEntry,
    output: LiveOutput,
    deadline: Instant,
) -> Result<Answer, Refusal> {
    let services = &shared.services;
    let job_lane = &services.schedule.job_lane;
    let owners = ShareOwner::of(&call.caller);
    if call.cancel.is_cancelled() {
        return Err(Refusal::cancelled_before_start());
    }
    job_lane
        .has_room(&owners)
        .map_err(|error| job_lane.refusal(error))?;

    let cancel = shared.stopping.child();
    let job = JobGuard::accept(
        shared,
        entry,
        Beginning::Queued,
        output,
        cancel.clone(),
        deadline,
    )?;
    let answer = job.announce();
    // A client that has cancelled while the job was stored will never learn its id.
    if call.cancel.is_cancelled() {
        cancel.cancel();
    }
    let services = Arc::clone(services);
    job_lane.acquire_later(owners, None, &cancel, move |permit| match permit {
        Ok(permit) => services.schedule.threads.run(move |claim| {
            let _worker = Worker { claim, permit };
            job.run(&call);
            drop((call, memory));
        }),
        Err(error) => job.refuse_later(services.schedule.job_lane.refusal(error)),
    });
    Ok(answer)
}

/// A stored job that is owed an ending. Dropping this gives it one.
pub(super) struct JobGuard {
    shared: InFlightGuard,
    live: Arc<LiveJob>,
    entry: AuditEntry,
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
        let deadline = Instant::now() + shared.services.policy.limits.state_lock_timeout();
        let beginning = Beginning::RunningSince(since);
        Self::accept(shared, entry, beginning, output, cancel, deadline)
    }

    fn accept(
        shared: &Arc<Shared>,
        entry: &AuditEntry,
        beginning: Beginning,
        output: LiveOutput,
        cancel: Cancel,
        deadline: Instant,
    ) -> Result<Self, Refusal> {
        let controls = JobControls {
            output,
            cancel,
            server_stopping: shared.stopping.clone(),
        };
        let jobs = &shared.services.stores.jobs;
        Ok(Self {
            live: jobs.accept(entry, beginning, controls, deadline)?,
            entry: entry.clone(),
            shared: InFlightGuard::new(shared),
        })
    }

    pub(super) fn live(&self) -> Arc<LiveJob> {
        Arc::clone(&self.live)
    }

    /// The answer for the call that became this job. The job is logged now as well as at its end,
    /// so that a crash cannot hide it.
    pub(super) fn announce(&self) -> Answer {
        let mut job = self.live.snapshot();
        self.shared.services.record(&self.entry, &mut job.result);
        job.into_answer(true)
    }

    fn run(&self, call: &Call) {
        // A stop cancels the jobs one by one, and the end of one can free a permit for the next.
        if self.shared.winding_down.is_cancelled() {
            return self.refuse(interrupted(Status::Queued));
        }
        let services = &self.shared.services;
        if let Err(refusal) = services.stores.jobs.start(&self.live) {
            return self.refuse(refusal);
        }
        let mut context = Context {
            cancel: self.live.controls.cancel.clone(),
            live_output: Some(self.live.controls.output.clone()),
            ..Context::new(services, call, Origin::Job(self.live()), self.entry.clone())
        };
        self.finish(pipeline::run_to_end(&mut context));
    }

    /// Ends a job that did not get through the pipeline, which would have recorded it.
    fn refuse(&self, refusal: Refusal) {
        let mut result = refusal.into();
        self.live.complete(&mut result);
        self.shared.services.record(&self.entry, &mut result);
        self.finish(result);
    }

    /// The same from a thread that must not block. Jobs take turns at this, so that cancelling a
    /// whole queue does not start a thread for each.
    fn refuse_later(self, refusal: Refusal) {
        let services = Arc::clone(&self.shared.services);
        let pool = Arc::clone(&services.schedule.quick_answers);
        pool.acquire_later(
            vec![ShareOwner::JobLane],
            None,
            &Cancel::new(),
            move |permit| {
                services.schedule.threads.run(move |claim| {
                    self.refuse(refusal);
                    drop(claim);
                    drop(permit);
                });
            },
        );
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
