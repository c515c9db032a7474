//! A job from its acceptance until it has run. `store::jobs` describes its states.
//!
//! A job waits first for approval, if it needs that, and then for a worker. It holds no thread during
//! either wait. Its worker then takes the call through the whole pipeline, which may find that the
//! call is no longer the one that was approved. The job then goes back to waiting.

use std::sync::Arc;
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::key;

use super::in_flight::InFlightGuard;
use super::job_guard::JobGuard;
use super::memory::CallMemory;
use super::queue::Taken;
use super::request::Worker;
use super::{Shared, queue};
use crate::model::{Answer, Call, CallDetails, Cause, Refusal, Status};
use crate::pipeline;
use crate::schedule::{NoRoom, Permit, ShareOwner};
use crate::store::approvals::Asking;
use crate::store::audit::AuditEntry;
use crate::store::cluster::Lease;
use crate::store::jobs::{Beginning, Job, JobControls, interrupted};
use crate::tools::{Context, NewJob, Origin, Services, Wait};

/// Stores `call` as a job and starts it on its way, or does neither. Returns the answer for its
/// client. The caller holds the one permit of `job_admission`.
pub(super) fn enqueue(
    shared: &Arc<Shared>,
    mut call: Call,
    memory: CallMemory,
    entry: &AuditEntry,
    new: NewJob,
    deadline: Instant,
) -> Result<Answer, Refusal> {
    let services = &shared.services;
    if call.cancel.is_cancelled() {
        return Err(Refusal::cancelled_before_start());
    }
    // Room is looked for even before a question, so that nobody is asked about a call that has none.
    let mut permit = None;
    if new.input.is_some() {
        permit = Some(interactive_permit(services, &call)?);
    } else if let (Some(replica), None) = (&shared.replica, &new.question) {
        permit = replica.permit_at_once(shared, &call.caller);
        if permit.is_none() {
            return replica.enqueue(shared, &call, entry, &new, deadline);
        }
    } else {
        let job_lane = &services.schedule.job_lane;
        let room = job_lane.has_room(&ShareOwner::of(&call.caller));
        room.map_err(|error| job_lane.refusal(error))?;
    }
    let mut request = None;
    if shared.replica.is_some() && new.input.is_none() {
        request = queue::request_of(&call, entry, &new.output, None);
    }
    let mut asking = None;
    if let Some(details) = new.question {
        permit = None;
        asking = Some(services.ask_for_approval(None, &call.caller, details)?);
    }

    let cancel = shared.operators_cancel(&mut call).child();
    let controls = JobControls {
        output: new.output,
        input: new.input,
        cancel,
        server_stopping: shared.stopping.clone(),
    };
    let beginning = match &asking {
        Some(asking) => Beginning::Awaiting(&asking.pending),
        None => Beginning::Queued,
    };
    let guard = JobGuard::accept(shared, entry, beginning, request, controls, deadline)?;
    let answer = guard.announce(new.is_awaited);
    // A client that has cancelled while the job was stored will never learn its id.
    if call.cancel.is_cancelled() {
        guard.live.cancel();
    }
    let job = WaitingJob {
        guard,
        call,
        _memory: memory,
        approved: None,
    };
    match (asking, permit) {
        (Some(asking), _) => job.await_approval(asking),
        (None, Some(permit)) => job.start(permit),
        (None, None) => job.await_worker(),
    }
    Ok(answer)
}

/// Starts a job on its way that this replica has taken from the shared queue under `lease`.
pub(super) fn take_over(shared: &Arc<Shared>, job: Job, lease: Arc<Lease>, taken: Taken) {
    let Taken {
        mut call,
        entry,
        output,
        approved,
        is_cancelled,
    } = taken;
    let controls = JobControls {
        output,
        input: None,
        cancel: shared.operators_cancel(&mut call).child(),
        server_stopping: shared.stopping.clone(),
    };
    let guard = JobGuard {
        live: shared.services.stores.jobs.hold(job, Some(lease), controls),
        shared: InFlightGuard::new(shared),
        entry,
    };
    if is_cancelled {
        guard.live.cancel();
        return guard.refuse(Refusal::cancelled_before_start());
    }
    let job = WaitingJob {
        guard,
        call,
        _memory: CallMemory::default(),
        approved,
    };
    job.await_worker();
}

/// Interactive jobs have no queue, since one may hold its place for hours.
fn interactive_permit(services: &Services, call: &Call) -> Result<Permit, Refusal> {
    let pool = &services.schedule.interactive_jobs;
    pool.try_acquire(&ShareOwner::of(&call.caller))
        .map_err(|no_room| {
            let message = "too many interactive jobs are running; end one with job_cancel. \
                job_status without `job_id` lists yours";
            Cause::Busy.because(message).by_limit(match no_room {
                NoRoom::InTotal => key::max_interactive_jobs,
                NoRoom::InShare => key::token_share,
            })
        })
}

/// A stored job that has not run yet. The fields are dropped in this order, so that the call's memory
/// is free by the time that a stopping server finds nothing in flight.
struct WaitingJob {
    call: Call,
    _memory: CallMemory,
    approved: Option<Arc<CallDetails>>,
    guard: JobGuard,
}

impl WaitingJob {
    fn services(&self) -> Arc<Services> {
        Arc::clone(&self.guard.shared.services)
    }

    fn cancel(&self) -> Cancel {
        self.guard.live.controls.cancel.clone()
    }

    fn await_approval(self, asking: Asking) {
        let (services, cancel) = (self.services(), self.cancel());
        let (settled, expires) = (asking.pending.settled(), asking.expires);
        services.await_answer(&settled, expires, &cancel, move || {
            self.on_brief_worker(move |job| job.go_on_after(asking));
        });
    }

    fn go_on_after(mut self, asking: Asking) {
        let verdict = asking.conclude(&self.cancel());
        self.guard.entry.answered_by = verdict.answered_by;
        let jobs = &self.guard.shared.services.stores.jobs;
        let queued = verdict.approved.and_then(|approved| {
            self.approved = Some(approved);
            jobs.queue(&self.guard.live, None)
        });
        match queued {
            Ok(()) => self.await_any_replica(),
            Err(refusal) => self.guard.refuse(refusal),
        }
    }

    /// An approved job that cannot start here at once goes to the shared queue, with its approval.
    fn await_any_replica(self) {
        let (shared, live) = (&self.guard.shared, &self.guard.live);
        let Some(replica) = shared.replica.as_ref().filter(|_| live.can_move()) else {
            return self.await_worker();
        };
        if let Some(permit) = replica.permit_at_once(shared, &self.call.caller) {
            return self.start(permit);
        }
        let (entry, output) = (&self.guard.entry, &live.controls.output);
        let request = queue::request_of(&self.call, entry, output, self.approved.as_ref());
        let json = request.as_ref().map(|request| request.json.as_str());
        shared.services.stores.jobs.let_go(live, json);
    }

    fn await_worker(self) {
        let (services, cancel) = (self.services(), self.cancel());
        if self.guard.live.controls.input.is_some() {
            return match interactive_permit(&services, &self.call) {
                Ok(permit) => self.start(permit),
                Err(refusal) => self.guard.refuse(refusal),
            };
        }
        let job_lane = Arc::clone(&services.schedule.job_lane);
        let owners = ShareOwner::of(&self.call.caller);
        job_lane.acquire_later(owners, None, &cancel, move |permit| match permit {
            Ok(permit) => self.start(permit),
            Err(error) => {
                let refusal = services.schedule.job_lane.refusal(error);
                self.on_brief_worker(move |job| job.guard.refuse(refusal));
            }
        });
    }

    fn start(self, permit: Permit) {
        let services = self.services();
        let threads = &services.schedule.threads;
        threads.run(move |claim| self.run(Worker { claim, permit }));
    }

    fn run(mut self, worker: Worker) {
        let services = self.services();
        // A stop cancels the jobs one by one, and the end of one can free a permit for the next.
        if self.guard.shared.winding_down.is_cancelled() {
            return self.guard.refuse(interrupted(Status::Queued));
        }
        let live = Arc::clone(&self.guard.live);
        if let Err(refusal) = services.stores.jobs.start(&live) {
            return self.guard.refuse(refusal);
        }
        let origin = Origin::Job(Arc::clone(&live));
        let mut context = Context {
            cancel: live.controls.cancel.clone(),
            live_output: Some(live.controls.output.clone()),
            approved: self.approved.take(),
            ..Context::new(&services, &self.call, origin, self.guard.entry.clone())
        };
        match pipeline::run(&mut context) {
            Ok(answer) => {
                if live.controls.input.is_some() {
                    // A client may start another as soon as it hears that this one has ended.
                    drop(worker.permit);
                }
                self.guard.finish(answer.result);
                drop(context);
                drop(self);
            }
            Err(Wait::ForApproval(details)) => {
                self.guard.entry = context.entry;
                self.ask_again(details);
            }
            // A job is not handed back for anything else. If it were, dropping its guard would end it.
            Err(_) => {}
        }
    }

    fn ask_again(mut self, details: Arc<CallDetails>) {
        self.guard.entry.answered_by = None;
        let (services, live) = (self.services(), &self.guard.live);
        let asking = services
            .ask_for_approval(Some(&live.id()), &self.call.caller, details)
            .and_then(|asking| {
                services.stores.jobs.queue(live, Some(&asking.pending))?;
                Ok(asking)
            });
        match asking {
            Ok(asking) => self.await_approval(asking),
            Err(refusal) => self.guard.refuse(refusal),
        }
    }

    /// Leaves `work` to a worker, from a thread that must not block. Jobs take turns at this, so that
    /// cancelling a whole queue does not start a thread for each.
    fn on_brief_worker(self, work: impl FnOnce(Self) + Send + 'static) {
        let services = self.services();
        let pool = Arc::clone(&services.schedule.quick_answers);
        let owners = vec![ShareOwner::JobLane];
        pool.acquire_later(owners, None, &Cancel::new(), move |permit| {
            services.schedule.threads.run(move |claim| {
                work(self);
                drop(claim);
                drop(permit);
            });
        });
    }
}
