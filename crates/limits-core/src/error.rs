//! The error for a limit that cannot be set.

use crate::wording::quote;

/// An unknown key or an unusable value. The message names the key, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}{separator}{remedy}")]
pub struct LimitError {
    cause: String,
    separator: &'static str,
    remedy: String,
}

impl LimitError {
    pub(crate) fn new(cause: String, remedy: impl Into<String>) -> Self {
        Self {
            cause,
            separator: "; ",
            remedy: remedy.into(),
        }
    }

    /// The error for a value that the limit `name` cannot have.
    pub(crate) fn of_value(name: &str, given: &str, remedy: String) -> Self {
        Self {
            cause: format!("`{name}` cannot be {}", quote(given)),
            separator: ": ",
            remedy,
        }
    }
}

/// The two parts of the message, for a report that shows them apart.
pub fn cause_and_remedy(error: &LimitError) -> (&str, &str) {
    (&error.cause, &error.remedy)
}
