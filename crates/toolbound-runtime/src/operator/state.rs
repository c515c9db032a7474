//! The operator's work on the state folder: jobs and the audit log.

use std::{fs, io};

use serde::Serialize;

use super::{Operator, failed};
use crate::model::CallResult;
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
        failed(what, &self.services.policy.state_folder, error)
    }
}
