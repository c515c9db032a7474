//! A fault or a warning, with its place in the file.

use std::fmt;
use std::sync::Arc;

use crate::Row;
use crate::lines::Line;
use crate::problem::{Problem, SpannedProblem, offset_in};

/// Whether a [`Diagnostic`] stops its row from running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The row is blocked.
    Fault,
    /// The row runs, but probably allows or does something that was not meant.
    Warning,
}

/// One finding of [`Allowlist::check`](crate::Allowlist::check).
///
/// It displays as `line:column: severity: cause; remedy`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    severity: Severity,
    row: Arc<RowText>,
    column: usize,
    length: usize,
    problem: Problem,
}

/// What the findings of one row share.
#[derive(Debug, PartialEq, Eq)]
struct RowText {
    line: usize,
    name: String,
    text: String,
}

impl Diagnostic {
    /// Places `problems`, which must point into `line`, and orders them from left to right.
    pub(crate) fn place<'a>(
        line: &Line<'a>,
        max_row_size: usize,
        problems: impl Iterator<Item = (Severity, SpannedProblem<'a>)>,
    ) -> Vec<Self> {
        let mut problems = problems.peekable();
        if problems.peek().is_none() {
            return Vec::new();
        }
        let row = RowText::of(line, max_row_size);
        let mut placed: Vec<_> = problems
            .map(|(severity, spanned)| Self::new(severity, line, &row, spanned))
            .collect();
        placed.sort_by_key(|diagnostic| diagnostic.column);
        placed
    }

    fn new(
        severity: Severity,
        line: &Line<'_>,
        row: &Arc<RowText>,
        spanned: SpannedProblem<'_>,
    ) -> Self {
        let start = offset_in(line.bytes, spanned.at.as_bytes());
        let chars_before = |end: usize| {
            row.text[..row.text.floor_char_boundary(end)]
                .chars()
                .count()
        };
        Self {
            severity,
            row: Arc::clone(row),
            column: chars_before(start) + 1,
            length: (chars_before(start + spanned.at.len()) - chars_before(start)).max(1),
            problem: spanned.problem,
        }
    }

    /// Whether the row is blocked by it.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The name that the row claims.
    pub fn name(&self) -> &str {
        &self.row.name
    }

    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.row.line
    }

    /// The position in [`Diagnostic::text`], in characters counted from 1. A tab is one character.
    pub fn column(&self) -> usize {
        self.column
    }

    /// How many characters are meant, at least 1.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The row as written, cut at `max_row_size`. Escape its control characters before showing it.
    pub fn text(&self) -> &str {
        &self.row.text
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.problem.cause
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.problem.remedy
    }
}

impl RowText {
    fn of(line: &Line<'_>, max_row_size: usize) -> Arc<Self> {
        let bytes = line.bytes.get(..max_row_size).unwrap_or(line.bytes);
        Arc::new(Self {
            line: line.number,
            name: Line { bytes, ..*line }.name().to_owned(),
            text: String::from_utf8_lossy(bytes).into_owned(),
        })
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fault => "fault",
            Self::Warning => "warning",
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { cause, remedy } = &self.problem;
        write!(
            f,
            "{}:{}: {}: {cause}; {remedy}",
            self.line(),
            self.column,
            self.severity
        )
    }
}

/// A fault that points at the option `key` of `row`, or at its options if it has no such key.
pub fn option_fault(row: &Row<'_>, key: &str, cause: &str, remedy: &str) -> Diagnostic {
    let text = RowText::of(&row.line, row.allowlist.max_row_size);
    let spanned = Problem::new(cause, remedy).at(row.option_text(key));
    Diagnostic::new(Severity::Fault, &row.line, &text, spanned)
}
