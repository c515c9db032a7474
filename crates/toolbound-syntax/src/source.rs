//! Checks a script's size and encoding before it is parsed.

use limits_core::Limits;
use limits_core::internal::{format_size, is_utf16, key};

use crate::SyntaxError;
use crate::ast::Span;

/// The text of a script file, ready for [`parse`](crate::parse).
///
/// A host need read no more than one byte past `max_source_size` to get the right answer.
///
/// # Errors
/// If the file is larger than `max_source_size` or is not UTF-8.
pub fn decode<'s>(bytes: &'s [u8], limits: &Limits) -> Result<&'s str, SyntaxError> {
    const REMEDY: &str = "save it as UTF-8";
    check_size(bytes.len(), limits)?;
    if is_utf16(bytes) {
        return Err(SyntaxError::new(Span::START, "The script is UTF-16 text").with_hint(REMEDY));
    }
    str::from_utf8(bytes).map_err(|error| {
        let (valid, invalid) = bytes.split_at(error.valid_up_to());
        let message = format!("The script is not valid UTF-8 (byte 0x{:02X})", invalid[0]);
        SyntaxError::new(end_of(&String::from_utf8_lossy(valid)), message)
            .with_hint(REMEDY)
            .in_source(&String::from_utf8_lossy(bytes))
    })
}

pub(crate) fn check_size(size: usize, limits: &Limits) -> Result<(), SyntaxError> {
    let most = limits.max_source_size();
    if size <= most {
        return Ok(());
    }
    let message = format!("The script is larger than {}", format_size(most as u64));
    Err(SyntaxError::new(Span::START, message)
        .with_hint("read large data through a tool, or raise `max_source_size`")
        .with_limit(key::max_source_size))
}

fn end_of(text: &str) -> Span {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let breaks = text.matches(['\n', '\r']).count() - text.matches("\r\n").count();
    let last_line = text.rsplit(['\n', '\r']).next().unwrap_or_default();
    Span {
        line: 1 + breaks as u32,
        column: 1,
    }
    .after(last_line)
}
