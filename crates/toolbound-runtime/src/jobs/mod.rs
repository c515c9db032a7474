//! Jobs: calls whose result is fetched later.
//!
//! Invariant: a job is on disk before its id is known to anyone, and runs at most once. One whose
//! server died reads `interrupted`, whether it had started or not.

#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use limits_core::internal::quote;
use limits_core::{Cancel, Limits, Window};

use crate::error::{Cause, Refusal};
use crate::sync::lock;
use crate::{CallResult, Status, files, ids};
pub(crate) use store::Job;
use store::JobStore;

const DATABASE_FILE: &str = "jobs.sqlite";

/// The output of a call that is still running.
pub(crate) type LiveOutput = Arc<Mutex<Window>>;

/// An unfinished job of this server's.
pub(crate) struct LiveJob {
    job: Mutex<(Job, Instant)>,
    pub(crate) output: LiveOutput,
    /// Stops the job.
    pub(crate) cancel: Cancel,
    /// Fires when the job has its final result.
    pub(crate) ended: Cancel,
}

impl LiveJob {
    /// The job as it stands, with its output so far.
    pub(crate) fn snapshot(&self) -> Job {
        let (mut job, since) = lock(&self.job).clone();
        if job.result.status == Status::Running {
            let so_far = lock(&self.output).render("");
            job.result = job
                .result
                .with_window(so_far)
                .with_duration(since.elapsed());
        }
        job
    }
}

impl Job {
    fn set_result(&mut self, result: CallResult) {
        self.result = CallResult {
            job_id: Some(self.id.clone()),
            ..result
        };
        self.updated_ms = ids::unix_millis(SystemTime::now());
    }
}

pub(crate) struct Jobs {
    folder: PathBuf,
    limits: Limits,
    /// Opened on first use, so that a server without jobs pays nothing for them.
    store: Mutex<Option<Arc<dyn JobStore>>>,
    live: Mutex<HashMap<String, Arc<LiveJob>>>,
}

impl Jobs {
    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        let (store, live) = Default::default();
        Self {
            folder: folder.to_owned(),
            limits: limits.clone(),
            store,
            live,
        }
    }

    /// Stores a new job, which is `Queued`, or has been `Running` for a while in another lane.
    pub(crate) fn accept(
        &self,
        (owner, tool): (&str, &str),
        (status, since): (Status, Instant),
        output: LiveOutput,
        cancel: Cancel,
        until: Instant,
    ) -> Result<Arc<LiveJob>, Refusal> {
        let until = until.min(self.patient_until());
        let accept = || {
            let store = self.store()?;
            self.save_unsaved_by(until)?;
            let mut job = Job {
                id: ids::random("job")?,
                owner: owner.to_owned(),
                tool: tool.to_owned(),
                created_ms: 0,
                updated_ms: 0,
                result: CallResult::new(status),
            };
            job.set_result(CallResult::new(status));
            job.created_ms = job.updated_ms;
            store.insert(&job, until).map(|()| job)
        };
        let job = accept().map_err(unavailable)?;
        let id = job.id.clone();
        let live = Arc::new(LiveJob {
            job: Mutex::new((job, since)),
            output,
            cancel,
            ended: Cancel::new(),
        });
        lock(&self.live).insert(id, Arc::clone(&live));
        Ok(live)
    }

    /// Marks a job as running. It must not start if this fails, or a crash would hide that it had.
    pub(crate) fn start(&self, live: &LiveJob) -> Result<(), Refusal> {
        let mut job = live.snapshot();
        job.set_result(CallResult::new(Status::Running));
        self.store()
            .and_then(|store| store.update(&job, self.patient_until()))
            .map_err(unavailable)?;
        *lock(&live.job) = (job, Instant::now());
        Ok(())
    }

    /// Gives a job its result. If that cannot be saved, it stays in memory.
    pub(crate) fn finish(&self, live: &LiveJob, result: CallResult) -> io::Result<()> {
        let mut job = lock(&live.job).0.clone();
        job.set_result(result);
        let saved = self
            .store()
            .and_then(|store| store.update(&job, self.patient_until()));
        if let Err(error) = &saved {
            job.result
                .notes
                .push(format!("this result is not on disk yet: {error}"));
        }
        let id = job.id.clone();
        lock(&live.job).0 = job;
        if saved.is_ok() {
            lock(&self.live).remove(&id);
        }
        live.ended.cancel();
        saved
    }

    /// The job `id`, if it is this server's, unfinished, and `owner`'s.
    pub(crate) fn live(&self, id: &str, owner: &str) -> Option<Arc<LiveJob>> {
        let live = lock(&self.live).get(id).cloned();
        live.filter(|live| lock(&live.job).0.owner == owner)
    }

    /// The job `id` as it is on disk. Another owner's job is as unknown as one that never was.
    pub(crate) fn stored(&self, id: &str, owner: &str) -> Result<Job, Refusal> {
        let found = self.read(|store| store.get(id)).map_err(unavailable)?;
        found.filter(|job| job.owner == owner).ok_or_else(|| {
            Cause::UnknownJob.because(format!(
                "you have no job {}; use the `job_id` of an earlier result, or make the call again if it has expired",
                quote(id)
            ))
        })
    }

    /// Visits the latest `count` jobs of every owner, oldest first.
    pub(crate) fn list(&self, count: usize, mut visit: impl FnMut(Job)) -> io::Result<()> {
        self.read(|store| store.list(count, &mut visit))
    }

    /// Ends the jobs of dead servers, and returns them.
    pub(crate) fn recover(&self) -> io::Result<Vec<Job>> {
        let interrupt = |job: &mut Job| job.set_result(interrupted(job.result.status).into());
        self.read(|store| store.recover(&interrupt))
    }

    /// Runs `query` if there is a store. Looking for jobs does not make one.
    fn read<T: Default>(
        &self,
        query: impl FnOnce(&dyn JobStore) -> io::Result<T>,
    ) -> io::Result<T> {
        if lock(&self.store).is_none() && files::is_absent(&self.folder.join(DATABASE_FILE)) {
            return Ok(T::default());
        }
        query(&*self.store()?)
    }

    /// Saves the results that the disk has refused. No job is accepted until that works.
    pub(crate) fn save_unsaved(&self) -> io::Result<()> {
        self.save_unsaved_by(self.patient_until())
    }

    fn save_unsaved_by(&self, until: Instant) -> io::Result<()> {
        let ended = |live: &&Arc<LiveJob>| live.ended.is_cancelled();
        let unsaved: Vec<Job> = lock(&self.live)
            .values()
            .filter(ended)
            .map(|live| live.snapshot())
            .collect();
        for mut job in unsaved {
            job.result.notes.pop();
            self.store()?.update(&job, until)?;
            lock(&self.live).remove(&job.id);
        }
        Ok(())
    }

    fn patient_until(&self) -> Instant {
        Instant::now() + self.limits.job_store_timeout()
    }

    fn store(&self) -> io::Result<Arc<dyn JobStore>> {
        let mut slot = lock(&self.store);
        let store = slot
            .take()
            .map_or_else(|| open_store(&self.folder, &self.limits), Ok)?;
        Ok(Arc::clone(slot.insert(store)))
    }
}

#[cfg(feature = "sqlite")]
fn open_store(folder: &Path, limits: &Limits) -> io::Result<Arc<dyn JobStore>> {
    Ok(Arc::new(sqlite::SqliteStore::open(folder, limits)?))
}

#[cfg(not(feature = "sqlite"))]
fn open_store(_: &Path, _: &Limits) -> io::Result<Arc<dyn JobStore>> {
    Err(io::Error::other("this build lacks the `sqlite` feature"))
}

/// The ending of a job that was in `status` when its server stopped.
pub(crate) fn interrupted(status: Status) -> Refusal {
    Cause::Interrupted.because(if status == Status::Queued {
        "the server stopped before this job started; make the call again"
    } else {
        "the server stopped while this job ran, so its work may be half done; check before you call again"
    })
}

pub(crate) fn unavailable(error: io::Error) -> Refusal {
    Cause::Storage.because(format!(
        "the job store `{DATABASE_FILE}` cannot be used: {error}; ask the operator to check the state folder"
    ))
}
