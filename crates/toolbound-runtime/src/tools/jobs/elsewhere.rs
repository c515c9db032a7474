//! Ending jobs that are not in this server's memory.

use std::io;

use limits_core::Lane;

use crate::model::Refusal;
use crate::store::audit::AuditEntry;
use crate::store::jobs::Job;
use crate::tools::Services;

impl Services {
    /// Marks the unfinished jobs of dead servers `interrupted`, in the store and the audit log. A
    /// replica does that all the time by itself.
    pub(crate) fn recover_jobs(&self) -> io::Result<()> {
        match &self.stores.cluster {
            Some(cluster) if cluster.is_replica() => Ok(()),
            _ => self.recover_jobs_now(),
        }
    }

    pub(crate) fn recover_jobs_now(&self) -> io::Result<()> {
        let end = |job: &mut Job, refusal| self.set_ending(job, refusal);
        for job in self.stores.jobs.recover(&end)? {
            self.note_ending(job);
        }
        Ok(())
    }

    /// Asks the server of an unfinished job to end it. A job in the shared queue is ended here.
    pub(crate) fn cancel_elsewhere(&self, job: &Job) -> io::Result<()> {
        // This comes first, so that it also reaches a replica that is taking the job just now.
        self.stores.jobs.request_cancel(&job.id)?;
        if self.stores.cluster.is_some() && job.holder.is_none() {
            self.end_unstarted(job.clone(), Refusal::cancelled_before_start())?;
        }
        Ok(())
    }

    /// Ends a job of the shared queue, unless it has changed hands since it was read.
    pub(crate) fn end_unstarted(&self, mut job: Job, refusal: Refusal) -> io::Result<()> {
        self.set_ending(&mut job, refusal);
        if self.stores.jobs.end_stored(&job)? {
            self.note_ending(job);
        }
        Ok(())
    }

    fn set_ending(&self, job: &mut Job, refusal: Refusal) {
        job.set_result(refusal.into());
        if self.stores.cluster.is_some() {
            job.record = self.record_as_text(&self.entry_of(job), &job.result);
        }
    }

    fn note_ending(&self, mut job: Job) {
        match job.record {
            Some(_) => self.count(
                &AuditEntry::new(&job.owner, &job.tool, Lane::Job),
                &job.result,
            ),
            None => self.record(&self.entry_of(&job), &mut job.result),
        }
    }

    fn entry_of(&self, job: &Job) -> AuditEntry {
        let mut entry = AuditEntry::new(&job.owner, &job.tool, Lane::Job);
        entry.name = self.stores.tokens.holder_of(&job.owner);
        entry
    }
}
