//! The runtime's own answers to a call, in place of a tool's.

use std::fmt;

use limits_core::Key;
use serde::Serialize;

use super::{CallError, Status};

/// The `error.kind` of everything that ends a call from outside the program or script.
/// `docs/results.md` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Cause {
    NoAllowlist,
    NotFound,
    Blocked,
    Unauthorized,
    OutOfScope,
    InvalidArguments,
    InvalidLimits,
    SandboxUnavailable,
    UnknownJob,
    UnknownOutput,
    JobElsewhere,
    Busy,
    QueueTimeout,
    Cancelled,
    SpawnFailed,
    Storage,
    /// A `storage` failure that hides a job, and so must not say that nothing ran.
    #[serde(rename = "storage")]
    JobUnreadable,
    OutputTooLarge,
    Interrupted,
    Internal,
    Resource,
    BoundUnavailable,
    ForbiddenPath,
    FileError,
    UnknownChange,
    Conflict,
    NotKept,
    NotApproved,
}

impl Cause {
    pub(crate) fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal {
            cause: self,
            message: message.to_string(),
            line: None,
            limit: None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The runtime's own answer to a call. Its message gives the cause and the remedy.
#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) cause: Cause,
    pub(crate) message: String,
    line: Option<usize>,
    limit: Option<Key>,
}

impl Refusal {
    pub(crate) fn invalid_arguments(message: impl fmt::Display) -> Self {
        Cause::InvalidArguments.because(message)
    }

    pub(crate) fn cancelled_before_start() -> Self {
        Cause::Cancelled.because("the call was cancelled before it started")
    }

    /// The answer to a call whose thread could not be started, or panicked.
    pub(crate) fn lost() -> Self {
        Cause::Internal
            .because("the thread for this call was lost; try again, and tell the operator")
    }

    pub(crate) fn at_line(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }

    pub(crate) fn by_limit(self, key: Key) -> Self {
        Self {
            limit: Some(key),
            ..self
        }
    }

    pub(crate) fn status(&self) -> Status {
        match self.cause {
            Cause::Busy => Status::Busy,
            Cause::QueueTimeout => Status::TimedOut,
            Cause::Cancelled => Status::Cancelled,
            Cause::SpawnFailed | Cause::Storage => Status::NotStarted,
            Cause::OutputTooLarge => Status::OutputTooLarge,
            Cause::Resource => Status::OverLimit,
            Cause::Interrupted => Status::Interrupted,
            Cause::Internal | Cause::JobUnreadable => Status::Failed,
            _ => Status::Refused,
        }
    }
}

impl From<Refusal> for CallError {
    fn from(refusal: Refusal) -> Self {
        Self {
            kind: refusal.cause.to_string(),
            message: refusal.message,
            line: refusal.line,
            limit: refusal.limit.map(|key| key.name().to_owned()),
            ..Self::default()
        }
    }
}
