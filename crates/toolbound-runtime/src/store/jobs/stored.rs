//! Reading a job's result as it was stored.

use limits_core::internal::quote;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{CallResult, Cause, Status};

/// A damaged result is reported as its job's ending, so that it does not hide the other jobs.
pub(in crate::store) fn stored_result(job_id: &str, json: &str) -> CallResult {
    parse_result(json).unwrap_or_else(|error| {
        tracing::warn!(job_id, %error, "a job's stored result cannot be read");
        let cause = format!("this job's stored result cannot be read: {error}; check what it did");
        CallResult {
            job_id: Some(job_id.to_owned()),
            ..Cause::Internal.because(cause).into()
        }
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
