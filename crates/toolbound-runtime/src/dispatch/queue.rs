//! The queue of jobs that replicas share.
//!
//! A job that cannot start at once is stored with its call, and belongs to no replica. Each replica
//! takes jobs from the queue while it has free workers. From then on, the job is like any other of
//! that replica's, except that it goes back to the queue if the replica stops before it has started.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use limits_core::internal::key;
use limits_core::{Lane, Overrides, Source};
use serde::{Deserialize, Serialize};

use super::Shared;
use super::replica::Replica;
use crate::model::{Answer, Call, CallDetails, Caller, Cause, PortableCall, Refusal};
use crate::schedule::{Permit, ShareOwner, share_of};
use crate::store::approvals::Answerer;
use crate::store::audit::AuditEntry;
use crate::store::jobs::{Job, JobRequest, LiveOutput};
use crate::tools::{NewJob, answer_about};

/// What is stored with a job so that any replica can run it.
#[derive(Serialize, Deserialize)]
struct Request<'a> {
    call: PortableCall<'a>,
    /// The `id` of the call's audit records.
    call_id: String,
    max_output: usize,
    approval: Option<Approval>,
}

#[derive(Serialize, Deserialize)]
struct Approval {
    details: Arc<CallDetails>,
    digest: [u8; 32],
    answered_by: Option<Answerer>,
}

/// A job that has been taken from the queue, apart from its row.
pub(super) struct Taken {
    pub(super) call: Call,
    pub(super) entry: AuditEntry,
    pub(super) output: LiveOutput,
    pub(super) approved: Option<Arc<CallDetails>>,
    pub(super) is_cancelled: bool,
}

pub(super) fn request_of(
    call: &Call,
    entry: &AuditEntry,
    output: &LiveOutput,
    approved: Option<&Arc<CallDetails>>,
) -> Option<JobRequest> {
    let request = Request {
        call: PortableCall::of(call),
        call_id: entry.id.clone(),
        max_output: output.max_output(),
        approval: approved.map(|details| Approval {
            details: Arc::clone(details),
            digest: details.digest,
            answered_by: entry.answered_by,
        }),
    };
    Some(JobRequest {
        json: serde_json::to_string(&request).ok()?,
        key_fingerprint: request.call.key_fingerprint,
    })
}

impl Replica {
    /// Stores `call` in the shared queue, and returns the answer for its client.
    pub(super) fn enqueue(
        &self,
        shared: &Shared,
        call: &Call,
        entry: &AuditEntry,
        new: &NewJob,
        deadline: Instant,
    ) -> Result<Answer, Refusal> {
        let (services, limits) = (&shared.services, &shared.services.policy.limits);
        let jobs = &services.stores.jobs;
        let mut job = Job::queued(entry).map_err(|error| jobs.unavailable(&error))?;
        job.request = request_of(call, entry, &new.output, None);
        job.record = services.record_as_text(entry, &job.result);
        let share = match call.caller.grant() {
            Some(_) => share_of(limits.job_queue(), limits.token_share()),
            None => usize::MAX,
        };
        self.queue_seems_empty.store(false, Ordering::Relaxed);
        let deadline = deadline.min(Instant::now() + limits.job_store_timeout());
        let stored = self.cluster.enqueue(&job, share, deadline);
        let room = stored.map_err(|error| jobs.not_accepted(&job.id, &error))?;
        room.map_err(|no_room| services.schedule.job_lane.refusal(no_room.into()))?;
        services.count(entry, &job.result);

        // A client that has cancelled while the job was stored will never learn its id.
        if call.cancel.is_cancelled()
            && let Err(error) = services.cancel_elsewhere(&job)
        {
            tracing::warn!(job_id = job.id, %error, "cannot cancel a job that nobody waits for");
        }
        Ok(answer_about(job, None, services).for_new_job(new.is_awaited))
    }

    /// A permit with which a job of `caller` can start here without overtaking the queue.
    pub(super) fn permit_at_once(&self, shared: &Shared, caller: &Caller) -> Option<Permit> {
        if !self.queue_seems_empty.load(Ordering::Relaxed) || shared.winding_down.is_cancelled() {
            return None;
        }
        let job_lane = &shared.services.schedule.job_lane;
        job_lane.try_acquire(&ShareOwner::of(caller)).ok()
    }

    /// Takes one job, if this replica has a worker for it.
    pub(super) fn take_from_queue(&self, shared: &Arc<Shared>) -> io::Result<()> {
        let lease = self.cluster.lease().filter(|lease| !lease.has_lapsed());
        let full_owners = shared.services.schedule.job_lane.callers_without_room();
        let (Some(lease), Some(full_owners), false) =
            (lease, full_owners, shared.winding_down.is_cancelled())
        else {
            self.queue_seems_empty.store(false, Ordering::Relaxed);
            return Ok(());
        };
        let mut key = String::new();
        if self.serves_tokens.load(Ordering::Relaxed) {
            key = shared.services.stores.tokens.key_fingerprint();
        }
        let claimed = self.cluster.claim(&lease, &key, &full_owners)?;
        let is_empty = claimed.is_none() && (full_owners.is_empty() || self.cluster.queued() == 0);
        self.queue_seems_empty.store(is_empty, Ordering::Relaxed);
        let Some((job, is_cancelled)) = claimed else {
            return Ok(());
        };
        self.cluster.signals().queue.raise();

        let request = serde_json::from_str::<Request<'_>>(
            job.request.as_ref().map_or("", |request| &request.json),
        );
        let Ok(request) = request else {
            let cause = "this job's call cannot be read, so it did not run; make the call again";
            return shared
                .services
                .end_unstarted(job, Cause::Storage.because(cause));
        };
        let call = request.call.into_call();
        let mut entry = AuditEntry::of(&call.caller, &call.name, Lane::Job);
        entry.id = request.call_id;
        let max_output = Overrides::new().set(key::max_output.name(), request.max_output as u64);
        let limits = shared.services.policy.limits.clone();
        let output = LiveOutput::new(&limits.with(&max_output.unwrap_or_default(), Source::Row));
        let approved = request.approval.map(|approval| {
            entry.answered_by = approval.answered_by;
            Arc::new(CallDetails {
                digest: approval.digest,
                ..Arc::unwrap_or_clone(approval.details)
            })
        });
        let taken = Taken {
            call,
            entry,
            output,
            approved,
            is_cancelled,
        };
        super::job::take_over(shared, job, lease, taken);
        Ok(())
    }
}
