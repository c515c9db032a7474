//! The operator's work on the state folder: jobs and the audit log.

use std::time::Instant;
use std::{fs, io, thread};

use limits_core::internal::fixed::replicas::OBEDIENCE_POLL_INTERVAL;
use limits_core::internal::quote;
use serde::Serialize;

use super::{Operator, failed};
use crate::model::CallResult;
use crate::store::cluster::StoreTrouble;
use crate::store::jobs::Job;
use crate::support::{clock, files};

/// A stored job, as `toolbound jobs` shows it.
#[derive(Debug, Serialize)]
pub struct JobSummary {
    created: String,
    updated: String,
    who: String,
    tool: String,
    #[serde(flatten)]
    result: CallResult,
}

impl JobSummary {
    fn of(job: Job) -> Self {
        Self {
            created: clock::timestamp(job.created_ms),
            updated: clock::timestamp(job.updated_ms),
            who: job.owner,
            tool: job.tool,
            result: job.result,
        }
    }
}

impl Operator<'_> {
    /// Why nothing can be kept in the state folder, if so. Finding out makes the folder.
    pub fn state_trouble(self) -> Option<io::Error> {
        let folder = &self.services.policy.state_folder;
        let try_writing = || {
            files::make_private_folder(folder)?;
            fs::remove_file(files::write_draft(&folder.join("probe"), b".")?)
        };
        try_writing().err()
    }

    /// Visits the latest `count` readable jobs, oldest first. Those of dead servers read `interrupted`.
    pub fn jobs(self, count: usize, mut visit: impl FnMut(JobSummary)) -> io::Result<()> {
        if let Err(error) = self.services.recover_jobs() {
            tracing::warn!(%error, "cannot mark the jobs of servers that have died");
        }
        let jobs = &self.services.stores.jobs;
        let listed = jobs.list(count, |job| visit(JobSummary::of(job)));
        listed.map_err(|error| self.failed_in_state("cannot read the job store in", &error))
    }

    /// Ends a job, whichever server has it, and returns it once it has ended.
    pub fn cancel_job(self, id: &str) -> io::Result<JobSummary> {
        let found = self.services.stores.jobs.find(id.trim());
        let found =
            found.map_err(|error| self.failed_in_state("cannot read the job store in", &error))?;
        let job = self.end_jobs(Vec::from_iter(found))?.pop().ok_or_else(|| {
            io::Error::other(format!(
                "there is no job {}; `toolbound jobs` lists them",
                quote(id)
            ))
        })?;
        Ok(JobSummary::of(job))
    }

    /// Asks for `jobs` to be ended, and returns them once they all have.
    pub(super) fn end_jobs(self, mut jobs: Vec<Job>) -> io::Result<Vec<Job>> {
        let services = self.services;
        let is_unfinished = |job: &Job| !job.result.status.is_final();
        for job in jobs.iter().filter(|job| is_unfinished(job)) {
            services.cancel_elsewhere(job)?;
        }
        let deadline = Instant::now() + services.policy.limits.edge_window();
        while let Some(job) = jobs.iter().find(|job| is_unfinished(job)) {
            if Instant::now() >= deadline {
                return Err(io::Error::other(format!(
                    "the server of the job {} has not ended it yet; it will once it can, unless it is of an earlier release",
                    job.id
                )));
            }
            thread::sleep(OBEDIENCE_POLL_INTERVAL);
            services.recover_jobs()?;
            let mut latest = Vec::new();
            for job in jobs {
                if is_unfinished(&job) {
                    latest.extend(services.stores.jobs.find(&job.id)?);
                } else {
                    latest.push(job);
                }
            }
            jobs = latest;
        }
        Ok(jobs)
    }

    /// The database, without its password, if the stores are in one.
    pub fn store_address(self) -> Option<String> {
        Some(self.services.stores.cluster.as_ref()?.address().to_owned())
    }

    /// Why the database cannot be used, if there is one and it cannot.
    pub fn store_trouble(self) -> Option<StoreTrouble> {
        self.services.stores.cluster.as_ref()?.check().err()
    }

    /// What is wrong with the job store, or has been, in words.
    pub fn job_store_troubles(self) -> Vec<String> {
        self.services.stores.jobs.troubles()
    }

    /// Visits each line of the audit log, oldest first.
    pub fn audit(self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let read = self.services.stores.audit.read(&mut visit);
        read.map_err(|error| self.failed_in_state("cannot read the audit log in", &error))
    }

    pub(super) fn failed_in_state(self, what: &str, error: &io::Error) -> io::Error {
        match &self.services.stores.cluster {
            Some(cluster) => failed(what, cluster.address().as_ref(), error),
            None => failed(what, &self.services.policy.state_folder, error),
        }
    }
}
