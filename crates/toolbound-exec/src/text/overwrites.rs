//! Keeps only the last version of a line that was drawn several times, and counts what is lost.
//!
//! Text after a carriage return replaces the line, and a backspace takes back one character. A
//! carriage return with no text after it changes nothing, so CRLF is just a line end. NUL is no
//! text either, so UTF-16, where a NUL follows every carriage return, loses no line.

use memchr::{memchr2_iter, memrchr};

use super::control_scan::BACKSPACE;

/// Takes bytes, and whether they are known to be free of control characters.
type Sink<'a> = &'a mut dyn FnMut(&[u8], bool);

#[derive(Debug)]
pub(super) struct LineFolder {
    max_line: usize,
    /// Finished lines that have not been passed on yet, then the current line.
    pending: Vec<u8>,
    /// Where the current line starts in `pending`.
    line_start: usize,
    /// The current line has passed `max_line` or has been released, so it is no longer held back
    /// and cannot be overwritten.
    is_line_final: bool,
    last: Last,
    overwritten_lines: u64,
    /// Whether backspaces have taken text from the current version of the line.
    has_erased: bool,
    /// Whether the current line began after a carriage return.
    is_redrawn: bool,
    has_utf16_line_end: bool,
}

/// What the stream so far ends in.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Last {
    Text,
    Return,
    ReturnAndNul,
}

impl LineFolder {
    pub(super) fn new(max_line: usize) -> Self {
        Self {
            max_line,
            pending: Vec::new(),
            line_start: 0,
            is_line_final: false,
            last: Last::Text,
            overwritten_lines: 0,
            has_erased: false,
            is_redrawn: false,
            has_utf16_line_end: false,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8], is_plain: bool, sink: Sink<'_>) {
        if is_plain && self.last == Last::Text {
            return self.push_plain(bytes, sink);
        }
        let mut start = 0;
        for at in memchr2_iter(b'\r', BACKSPACE, bytes) {
            self.append(&bytes[start..at]);
            start = at + 1;
            match bytes[at] {
                BACKSPACE => self.erase_last_character(),
                _ => self.last = Last::Return,
            }
        }
        self.append(&bytes[start..]);
        let settled = if self.is_line_final {
            self.pending.len()
        } else {
            self.line_start
        };
        sink(&self.pending[..settled], false);
        self.pending.drain(..settled);
        self.line_start = 0;
    }

    pub(super) fn finish(&mut self, sink: Sink<'_>) {
        sink(&self.pending, false);
        self.pending.clear();
    }

    pub(super) fn release_unfinished_line(&mut self, sink: Sink<'_>) {
        if !self.pending.is_empty() {
            self.finish(sink);
            self.is_line_final = true;
        }
    }

    /// Whether a line is held back that has replaced an earlier version, or may be about to be replaced.
    pub(super) fn is_redrawing(&self) -> bool {
        !self.pending.is_empty() && (self.is_redrawn || self.last == Last::Return)
    }

    pub(super) fn overwritten_lines(&self) -> u64 {
        self.overwritten_lines
    }

    pub(super) fn has_utf16_line_end(&self) -> bool {
        self.has_utf16_line_end
    }

    /// Passes on all that is final straight from `bytes`, which overwrite nothing.
    fn push_plain(&mut self, bytes: &[u8], sink: Sink<'_>) {
        let (lines, rest) = bytes.split_at(memrchr(b'\n', bytes).map_or(0, |at| at + 1));
        if !lines.is_empty() {
            self.finish(sink);
            sink(lines, true);
            self.is_redrawn = false;
            self.has_erased = false;
            self.is_line_final = false;
        }
        self.is_line_final |= self.pending.len() + rest.len() > self.max_line;
        if self.is_line_final {
            self.finish(sink);
            sink(rest, true);
        } else {
            self.pending.extend_from_slice(rest);
        }
    }

    fn append(&mut self, text: &[u8]) {
        match (self.last, text) {
            (_, []) => return,
            (Last::Return, [0, b'\n', ..]) | (Last::ReturnAndNul, [b'\n', ..]) => {
                self.has_utf16_line_end = true;
            }
            (Last::Return, [0 | b'\n', ..]) => {}
            (Last::Return, _) => self.restart_line(),
            _ => {}
        }
        self.last = if self.last == Last::Return && text == [0] {
            Last::ReturnAndNul
        } else {
            Last::Text
        };
        if let Some(at) = memrchr(b'\n', text) {
            self.line_start = self.pending.len() + at + 1;
            self.is_redrawn = false;
            self.has_erased = false;
            self.is_line_final = false;
        }
        self.pending.extend_from_slice(text);
        self.is_line_final |= self.pending.len() - self.line_start > self.max_line;
    }

    /// Makes way for a new version of the current line.
    fn restart_line(&mut self) {
        if self.is_line_final {
            self.pending.push(b'\n');
            self.line_start = self.pending.len();
            self.is_line_final = false;
        }
        self.drop_from(self.line_start);
        self.is_redrawn = true;
        self.has_erased = false;
    }

    fn erase_last_character(&mut self) {
        if self.last == Last::Return {
            return;
        }
        self.last = Last::Text;
        if !self.is_line_final {
            let line = &self.pending[self.line_start..];
            let start = line.iter().rposition(|byte| byte & 0xC0 != 0x80);
            self.drop_from(self.line_start + start.unwrap_or(0));
        }
    }

    /// Drops the end of the current line. A version of a line is counted once, and a blank one not at all.
    fn drop_from(&mut self, start: usize) {
        if !self.has_erased && !self.pending[start..].trim_ascii().is_empty() {
            self.overwritten_lines += 1;
            self.has_erased = true;
        }
        self.pending.truncate(start);
    }
}
