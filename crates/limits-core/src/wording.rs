//! Puts a user's text into a message, cut short and with hidden characters escaped.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::fixed::own::{EXCERPT_CHARS, SPELLING_WORK};

/// `text` in backquotes, cut short and with anything invisible spelled out.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("`{}…`", escape_controls(&text[..end])),
        None => format!("`{}`", escape_controls(text)),
    }
}

/// Whether a terminal would act on `c`, or hide it.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || (c.is_whitespace() && c != ' ')
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// `text` on one line, with no character that a terminal would act on or hide.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    Cow::Owned(escaped)
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > EXCERPT_CHARS {
        return None;
    }
    let typed = typed.to_ascii_lowercase();
    let tolerance = (typed.len() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= tolerance)
        .take(SPELLING_WORK / (typed.len() + 8).pow(2))
        .map(|candidate| {
            (
                strsim::osa_distance(&typed, &candidate.to_ascii_lowercase()),
                candidate,
            )
        })
        .filter(|&(distance, _)| distance <= tolerance && distance < typed.len())
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Whether a file starts as UTF-16 text does, so that its refusal can name the cause.
pub fn is_utf16(bytes: &[u8]) -> bool {
    match *bytes {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => true,
        [a, 0, b, 0, ..] | [0, a, 0, b, ..] => a != 0 && b != 0,
        _ => false,
    }
}

/// A numbered line of a file, and under it a caret for each column of `marked`, which follows
/// `before` in the line. The three parts must already be free of hidden characters.
pub fn underline(number: &str, [before, marked, after]: [&str; 3]) -> String {
    // A terminal gives a wide character two columns, and a combining mark none.
    let gutter = " ".repeat(number.len());
    let indent = " ".repeat(before.width());
    let carets = "^".repeat(marked.width().max(1));
    format!("{number} | {before}{marked}{after}\n{gutter} | {indent}{carets}")
}
