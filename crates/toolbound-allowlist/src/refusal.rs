//! The error for a call that a row does not allow.

use limits_core::internal::quote;

use crate::flaw::Problem;
use crate::verdict::{Blocked, Reason};

/// Why a call cannot be made. The message names the parameter or the row, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    blame: Blame,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Blame {
    Value,
    Limit(&'static str),
    Row(usize),
}

impl Refusal {
    /// The cause continues a sentence that starts with the parameter's name.
    pub(crate) fn of_value(name: &str, Problem { cause, remedy }: Problem) -> Self {
        Self {
            message: format!("{} {cause}; {remedy}", quote(name)),
            blame: Blame::Value,
        }
    }

    pub(crate) fn of_limit(name: &str, key: &'static str, most: &str) -> Self {
        let message = format!(
            "{} takes the call past `{key}` ({most}); send less at a time",
            quote(name)
        );
        Self {
            message,
            blame: Blame::Limit(key),
        }
    }

    pub(crate) fn of_line(name: &str, line: usize, problem: Problem) -> Self {
        let reason = Reason::Fault(problem);
        Self {
            message: Blocked { name, line, reason }.to_string(),
            blame: Blame::Row(line),
        }
    }

    /// The key of the limit that the call would pass, if that is the cause.
    pub fn limit(&self) -> Option<&'static str> {
        match self.blame {
            Blame::Limit(key) => Some(key),
            _ => None,
        }
    }

    /// The row's line, if the fault is the row's, so that no other values would help.
    pub fn line(&self) -> Option<usize> {
        match self.blame {
            Blame::Row(line) => Some(line),
            _ => None,
        }
    }
}
