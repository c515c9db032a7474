//! Showing a few numbered lines of a text.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use limits_core::internal::fixed::files::{EDIT_CONTEXT_LINES, EXCERPT_LINES};
use memchr::memchr;

use crate::text::push_short_line;

/// The line, counted from 1, that holds the byte at `position`.
pub(super) fn line_number(text: &[u8], position: usize) -> usize {
    1 + bytecount::count(&text[..position], line_end(text))
}

fn line_end(text: &[u8]) -> u8 {
    match memchr(b'\n', text) {
        Some(_) => b'\n',
        None => b'\r',
    }
}

/// Appends the lines of each of `changes`, which are in order, and the lines around them.
pub(super) fn show_changes(text: &[u8], changes: &[Range<usize>], output: &mut Vec<u8>) {
    let mut last_shown = 0;
    for change in changes {
        let first = line_number(text, change.start).saturating_sub(EDIT_CONTEXT_LINES);
        let last = line_number(text, change.end) + EDIT_CONTEXT_LINES;
        if last_shown > 0 && first > last_shown + 1 {
            output.extend_from_slice(b"--\n");
        }
        show_lines(text, first.max(last_shown + 1)..=last, change.start, output);
        last_shown = last;
    }
}

/// Appends the first few of `lines`. A long line that holds the byte at `focus` is cut around it.
pub(super) fn show_lines(
    text: &[u8],
    lines: RangeInclusive<usize>,
    focus: usize,
    output: &mut Vec<u8>,
) {
    let end = line_end(text);
    let (mut start, mut number) = (0, 1);
    while start < text.len() && number <= *lines.end() {
        if number == lines.start() + EXCERPT_LINES {
            output.extend_from_slice("…\n".as_bytes());
            break;
        }
        let length = memchr(end, &text[start..]).unwrap_or(text.len() - start);
        if lines.contains(&number) {
            let line = &text[start..start + length];
            let focus = focus.checked_sub(start).filter(|&focus| focus <= length);
            let _ = write!(output, "{number}\t");
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            push_short_line(output, line, focus.unwrap_or(0));
            output.push(b'\n');
        }
        start += length + 1;
        number += 1;
    }
}
