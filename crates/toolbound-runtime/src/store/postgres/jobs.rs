//! Jobs as rows of `toolbound_jobs`.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::replicas::{RECONNECT_PAUSE, RESTART_GRACE_TICKS, ROWS_AT_ONCE};
use toolbound_postgres::internal::{JobRow, QueueFull, was_not_sent};

use super::replica::Postgres;
use crate::model::{CallResult, Status};
use crate::store::cluster::{Cluster, InDoubt};
use crate::store::jobs::{Job, JobRequest, JobStore, stored_result};

pub(super) struct PostgresJobs(pub(super) Arc<Postgres>);

impl JobStore for PostgresJobs {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        add(&self.0, job, usize::MAX, deadline).map(drop)
    }

    fn update(&self, job: &Job, deadline: Instant) -> io::Result<bool> {
        let record = job.record.as_deref();
        let row = row_of(job, None)?;
        let is_stored = self.0.reachable()?.update_job(&row, record, deadline)?;
        self.0.trim_audit_after(record.map_or(0, str::len));
        Ok(is_stored)
    }

    fn get(&self, id: &str) -> io::Result<Option<Job>> {
        // PostgreSQL refuses text with a null character.
        if id.contains('\0') {
            return Ok(None);
        }
        Ok(self.0.reachable()?.job(id)?.map(job_of))
    }

    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        let database = self.0.reachable()?;
        database.visit_jobs(count, ROWS_AT_ONCE, &mut |row| visit(job_of(row)))
    }

    /// The other replicas of this workspace count as here.
    fn list_for(&self, owner: &str, only_here: bool, finished: usize) -> io::Result<Vec<Job>> {
        let rows = self.0.reachable()?.jobs_of(owner, only_here, finished)?;
        Ok(rows.into_iter().map(job_of).collect())
    }

    fn recover(&self, own: &[String], interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        let postgres = &self.0;
        let database = postgres.reachable()?;
        database.remove_expired_replicas(postgres.ticks(RESTART_GRACE_TICKS))?;
        let lease = postgres.lease();
        let lease_id = lease.as_ref().map(|lease| lease.id.as_str());
        let timeout = postgres.limits.job_store_timeout();
        let mut recovered = Vec::new();
        for row in database.abandoned_jobs(lease_id, own, 2 * timeout)? {
            let mut job = job_of(row);
            if !postgres.release(&job, None)? {
                interrupt(&mut job);
                if self.update(&job, Instant::now() + timeout)? {
                    recovered.push(job);
                }
            }
        }
        Ok(recovered)
    }

    fn request_cancel(&self, id: &str) -> io::Result<()> {
        self.0.reachable()?.request_cancel(id)
    }

    fn cancel_requests(&self, _: &[String]) -> io::Result<Vec<String>> {
        match self.0.lease() {
            Some(lease) => self.0.reachable()?.cancel_requests(&lease.id),
            None => Ok(Vec::new()),
        }
    }

    fn troubles(&self) -> Vec<String> {
        Vec::from_iter(self.0.check().err().map(|trouble| trouble.message))
    }
}

/// Tries again until `deadline` if the answer is lost, since the job may be there and would run.
pub(super) fn add(
    postgres: &Postgres,
    job: &Job,
    share: usize,
    deadline: Instant,
) -> io::Result<Option<QueueFull>> {
    let request = job.request.as_ref();
    let row = row_of(job, request.map(|request| request.json.as_str()))?;
    let key = request.map_or("", |request| &request.key_fingerprint);
    let database = postgres.reachable()?;
    let attempt = || database.add_job(&row, key, job.record.as_deref(), share, deadline);
    let first_error = match attempt() {
        Err(error) if !was_not_sent(&error) => error,
        outcome => return outcome,
    };
    while Instant::now() + RECONNECT_PAUSE < deadline {
        thread::sleep(RECONNECT_PAUSE);
        if let Ok(outcome) = attempt() {
            return Ok(outcome);
        }
    }
    Err(io::Error::other(InDoubt(first_error)))
}

/// The result of a job that waits only for a worker.
pub(super) fn waiting_result(job: &Job) -> io::Result<String> {
    let result = CallResult {
        job_id: Some(job.id.clone()),
        ..CallResult::new(Status::Queued)
    };
    Ok(serde_json::to_string(&result)?)
}

fn row_of(job: &Job, request: Option<&str>) -> io::Result<JobRow> {
    Ok(JobRow {
        id: job.id.clone(),
        owner: job.owner.clone(),
        tool: job.tool.clone(),
        replica: job.holder.clone(),
        request: request.map(str::to_owned),
        is_interactive: job.is_interactive,
        is_started: job.result.status != Status::Queued,
        is_finished: job.result.status.is_final(),
        cancel_requested: false,
        result: serde_json::to_string(&job.result)?,
        created_ms: job.created_ms,
        updated_ms: job.updated_ms,
    })
}

pub(super) fn job_of(row: JobRow) -> Job {
    Job {
        result: stored_result(&row.id, &row.result),
        id: row.id,
        owner: row.owner,
        tool: row.tool,
        created_ms: row.created_ms,
        updated_ms: row.updated_ms,
        is_interactive: row.is_interactive,
        holder: row.replica,
        request: row.request.map(|json| JobRequest {
            json,
            ..JobRequest::default()
        }),
        record: None,
    }
}
