//! The sync lane, the job lane, and the move from one to the other.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::internal::Subscription;
use limits_core::{Cancel, Lane, Limits, Window};

use super::{Pending, Remote, Work, Worker};
use crate::audit::Entry;
use crate::call::{Call, Run};
use crate::error::{Refusal, lost};
use crate::jobs::{Job, LiveJob, LiveOutput, interrupted, unavailable};
use crate::pool::{Holder, Seat};
use crate::sync::either;
use crate::{CallResult, Status};

const SYNC_POOL: &str = "sync_workers";
const JOB_POOL: &str = "job_workers";

/// What a call holds while its caller waits.
struct Waiting {
    pending: Pending,
    seat: Seat,
    _callers_cancel: Subscription,
}

impl Remote {
    pub(super) fn queue_sync(
        &self,
        call: Call,
        limits: Limits,
        may_become_job: bool,
        pending: Pending,
    ) {
        let deadline = self
            .engine()
            .latest_start(limits.timeout(Lane::Sync), pending.arrived);
        let pool = (&self.engine().pools.sync, SYNC_POOL);
        self.when_seated(
            pool,
            call.caller.holders(),
            deadline,
            call,
            pending,
            move |remote, call, seat, pending| {
                remote.run_sync(
                    &call,
                    may_become_job.then(|| live_output(&limits)),
                    seat,
                    pending,
                );
            },
        );
    }

    /// With `live` output, a call that outlives its budget becomes a job if a worker is free.
    fn run_sync(
        &self,
        call: &Call,
        live: Option<LiveOutput>,
        (busy, seat): Worker,
        pending: Pending,
    ) {
        let (cancel, callers_cancel) = either(&self.0.stopping, &call.cancel);
        let (since, entry) = (pending.arrived, pending.entry.clone());
        let mut waiting = Some(Waiting {
            pending,
            seat,
            _callers_cancel: callers_cancel,
        });
        let mut as_job = None;

        let mut run = Run {
            entry,
            since,
            cancel: cancel.clone(),
            live: live.clone(),
            hand_over: None,
        };
        if let Some(output) = live {
            run.hand_over = Some(Box::new(|entry| {
                let seat = self.engine().pools.job.try_seat(&call.caller.holders());
                let Some(seat) = seat.filter(|_| !self.0.winding_down.is_cancelled()) else {
                    return false;
                };
                let until = Instant::now() + self.limits().state_lock_timeout();
                let Ok(job) = self.accept(entry, (Status::Running, since), output, cancel, until)
                else {
                    return false;
                };
                // The caller's hold on the call ends before the caller hears of the job.
                if let Some(pending) = waiting.take().map(|waiting| waiting.pending) {
                    job.announce(pending);
                }
                as_job = Some((job, seat));
                true
            }));
        }
        let result = self.engine().perform(call, &mut run);
        let entry = run.into_entry();

        if let Some((mut job, _seat)) = as_job {
            job.finish(entry, result);
        } else if let Some(Waiting {
            mut pending, seat, ..
        }) = waiting
        {
            // Free the seat first: a caller who waits for each answer must never meet itself.
            drop((busy, seat));
            pending.entry = entry;
            pending.finish(result);
        }
    }

    pub(super) fn queue_job(&self, call: Call, limits: Limits, mut pending: Pending) {
        pending.entry.lane = Lane::Job;
        let until = pending.arrived + limits.sync_budget();
        let output = live_output(&limits);
        // Admissions can wait for the store's lock, and must leave seats for questions.
        let holders = [call.caller.holders(), vec![Holder::JobLane]].concat();
        self.at_desk(
            &limits,
            holders,
            call,
            pending,
            move |remote, call, _worker, mut pending| match remote.admit(
                call,
                &mut pending.entry,
                output,
                until,
            ) {
                Ok(job) => pending.answer(job.into()),
                Err(refusal) => pending.refuse(refusal),
            },
        );
    }

    /// Stores a job and gives it a place in the queue, or does neither.
    fn admit(
        &self,
        call: Call,
        entry: &mut Entry,
        output: LiveOutput,
        until: Instant,
    ) -> Result<Job, Refusal> {
        let (engine, holders) = (Arc::clone(self.engine()), call.caller.holders());
        engine.rehearse(&call, entry)?;
        // One at a time, or two could be promised the same place.
        let _turn = self.0.admissions.enter(until).map_err(unavailable)?;
        let pool = &self.engine().pools.job;
        pool.has_room(&holders)
            .map_err(|full| full.refusal(JOB_POOL))?;
        let state = (Status::Queued, Instant::now());
        let mut job = self.accept(entry, state, output, self.0.stopping.child(), until)?;
        let (accepted, cancel) = (job.record_acceptance(), job.live.cancel.clone());
        pool.request(holders, None, &cancel, move |seat| {
            // Even a refusal writes to the store, which is no work for whoever cancelled.
            engine.crew.run(move |busy| match seat {
                Ok(seat) => {
                    let _worker: Worker = (busy, seat);
                    job.run(&call);
                }
                Err(reason) => job.finish(job.entry.clone(), reason.refusal(JOB_POOL).into()),
            });
        });
        Ok(accepted)
    }

    fn accept(
        &self,
        entry: &Entry,
        state: (Status, Instant),
        output: LiveOutput,
        cancel: Cancel,
        until: Instant,
    ) -> Result<Accepted, Refusal> {
        let live =
            self.engine()
                .jobs
                .accept((&entry.who, &entry.tool), state, output, cancel, until)?;
        Ok(Accepted {
            live,
            entry: entry.clone(),
            work: self.begin_work(),
        })
    }
}

fn live_output(limits: &Limits) -> LiveOutput {
    Arc::new(Mutex::new(Window::new(limits.max_output())))
}

/// A stored job that is owed an ending. Dropping this gives it one.
struct Accepted {
    live: Arc<LiveJob>,
    entry: Entry,
    work: Work,
}

impl Accepted {
    /// Logs the job now as well as at its end, so that a crash cannot hide it.
    fn record_acceptance(&self) -> Job {
        let mut job = self.live.snapshot();
        job.result = self.work.0.engine().record(&self.entry, job.result);
        job.result.notes.push(super::desk::HOW_TO_FOLLOW.to_owned());
        job
    }

    fn announce(&self, pending: Pending) {
        pending.answer(self.record_acceptance().into());
    }

    fn run(&mut self, call: &Call) {
        let engine = Arc::clone(self.work.0.engine());
        let mut run = Run {
            entry: self.entry.clone(),
            since: Instant::now(),
            cancel: self.live.cancel.clone(),
            live: Some(Arc::clone(&self.live.output)),
            hand_over: None,
        };
        // A stop reaches the jobs one by one, and the end of one can free a seat for the next.
        let started = if self.work.0.0.winding_down.is_cancelled() {
            Err(interrupted(Status::Queued))
        } else {
            engine.jobs.start(&self.live)
        };
        let result = started.map_or_else(CallResult::from, |()| engine.perform(call, &mut run));
        self.finish(run.entry, result);
    }

    fn finish(&mut self, entry: Entry, mut result: CallResult) {
        let (remote, job) = (&self.work.0, self.live.snapshot());
        if result.status == Status::Cancelled && remote.0.stopping.is_cancelled() {
            result.status = Status::Interrupted;
            result.error = Some(interrupted(job.result.status).into());
        }
        result.job_id = Some(job.id);
        let result = remote.engine().record(&entry, result);
        if remote.engine().jobs.finish(&self.live, result).is_err() {
            remote.save_later();
        }
    }
}

impl Drop for Accepted {
    fn drop(&mut self) {
        if !self.live.ended.is_cancelled() {
            self.finish(self.entry.clone(), lost().into());
        }
    }
}
