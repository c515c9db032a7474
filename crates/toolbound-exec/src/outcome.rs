//! How a run ended, and what it printed.

use std::fmt;
use std::time::Duration;

use limits_core::Rendered;
use serde::{Deserialize, Serialize};

use crate::{Bound, Usage};

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The program exited with this code.
    Exited(i32),
    /// The program was ended by this signal, which did not come from the runner.
    Signaled(i32),
    /// The time budget ran out.
    TimedOut,
    /// The run was cancelled.
    Cancelled,
    /// Full capture would have passed `max_capture`, or was refused the memory.
    OutputTooLarge,
    /// The program and its descendants passed this bound, and were killed.
    OverLimit(Bound),
}

impl Ending {
    /// The code that a shell would give: the program's own, 128 plus a signal, 124 for a timeout,
    /// 130 for a cancel, 137 (as for SIGKILL) past a bound, and 141 (as for a closed pipe) for too
    /// much output.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Signaled(signal) => 128 + signal,
            Self::TimedOut => 124,
            Self::Cancelled => 130,
            Self::OutputTooLarge => 141,
            Self::OverLimit(_) => 137,
        }
    }
}

/// What kept a program's descendants from outliving the run, from weakest to strongest.
///
/// It displays and serialises in snake case, as in `process_group`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Containment {
    /// A process may still be running: SIGKILL did not end it within `kill_wait`, or its
    /// supervisor was killed and this process was not [hardened](crate::harden).
    Incomplete,
    /// The process group was ended. A descendant that left the group survives.
    ProcessGroup,
    /// A supervisor ended every descendant. Some survive only if supervisor and runner are both
    /// killed, which the program itself could do.
    Supervisor,
    /// As `Supervisor`, and the program cannot signal anything outside its sandbox.
    ShieldedSupervisor,
    /// The kernel ends every descendant, even if supervisor and runner are both killed.
    Namespace,
}

impl fmt::Display for Containment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What was kept of a program's output. If it was ended early, that is the output so far.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// From [`Capture::Window`](crate::Capture::Window). A timeout or a cancel adds its suffix.
    Window(Rendered),
    /// From [`Capture::Full`](crate::Capture::Full). Output that was too large is dropped whole.
    #[non_exhaustive]
    Full {
        /// The standard output.
        stdout: Vec<u8>,
        /// The standard error.
        stderr: Vec<u8>,
    },
}

impl Output {
    /// The text, under window capture.
    pub fn window(&self) -> Option<&Rendered> {
        match self {
            Self::Window(window) => Some(window),
            Self::Full { .. } => None,
        }
    }

    /// The standard output and the standard error, under full capture.
    pub fn streams(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Window(_) => None,
            Self::Full { stdout, stderr } => Some((stdout, stderr)),
        }
    }
}

/// The result of a run.
#[derive(Debug, Clone)]
#[must_use]
pub struct Outcome {
    pub(crate) ending: Ending,
    pub(crate) output: Output,
    pub(crate) duration: Duration,
    pub(crate) leftovers: usize,
    pub(crate) containment: Option<Containment>,
    pub(crate) usage: Option<Usage>,
    pub(crate) binary: bool,
    pub(crate) masked: bool,
    pub(crate) overwritten_lines: u64,
    pub(crate) utf16: bool,
    pub(crate) remarks: Vec<String>,
}

/// What the reader of `outcome` must be told about its sandbox, each as one sentence.
pub fn remarks(outcome: &Outcome) -> &[String] {
    &outcome.remarks
}

impl Outcome {
    /// Why the run ended.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// Whether the program exited with code 0.
    pub fn success(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// What the program printed.
    pub fn output(&self) -> &Output {
        &self.output
    }

    /// What the program printed, without a copy.
    pub fn into_output(self) -> Output {
        self.output
    }

    /// How long the run took, without any time before it in a queue.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How many processes besides the program itself had to be ended.
    pub fn leftovers(&self) -> usize {
        self.leftovers
    }

    /// The level that held. `None` if the run timed out or was cancelled before anything started.
    pub fn containment(&self) -> Option<Containment> {
        self.containment
    }

    /// What the program took, if it ran under a supervisor for long enough to be measured.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Whether the window had to replace NUL or bytes that are not UTF-8.
    pub fn binary(&self) -> bool {
        self.binary
    }

    /// How many lines the window dropped, whole or in part, because a carriage return or a backspace
    /// wrote over them. Each frame of a progress display counts, as does a line that ends in CR alone.
    pub fn overwritten_lines(&self) -> u64 {
        self.overwritten_lines
    }

    /// Whether the output looks like UTF-16, which the window does not decode.
    pub fn utf16(&self) -> bool {
        self.utf16
    }

    /// Whether a secret was masked.
    pub fn masked(&self) -> bool {
        self.masked
    }
}
