//! The answer to "may this name run?".

use std::fmt;

use limits_core::internal::quote;

use crate::Row;
use crate::problem::Problem;

/// What the allowlist says about a name.
#[derive(Debug, Clone)]
#[must_use = "a tool may run only if its verdict is `Allowed`"]
#[expect(
    clippy::large_enum_variant,
    reason = "a box would allocate on every look-up"
)]
pub enum Verdict<'a> {
    /// It may run, as this row says.
    Allowed(Row<'a>),
    /// It has a row, and must not run.
    Blocked(Blocked<'a>),
    /// No row has this name.
    NotFound,
}

/// Why a row must not run. It displays as a message with the line, the cause and the remedy.
#[derive(Debug, Clone)]
pub struct Blocked<'a> {
    pub(crate) name: &'a str,
    pub(crate) line: usize,
    pub(crate) reason: Reason<'a>,
}

/// The kind of reason for which a row is blocked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BlockCause {
    /// The operator gave it another status than `GREEN`.
    NotGreen,
    /// The row has a fault.
    Faulty,
    /// Another row has the same name.
    Duplicate,
    /// Starting a program is not enough to honour the row, as with `builtin:read` or `approve=`.
    NeedsRuntime,
}

#[derive(Debug, Clone)]
pub(crate) enum Reason<'a> {
    Status(&'a str),
    Fault(Problem),
    SameNameAs(usize),
    NeedsRuntime(&'a str),
}

impl Blocked<'_> {
    /// The row's line in the file, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The kind of reason.
    pub fn cause(&self) -> BlockCause {
        match self.reason {
            Reason::Status(_) => BlockCause::NotGreen,
            Reason::Fault(_) => BlockCause::Faulty,
            Reason::SameNameAs(_) => BlockCause::Duplicate,
            Reason::NeedsRuntime(_) => BlockCause::NeedsRuntime,
        }
    }
}

impl fmt::Display for Blocked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is blocked by line {} of the allowlist: ",
            quote(self.name),
            self.line
        )?;
        let Problem { cause, remedy } = match &self.reason {
            Reason::Status(status) => Problem::new(
                format!("its status is {}", quote(status)),
                "it runs only if the operator makes that `GREEN`",
            ),
            Reason::Fault(problem) => problem.clone(),
            Reason::SameNameAs(line) => same_name_as(*line),
            Reason::NeedsRuntime(part) => Problem::new(
                format!("{} needs more than starting a program", quote(part)),
                "call it through `toolbound-runtime`",
            ),
        };
        write!(f, "{cause}; {remedy}")
    }
}

pub(crate) fn same_name_as(line: usize) -> Problem {
    Problem::new(
        format!("line {line} has the same name"),
        "remove or rename one of the rows",
    )
}
