//! Jobs, and the queue that replicas share.
//!
//! Every change names the lease under which its author holds the job, and does nothing if the job
//! has since gone to another or has ended. That is why no job starts twice or has two endings.

use std::io;
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use crate::database::{Database, Values, bigint};

/// What [`JobRow::of`] reads. Only a claim needs the request, which can be large.
macro_rules! columns {
    ($request:literal) => {
        concat!(
            "id, owner, tool, replica, ",
            $request,
            ", is_interactive, is_started, is_finished, cancel_requested, result, \
             (extract(epoch FROM created_at) * 1000)::bigint, \
             (extract(epoch FROM updated_at) * 1000)::bigint"
        )
    };
}

/// The start of a query for the jobs that are within their retention, which is `$1`.
macro_rules! select_kept {
    () => {
        concat!(
            "SELECT ",
            columns!("NULL::text"),
            ", sequence FROM toolbound_jobs \
             WHERE (NOT is_finished OR updated_at >= now() - make_interval(secs => $1))"
        )
    };
}

/// A row of `toolbound_jobs`, which `schema.sql` describes.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct JobRow {
    pub id: String,
    pub owner: String,
    pub tool: String,
    pub replica: Option<String>,
    pub request: Option<String>,
    pub is_interactive: bool,
    pub is_started: bool,
    pub is_finished: bool,
    pub cancel_requested: bool,
    pub result: String,
    pub created_ms: i64,
    pub updated_ms: i64,
}

/// Why the shared queue has no room for a job.
#[derive(Debug, Clone, Copy)]
pub enum QueueFull {
    /// It has `job_queue` jobs.
    InTotal,
    /// The job's owner has its whole share.
    InShare,
}

impl JobRow {
    fn of(row: &Row) -> Self {
        Self {
            id: row.get(0),
            owner: row.get(1),
            tool: row.get(2),
            replica: row.get(3),
            request: row.get(4),
            is_interactive: row.get(5),
            is_started: row.get(6),
            is_finished: row.get(7),
            cancel_requested: row.get(8),
            result: row.get(9),
            created_ms: row.get(10),
            updated_ms: row.get(11),
        }
    }
}

impl Database {
    /// Adds a job and its audit `record`. Without a replica it enters the shared queue, where its
    /// owner may have `share` jobs. Adding it again changes nothing.
    pub fn add_job(
        &self,
        job: &JobRow,
        key_fingerprint: &str,
        record: Option<&str>,
        share: usize,
        deadline: Instant,
    ) -> io::Result<Option<QueueFull>> {
        let statement = "SELECT toolbound_add_job($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";
        let values: Values<'_> = &[
            &job.id,
            &job.owner,
            &job.tool,
            &job.replica,
            &job.request,
            &job.is_interactive,
            &job.is_started,
            &job.result,
            &record.as_slice(),
            &bigint(self.limits.job_queue()),
            &bigint(share),
            &bigint(self.limits.max_stored_jobs()),
            &self.limits.job_retention().as_secs_f64(),
            &self.workspace,
            &key_fingerprint,
        ];
        Ok(
            match self.query_by(deadline, statement, values)?[0].get(0) {
                Some("total") => Some(QueueFull::InTotal),
                Some(_) => Some(QueueFull::InShare),
                None => None,
            },
        )
    }

    /// Stores a job's new state together with its audit `record`. Returns false, and stores neither,
    /// if `job.replica` no longer holds the job. A job can start only under a lease that is in force.
    pub fn update_job(
        &self,
        job: &JobRow,
        record: Option<&str>,
        deadline: Instant,
    ) -> io::Result<bool> {
        let statement = "
            WITH updated AS (
                UPDATE toolbound_jobs
                SET result = $3, is_started = $4, is_finished = $5, updated_at = now(),
                    request = CASE WHEN NOT $5 THEN request END
                WHERE id = $1 AND replica IS NOT DISTINCT FROM $2 AND NOT is_finished
                  AND NOT (is_started AND $4 AND NOT $5)
                  AND ($5 OR EXISTS (SELECT FROM toolbound_replicas WHERE id = $2 AND expires_at > now()))
                RETURNING id)
            SELECT toolbound_record($6) FROM updated";
        let values: Values<'_> = &[
            &job.id,
            &job.replica,
            &job.result,
            &job.is_started,
            &job.is_finished,
            &record.as_slice(),
        ];
        Ok(!self.query_by(deadline, statement, values)?.is_empty())
    }

    /// Takes the job that has waited longest, of those whose owner is not in `except_owners`.
    pub fn claim_job(
        &self,
        replica: &str,
        key_fingerprint: &str,
        except_owners: &[String],
    ) -> io::Result<Option<JobRow>> {
        let statement = concat!(
            "UPDATE toolbound_jobs SET replica = $1, updated_at = now() WHERE id = (
                 SELECT id FROM toolbound_jobs
                 WHERE replica IS NULL AND NOT is_finished AND owner <> ALL ($2)
                   AND workspace = $3 AND key_fingerprint IN ('', $4)
                 ORDER BY sequence LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING ",
            columns!("request")
        );
        Ok(self
            .jobs_from(
                statement,
                &[&replica, &except_owners, &self.workspace, &key_fingerprint],
            )?
            .pop())
    }

    /// Puts a job back in the queue with `result`, if `replica` holds it and another could run it.
    /// A `request` takes the place of the stored one.
    pub fn release_job(
        &self,
        id: &str,
        replica: &str,
        result: &str,
        request: Option<&str>,
    ) -> io::Result<bool> {
        let statement = "
            UPDATE toolbound_jobs SET replica = NULL, result = $3, request = coalesce($4, request), updated_at = now()
            WHERE id = $1 AND replica = $2 AND NOT is_started AND request IS NOT NULL
            RETURNING pg_notify('toolbound_queue', '')";
        Ok(!self
            .query(statement, &[&id, &replica, &result, &request])?
            .is_empty())
    }

    /// The unfinished jobs that nobody is working on: those whose lease is gone, and those of the
    /// lease `own` that it does not know of. That happens when the answer to a statement is lost, so
    /// a job counts only once it has been unchanged for `settled`.
    pub fn abandoned_jobs(
        &self,
        own: Option<&str>,
        known: &[String],
        settled: Duration,
    ) -> io::Result<Vec<JobRow>> {
        let statement = concat!(
            "SELECT ",
            columns!("NULL::text"),
            " FROM toolbound_jobs WHERE NOT is_finished AND replica IS NOT NULL AND id <> ALL ($2)
              AND (replica NOT IN (SELECT id FROM toolbound_replicas)
                   OR (replica = $1 AND updated_at < now() - make_interval(secs => $3)))"
        );
        self.jobs_from(statement, &[&own, &known, &settled.as_secs_f64()])
    }

    /// The job `id`, unless it is past its retention.
    pub fn job(&self, id: &str) -> io::Result<Option<JobRow>> {
        let statement = concat!(select_kept!(), " AND id = $2");
        Ok(self.jobs_from(statement, &[&self.retention(), &id])?.pop())
    }

    /// Visits the latest `count` jobs, oldest first, reading `page` of them at a time.
    pub fn visit_jobs(
        &self,
        count: usize,
        page: i64,
        visit: &mut dyn FnMut(JobRow),
    ) -> io::Result<()> {
        let bounds = concat!(
            "SELECT min(sequence) - 1, max(sequence) FROM (",
            select_kept!(),
            " ORDER BY sequence DESC LIMIT $2) AS latest"
        );
        let bounds = &self.query(bounds, &[&self.retention(), &bigint(count)])?[0];
        let (mut after, last): (Option<i64>, Option<i64>) = (bounds.get(0), bounds.get(1));
        let next = concat!(
            select_kept!(),
            " AND sequence > $2 AND sequence <= $3 ORDER BY sequence LIMIT $4"
        );
        while after.is_some() {
            let rows = self.query(next, &[&self.retention(), &after, &last, &page])?;
            rows.iter().map(JobRow::of).for_each(&mut *visit);
            after = rows.last().map(|row| row.get("sequence"));
        }
        Ok(())
    }

    /// The unfinished jobs of `owner` and its latest `finished` others, oldest first. With `only_here`,
    /// those of other workspaces are left out.
    pub fn jobs_of(
        &self,
        owner: &str,
        only_here: bool,
        finished: usize,
    ) -> io::Result<Vec<JobRow>> {
        let statement = concat!(
            select_kept!(),
            " AND owner = $2 AND (workspace = $4) IS NOT FALSE AND (NOT is_finished OR id IN (
                  SELECT id FROM toolbound_jobs WHERE owner = $2 AND (workspace = $4) IS NOT FALSE AND is_finished
                  ORDER BY updated_at DESC LIMIT $3))
              ORDER BY sequence"
        );
        self.jobs_from(
            statement,
            &[
                &self.retention(),
                &owner,
                &bigint(finished),
                &only_here.then_some(&self.workspace),
            ],
        )
    }

    /// Asks whichever replica holds the job, now or later, to end it.
    pub fn request_cancel(&self, id: &str) -> io::Result<()> {
        let statement =
            "UPDATE toolbound_jobs SET cancel_requested = true WHERE id = $1 AND NOT is_finished
                         RETURNING pg_notify('toolbound_cancels', '')";
        self.query(statement, &[&id]).map(drop)
    }

    /// The jobs of `replica` that it has been asked to end.
    pub fn cancel_requests(&self, replica: &str) -> io::Result<Vec<String>> {
        let statement = "SELECT id FROM toolbound_jobs WHERE replica = $1 AND NOT is_finished AND cancel_requested";
        let rows = self.query(statement, &[&replica])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    fn jobs_from(&self, statement: &str, values: Values<'_>) -> io::Result<Vec<JobRow>> {
        Ok(self
            .query(statement, values)?
            .iter()
            .map(JobRow::of)
            .collect())
    }

    fn retention(&self) -> f64 {
        self.limits.job_retention().as_secs_f64()
    }
}
