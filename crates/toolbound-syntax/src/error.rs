//! The error for a script that cannot be read.

use std::fmt;

use limits_core::Key;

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
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            span,
            message: message.into(),
            hint: None,
            limit: None,
            excerpt: Excerpt::default(),
        }))
    }

    pub(crate) fn with_hint<'h>(mut self, hint: impl Into<Option<&'h str>>) -> Self {
        self.0.hint = hint.into().map(str::to_owned);
        self
    }

    pub(crate) fn with_limit(mut self, key: Key) -> Self {
        self.0.limit = Some(key.name());
        self
    }

    pub(crate) fn in_source(mut self, source: &str) -> Self {
        self.0.excerpt = Excerpt::new(source, self.0.span);
        self
    }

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
        if let Some(hint) = self.hint() {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for SyntaxError {}
