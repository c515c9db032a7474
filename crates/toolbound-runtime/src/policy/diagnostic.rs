//! A fault or warning about a file, shown as a compiler would.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use limits_core::internal::fixed::runtime::DIAGNOSTIC_CONTEXT_CHARS as CONTEXT_CHARS;
use limits_core::internal::{escape_controls, underline};
use serde::Serialize;
use toolbound_vm::ScriptError;
use toolbound_vm::internal::caret_of;

use crate::model::{Cause, Refusal};

/// Whether a finding stops something from working.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The row or file is not used.
    Error,
    /// It is used, but may not do what was meant.
    Warning,
}

/// One finding, with its place, cause and remedy.
#[derive(Debug, Clone, Serialize)]
pub struct Diagnostic {
    /// Whether it stops something from working.
    pub severity: Severity,
    file: String,
    #[serde(flatten)]
    place: Option<Place>,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    hint: String,
}

#[derive(Debug, Clone, Serialize)]
struct Place {
    line: usize,
    column: usize,
    /// Characters of `text` before the caret.
    #[serde(skip)]
    start: usize,
    #[serde(skip)]
    length: usize,
    #[serde(skip)]
    text: String,
}

impl Diagnostic {
    pub(crate) fn new(
        severity: Severity,
        file: &Path,
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) -> Self {
        let file = file.display().to_string();
        Self {
            severity,
            file,
            place: None,
            message: message.to_string(),
            hint: hint.to_string(),
        }
    }

    /// Points at `length` characters of `text`, from `column`. Lines and columns count from 1.
    pub(crate) fn at(self, line: usize, column: usize, length: usize, text: &str) -> Self {
        Self {
            place: Some(Place {
                line,
                column,
                start: column.saturating_sub(1),
                length,
                text: text.to_owned(),
            }),
            ..self
        }
    }

    /// Points at one character of a line, of which `excerpt` is a part with `caret` characters before it.
    #[cfg(feature = "javascript")]
    pub(crate) fn at_excerpt(
        self,
        line: usize,
        column: usize,
        excerpt: &str,
        caret: usize,
    ) -> Self {
        let mut fault = self.at(line, column, 1, excerpt);
        if let Some(place) = &mut fault.place {
            place.start = caret;
        }
        fault
    }

    pub(crate) fn map_hint(self, change: impl FnOnce(Option<String>) -> Option<String>) -> Self {
        let hint = Some(self.hint).filter(|hint| !hint.is_empty());
        Self {
            hint: change(hint).unwrap_or_default(),
            ..self
        }
    }

    /// The fault that keeps the script in `file` from compiling.
    pub(crate) fn of_script(error: &ScriptError, file: &Path) -> Self {
        let place = || {
            Some(Place {
                line: error.line()? as usize,
                column: error.column()? as usize,
                start: caret_of(error)?,
                length: 1,
                text: error.source_line()?.to_owned(),
            })
        };
        let (file, hint) = (
            error.file().map_or(file, Path::new),
            error.hint().unwrap_or_default(),
        );
        Self {
            place: place(),
            ..Self::new(Severity::Error, file, error.message(), hint)
        }
    }

    /// Points at some bytes of a whole file.
    pub(crate) fn at_span(self, source: &str, span: Range<usize>) -> Self {
        let (before, after) = source.split_at(source.floor_char_boundary(span.start));
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
        let length = after
            .char_indices()
            .take_while(|&(index, _)| index < span.len())
            .count();
        let text = source[start..].lines().next().unwrap_or_default();
        self.at(line, before[start..].chars().count() + 1, length, text)
    }

    /// The refusal of a call that this fault stands in the way of.
    pub(super) fn refusal(&self, consequence: &str) -> Refusal {
        let mut message = format!("{consequence}: {}", self.file);
        if let Some(place) = &self.place {
            message += &format!(":{}", place.line);
        }
        message += &format!(": {}", self.message);
        if !self.hint.is_empty() {
            message += &format!("; {}", self.hint);
        }
        let refusal = Cause::NoAllowlist.because(escape_controls(&message));
        match &self.place {
            Some(place) => refusal.at_line(place.line),
            None => refusal,
        }
    }

    pub(crate) fn order(&self) -> impl Ord + use<> {
        (
            self.file.clone(),
            self.place.as_ref().map(|place| (place.line, place.column)),
        )
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.severity.serialize(&mut *f)?;
        write!(
            f,
            ": {}\n  --> {}",
            escape_controls(&self.message),
            escape_controls(&self.file)
        )?;
        if let Some(place) = &self.place {
            write!(f, "{place}")?;
        }
        if !self.hint.is_empty() {
            write!(f, "\n   = help: {}", escape_controls(&self.hint))?;
        }
        Ok(())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |skip: usize, take: usize| {
            let text: String = self.text.chars().skip(skip).take(take).collect();
            escape_controls(&text.replace('\t', "    ")).into_owned()
        };
        let start = self.start;
        let length = self.length.min(CONTEXT_CHARS);
        let before = part(
            start.saturating_sub(CONTEXT_CHARS),
            start.min(CONTEXT_CHARS),
        );
        let marked = part(start, length);
        let after = part(start + length, CONTEXT_CHARS);
        let excerpt = underline(&format!("{:2}", self.line), [&before, &marked, &after]);
        write!(f, ":{}:{}\n{excerpt}", self.line, self.column)
    }
}
