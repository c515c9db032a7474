//! A result, with what a server needs besides to put it in its protocol.

use serde::{Deserialize, Serialize};

use super::{CallResult, Cause, ClientQuestion, Refusal, Status};

/// What a call comes to.
#[derive(Debug)]
pub struct Answer {
    /// The result of the call, or the state of the job.
    pub result: CallResult,
    /// The job that the result is about, if any.
    pub job: Option<JobInfo>,
    /// Why the runtime answered in the tool's place, if it did.
    pub cause: Option<Cause>,
    /// The image that a file tool has read for a waiting client.
    pub image: Option<Image>,
    /// Whether a program that exited by itself with a code that is not accepted counts as an error.
    pub(crate) exit_is_error: bool,
}

impl Answer {
    /// Makes an answer about a job into that of the call which became the job.
    pub(crate) fn for_new_job(mut self, is_awaited: bool) -> Self {
        if let Some(job) = &mut self.job {
            job.is_new = true;
            job.is_awaited = is_awaited;
        }
        self
    }

    /// MCP's `isError`.
    pub fn is_error(&self) -> bool {
        match self.result.status() {
            Status::Exited if !self.exit_is_error => false,
            status => status.is_final() && !self.result.is_ok(),
        }
    }
}

/// An image for a model to look at.
#[derive(Debug)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: &'static str,
    /// The file's bytes.
    pub base64: String,
}

/// What a server needs to know of a job besides its result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobInfo {
    /// The `job_id`.
    pub id: String,
    /// When it was accepted, in RFC 3339.
    pub created: String,
    /// When its status last changed, in RFC 3339.
    pub updated: String,
    /// Whether the call became this job, rather than asked about it.
    pub is_new: bool,
    /// Whether it takes input, and so does not end unless its caller sees its id.
    pub is_interactive: bool,
    /// Whether the call that became this job did not ask for one, and expects its result.
    pub is_awaited: bool,
    /// Whether it waits for a person, whoever that may be.
    pub awaits_approval: bool,
    /// What the job waits for the user to answer.
    pub questions: Vec<ClientQuestion>,
}

impl From<CallResult> for Answer {
    fn from(result: CallResult) -> Self {
        Self {
            result,
            job: None,
            cause: None,
            image: None,
            exit_is_error: true,
        }
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        Self {
            cause: Some(refusal.cause),
            ..CallResult::from(refusal).into()
        }
    }
}
