//! The error for a script that cannot be read.

use std::fmt;

use crate::ast::Span;
use crate::excerpt::Excerpt;

/// The first fault in a script: its place, its cause and, where one is known, the remedy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    span: Span,
    message: String,
    hint: Option<String>,
    limit: Option<&'static str>,
    excerpt: Excerpt,
}

impl SyntaxError {
    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.0.span.line
    }

    /// The column in characters, counted from 1.
    pub fn column(&self) -> u32 {
        self.0.span.column
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to write instead.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The key of the limit that the script exceeds, if that is the fault.
    pub fn limit(&self) -> Option<&'static str> {
        self.0.limit
    }

    /// The line at fault, safe to print. A long line is cut down to the part around the column.
    pub fn source_line(&self) -> &str {
        self.0.excerpt.text()
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "line {}, column {}: {}",
            self.line(),
            self.column(),
            self.message()
        )?;
        if !self.source_line().is_empty() {
            write!(f, "\n{}", self.0.excerpt)?;
        }
        self.hint()
            .map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for SyntaxError {}
