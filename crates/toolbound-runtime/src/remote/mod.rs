//! The door for callers who cannot wait for long. The server translates MCP to this and back.

mod desk;
mod lanes;

use std::fmt;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use limits_core::{Cancel, Lane, Limits};
use toolbound_allowlist::RowLane;

use crate::audit::Entry;
use crate::call::request::{JOB_CANCEL, JOB_STATUS};
use crate::call::{Arguments, Call, Caller};
use crate::engine::{Engine, Stats};
use crate::error::{Cause, Refusal, lost};
use crate::files::Stamp;
use crate::jobs::Job;
use crate::pool::{Alarm, Busy, Holders, Pool, Seat};
use crate::sync::{Turnstile, lock};
use crate::tokens::TokenError;
use crate::{CallResult, Runtime, Tool, ids};

/// Takes calls without blocking, and answers each exactly once within the sync budget.
#[derive(Clone)]
pub struct Remote(Arc<Shared>);

struct Shared {
    engine: Arc<Engine>,
    stopping: Cancel,
    /// Fires with `stopping`, or before it.
    winding_down: Cancel,
    /// The next attempt to save results that the store has refused.
    next_save: Mutex<Option<Alarm>>,
    admissions: Turnstile,
    /// Calls and jobs that have not ended.
    unfinished: Mutex<usize>,
    all_finished: Condvar,
}

/// What a remote call comes to.
#[derive(Debug)]
pub struct Answer {
    /// The result, or the state of the job.
    pub result: CallResult,
    /// The job that the result is about, if any.
    pub job: Option<JobInfo>,
}

/// What MCP's tasks extension says of a job.
#[derive(Debug, Clone)]
pub struct JobInfo {
    /// The `job_id`.
    pub id: String,
    /// When it was accepted, in RFC 3339.
    pub created: String,
    /// When its status last changed, in RFC 3339.
    pub updated: String,
}

impl From<Job> for Answer {
    fn from(job: Job) -> Self {
        let [created, updated] = [job.created_ms, job.updated_ms].map(ids::timestamp);
        Self {
            result: job.result,
            job: Some(JobInfo {
                id: job.id,
                created,
                updated,
            }),
        }
    }
}

impl Remote {
    /// Starts serving. In the background it marks the jobs of dead servers and removes expired output.
    pub fn new(runtime: &Runtime) -> Self {
        let engine = Arc::clone(&runtime.0);
        runtime.0.crew.run(move |_busy| {
            // A store that cannot be read is reported to the first call that needs it.
            drop(engine.recover_jobs());
            engine.outputs.sweep();
        });
        let (stopping, next_save, unfinished, all_finished): (Cancel, _, _, _) = Default::default();
        Self(Arc::new(Shared {
            engine: Arc::clone(&runtime.0),
            winding_down: stopping.child(),
            stopping,
            next_save,
            admissions: Turnstile::new(),
            unfinished,
            all_finished,
        }))
    }

    /// The limits before any row or caller changes them.
    pub fn limits(&self) -> &Limits {
        &self.engine().limits
    }

    /// The holder of `token`. A refusal is recorded in the audit log.
    ///
    /// # Errors
    /// If there is no token, or it gets nothing.
    pub fn authenticate(&self, token: Option<&str>) -> Result<Caller, TokenError> {
        let grant = token
            .ok_or(TokenError::Missing)
            .and_then(|token| self.engine().tokens.verify(token));
        grant.map(Caller::holding).inspect_err(|error| {
            let who = token.and_then(|token| self.engine().tokens.signed_id(token));
            let entry = Entry::new(who.as_deref().unwrap_or("unknown"), "", Lane::Sync);
            drop(
                self.engine()
                    .record(&entry, Cause::Unauthorized.because(error).into()),
            );
        })
    }

    /// Records, and returns, a `busy` answer for a call that the server's own `limit` turned away.
    pub fn turn_away(&self, caller: &Caller, tool: &str, limit: &'static str) -> CallResult {
        let refusal = Cause::Busy
            .because("too many calls are waiting for their answers; try again when some have ended")
            .by_limit(limit);
        self.engine()
            .record(&Entry::new(caller.name(), tool, Lane::Sync), refusal.into())
    }

    /// What `caller` can run now, in a stable order.
    pub fn tools(&self, caller: &Caller) -> Vec<Tool> {
        self.engine().tools(caller, Lane::Sync)
    }

    /// A value that changes when the allowlist or `toolbound.toml` does. Asking costs two `stat`s.
    pub fn policy_version(&self) -> impl PartialEq + Send + Sync + use<> {
        let policy = &self.engine().policy;
        [policy.allowlist_path(), policy.config_path()]
            .map(|path| path.metadata().ok().as_ref().map(Stamp::of))
    }

    /// Figures for a monitoring system.
    pub fn stats(&self) -> Stats {
        self.engine().stats()
    }

    /// Starts a call and returns at once. `reply` is called exactly once, on any thread, and must
    /// not block. `cancel` stops the call, unless it has been answered as a job by then.
    pub fn submit(
        &self,
        caller: Caller,
        tool: String,
        arguments: Arguments,
        cancel: &Cancel,
        reply: impl FnOnce(Answer) + Send + 'static,
    ) {
        let call = Call::untrusted(caller, tool, arguments).cancel_with(cancel);
        let pending = Pending {
            entry: Entry::new(call.caller.name(), &call.name, Lane::Sync),
            arrived: Instant::now(),
            reply: Some(Box::new(reply)),
            work: self.begin_work(),
        };
        if self.0.stopping.is_cancelled() {
            return pending
                .refuse(Cause::Busy.because("the server is stopping; try again when it is back"));
        }
        match self.engine().route(&call) {
            Err(refusal) => pending.refuse(refusal),
            Ok((limits, _)) if [JOB_STATUS, JOB_CANCEL].contains(&call.name.as_str()) => {
                self.ask_about_job(call, &limits, pending);
            }
            Ok((limits, RowLane::Job)) => self.queue_job(call, limits, pending),
            Ok((limits, lane)) => self.queue_sync(call, limits, lane == RowLane::Auto, pending),
        }
    }

    /// Starts no more jobs, since [`stop`](Self::stop) would soon cut them short.
    pub fn wind_down(&self) {
        self.0.winding_down.cancel();
    }

    /// Refuses new calls, ends those that run, marks unfinished jobs `interrupted`, and waits
    /// until all are recorded or `edge_window` has passed.
    pub fn stop(&self) {
        self.0.stopping.cancel();
        let (unfinished, patience) = (lock(&self.0.unfinished), self.limits().edge_window());
        drop(
            self.0
                .all_finished
                .wait_timeout_while(unfinished, patience, |count| *count > 0),
        );
        drop(lock(&self.0.next_save).take());
        drop(self.engine().jobs.save_unsaved());
    }

    /// Keeps trying to save the results that are not on disk, until the server stops.
    fn save_later(&self) {
        let remote = self.clone();
        let attempt = move || {
            Arc::clone(remote.engine()).crew.run(move |_busy| {
                if remote.engine().jobs.save_unsaved().is_err() {
                    remote.save_later();
                }
            });
        };
        if !self.0.stopping.is_cancelled() {
            let soon = Instant::now() + self.limits().job_store_retry();
            lock(&self.0.next_save).replace(self.engine().pools.timer.at(soon, attempt));
        }
    }

    fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    fn begin_work(&self) -> Work {
        *lock(&self.0.unfinished) += 1;
        Work(self.clone())
    }

    /// Runs `work` on a worker once `pool` has a seat for `call`, or answers why it has none.
    fn when_seated(
        &self,
        (pool, key): (&Arc<Pool>, &'static str),
        holders: Holders,
        deadline: Option<Instant>,
        call: Call,
        pending: Pending,
        work: impl FnOnce(&Self, Call, Worker, Pending) + Send + 'static,
    ) {
        let (remote, cancel) = (self.clone(), call.cancel.clone());
        pool.request(holders, deadline, &cancel, move |seat| match seat {
            Ok(seat) => Arc::clone(remote.engine())
                .crew
                .run(move |busy| work(&remote, call, (busy, seat), pending)),
            Err(reason) => pending.refuse(reason.refusal(key)),
        });
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").finish_non_exhaustive()
    }
}

/// A thread and its seat. They are given up in this order, so the seat's next holder gets the thread.
type Worker = (Busy, Seat);

/// Keeps [`Remote::stop`] waiting while it lives.
struct Work(Remote);

impl Drop for Work {
    fn drop(&mut self) {
        let shared = &self.0.0;
        *lock(&shared.unfinished) -= 1;
        if shared.stopping.is_cancelled() {
            shared.all_finished.notify_all();
        }
    }
}

/// A caller who has not been answered. Dropping this answers with an error, so none waits for ever.
struct Pending {
    entry: Entry,
    arrived: Instant,
    reply: Option<Box<dyn FnOnce(Answer) + Send>>,
    work: Work,
}

impl Pending {
    /// Sends an answer whose record has been written.
    fn answer(mut self, answer: Answer) {
        if let Some(reply) = self.reply.take() {
            reply(answer);
        }
    }

    fn record(&self, result: CallResult) -> CallResult {
        self.work
            .0
            .engine()
            .record(&self.entry, result.with_duration(self.arrived.elapsed()))
    }

    fn finish(self, result: CallResult) {
        let result = self.record(result);
        self.answer(Answer { result, job: None });
    }

    fn refuse(self, refusal: Refusal) {
        self.finish(refusal.into());
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(reply) = self.reply.take() {
            reply(Answer {
                result: self.record(lost().into()),
                job: None,
            });
        }
    }
}
