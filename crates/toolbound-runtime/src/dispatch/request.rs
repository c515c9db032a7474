//! A call whose client is waiting, from one pass through the pipeline to the next.
//!
//! A request is either waiting, and holds nothing, or is on a worker thread, and holds exactly
//! one permit. A new one starts with its caller's intake permit, and trades that for a permit of
//! its lane when the pipeline admits it. If the lane is full, it joins the lane's queue before it
//! gives up the intake permit, so that a caller's calls keep their order.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use limits_core::internal::Subscription;
use limits_core::{Cancel, Limits};

use super::Shared;
use super::job;
use super::job_guard::JobGuard;
use super::memory::CallMemory;
use super::reply::{PendingReply, SendReply};
use crate::model::{Call, Cause, Refusal};
use crate::pipeline;
use crate::schedule::{FairSemaphore, NoRoom, Permit, ShareOwner, ThreadClaim, WaitEnd};
use crate::store::approvals::Pending;
use crate::store::audit::AuditEntry;
use crate::store::jobs::{LiveJob, LiveOutput};
use crate::support::sync::{Event, cancelled_by_either};
use crate::tools::{AwaitedJob, BuiltIn, Client, Context, JOB_CANCEL, NewJob, Origin, Wait};

pub(super) struct Request {
    call: Call,
    memory: CallMemory,
    /// Cancelled by the client or the operator, or when the server stops.
    cancel: Cancel,
    client: WaitingClient,
    finished_wait: Option<(AwaitedJob, WaitEnd)>,
}

struct WaitingClient {
    reply: PendingReply,
    /// While this lives, the client can cancel the call.
    cancel_link: Subscription,
}

/// A thread and the permit under which it works. The fields are dropped in this order, so that
/// the permit's next holder can have the same thread.
pub(super) struct Worker {
    pub(super) claim: ThreadClaim,
    pub(super) permit: Permit,
}

impl Request {
    pub(super) fn new(
        shared: &Arc<Shared>,
        mut call: Call,
        memory: CallMemory,
        send: SendReply,
    ) -> Self {
        let by_operator = shared.operators_cancel(&mut call);
        let (cancel, may_cancel) = cancelled_by_either(&by_operator, &call.cancel);
        Self {
            client: WaitingClient {
                reply: PendingReply::new(shared, &call, send),
                cancel_link: may_cancel,
            },
            call,
            memory,
            cancel,
            finished_wait: None,
        }
    }

    fn shared(&self) -> Arc<Shared> {
        Arc::clone(&self.client.reply.shared)
    }

    pub(super) fn begin(self) {
        let shared = self.shared();
        if shared.stopping.is_cancelled() {
            let message = "the server is stopping; try again when it is back";
            return self.refuse(Cause::Busy.because(message));
        }
        let policy = &shared.services.policy;
        if BuiltIn::named(&self.call.name).is_some_and(|tool| tool.runs_outside_lanes(policy)) {
            return self.do_quickly(Self::advance);
        }
        let deadline = self.client.reply.arrived + policy.limits.sync_budget();
        let owners = self.own_turn();
        let intake = &shared.services.schedule.intake;
        self.with_permit(intake, owners, Some(deadline), Self::advance);
    }

    /// Runs the pipeline as far as the call's answer or its next wait.
    fn advance(self, worker: Worker) {
        let is_job_cancel = self.call.name == JOB_CANCEL;
        if !is_job_cancel && let Err(refusal) = self.memory.has_room_for_answer() {
            return self.refuse_on(worker, refusal);
        }
        let shared = self.shared();
        let Self {
            call,
            memory,
            cancel,
            client,
            finished_wait,
        } = self;
        let entry = client.reply.entry.clone();
        let since = client.reply.arrived;
        let mut running = Running {
            call: &call,
            cancel: &cancel,
            worker,
            state: State::Attached(client),
        };
        let mut context = Context {
            since,
            cancel: cancel.clone(),
            finished_wait,
            ..Context::new(&shared.services, &call, Origin::Client(&mut running), entry)
        };
        let outcome = pipeline::run(&mut context);
        let entry = context.entry;

        let Running { worker, state, .. } = running;
        match (state, outcome) {
            (State::Attached(client), Ok(mut answer)) => {
                if is_job_cancel {
                    memory.fit_cancelled_job(&mut answer.result);
                }
                // The permit is released before the reply. Otherwise a client that sends its next
                // call as soon as it has an answer could be told that the lane is full.
                drop((worker, call, memory));
                client.reply.send(answer);
            }
            (State::Attached(mut client), Err(wait)) => {
                client.reply.entry = entry;
                let request = Self {
                    call,
                    memory,
                    cancel,
                    client,
                    finished_wait: None,
                };
                drop(worker.claim);
                request.wait(wait);
                drop(worker.permit);
            }
            (State::Promoted(job), Ok(answer)) => job.finish(answer.result),
            // A job is never handed back. If it were, dropping its guard would end it.
            (State::Promoted(job), Err(_)) => drop(job),
        }
    }

    fn wait(self, wait: Wait) {
        let shared = self.shared();
        let schedule = &shared.services.schedule;
        let owners = ShareOwner::of(&self.call.caller);
        match wait {
            Wait::ForPermit { pool, deadline } => {
                tracing::debug!(id = self.client.reply.entry.id, "a call waits for a worker");
                self.with_permit(&pool, owners, deadline, Self::advance);
            }
            Wait::AsJob(new) => {
                let deadline =
                    self.client.reply.arrived + shared.services.policy.limits.sync_budget();
                let store = move |request: Self, worker| request.become_job(new, deadline, worker);
                self.with_permit(&schedule.job_admission, owners, Some(deadline), store);
            }
            // Only a job is told this.
            Wait::ForApproval(_) => self.refuse(Refusal::lost()),
            Wait::ForReplica(forward) => match &shared.replica {
                Some(replica) => {
                    let job = AwaitedJob::Forwarded(replica.forward(&self.call, &forward));
                    let deadline = forward.deadline;
                    self.wait(Wait::ForJob { job, deadline });
                }
                None => self.refuse(Refusal::lost()),
            },
            Wait::ForJob { job, deadline } => {
                let event = match &job {
                    AwaitedJob::Here(_, Some(watch)) => watch.news.clone(),
                    AwaitedJob::Here(live, None) => live.ended.clone(),
                    AwaitedJob::Elsewhere(_) => Event::cancellation_of(&shared.stopping),
                    AwaitedJob::Forwarded(forwarding) => forwarding.ended.clone(),
                };
                let waiters = if self.call.name == JOB_CANCEL {
                    &shared.cancel_waiters
                } else {
                    &schedule.job_waiters
                };
                let cancel = self.call.cancel.clone();
                let wake = move |end| {
                    let request = Self {
                        finished_wait: Some((job, end)),
                        ..self
                    };
                    request.do_quickly(Self::advance);
                };
                waiters.wait(owners, &event, deadline, &cancel, wake);
            }
        }
    }

    fn become_job(self, new: NewJob, deadline: Instant, worker: Worker) {
        let Self {
            call,
            memory,
            client,
            ..
        } = self;
        let reply = client.reply;
        let answer = match job::enqueue(&reply.shared, call, memory, &reply.entry, new, deadline) {
            Ok(accepted) => accepted,
            Err(refusal) => reply.record(refusal),
        };
        drop(worker);
        reply.send(answer);
    }

    /// Does `work` on a worker once `pool` has a permit, or answers why it has none.
    fn with_permit(
        self,
        pool: &Arc<FairSemaphore>,
        owners: Vec<ShareOwner>,
        deadline: Option<Instant>,
        work: impl FnOnce(Self, Worker) + Send + 'static,
    ) {
        let cancel = self.call.cancel.clone();
        let refusing_pool = Arc::clone(pool);
        pool.acquire_later(owners, deadline, &cancel, move |permit| match permit {
            Ok(permit) => self.on_worker(permit, work),
            Err(error) => self.refuse(refusing_pool.refusal(error)),
        });
    }

    /// Recording a refusal writes to a file, so even that is left to a worker.
    fn refuse(self, refusal: Refusal) {
        self.do_quickly(move |request, worker| request.refuse_on(worker, refusal));
    }

    fn refuse_on(self, worker: Worker, refusal: Refusal) {
        let reply = self.client.reply;
        let answer = reply.record(refusal);
        drop((worker, self.call, self.memory));
        reply.send(answer);
    }

    /// Does `work`, which must be brief, without waiting behind any lane.
    fn do_quickly(self, work: impl FnOnce(Self, Worker) + Send + 'static) {
        let shared = self.shared();
        let pool = &shared.services.schedule.quick_answers;
        // With no deadline, no cancel and room for every request, a permit always comes.
        pool.acquire_later(self.own_turn(), None, &Cancel::new(), move |permit| {
            if let Ok(permit) = permit {
                self.on_worker(permit, work);
            }
        });
    }

    fn on_worker(self, permit: Permit, work: impl FnOnce(Self, Worker) + Send + 'static) {
        let shared = self.shared();
        let threads = &shared.services.schedule.threads;
        threads.run(move |claim| work(self, Worker { claim, permit }));
    }

    /// The owner for a pool that gives each caller one permit, with or without a token.
    fn own_turn(&self) -> Vec<ShareOwner> {
        vec![ShareOwner::Caller(self.call.caller.name().into())]
    }
}

/// A request while the pipeline has it.
struct Running<'a> {
    call: &'a Call,
    cancel: &'a Cancel,
    worker: Worker,
    state: State,
}

enum State {
    Attached(WaitingClient),
    /// The client has been answered with the job that the call now is.
    Promoted(JobGuard),
}

impl Client for Running<'_> {
    fn try_enter(&mut self, pool: &Arc<FairSemaphore>) -> bool {
        if !self.worker.permit.is_from(pool) {
            match pool.try_acquire(&ShareOwner::of(&self.call.caller)) {
                Ok(permit) => self.worker.permit = permit,
                Err(_) => return false,
            }
        }
        true
    }

    fn promote_to_job(
        &mut self,
        entry: &AuditEntry,
        output: LiveOutput,
        question: Option<Arc<Pending>>,
        limits: &Limits,
    ) -> Result<Arc<LiveJob>, String> {
        let State::Attached(client) = &self.state else {
            return Err("it is one already".to_owned());
        };
        let shared = &client.reply.shared;
        if shared.winding_down.is_cancelled() {
            return Err("the server is stopping; call again when it is back".to_owned());
        }
        let job_lane = &shared.services.schedule.job_lane;
        let permit = job_lane.try_acquire(&ShareOwner::of(&self.call.caller));
        let permit = permit.map_err(|no_room| match no_room {
            NoRoom::InTotal => {
                "every job worker was taken (`job_workers`); call again when a job has ended"
            }
            NoRoom::InShare => {
                "your jobs fill your share of the job workers (`token_share`); \
                 wait for one of them to end or cancel it, and call again"
            }
        })?;
        let since = client.reply.arrived;
        let job = JobGuard::adopt(shared, entry, output, self.cancel.clone(), since)
            .map_err(|refusal| refusal.message)?;
        let live = Arc::clone(&job.live);
        if let Some(question) = question {
            live.add_question(question);
        }
        let mut answer = job.announce(true);
        pipeline::fit_running_job(&mut answer.result, limits);

        self.worker.permit = permit;
        if let State::Attached(client) = mem::replace(&mut self.state, State::Promoted(job)) {
            // The client's hold on the call ends before the client hears of the job.
            drop(client.cancel_link);
            client.reply.send(answer);
        }
        Ok(live)
    }
}
