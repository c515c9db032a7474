//! Finds the rows of a file and the name that each one claims.

use std::iter;

use limits_core::internal::is_hidden;
use memchr::{memchr, memchr_iter};

/// The bytes of one row, without its line ending.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) number: usize,
    pub(crate) bytes: &'a [u8],
    /// The line has a carriage return inside it, and these bytes are only one side of it.
    pub(crate) has_lone_cr: bool,
}

impl<'a> Line<'a> {
    /// The text up to the first byte that is not UTF-8.
    pub(crate) fn text(&self) -> &'a str {
        str::from_utf8(self.bytes).unwrap_or_else(|_| {
            let first = self.bytes.utf8_chunks().next();
            first.map_or("", |chunk| chunk.valid())
        })
    }

    /// The name that the writer meant, however faulty the row.
    ///
    /// A damaged `RED` row must still collide with a `GREEN` row of that name, so this is more
    /// lenient than the reading of the fields.
    pub(crate) fn name(&self) -> &'a str {
        let text = self.text().trim_matches(is_blank);
        let field = text.split('\t').next().unwrap_or(text);
        match field.split_once(char::is_whitespace) {
            Some((word, rest)) if field.len() == text.len() || rest.contains('/') => word,
            _ => field,
        }
        .trim_end_matches(is_blank)
    }

    fn is_row(&self) -> bool {
        let text = self.text();
        match text.trim_start_matches(is_blank) {
            "" => text.len() < self.bytes.len(),
            rest => !rest.starts_with('#'),
        }
    }
}

/// Every line that is neither blank nor a comment.
///
/// Editors disagree on whether a lone carriage return ends a line. The text on each side of one
/// therefore counts as a faulty row and blocks its name, which is safe whichever way it was meant.
pub(crate) fn rows(file: &[u8]) -> impl Iterator<Item = Line<'_>> {
    split(file, b'\n')
        .zip(1..)
        .flat_map(|(mut line, number)| {
            // Files that were joined together have a byte-order mark in the middle.
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            while let Some(shorter) = line.strip_suffix(b"\r") {
                line = shorter;
            }
            let has_lone_cr = memchr(b'\r', line).is_some();
            split(line, b'\r').map(move |bytes| Line {
                number,
                bytes,
                has_lone_cr,
            })
        })
        .filter(Line::is_row)
}

fn split(bytes: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr_iter(separator, bytes)
        .chain(iter::once(bytes.len()))
        .map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

/// Whether `c` is white space or invisible.
pub(crate) fn is_blank(c: char) -> bool {
    c == ' ' || is_hidden(c)
}
