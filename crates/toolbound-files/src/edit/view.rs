//! A text with every line ending as LF, and the way from a place in it to the text's own bytes.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memmem, memrchr};

use crate::text::{LineEnding, end_lines_with_lf};

pub(super) struct View<'a> {
    pub(super) bytes: Cow<'a, [u8]>,
    text: &'a [u8],
    endings: Endings,
}

/// How a view differs from its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Endings {
    Same,
    /// Each CRLF has lost its CR.
    Shortened,
    /// The text has no LF, and each CR has become one.
    Swapped,
}

impl<'a> View<'a> {
    /// With `is_exact`, the view is the text itself.
    pub(super) fn new(text: &'a [u8], is_exact: bool) -> Self {
        let (bytes, endings) = if is_exact || memchr(b'\r', text).is_none() {
            (Cow::Borrowed(text), Endings::Same)
        } else if LineEnding::usual_in(text) == LineEnding::Cr {
            let mut bytes = text.to_vec();
            end_lines_with_lf(&mut bytes);
            (bytes.into(), Endings::Swapped)
        } else {
            let (mut bytes, mut from) = (Vec::with_capacity(text.len()), 0);
            for cr in memmem::find_iter(text, b"\r\n") {
                bytes.extend_from_slice(&text[from..cr]);
                from = cr + 1;
            }
            bytes.extend_from_slice(&text[from..]);
            (bytes.into(), Endings::Shortened)
        };
        Self {
            bytes,
            text,
            endings,
        }
    }
}

/// Copies a view's text from start to end, with parts of the view replaced.
pub(super) struct Splicer<'a> {
    view: &'a View<'a>,
    /// How far it has come in the view, and in the text.
    in_view: usize,
    in_text: usize,
    /// The ending of the line that it is in, and where in the text that line ends.
    line: Option<(LineEnding, usize)>,
    result: Vec<u8>,
}

impl<'a> Splicer<'a> {
    pub(super) fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            in_view: 0,
            in_text: 0,
            line: None,
            result: Vec::with_capacity(view.text.len()),
        }
    }

    /// Puts `new` in the place of `range`, which follows every earlier one. Its lines end as the
    /// line does in which it starts. Returns where it lies in the result.
    pub(super) fn replace(&mut self, range: Range<usize>, new: &[u8]) -> Range<usize> {
        let kept = self.advance_to(range.start);
        self.result.extend_from_slice(kept);
        let start = self.result.len();
        let ending = self.line_ending().as_str();
        for line in new.split_inclusive(|&byte| byte == b'\n') {
            match line.strip_suffix(b"\n") {
                Some(line) if !line.ends_with(b"\r") => {
                    self.result.extend_from_slice(line);
                    self.result.extend_from_slice(ending.as_bytes());
                }
                _ => self.result.extend_from_slice(line),
            }
        }
        self.advance_to(range.end);
        start..self.result.len()
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        let rest = &self.view.text[self.in_text..];
        self.result.extend_from_slice(rest);
        self.result
    }

    /// Goes on to `position` in the view, and returns the part of the text that it has passed.
    fn advance_to(&mut self, position: usize) -> &'a [u8] {
        let (text, start) = (self.view.text, self.in_text);
        if self.view.endings == Endings::Shortened {
            for _ in self.in_view..position {
                let is_crlf = text[self.in_text..].starts_with(b"\r\n");
                self.in_text += 1 + usize::from(is_crlf);
            }
        } else {
            self.in_text = position;
        }
        self.in_view = position;
        &text[start..self.in_text]
    }

    /// A last line without an ending counts as the one before it does.
    fn line_ending(&mut self) -> LineEnding {
        let text = self.view.text;
        match (self.view.endings, self.line) {
            (Endings::Same, _) => return LineEnding::Lf,
            (Endings::Swapped, _) => return LineEnding::Cr,
            // Without this, many changes in one long line would each search for its end.
            (_, Some((ending, end))) if self.in_text <= end => return ending,
            _ => {}
        }
        let end = memchr(b'\n', &text[self.in_text..]).map(|ahead| self.in_text + ahead);
        let ending = match end.or_else(|| memrchr(b'\n', text)) {
            Some(line_feed) if text[..line_feed].ends_with(b"\r") => LineEnding::CrLf,
            _ => LineEnding::Lf,
        };
        self.line = Some((ending, end.unwrap_or(text.len())));
        ending
    }
}
