//! The error for a call that a row does not allow.

use limits_core::Key;
use limits_core::internal::quote;

use crate::problem::Problem;
use crate::verdict::{Blocked, Reason};

/// Why a call cannot be made. The message names the parameter or the row, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    origin: RefusalSource,
}

/// What a refusal is due to: a caller's value, a limit, or the row on this line.
#[derive(Debug, Clone, PartialEq, Eq)]
enum RefusalSource {
    Value,
    Limit(Key),
    Row(usize),
}

impl Refusal {
    /// The message is the parameter's name and then the cause, as in "`file` is missing".
    pub(crate) fn of_value(name: &str, Problem { cause, remedy }: Problem) -> Self {
        Self {
            message: format!("{} {cause}; {remedy}", quote(name)),
            origin: RefusalSource::Value,
        }
    }

    pub(crate) fn of_limit(name: &str, key: Key, most: &str) -> Self {
        let message = format!(
            "{} takes the call past `{key}` ({most}); send less at a time",
            quote(name)
        );
        Self {
            message,
            origin: RefusalSource::Limit(key),
        }
    }

    pub(crate) fn of_line(name: &str, line: usize, problem: Problem) -> Self {
        let reason = Reason::Fault(problem);
        Self {
            message: Blocked { name, line, reason }.to_string(),
            origin: RefusalSource::Row(line),
        }
    }

    /// The key of the limit that the call would pass, if that is the cause.
    pub fn limit(&self) -> Option<&'static str> {
        match self.origin {
            RefusalSource::Limit(key) => Some(key.name()),
            _ => None,
        }
    }

    /// The row's line, if the fault is the row's, so that no other values would help.
    pub fn line(&self) -> Option<usize> {
        match self.origin {
            RefusalSource::Row(line) => Some(line),
            _ => None,
        }
    }
}
