//! A job as a row of the table `jobs`.

use rusqlite::{Connection, Row, params};
use serde::Deserialize;
use serde_json::{Value, json};

use limits_core::internal::quote;

use crate::model::{CallResult, Cause, Status};
use crate::store::jobs::Job;

/// The start of a query whose rows [`job_in`] reads.
pub(super) const SELECT_JOBS: &str =
    "SELECT id, owner, tool, created_ms, updated_ms, result, server, finished, sequence FROM jobs";

/// A row whose result is left as text, so that a copy loses nothing that a newer release wrote.
pub(super) struct StoredRow {
    id: String,
    owner: String,
    tool: String,
    created_ms: i64,
    updated_ms: i64,
    result: String,
    server: String,
    finished: bool,
}

impl StoredRow {
    pub(super) fn of(job: &Job, server: &str) -> rusqlite::Result<Self> {
        let result = serde_json::to_string(&job.result)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        Ok(Self {
            id: job.id.clone(),
            owner: job.owner.clone(),
            tool: job.tool.clone(),
            created_ms: job.created_ms,
            updated_ms: job.updated_ms,
            result,
            server: server.to_owned(),
            finished: job.result.status.is_final(),
        })
    }

    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            owner: row.get(1)?,
            tool: row.get(2)?,
            created_ms: row.get(3)?,
            updated_ms: row.get(4)?,
            result: row.get(5)?,
            server: row.get(6)?,
            finished: row.get(7)?,
        })
    }

    /// Adds the row, or puts it in place of the one with its id.
    pub(super) fn save(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.save_if(connection, "TRUE")
    }

    /// Adds the row, unless the one with its id has come further.
    pub(super) fn merge(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.save_if(connection, "(?8, ?5) > (finished, updated_ms)")
    }

    fn save_if(&self, connection: &Connection, replaces: &str) -> rusqlite::Result<()> {
        let statement = format!(
            "INSERT INTO jobs (id, owner, tool, created_ms, updated_ms, result, server, finished)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
             ON CONFLICT (id) DO UPDATE SET updated_ms = ?5, result = ?6, server = ?7, finished = ?8
             WHERE {replaces}"
        );
        let values = params![
            self.id,
            self.owner,
            self.tool,
            self.created_ms,
            self.updated_ms,
            self.result,
            self.server,
            self.finished,
        ];
        connection.execute(&statement, values).map(drop)
    }
}

pub(super) fn job_in(row: &Row<'_>) -> rusqlite::Result<Job> {
    let id: String = row.get(0)?;
    // A damaged result is reported as its job's ending, so that it does not hide the other jobs.
    let result = parse_result(&row.get::<_, String>(5)?).unwrap_or_else(|error| {
        tracing::warn!(job_id = id, %error, "a job's stored result cannot be read");
        let cause = format!("this job's stored result cannot be read: {error}; check what it did");
        CallResult {
            job_id: Some(id.clone()),
            ..Cause::Internal.because(cause).into()
        }
    });
    Ok(Job {
        id,
        owner: row.get(1)?,
        tool: row.get(2)?,
        created_ms: row.get(3)?,
        updated_ms: row.get(4)?,
        result,
        is_interactive: false,
    })
}

/// A later release that shares the store may write a status that this one lacks. Such a result
/// keeps its other fields, and gets the nearest status that its `ok` allows.
fn parse_result(text: &str) -> serde_json::Result<CallResult> {
    let mut stored: Value = serde_json::from_str(text)?;
    let unknown_status = match &stored["status"] {
        status @ Value::String(name) if Status::deserialize(status).is_err() => quote(name),
        _ => return CallResult::deserialize(stored),
    };
    stored["status"] = json!(match stored["ok"].as_bool() {
        Some(true) => Status::Completed,
        Some(false) => Status::Failed,
        None => Status::Running,
    });
    let mut result = CallResult::deserialize(stored)?;
    let note = format!("a newer Toolbound gave this job the status {unknown_status}");
    result.notes.push(note);
    Ok(result)
}
