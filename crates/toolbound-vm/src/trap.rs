//! Why an instruction did not finish.

use crate::heap::{Record, Ref};

pub(crate) type Result<T> = std::result::Result<T, Trap>;

/// Stops the current instruction. It is one word, so a `Result<Value>` is no larger than a value.
#[derive(Debug)]
pub(crate) struct Trap(Option<Box<Fault>>);

#[derive(Debug)]
pub(crate) enum Fault {
    /// A new error, which gets its position as it unwinds.
    Error(Failure),
    /// An error value on its way out of a `finally` block, a coroutine or a task.
    Raised(Ref<Record>),
    /// `cancel(task)`, which runs `finally` blocks and no `catch`.
    TaskCancelled,
    /// Ends the run with no `catch` or `finally`.
    Halt(Halt),
}

/// An error that a script can catch.
#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
    pub(crate) hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    Steps,
    Frames,
    Memory,
    TotalMemory,
    ToolCalls,
    Deadline,
    Cancelled,
}

impl Failure {
    pub(crate) fn new(kind: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
        }
    }

    pub(crate) fn hint(self, hint: impl Into<Option<String>>) -> Self {
        Self {
            hint: hint.into(),
            ..self
        }
    }
}

impl Trap {
    /// The current coroutine stops for now; the scheduler has been told why.
    pub(crate) const SUSPENDED: Self = Self(None);

    /// An error that the script can catch.
    #[cold]
    pub(crate) fn new(kind: &'static str, message: impl Into<String>) -> Self {
        Failure::new(kind, message).into()
    }

    /// An error of kind `type`.
    #[cold]
    pub(crate) fn type_error(message: impl Into<String>) -> Self {
        Self::new("type", message)
    }

    /// Adds what to write instead.
    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        if let Some(Fault::Error(failure)) = self.0.as_deref_mut() {
            failure.hint = Some(hint.into());
        }
        self
    }

    /// `None` for [`Trap::SUSPENDED`].
    pub(crate) fn into_fault(self) -> Option<Fault> {
        self.0.map(|fault| *fault)
    }
}

impl From<Fault> for Trap {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self(Some(Box::new(fault)))
    }
}

impl From<Failure> for Trap {
    fn from(failure: Failure) -> Self {
        Fault::Error(failure).into()
    }
}

impl From<Halt> for Trap {
    fn from(halt: Halt) -> Self {
        Fault::Halt(halt).into()
    }
}
