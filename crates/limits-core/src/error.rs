//! The error for a limit that cannot be set.

/// An unknown key or an unusable value. The message names the key, the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LimitError {
    message: String,
}

impl LimitError {
    pub(crate) fn new(message: String) -> Self {
        Self { message }
    }
}
