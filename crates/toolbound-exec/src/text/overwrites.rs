//! Keeps only the last version of a line that was drawn several times.
//!
//! Text after a carriage return replaces the line, and a backspace takes back one character. A
//! carriage return with no text after it changes nothing, so CRLF is just a line end.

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
    after_return: bool,
}

impl LineFolder {
    pub(super) fn new(max_line: usize) -> Self {
        Self {
            max_line,
            pending: Vec::new(),
            line_start: 0,
            is_line_final: false,
            after_return: false,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8], is_plain: bool, sink: Sink<'_>) {
        if is_plain && !self.after_return {
            return self.push_plain(bytes, sink);
        }
        let mut start = 0;
        for at in memchr2_iter(b'\r', BACKSPACE, bytes) {
            self.append(&bytes[start..at]);
            start = at + 1;
            match bytes[at] {
                BACKSPACE => self.erase_last_character(),
                _ => self.after_return = true,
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

    /// Passes on all that is final straight from `bytes`, which overwrite nothing.
    fn push_plain(&mut self, bytes: &[u8], sink: Sink<'_>) {
        let (lines, rest) = bytes.split_at(memrchr(b'\n', bytes).map_or(0, |at| at + 1));
        if !lines.is_empty() {
            self.finish(sink);
            sink(lines, true);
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
        let Some(&first) = text.first() else { return };
        if std::mem::take(&mut self.after_return) && first != b'\n' {
            if std::mem::take(&mut self.is_line_final) {
                self.pending.push(b'\n');
                self.line_start = self.pending.len();
            }
            self.pending.truncate(self.line_start);
        }
        if let Some(at) = memrchr(b'\n', text) {
            self.line_start = self.pending.len() + at + 1;
            self.is_line_final = false;
        }
        self.pending.extend_from_slice(text);
        self.is_line_final |= self.pending.len() - self.line_start > self.max_line;
    }

    fn erase_last_character(&mut self) {
        if self.is_line_final || self.after_return {
            return;
        }
        let line = &self.pending[self.line_start..];
        let start = line.iter().rposition(|byte| byte & 0xC0 != 0x80);
        self.pending.truncate(self.line_start + start.unwrap_or(0));
    }
}
