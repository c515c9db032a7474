//! Words a script's failure so that its author can repair it.

use limits_core::internal::fixed::js::EXCERPT_CHARS;
use limits_core::internal::key;
use limits_core::{Key, Limits};
use toolbound_exec::Ending;

use crate::hints;
use crate::protocol::{SOURCE_NAME, SOURCE_PREFIX, TOP_LEVEL, Thrown, When};

/// Why a script failed.
#[derive(Debug, Default)]
pub struct Failure {
    /// One of the kinds that `docs/results.md` lists.
    pub kind: String,
    /// The error's name and message.
    pub message: String,
    /// Where in the script, if that is known.
    pub place: Option<Place>,
    /// What to change.
    pub hint: Option<String>,
    /// The limit that was reached.
    pub limit: Option<Key>,
    /// The calls that led there, innermost first.
    pub trace: Vec<String>,
}

/// A place in a script.
#[derive(Debug)]
pub struct Place {
    /// Counted from 1.
    pub line: usize,
    /// The character in that line, counted from 1.
    pub column: usize,
    /// The line, or of a long one the part around the column.
    pub excerpt: String,
    /// Characters of `excerpt` before the column.
    pub caret: usize,
}

impl Failure {
    /// The script has passed its `max_memory`.
    pub fn out_of_memory(limits: &Limits) -> Self {
        let remedy = "keep less data at once";
        Self::at_limit("Memory limit exceeded", key::max_memory, remedy, limits)
    }

    /// The memory that the script shares with others has run out.
    pub fn out_of_shared_memory(limits: &Limits) -> Self {
        let remedy = "try again when other scripts have ended";
        Self::at_limit(
            "Memory limit exceeded",
            key::max_total_memory,
            remedy,
            limits,
        )
    }

    pub(crate) fn out_of_steps(limits: &Limits) -> Self {
        let remedy = "look for a loop that never ends, do less work";
        Self::at_limit(
            "Execution step limit exceeded",
            key::max_steps,
            remedy,
            limits,
        )
    }

    pub(crate) fn out_of_tool_calls(limits: &Limits) -> Self {
        let remedy = "do more in each call";
        Self::at_limit(
            "Tool call limit exceeded",
            key::max_tool_calls,
            remedy,
            limits,
        )
    }

    pub(crate) fn too_deep(limits: &Limits) -> Self {
        let message = "An argument is nested too deeply";
        Self::at_limit(
            message,
            key::max_argument_depth,
            "pass a flatter value",
            limits,
        )
    }

    pub(crate) fn deadlock() -> Self {
        let message = "The script awaits a promise that nothing can settle";
        let hint = "no tool or timer is left to wait for; call `resolve` or `reject` on every path";
        Self::new("deadlock", message, hint)
    }

    pub(crate) fn crash(ending: Option<Ending>) -> Self {
        let message = match ending {
            Some(Ending::Signaled(signal)) => {
                format!("The script's process was ended by signal {signal}")
            }
            _ => "The script's process was lost".to_owned(),
        };
        let hint = "its tools may have run; if nobody killed the process, the engine has crashed, \
                    so do the last step in another way";
        Self::new("crash", &message, hint)
    }

    pub(crate) fn unbalanced(source: &str) -> Self {
        let last_line = source.trim_end().split('\n').count();
        let message = "SyntaxError: unexpected end of the script";
        Self {
            place: Place::new(source, last_line, usize::MAX),
            ..Self::new("syntax", message, "a bracket or quote has no partner")
        }
    }

    pub(crate) fn null_character(source: &str, offset: usize) -> Self {
        let message = "SyntaxError: the script has a null character";
        Self {
            place: Place::at_offset(source, offset),
            ..Self::new("syntax", message, "remove it, or write `\\0` in a string")
        }
    }

    /// `tools` are those that the script could have called.
    pub(crate) fn thrown(thrown: &Thrown, source: &str, tools: &[String], limits: &Limits) -> Self {
        let mut frames = frames_of(&thrown.stack, source);
        if thrown.name.is_none() {
            // The engine's record of such a throw can be that of an earlier error.
            frames.truncate(1);
            frames.retain(|(_, place)| place.excerpt.contains("throw"));
        }
        let mut failure = Self {
            kind: kind_of(thrown).to_owned(),
            message: message_of(thrown, limits.max_error_length()),
            trace: trace_of(&frames, limits.max_trace_lines()),
            place: frames.into_iter().next().map(|(_, place)| place),
            ..Self::default()
        };

        let is_from_engine = matches!(
            thrown.name.as_deref(),
            Some("RangeError" | "InternalError" | "SyntaxError")
        );
        let at_limit = match thrown.message.as_str() {
            "Maximum call stack size exceeded" | "stack overflow" if is_from_engine => {
                let remedy = "give the recursion a base case, use a loop";
                Some(Self::at_limit(
                    "Call stack overflow",
                    key::max_frames,
                    remedy,
                    limits,
                ))
            }
            "string too long"
            | "invalid string length"
            | "invalid array buffer length"
            | "BigInt is too large"
            | "BigInt is too large to allocate"
                if is_from_engine =>
            {
                let message = format!("Memory limit exceeded ({})", failure.message);
                let hint = "the engine cannot hold so large a value; keep less data at once";
                Some(Self {
                    limit: Some(key::max_memory),
                    ..Self::new("sandbox", &message, hint)
                })
            }
            _ => None,
        };
        if let Some(at_limit) = at_limit {
            return Self {
                place: failure.place,
                trace: failure.trace,
                ..at_limit
            };
        }

        if thrown.when == When::Compiling && failure.place.is_none() {
            // The engine has stumbled over the end of the function that holds the script.
            failure = Self::unbalanced(source);
        }
        if failure.place.is_none() && thrown.message.starts_with(hints::IMPORT_FAILURE) {
            let import = source.find("import(");
            failure.place = import.and_then(|offset| Place::at_offset(source, offset));
        }
        failure.hint = hints::hint(thrown, failure.place.as_ref(), source, tools).or(failure.hint);
        failure
    }

    fn new(kind: &str, message: &str, hint: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            message: message.to_owned(),
            hint: Some(hint.to_owned()),
            ..Self::default()
        }
    }

    fn at_limit(message: &str, limit: Key, remedy: &str, limits: &Limits) -> Self {
        let value = limits.get(limit);
        let hint = format!("`{limit}` is {value}; {remedy}, or have it raised");
        Self {
            limit: Some(limit),
            ..Self::new("sandbox", message, &hint)
        }
    }
}

impl Place {
    fn at_offset(source: &str, offset: usize) -> Option<Self> {
        let before = &source[..offset];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.matches('\n').count() + 1;
        Self::new(source, line, offset - line_start)
    }

    /// The place `offset` bytes into a line of `source`, if there is such a line.
    fn new(source: &str, line: usize, offset: usize) -> Option<Self> {
        let text = source.split('\n').nth(line.checked_sub(1)?)?;
        let before = text[..text.floor_char_boundary(offset)].chars().count();
        let skipped = before.saturating_sub(EXCERPT_CHARS);
        let caret = before - skipped;
        let excerpt = text.chars().skip(skipped).take(caret + EXCERPT_CHARS);
        Some(Self {
            line,
            column: before + 1,
            excerpt: excerpt.collect(),
            caret,
        })
    }
}

/// The functions of the script itself in `stack`, and where each was.
///
/// A line is `at NAME (script:LINE:COLUMN)`, or for a syntax error `at script:LINE:COLUMN`.
fn frames_of<'a>(stack: &'a str, source: &str) -> Vec<(&'a str, Place)> {
    let frame_of = |text: &'a str| {
        let text = text.trim().strip_prefix("at ")?;
        let (function, place) = text.rsplit_once(" (").unwrap_or(("", text));
        let place = place.trim_end_matches(')').strip_prefix(SOURCE_NAME)?;
        let (line, column) = place.strip_prefix(':')?.split_once(':')?;
        let (line, column) = (line.parse().ok()?, column.parse::<usize>().ok()?);
        let prefix = if line == 1 { SOURCE_PREFIX.len() } else { 0 };
        let place = Place::new(source, line, column.saturating_sub(1 + prefix))?;
        Some((function, place))
    };
    stack.lines().filter_map(frame_of).collect()
}

fn trace_of(frames: &[(&str, Place)], most_lines: usize) -> Vec<String> {
    let mut trace = Vec::new();
    for (function, place) in frames {
        let function = if *function == TOP_LEVEL {
            "the script"
        } else {
            function
        };
        let function: String = function.chars().take(EXCERPT_CHARS).collect();
        trace.push(format!("in {function}, line {}", place.line));
    }
    trace.dedup();
    trace.truncate(most_lines);
    trace
}

fn kind_of(thrown: &Thrown) -> &str {
    match (&thrown.refusal, thrown.name.as_deref()) {
        _ if thrown.when == When::Compiling => "syntax",
        (Some(_), _) => "tool",
        (_, Some("ReferenceError")) => "name",
        (_, Some("TypeError")) => "type",
        (_, Some("RangeError" | "SyntaxError" | "URIError")) => "value",
        _ => "thrown",
    }
}

fn message_of(thrown: &Thrown, most_chars: usize) -> String {
    let message = match (&thrown.refusal, &thrown.name) {
        (Some((_, kind)), _) => format!("Error ({kind}): {}", thrown.message),
        (None, Some(name)) if thrown.message.is_empty() => name.clone(),
        (None, Some(name)) => format!("{name}: {}", thrown.message),
        (None, None) => thrown.message.clone(),
    };
    let message = match thrown.when {
        When::Unhandled => format!("Unhandled rejection: {message}"),
        _ => message,
    };
    if message.chars().count() <= most_chars {
        return message;
    }
    message.chars().take(most_chars - 1).chain(['…']).collect()
}
