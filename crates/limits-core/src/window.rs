//! The head and tail of a stream of text, in memory that does not grow with the stream.

use std::collections::VecDeque;
use std::time::Duration;

use crate::fixed::own::LONGEST_NOTICE_AND_SUFFIX;
use crate::units::format_duration;

/// Ends the output of a cancelled call.
pub const INTERRUPTED_SUFFIX: &str = "\n[Command interrupted]";

/// Ends the output of a call that used up `timeout`.
pub fn timeout_suffix(timeout: Duration) -> String {
    format!("\n[Command timed out after {}]", format_duration(timeout))
}

/// Keeps enough of a stream to show its start and end within a number of characters.
#[derive(Debug, Clone)]
pub struct Window {
    limit: usize,
    head: String,
    head_room: usize,
    /// The latest bytes after the head. The oldest may be the end of a character.
    tail: VecDeque<u8>,
    total_chars: u64,
}

impl Window {
    /// A window that renders at most `limit` characters.
    pub fn new(limit: usize) -> Self {
        let head_room = two_fifths(limit);
        Self {
            limit,
            head: String::new(),
            head_room,
            tail: VecDeque::new(),
            total_chars: 0,
        }
    }

    /// Adds the next piece of the stream.
    pub fn push(&mut self, text: &str) {
        let chars = bytecount::num_chars(text.as_bytes());
        self.total_chars += chars as u64;
        let head = first_chars(text, self.head_room);
        self.head_room -= head.chars().count();
        self.head.push_str(head);

        let mut capacity = self.limit.saturating_mul(char::MAX_LEN_UTF8);
        if head.is_empty() && chars >= self.limit {
            // This piece fills the tail alone, and its last `limit` characters fit in this much.
            capacity = capacity.min(self.limit + (text.len() - chars));
            self.tail.clear();
        }
        let rest = &text.as_bytes()[head.len()..];
        let rest = &rest[rest.len().saturating_sub(capacity)..];
        self.tail
            .drain(..(self.tail.len() + rest.len()).saturating_sub(capacity));
        self.tail.extend(rest);
    }

    /// Characters pushed so far.
    pub fn total_chars(&self) -> u64 {
        self.total_chars
    }

    /// The stream so far, then `suffix`. If they do not fit, a notice replaces the stream's middle.
    pub fn render(&self, suffix: &str) -> Rendered {
        let suffix = last_chars(suffix, self.limit);
        let room = self.limit - suffix.chars().count();
        let kept = self.kept();
        let truncated = self.total_chars > room as u64;
        let mut text = if truncated {
            shorten(&kept, self.total_chars, room)
        } else {
            kept
        };
        text.push_str(suffix);
        Rendered {
            text,
            truncated,
            total_chars: self.total_chars,
        }
    }

    /// Head and tail as one text. Where bytes between them were dropped, the tail alone has more
    /// characters than any rendering takes from the end, so the join is never shown.
    fn kept(&self) -> String {
        let is_continuation = |byte: &u8| byte & 0xC0 == 0x80;
        let tail: Vec<u8> = self
            .tail
            .iter()
            .copied()
            .skip_while(is_continuation)
            .collect();
        self.head.clone() + &String::from_utf8_lossy(&tail)
    }
}

/// The start and end of a stream of `total_chars`, with a notice between them, in `room` characters.
///
/// `kept` must be longer than `room`. It is the stream, or the stream's start and end with anything
/// between them, such as an earlier result of this function.
pub fn shorten(kept: &str, total_chars: u64, room: usize) -> String {
    // Keeping less can lengthen the notice, so look for the most that fits beside its own.
    let notice_for = |shown: usize| notice(total_chars - shown as u64, total_chars);
    let most = room.min(usize::try_from(total_chars).unwrap_or(room));
    let fitting = (0..=most)
        .rev()
        .find(|&shown| shown + notice_for(shown).len() <= room);
    let Some(shown) = fitting else {
        // Part of a notice could state a false count; the end of the text says more.
        return last_chars(kept, room).to_owned();
    };
    let head = two_fifths(shown);
    [
        first_chars(kept, head),
        &notice_for(shown),
        last_chars(kept, shown - head),
    ]
    .concat()
}

/// Splits what [`Window::render`] gave into the part that shows the stream, and the suffix.
pub fn split_suffix(text: &str, truncated: bool, total_chars: u64) -> (&str, &str) {
    let stream_chars = if truncated {
        shortened_length(text, total_chars)
    } else {
        usize::try_from(total_chars).ok()
    };
    match stream_chars {
        Some(count) => text.split_at(first_chars(text, count).len()),
        None => (text, ""),
    }
}

/// The characters that [`shorten`] gave, which `text` starts with. The count of those that it shows
/// fixes both the place and the words of the notice, so only the true count finds it.
fn shortened_length(text: &str, total_chars: u64) -> Option<usize> {
    let length = text.chars().count();
    for shown in length.saturating_sub(LONGEST_NOTICE_AND_SUFFIX)..length {
        let notice = notice(total_chars.checked_sub(shown as u64)?, total_chars);
        let head = first_chars(text, two_fifths(shown));
        if text[head.len()..].starts_with(&notice) {
            return Some(shown + notice.len());
        }
    }
    None
}

/// Text that fits its limit, with the figures of the whole stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rendered {
    text: String,
    truncated: bool,
    total_chars: u64,
}

impl Rendered {
    /// The text, notice and suffix included.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text, without a copy.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Whether any of the stream is left out.
    pub fn truncated(&self) -> bool {
        self.truncated
    }

    /// Characters in the whole stream, not counting the suffix.
    pub fn total_chars(&self) -> u64 {
        self.total_chars
    }
}

fn notice(omitted: u64, total: u64) -> String {
    let (omitted, total) = (with_commas(omitted), with_commas(total));
    format!("\n\n... [OUTPUT TRUNCATED - {omitted} chars omitted out of {total} total] ...\n\n")
}

fn with_commas(number: u64) -> String {
    match number {
        ..1_000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1_000), number % 1_000),
    }
}

fn two_fifths(count: usize) -> usize {
    count / 5 * 2 + count % 5 * 2 / 5
}

fn first_chars(text: &str, count: usize) -> &str {
    let mut rest = text.chars();
    if count > 0 {
        rest.nth(count - 1);
    }
    &text[..text.len() - rest.as_str().len()]
}

fn last_chars(text: &str, count: usize) -> &str {
    let start = text.char_indices().rev().take(count).last();
    &text[start.map_or(text.len(), |(index, _)| index)..]
}
