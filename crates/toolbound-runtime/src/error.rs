//! Why a call did not run, or a script did not finish.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Status;

/// The `error` of a result: a refusal, or the failure of a script.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    pub(crate) kind: String,
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) column: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source_line: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) limit: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) trace: Vec<String>,
}

impl CallError {
    /// A stable name for the cause, such as `blocked` or `sandbox`. Later releases may add names.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The cause, in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line of the script or the allowlist, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The character in that line, counted from 1.
    pub fn column(&self) -> Option<usize> {
        self.column
    }

    /// What to do about it, where the message does not say.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// The key of the limit that was reached.
    pub fn limit(&self) -> Option<&str> {
        self.limit.as_deref()
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)?;
        if let (Some(line), Some(column)) = (self.line, self.column) {
            match &self.file {
                Some(file) => write!(f, "\n  at {file}:{line}:{column}")?,
                None => write!(f, "\n  at line {line}, column {column}")?,
            }
        }
        if let Some(text) = &self.source_line {
            write!(f, "\n  | {}", text.trim())?;
        }
        for frame in &self.trace {
            write!(f, "\n  {frame}")?;
        }
        if let Some(limit) = &self.limit {
            write!(f, "\n  limit: {limit}")?;
        }
        self.hint
            .iter()
            .try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

impl std::error::Error for CallError {}

/// The `error.kind` of everything that ends a call from outside the program or script.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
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
    OutputTooLarge,
    Interrupted,
    Internal,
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
    limit: Option<&'static str>,
}

impl Refusal {
    pub(crate) fn at_line(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }

    pub(crate) fn by_limit(self, key: &'static str) -> Self {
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
            Cause::Interrupted => Status::Interrupted,
            Cause::Internal => Status::Failed,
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
            limit: refusal.limit.map(str::to_owned),
            ..Self::default()
        }
    }
}

/// The answer to a call whose thread could not be started, or panicked.
pub(crate) fn lost() -> Refusal {
    Cause::Internal.because("the thread for this call was lost; try again, and tell the operator")
}
