//! `job_status` and `job_cancel`, which stay prompt however full the lanes are.

use std::io;
use std::time::{Duration, Instant};

use limits_core::internal::{parse_duration, quote};
use limits_core::{Lane, Limits};
use serde_json::Value;

use super::{Pending, Remote, Worker};
use crate::audit::Entry;
use crate::call::Call;
use crate::call::request::{JOB_CANCEL, invalid};
use crate::engine::Engine;
use crate::error::{Cause, Refusal};
use crate::jobs::{Job, unavailable};
use crate::pool::{Holders, NoSeat, Seat};
use crate::sync::either;
use crate::{CallResult, Status};

pub(super) const HOW_TO_FOLLOW: &str =
    "call job_status with this job_id and `wait` to get the result";

/// Another server's job gives no sign when it ends, so a caller who waits for it looks this often.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl Remote {
    pub(super) fn at_desk(
        &self,
        limits: &Limits,
        holders: Holders,
        call: Call,
        pending: Pending,
        work: impl FnOnce(&Self, Call, Worker, Pending) + Send + 'static,
    ) {
        let deadline = Some(pending.arrived + limits.sync_budget());
        self.when_seated(
            (&self.engine().pools.desk, "job_desk_workers"),
            holders,
            deadline,
            call,
            pending,
            work,
        );
    }

    pub(super) fn ask_about_job(&self, call: Call, limits: &Limits, pending: Pending) {
        if limits.max_output() < self.limits().max_output() {
            return pending.refuse(Cause::InvalidLimits.because(
                "`_limits`: a job's output is cut as it runs; give `max_output` to the call that starts it",
            ));
        }
        let (known, wait): (&[&str], _) = match call.name.as_str() {
            JOB_CANCEL => (&["job_id"], Ok(Duration::MAX)),
            _ => (&["job_id", "wait"], wait_of(&call)),
        };
        match call
            .expect_only(known)
            .and_then(|()| call.text("job_id"))
            .and(wait)
        {
            Ok(wait) => {
                let budget = limits.timeout(Lane::Sync).limit().unwrap_or_default();
                self.look_up(call, pending.arrived + wait.min(budget), pending);
            }
            Err(refusal) => pending.refuse(refusal),
        }
    }

    /// Answers with the job as soon as it has ended, or at `until` as it stands.
    fn look_up(&self, call: Call, until: Instant, pending: Pending) {
        let (engine, owner) = (self.engine(), call.caller.name());
        let id = call.text("job_id").unwrap_or_default();
        if let Some(live) = engine.jobs.live(id, owner) {
            if call.name == JOB_CANCEL {
                live.cancel.cancel();
            }
            if Instant::now() >= until {
                return report(live.snapshot(), pending);
            }
            let (woken, link) = either(&live.ended, &call.cancel);
            let answer = move |turn| {
                drop(link);
                report(after_waiting(live.snapshot(), turn), pending);
            };
            return engine
                .pools
                .lobby
                .request(call.caller.holders(), Some(until), &woken, answer);
        }
        self.at_desk(
            self.limits(),
            call.caller.holders(),
            call,
            pending,
            move |remote, call, worker, pending| {
                let found = remote.engine().find_job(&call);
                drop(worker);
                match found {
                    Ok(job) if job.result.status.is_final() || Instant::now() >= until => {
                        report(job, pending)
                    }
                    Ok(job) if call.name == JOB_CANCEL => {
                        pending.refuse(Cause::JobElsewhere.because(format!(
                            "another server is running the job {}; cancel it there",
                            quote(&job.id)
                        )))
                    }
                    Ok(job) => remote.look_again(job, call, until, pending),
                    Err(refusal) => pending.refuse(refusal),
                }
            },
        );
    }

    fn look_again(&self, job: Job, call: Call, until: Instant, pending: Pending) {
        let (remote, soon) = (self.clone(), until.min(Instant::now() + LOOK_AGAIN));
        let (woken, link) = either(&self.0.stopping, &call.cancel);
        self.engine()
            .pools
            .lobby
            .request(call.caller.holders(), Some(soon), &woken, move |turn| {
                drop(link);
                match turn {
                    Err(NoSeat::Expired) if soon < until => remote.look_up(call, until, pending),
                    turn => report(after_waiting(job, turn), pending),
                }
            });
    }
}

fn after_waiting(mut job: Job, turn: Result<Seat, NoSeat>) -> Job {
    if matches!(turn, Err(NoSeat::QueueFull | NoSeat::ShareFull)) {
        let note = "too many callers are waiting for jobs, so this one did not; pause before you ask again";
        job.result.notes.push(note.to_owned());
    }
    job
}

/// The record is of the question, which was answered; the job has records of its own.
fn report(mut job: Job, pending: Pending) {
    let asked = CallResult {
        job_id: Some(job.id.clone()),
        ..CallResult::new(Status::Completed)
    };
    job.result.notes.extend(pending.record(asked).notes);
    if !job.result.status.is_final() {
        job.result.notes.push(HOW_TO_FOLLOW.to_owned());
    }
    pending.answer(job.into());
}

fn wait_of(call: &Call) -> Result<Duration, Refusal> {
    let seconds = |seconds: f64| {
        (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    };
    match call.value("wait") {
        None | Some(Value::Bool(false)) => Some(Duration::ZERO),
        Some(Value::Bool(true)) => Some(Duration::MAX),
        Some(Value::String(text)) => parse_duration(text)
            .ok()
            .or_else(|| seconds(text.parse().ok()?)),
        Some(other) => other.as_f64().and_then(seconds),
    }
    .ok_or_else(|| invalid("`wait` must be a number of seconds, 0 or more"))
}

impl Engine {
    fn find_job(&self, call: &Call) -> Result<Job, Refusal> {
        let find = || self.jobs.stored(call.text("job_id")?, call.caller.name());
        let job = find()?;
        if job.result.status.is_final() {
            return Ok(job);
        }
        // Its server may have died since this one started.
        self.recover_jobs().map_err(unavailable)?;
        find()
    }

    /// Marks the unfinished jobs of dead servers `interrupted`, in the store and the audit log.
    pub(crate) fn recover_jobs(&self) -> io::Result<()> {
        for job in self.jobs.recover()? {
            drop(self.record(&Entry::new(&job.owner, &job.tool, Lane::Job), job.result));
        }
        Ok(())
    }
}
