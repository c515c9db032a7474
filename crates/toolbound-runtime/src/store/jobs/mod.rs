//! Jobs: calls whose result is fetched later.
//!
//! ```text
//! accept ──► queued ──► start ──► running ──► finish ──► an ending
//!               │                    ▲                       ▲
//!               │       accept ──────┘ (`lane=auto`)         │
//!               └──► cancelled, refused or interrupted ──────┘
//! ```
//!
//! A job that waits for approval is `queued`. It goes back there from `running` if it must be asked
//! about again, which is found out before its program starts.
//!
//! Each arrow is written to the [`JobStore`] before it takes effect. So a job is stored before
//! anyone knows its id, and is stored as `running` before its program starts. If its server dies,
//! whichever server looks next finds it unfinished and marks it `interrupted`. It is never run
//! again, whether or not it had started. Among replicas, one that had not started goes back to their
//! shared queue instead.
//!
//! The one exception is the last arrow, since the work is done by then. If the store refuses the
//! result, it is served from memory and saved later, and no new job is accepted until then.
//!
//! The store can lose a job, or go back to an earlier copy of it. So no answer that rests on what
//! the store lacks says that a job did not run.
//!
//! A job of this server's is also a [`LiveJob`] in memory until its result is saved. That is what
//! has its output so far, and can be cancelled or waited for.

mod input;
mod live;
mod live_output;
#[cfg(not(feature = "sqlite"))]
mod no_store;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod stored;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use limits_core::Limits;
use limits_core::internal::{on_cancel, quote};

use super::approvals::Pending;
use super::audit::AuditEntry;
use super::cluster::{Cluster, InDoubt, Lease};
use crate::model::{CallResult, Caller, Cause, Refusal, Status};
use crate::support::sync::{Event, lock};
pub(crate) use input::JobInput;
pub(crate) use live::{JobControls, LiveJob};
pub(crate) use live_output::{LiveOutput, Rest, Watch};
#[cfg(not(feature = "sqlite"))]
pub(super) use no_store::local_store;
#[cfg(feature = "sqlite")]
pub(super) use sqlite::local_store;
pub(super) use store::JobStore;
pub(crate) use store::{Job, JobRequest};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(super) use stored::stored_result;

/// How a job begins.
#[derive(Clone, Copy)]
pub(crate) enum Beginning<'a> {
    Queued,
    /// It waits for the answer to this question, whose id it takes.
    Awaiting(&'a Arc<Pending>),
    /// The call has been running in the sync lane since this time.
    RunningSince(Instant),
}

pub(crate) struct Jobs {
    store: Box<dyn JobStore>,
    cluster: Option<Arc<dyn Cluster>>,
    store_timeout: Duration,
    live: Mutex<HashMap<String, Arc<LiveJob>>>,
    /// The interactive jobs that ended last. Only these know how much of their output has been given.
    ended_interactive: Mutex<VecDeque<Arc<LiveJob>>>,
    most_ended_interactive: usize,
}

impl Jobs {
    pub(super) fn new(
        store: Box<dyn JobStore>,
        cluster: Option<Arc<dyn Cluster>>,
        limits: &Limits,
    ) -> Self {
        Self {
            store,
            cluster,
            store_timeout: limits.job_store_timeout(),
            live: Mutex::default(),
            ended_interactive: Mutex::default(),
            most_ended_interactive: limits.max_interactive_jobs(),
        }
    }

    /// Stores the call of `entry` as a new job, or gives up at `deadline`.
    pub(crate) fn accept(
        &self,
        entry: &AuditEntry,
        beginning: Beginning<'_>,
        request: Option<JobRequest>,
        controls: JobControls,
        deadline: Instant,
    ) -> Result<Arc<LiveJob>, Refusal> {
        let (status, running_since, question) = match beginning {
            Beginning::Queued => (Status::Queued, Instant::now(), None),
            Beginning::Awaiting(question) => (Status::Queued, Instant::now(), Some(question)),
            Beginning::RunningSince(since) => (Status::Running, since, None),
        };
        let mut job = Job::queued(entry).map_err(|error| self.unavailable(&error))?;
        if let Some(question) = question {
            job.id.clone_from(&question.id);
        }
        job.set_result(CallResult::new(status));
        job.result.set_awaiting_approval(question.is_some());
        job.is_interactive = controls.input.is_some();
        let lease = self.cluster.as_ref().and_then(|cluster| cluster.lease());
        job.holder = lease.as_ref().map(|lease| lease.id.clone());
        job.request = request;

        let deadline = deadline.min(self.store_deadline());
        self.save_unsaved_by(deadline)
            .map_err(|error| self.unavailable(&error))?;
        self.store
            .insert(&job, deadline)
            .map_err(|error| self.not_accepted(&job.id, &error))?;
        let live = self.hold(job, lease, controls);
        let mut state = lock(&live.state);
        state.running_since = running_since;
        state.questions.extend(question.cloned());
        drop(state);
        Ok(live)
    }

    /// Makes a stored job one of this server's.
    pub(crate) fn hold(
        &self,
        mut job: Job,
        lease: Option<Arc<Lease>>,
        controls: JobControls,
    ) -> Arc<LiveJob> {
        // The store has the request. Here it only says that another replica could run the job.
        job.request = job.request.map(|_| JobRequest::default());
        let (id, cancel) = (job.id.clone(), controls.cancel.clone());
        let live = Arc::new(LiveJob {
            state: Mutex::new(live::State {
                job,
                running_since: Instant::now(),
                questions: Vec::new(),
                save_error: None,
                unsaved: None,
                is_unwanted: false,
                has_left: false,
            }),
            controls,
            ended: Event::default(),
            lease: lease.map(|lease| {
                let subscription = on_cancel(&lease.lapsed, move || cancel.cancel());
                (lease, subscription)
            }),
        });
        lock(&self.live).insert(id, Arc::clone(&live));
        live
    }

    /// Leaves a job that has not started to the other replicas. If the store cannot be told now, the
    /// job is found abandoned later. A `request` takes the place of the stored one.
    pub(crate) fn let_go(&self, live: &LiveJob, request: Option<&str>) {
        let job = lock(&live.state).job.clone();
        lock(&self.live).remove(&job.id);
        lock(&live.state).has_left = true;
        if let Some(Err(error)) = self
            .cluster
            .as_ref()
            .map(|cluster| cluster.release(&job, request))
        {
            tracing::debug!(job_id = job.id, %error, "cannot put a job back in the queue yet");
        }
        live.ended.set();
        live.controls.output.end();
    }

    /// Marks a job as running. If this fails the job must not start, since after a crash it would
    /// read as one that never had.
    pub(crate) fn start(&self, live: &LiveJob) -> Result<(), Refusal> {
        self.change(live, CallResult::new(Status::Running))
    }

    /// Marks a job as waiting for the answer to `question`, or else for a worker.
    pub(crate) fn queue(
        &self,
        live: &LiveJob,
        question: Option<&Arc<Pending>>,
    ) -> Result<(), Refusal> {
        let mut result = CallResult::new(Status::Queued);
        result.set_awaiting_approval(question.is_some());
        self.change(live, result)?;
        if let Some(question) = question {
            live.add_question(Arc::clone(question));
        }
        Ok(())
    }

    fn change(&self, live: &LiveJob, result: CallResult) -> Result<(), Refusal> {
        let mut job = lock(&live.state).job.clone();
        job.set_result(result);
        let stored = self.store.update(&job, self.store_deadline());
        if !stored.map_err(|error| self.unavailable(&error))? {
            return Err(interrupted(Status::Queued));
        }
        let mut state = lock(&live.state);
        state.job = job;
        state.running_since = Instant::now();
        Ok(())
    }

    /// Gives a job its result. If that cannot be saved, it stays in memory for
    /// [`save_unsaved`](Self::save_unsaved).
    pub(crate) fn finish(&self, live: &Arc<LiveJob>, result: CallResult) -> io::Result<()> {
        let mut job = lock(&live.state).job.clone();
        job.set_result(result);
        let saved = self.save_ending(&mut job, self.store_deadline());
        let id = job.id.clone();
        let mut state = lock(&live.state);
        match &saved {
            Ok(()) => state.job = job,
            Err(_) if self.cluster.is_some() => state.unsaved = Some(job),
            Err(error) => (state.job, state.save_error) = (job, Some(error.to_string())),
        }
        state.questions.clear();
        drop(state);
        if live.controls.input.is_some() {
            let mut ended = lock(&self.ended_interactive);
            ended.push_front(Arc::clone(live));
            ended.truncate(self.most_ended_interactive);
        }
        match &saved {
            Ok(()) => drop(lock(&self.live).remove(&id)),
            Err(error) => tracing::error!(job_id = id, %error, "cannot save a job's result yet"),
        }
        live.ended.set();
        live.controls.output.end();
        saved
    }

    /// If another replica has ended `job` first, that ending takes the place of this one.
    fn save_ending(&self, job: &mut Job, deadline: Instant) -> io::Result<()> {
        if !self.store.update(job, deadline)?
            && let Some(stored) = self.store.get(&job.id)?
        {
            *job = stored;
        }
        Ok(())
    }

    /// Stores the ending of a job that is not in this server's memory. False if it came too late.
    pub(crate) fn end_stored(&self, job: &Job) -> io::Result<bool> {
        self.store.update(job, self.store_deadline())
    }

    /// See [`JobStore::request_cancel`].
    pub(crate) fn request_cancel(&self, id: &str) -> io::Result<()> {
        self.store.request_cancel(id)
    }

    pub(crate) fn obey_cancel_requests(&self) -> io::Result<()> {
        let own = self.own_ids();
        if own.is_empty() {
            return Ok(());
        }
        for id in self.store.cancel_requests(&own)? {
            let live = lock(&self.live).get(&id).cloned();
            live.inspect(|live| live.cancel());
        }
        Ok(())
    }

    fn own_ids(&self) -> Vec<String> {
        lock(&self.live).keys().cloned().collect()
    }

    /// The lease of the other replica that holds `job`, if one does.
    pub(crate) fn other_holder<'j>(&self, job: &'j Job) -> Option<&'j str> {
        let cluster = self.cluster.as_ref()?;
        let holder = job.holder.as_deref()?;
        let is_own = cluster.lease().is_some_and(|lease| lease.id == holder);
        let is_gone = job.result.status.is_final() && !cluster.is_alive(holder);
        (!is_own && !is_gone).then_some(holder)
    }

    /// The job `id` of any owner, as it is stored.
    pub(crate) fn find(&self, id: &str) -> io::Result<Option<Job>> {
        self.store.get(id)
    }

    pub(crate) fn unfinished_of(&self, owner: &str) -> io::Result<Vec<Job>> {
        self.store.list_for(owner, false, 0)
    }

    /// The job `id`, if it is `owner`'s and is in this server's memory.
    pub(crate) fn live(&self, id: &str, owner: &str) -> Option<Arc<LiveJob>> {
        let unsaved = lock(&self.live).get(id).cloned();
        let live = unsaved.or_else(|| {
            let ended = lock(&self.ended_interactive);
            ended.iter().find(|live| live.id() == id).cloned()
        });
        live.filter(|live| lock(&live.state).job.owner == owner)
    }

    /// The job `id` as it is stored. Another owner's job gets the same answer as no job at all.
    pub(crate) fn stored(&self, id: &str, owner: &str) -> Result<Job, Refusal> {
        match self.store.get(id) {
            Ok(Some(job)) if job.owner == owner => Ok(job),
            Ok(_) => Err(Cause::UnknownJob.because(format!(
                "you have no job {}; use the `job_id` of an earlier result. If this is one, its record has expired or been lost, and the job may have run; check what it did",
                quote(id)
            ))),
            Err(error) => Err(self.unreadable(&error)),
        }
    }

    /// Visits the latest `count` jobs of every owner, oldest first.
    pub(crate) fn list(&self, count: usize, mut visit: impl FnMut(Job)) -> io::Result<()> {
        self.store.list(count, &mut visit)
    }

    /// The unfinished jobs of `caller` and its latest `finished` others, oldest first.
    pub(crate) fn list_for(&self, caller: &Caller, finished: usize) -> io::Result<Vec<Job>> {
        // Callers without a token share one name, although their servers may serve other projects.
        let only_here = caller.grant().is_none();
        let mut jobs = self.store.list_for(caller.name(), only_here, finished)?;
        for job in &mut jobs {
            if let Some(live) = self.live(&job.id, caller.name()) {
                *job = live.snapshot();
            }
        }
        Ok(jobs)
    }

    /// Gives each job of a dead server its ending through `end`, and returns them.
    pub(crate) fn recover(&self, end: &dyn Fn(&mut Job, Refusal)) -> io::Result<Vec<Job>> {
        let interrupt = |job: &mut Job| end(job, found_unfinished(job.result.status));
        self.store.recover(&self.own_ids(), &interrupt)
    }

    /// Saves the results that the store has refused so far.
    pub(crate) fn save_unsaved(&self) -> io::Result<()> {
        self.save_unsaved_by(self.store_deadline())
    }

    fn save_unsaved_by(&self, deadline: Instant) -> io::Result<()> {
        let mut unsaved = Vec::from_iter(lock(&self.live).values().cloned());
        unsaved.retain(|live| live.ended.is_set());
        for live in unsaved {
            let state = lock(&live.state);
            let mut job = state.unsaved.as_ref().unwrap_or(&state.job).clone();
            drop(state);
            self.save_ending(&mut job, deadline)?;
            lock(&self.live).remove(&job.id);
            lock(&live.state).job = job;
        }
        Ok(())
    }

    /// Logs an error of the store, and words it for the caller who met it.
    pub(crate) fn unavailable(&self, error: &io::Error) -> Refusal {
        tracing::error!(%error, "the job store cannot be used");
        let place = match self.cluster {
            Some(_) => "the database",
            None => "the state folder",
        };
        Cause::Storage.because(format!(
            "the job store `{}` cannot be used: {error}; ask the operator to check {place}",
            self.store.name()
        ))
    }

    /// The same for a caller whose call was to become the job `id`.
    pub(crate) fn not_accepted(&self, id: &str, error: &io::Error) -> Refusal {
        let refusal = self.unavailable(error);
        if !InDoubt::is_cause_of(error) {
            return refusal;
        }
        Cause::JobUnreadable.because(format!(
            "{}. The call may have been stored as the job {id} and may run, so ask job_status about that before you repeat it",
            refusal.message
        ))
    }

    /// The same for a caller who asked about a job. That job may well have run.
    pub(crate) fn unreadable(&self, error: &io::Error) -> Refusal {
        let Refusal { message, .. } = self.unavailable(error);
        Cause::JobUnreadable.because(format!(
            "{message}. The job may have run, so do not start it anew; ask about it later"
        ))
    }

    /// See [`JobStore::begin_upkeep`].
    pub(crate) fn begin_upkeep(&self) {
        self.store.begin_upkeep();
    }

    /// See [`JobStore::fault_count`].
    pub(crate) fn fault_count(&self) -> u64 {
        self.store.fault_count()
    }

    /// See [`JobStore::troubles`].
    pub(crate) fn troubles(&self) -> Vec<String> {
        self.store.troubles()
    }

    fn store_deadline(&self) -> Instant {
        Instant::now() + self.store_timeout
    }
}

/// The ending of a job that was in `status` when its server stopped.
pub(crate) fn interrupted(status: Status) -> Refusal {
    Cause::Interrupted.because(if status == Status::Queued {
        "the server stopped before this job started; make the call again"
    } else {
        "the server stopped while this job ran, so its work may be half done; check before you call again"
    })
}

/// The ending of a dead server's job that the store has in `status`.
fn found_unfinished(status: Status) -> Refusal {
    if status != Status::Queued {
        return interrupted(status);
    }
    Cause::Interrupted.because(
        "the server stopped, and this job was still queued when it was last stored; check that it did not run before you repeat it",
    )
}
