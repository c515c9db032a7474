//! Why a call did not run, or a script did not finish.

use std::fmt;

use serde::{Deserialize, Serialize};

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
        if let Some(hint) = &self.hint {
            write!(f, "\n  hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for CallError {}
