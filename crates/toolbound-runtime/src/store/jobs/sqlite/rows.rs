//! A job as a row of the table `jobs`.

use rusqlite::Row;
use serde::Deserialize;
use serde_json::{Value, json};

use limits_core::internal::quote;

use crate::model::{CallResult, Cause, Status};
use crate::store::jobs::Job;

/// The start of a query whose rows [`job_in`] reads.
pub(super) const SELECT_JOBS: &str =
    "SELECT id, owner, tool, created_ms, updated_ms, result FROM jobs";

pub(super) fn result_json(job: &Job) -> rusqlite::Result<String> {
    serde_json::to_string(&job.result)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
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
