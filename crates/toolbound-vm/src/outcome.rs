//! How a run ended.

use std::fmt;

use limits_core::internal::{escape_controls, key};
use limits_core::{Key, Limits, Rendered, Window};
use toolbound_syntax::SyntaxError;
use toolbound_syntax::internal::{Excerpt, Span};

use crate::bytecode::Module;
use crate::unwind::{CatchableError, FatalError};

/// The ways that a run can end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The script ran to its end.
    Completed,
    /// It did not compile, threw an error that nothing caught, or spent a limit other than time.
    Failed,
    /// Its time ran out.
    TimedOut,
    /// It was cancelled from outside.
    Cancelled,
}

/// What a run printed, how it ended and what it cost.
#[derive(Debug, Clone)]
#[must_use]
pub struct Outcome {
    pub(crate) error: Option<ScriptError>,
    pub(crate) window: Window,
    pub(crate) warnings: Vec<String>,
    pub(crate) steps: u64,
}

impl Outcome {
    /// How the run ended.
    pub fn ending(&self) -> Ending {
        self.error
            .as_ref()
            .map_or(Ending::Completed, |error| error.0.ending)
    }

    /// Why the run did not complete.
    pub fn error(&self) -> Option<&ScriptError> {
        self.error.as_ref()
    }

    /// What the script printed, within `max_output`.
    pub fn output(&self) -> Rendered {
        self.window.render("")
    }

    /// The same output, for rendering with a suffix.
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// One line for each task that failed with nobody waiting for it, up to `max_task_reports`,
    /// and one for tasks that never ran to their end.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The steps that the run used.
    pub fn steps(&self) -> u64 {
        self.steps
    }
}

/// Why a script did not compile or complete. Every part of it is bounded in size.
///
/// It displays as a report: the place and message, the line with a caret, the hint and the trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScriptError(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    ending: Ending,
    kind: String,
    message: String,
    hint: Option<String>,
    limit: Option<&'static str>,
    place: Option<Place>,
    trace: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Place {
    file: String,
    span: Span,
    excerpt: Excerpt,
}

impl ScriptError {
    /// The language's name for the error, such as `syntax`, `type`, `thrown` or `sandbox`.
    pub fn kind(&self) -> &str {
        &self.0.kind
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The key of the limit that was spent. Time has none here: only the caller knows its lane.
    pub fn limit(&self) -> Option<&'static str> {
        self.0.limit
    }

    /// The script's name, or the path of the module at fault.
    pub fn file(&self) -> Option<&str> {
        Some(&self.0.place.as_ref()?.file)
    }

    /// The line, counted from 1.
    pub fn line(&self) -> Option<u32> {
        Some(self.0.place.as_ref()?.span.line)
    }

    /// The column in characters, counted from 1.
    pub fn column(&self) -> Option<u32> {
        Some(self.0.place.as_ref()?.span.column)
    }

    /// The line at fault, safe to print. A long line is cut down to the part around the column.
    pub fn source_line(&self) -> Option<&str> {
        Some(self.0.place.as_ref()?.excerpt.text())
    }

    /// The calls that were open, innermost first, with repeats folded.
    pub fn trace(&self) -> &[String] {
        &self.0.trace
    }

    pub(crate) fn new(kind: &str, message: &str, hint: Option<&str>, limits: &Limits) -> Self {
        let cut = |text| shortened(text, limits.max_error_length());
        Self(Box::new(Details {
            ending: Ending::Failed,
            kind: cut(kind),
            message: cut(message),
            hint: hint.map(cut),
            limit: None,
            place: None,
            trace: Vec::new(),
        }))
    }

    pub(crate) fn from_catchable(failure: &CatchableError, limits: &Limits) -> Self {
        Self::new(
            failure.kind,
            &failure.message,
            failure.hint.as_deref(),
            limits,
        )
    }

    pub(crate) fn from_syntax(
        error: &SyntaxError,
        file: &str,
        source: &str,
        limits: &Limits,
    ) -> Self {
        let mut converted = Self::new("syntax", error.message(), error.hint(), limits);
        converted.0.limit = error.limit();
        converted.in_file(
            file,
            source,
            Span {
                line: error.line(),
                column: error.column(),
            },
        )
    }

    pub(crate) fn from_fatal(fatal: FatalError, limits: &Limits) -> Self {
        let spent = |message, key: Key, remedy: &str| {
            let value = limits.get(key);
            let hint = format!("`{key}` is {value}; {remedy}, or have it raised");
            let mut error = Self::new("sandbox", message, Some(&hint), limits);
            error.0.limit = Some(key.name());
            error
        };
        let stopped = |ending, kind, message| {
            let mut error = Self::new(kind, message, None, limits);
            error.0.ending = ending;
            error
        };
        match fatal {
            FatalError::Steps => spent(
                "Execution step limit exceeded",
                key::max_steps,
                "look for a loop that never ends, do less",
            ),
            FatalError::Frames => spent(
                "Call stack overflow",
                key::max_frames,
                "give the recursion a base case, use a loop",
            ),
            FatalError::Memory => spent(
                "Memory limit exceeded",
                key::max_memory,
                "keep less data at once",
            ),
            FatalError::TotalMemory => spent(
                "Memory limit exceeded",
                key::max_total_memory,
                "try again when other scripts have ended",
            ),
            FatalError::ToolCalls => spent(
                "Tool call limit exceeded",
                key::max_tool_calls,
                "do more in each call",
            ),
            FatalError::Deadline => stopped(Ending::TimedOut, "sandbox", "Execution timed out"),
            FatalError::Cancelled => stopped(Ending::Cancelled, "cancelled", "Execution cancelled"),
        }
    }

    pub(crate) fn at(self, module: &Module, span: Span) -> Self {
        self.in_file(&module.name, &module.source, span)
    }

    fn in_file(mut self, file: &str, source: &str, span: Span) -> Self {
        let excerpt = Excerpt::new(source, span);
        self.0.place = Some(Place {
            file: file.to_owned(),
            span,
            excerpt,
        });
        self
    }

    /// Puts `advice` before the hint that the error already has.
    pub(crate) fn with_hint_first(mut self, advice: &str) -> Self {
        self.0.hint = Some(match &self.0.hint {
            Some(hint) => format!("{advice}; {hint}"),
            None => advice.to_owned(),
        });
        self
    }

    pub(crate) fn with_trace(mut self, trace: Vec<String>) -> Self {
        self.0.trace = trace;
        self
    }

    /// The kind, the place and the message, on one line.
    pub(crate) fn headline(&self) -> String {
        let place =
            self.0.place.as_ref().map(|Place { file, span, .. }| {
                format!(" at {file}:{}:{}", span.line, span.column)
            });
        let text = format!(
            "{} error{}: {}",
            self.kind(),
            place.unwrap_or_default(),
            self.message()
        );
        escape_controls(&text).into_owned()
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if let Some(place) = self
            .0
            .place
            .as_ref()
            .filter(|place| !place.excerpt.text().is_empty())
        {
            write!(f, "\n{}", place.excerpt)?;
        }
        if let Some(hint) = self.hint() {
            write!(f, "\nhint: {}", escape_controls(hint))?;
        }
        // A trace of one line only repeats the place.
        if self.trace().len() > 1 {
            for line in self.trace() {
                write!(f, "\n  {}", escape_controls(line))?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for ScriptError {}

/// How many characters of [`ScriptError::source_line`] stand before the fault.
pub fn caret_of(error: &ScriptError) -> Option<usize> {
    Some(error.0.place.as_ref()?.excerpt.caret())
}

/// At most `limit` characters of `text`; the last is `…` if any were left out.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    let mut starts = text.char_indices().skip(limit - 1).map(|(start, _)| start);
    match (starts.next(), starts.next()) {
        (Some(last), Some(_)) => format!("{}…", &text[..last]),
        _ => text.to_owned(),
    }
}
