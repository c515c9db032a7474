//! Why an instruction did not finish.
//!
//! Every operation of the machine can return an [`Unwind`]. That is either a suspension, after
//! which the scheduler runs another coroutine, or has an [`UnwindCause`]. Of the causes, a script
//! can catch a [`CatchableError`], while a [`FatalError`] ends the run.

use crate::heap::{Record, Ref};

pub(crate) type Result<T> = std::result::Result<T, Unwind>;

/// Stops the current instruction. It is one word, so a `Result<Value>` is no larger than a value.
#[derive(Debug)]
pub(crate) struct Unwind(Option<Box<UnwindCause>>);

#[derive(Debug)]
pub(crate) enum UnwindCause {
    /// A new error, which gets its position as it unwinds.
    Catchable(CatchableError),
    /// An error value on its way out of a `finally` block, a coroutine or a task.
    Raised(Ref<Record>),
    /// `cancel(task)`, which runs `finally` blocks and no `catch`.
    TaskCancelled,
    /// Ends the run with no `catch` or `finally`.
    Fatal(FatalError),
}

/// An error that a script can catch.
#[derive(Debug, Clone)]
pub(crate) struct CatchableError {
    pub(crate) kind: &'static str,
    pub(crate) message: String,
    pub(crate) hint: Option<String>,
}

/// A spent limit, or a cancel from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FatalError {
    Steps,
    Frames,
    Memory,
    TotalMemory,
    ToolCalls,
    Deadline,
    Cancelled,
}

impl CatchableError {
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

impl Unwind {
    /// The current coroutine stops for now; the scheduler has been told why.
    pub(crate) const SUSPENDED: Self = Self(None);

    /// An error that the script can catch.
    #[cold]
    pub(crate) fn error(kind: &'static str, message: impl Into<String>) -> Self {
        CatchableError::new(kind, message).into()
    }

    /// An error of kind `type`.
    #[cold]
    pub(crate) fn type_error(message: impl Into<String>) -> Self {
        Self::error("type", message)
    }

    /// Adds what to write instead.
    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        if let Some(UnwindCause::Catchable(error)) = self.0.as_deref_mut() {
            error.hint = Some(hint.into());
        }
        self
    }

    /// `None` for [`Unwind::SUSPENDED`].
    pub(crate) fn into_cause(self) -> Option<UnwindCause> {
        self.0.map(|cause| *cause)
    }
}

impl From<UnwindCause> for Unwind {
    #[cold]
    fn from(cause: UnwindCause) -> Self {
        Self(Some(Box::new(cause)))
    }
}

impl From<CatchableError> for Unwind {
    fn from(error: CatchableError) -> Self {
        UnwindCause::Catchable(error).into()
    }
}

impl From<FatalError> for Unwind {
    fn from(fatal: FatalError) -> Self {
        UnwindCause::Fatal(fatal).into()
    }
}
