//! Why a program could not be started.

use std::fmt::Display;
use std::io;
use std::path::Path;

use limits_core::internal::escape_controls;
use serde::{Deserialize, Serialize};

const NO_SANDBOX: &str = "the sandbox cannot be enforced here, so nothing was run: ";

/// A program could not be started. The message gives the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What stood in the way of starting a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No program could take this command: a relative path, a NUL, or arguments that are too long.
    InvalidCommand,
    /// The program is missing or cannot be executed.
    Program,
    /// The working folder or one of the sandbox's folders cannot be used.
    Folder,
    /// This machine cannot enforce the sandbox that was asked for.
    SandboxUnavailable,
    /// The system refused something that every run needs, such as a process or a descriptor.
    System,
    /// A [`Bound`](crate::Bound) was set that cannot be enforced here.
    BoundUnavailable,
}

impl Error {
    /// What stood in the way.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn system(action: &str, cause: impl Into<io::Error>) -> Self {
        let message = format!(
            "cannot {action}: {}; check this user's limits on processes, open files and memory",
            cause.into()
        );
        Self::new(ErrorKind::System, message)
    }

    pub(crate) fn no_sandbox(reason: impl Display) -> Self {
        Self::new(
            ErrorKind::SandboxUnavailable,
            format!("{NO_SANDBOX}{reason}"),
        )
    }

    /// The cause and the remedy alone, for a failure that comes after the program has started.
    pub(crate) fn reason(&self) -> String {
        self.message.trim_start_matches(NO_SANDBOX).to_owned()
    }
}

/// A path for a message. It is never shortened, since the end of a path matters most.
pub(crate) fn show(path: impl AsRef<Path>) -> String {
    format!("`{}`", escape_controls(&path.as_ref().to_string_lossy()))
}
