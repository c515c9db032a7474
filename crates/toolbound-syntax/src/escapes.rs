//! Reads the escapes in a string token.

use limits_core::internal::escape_controls;

use crate::SyntaxError;
use crate::token::{Kind, Token};

/// The text that a string token, or one piece of an interpolated string, stands for.
pub(crate) fn string_value(token: &Token<'_>) -> Result<Box<str>, SyntaxError> {
    let closer = match token.kind {
        Kind::StrHead | Kind::StrMiddle => "\\(",
        _ => "\"",
    };
    let end = token.text.len() - closer.len();
    let mut rest = &token.text[1..end];
    let mut value = String::with_capacity(rest.len());
    while let Some(backslash) = memchr::memchr(b'\\', rest.as_bytes()) {
        value.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let (character, length) = escape(rest).map_err(|(message, hint)| {
            let span = token.span.after(&token.text[..end - rest.len()]);
            SyntaxError::new(span, message).with_hint(hint)
        })?;
        value.push(character);
        rest = &rest[length..];
    }
    value.push_str(rest);
    Ok(value.into())
}

/// The character that `text` starts with and the length of its escape, or a message and a hint.
fn escape(text: &str) -> Result<(char, usize), (String, &'static str)> {
    let shown = |count| escape_controls(&text.chars().take(count).collect::<String>()).into_owned();
    let simple = match text.as_bytes().get(1) {
        Some(b'n') => '\n',
        Some(b't') => '\t',
        Some(b'r') => '\r',
        Some(b'0') => '\0',
        Some(b'"') => '"',
        Some(b'\\') => '\\',
        Some(b'x') => {
            let character = code_unit(text, "\\x", 2).and_then(|unit| char::from_u32(unit.into()));
            return character.map(|character| (character, 4)).ok_or_else(|| {
                (
                    format!("Invalid \\x escape: {}", shown(4)),
                    "give two hex digits, as in `\\x1b`",
                )
            });
        }
        Some(b'u') => {
            return unicode_escape(text).ok_or_else(|| {
                let hint = "give four hex digits, as in `\\u00e9`, and both halves of a surrogate \
                            pair; or type the character itself";
                (format!("Invalid \\u escape: {}", shown(6)), hint)
            });
        }
        other => {
            let hint = match other {
                Some(b'\'') => "a single quote needs no backslash",
                _ => "double a backslash to keep it, as in the pattern \"\\\\d+\"",
            };
            return Err((format!("Unsupported escape sequence: {}", shown(2)), hint));
        }
    };
    Ok((simple, 2))
}

fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let first = code_unit(text, "\\u", 4)?;
    let second = code_unit(&text[6..], "\\u", 4);
    let character = char::decode_utf16([first].into_iter().chain(second))
        .next()?
        .ok()?;
    Some((character, 6 * character.len_utf16()))
}

fn code_unit(text: &str, prefix: &str, digits: usize) -> Option<u16> {
    let hex = text.strip_prefix(prefix)?.get(..digits)?;
    // `from_str_radix` would take a sign.
    if hex.starts_with('+') {
        return None;
    }
    u16::from_str_radix(hex, 16).ok()
}
