//! The names of the endings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a call ended, or how far a job has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The program ended by itself.
    Exited,
    /// A signal that Toolbound did not send ended the program.
    Signaled,
    /// The call used up its time.
    TimedOut,
    /// The caller stopped the call.
    Cancelled,
    /// The call was not allowed or not well formed. Nothing ran.
    Refused,
    /// There was no room for the call. Nothing ran.
    Busy,
    /// The call was allowed, but could not be started.
    NotStarted,
    /// Full capture went past `max_capture`.
    OutputTooLarge,
    /// The script ran to its end, or a built-in tool did its work.
    Completed,
    /// The script ended with an error.
    Failed,
    /// The job is waiting for a worker.
    Queued,
    /// The job is running.
    Running,
    /// The job's server stopped before the job ended.
    Interrupted,
    /// The program passed a bound on its processes, memory, processor time or disk use.
    OverLimit,
}

impl Status {
    /// Whether the call is over, as every call is but a queued or running job.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
