//! A result, with what a server needs besides to put it in its protocol.

use super::{CallResult, Cause, Refusal};

/// What a call comes to.
#[derive(Debug)]
pub struct Answer {
    /// The result of the call, or the state of the job.
    pub result: CallResult,
    /// The job that the result is about, if any.
    pub job: Option<JobInfo>,
    /// Why the runtime answered in the tool's place, if it did.
    pub cause: Option<Cause>,
}

/// What MCP's tasks extension says of a job.
#[derive(Debug, Clone)]
pub struct JobInfo {
    /// The `job_id`.
    pub id: String,
    /// When it was accepted, in RFC 3339.
    pub created: String,
    /// When its status last changed, in RFC 3339.
    pub updated: String,
    /// Whether the call became this job, rather than asked about it.
    pub is_new: bool,
}

impl From<CallResult> for Answer {
    fn from(result: CallResult) -> Self {
        Self {
            result,
            job: None,
            cause: None,
        }
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Self {
            cause: Some(refusal.cause),
            result: refusal.into(),
            job: None,
        }
    }
}
