//! One line of a script with a caret under it, for error messages.

use std::fmt;

use limits_core::internal::fixed::syntax::EXCERPT_CONTEXT_CHARS;
use limits_core::internal::{escape_controls, underline};

use crate::ast::Span;

/// The part of a line around a [`Span`]. It displays as two lines: the text, then a caret.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Excerpt {
    line: u32,
    text: String,
    caret: usize,
}

impl Excerpt {
    /// Finds `span` in the `source` that it was parsed from.
    pub fn new(source: &str, span: Span) -> Self {
        let line = nth_line(source.strip_prefix('\u{feff}').unwrap_or(source), span.line);
        let column = (span.column as usize).saturating_sub(1);
        let skipped = column.saturating_sub(EXCERPT_CONTEXT_CHARS);
        let mut chars = line
            .chars()
            .skip(skipped)
            .map(|c| if c == '\t' { ' ' } else { c });
        let before: String = chars.by_ref().take(column - skipped).collect();
        let after: String = chars.by_ref().take(EXCERPT_CONTEXT_CHARS).collect();

        let mut text = String::from(if skipped > 0 { "…" } else { "" });
        text += &escape_controls(&before);
        let caret = text.chars().count();
        text += &escape_controls(&after);
        if chars.next().is_some() {
            text.push('…');
        }
        Self {
            line: span.line,
            text,
            caret,
        }
    }

    /// The line without its number or caret.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many characters of that text stand before the caret.
    pub fn caret(&self) -> usize {
        self.caret
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let before: String = self.text.chars().take(self.caret).collect();
        let after = &self.text[before.len()..];
        f.write_str(&underline(&self.line.to_string(), [&before, "", after]))
    }
}

/// Lines end in LF, CRLF or CR, as they do for the lexer.
fn nth_line(mut rest: &str, number: u32) -> &str {
    let line_end = |text: &str| memchr::memchr2(b'\n', b'\r', text.as_bytes());
    for _ in 1..number {
        let Some(end) = line_end(rest) else { return "" };
        rest = rest[end..].strip_prefix("\r\n").unwrap_or(&rest[end + 1..]);
    }
    &rest[..line_end(rest).unwrap_or(rest.len())]
}
