//! Decodes UTF-8 across reads. NUL and invalid bytes become U+FFFD and mark the stream as binary;
//! the bell and the C1 controls, which a terminal would act on, are dropped.

use memchr::memchr3_iter;

use super::control_scan::{self, BELL, C1_END, C1_LEAD};

const REPLACEMENT: &str = "\u{FFFD}";

#[derive(Debug, Default)]
pub(super) struct Decoder {
    /// The start of a character whose end has not arrived.
    partial: Vec<u8>,
    repaired: String,
    binary: bool,
}

impl Decoder {
    /// `is_plain` says that `bytes` are already known to be free of control characters.
    pub(super) fn push(&mut self, mut bytes: &[u8], is_plain: bool, sink: &mut dyn FnMut(&str)) {
        while !self.partial.is_empty()
            && let Some((&next, rest)) = bytes.split_first()
        {
            let mut joined = std::mem::take(&mut self.partial);
            joined.push(next);
            self.decode(&joined, false, sink);
            bytes = rest;
        }
        if !bytes.is_empty() {
            self.decode(bytes, is_plain, sink);
        }
    }

    /// Half a character at the end is no sign of binary output if the stream was `cut_short`.
    pub(super) fn finish(&mut self, cut_short: bool, sink: &mut dyn FnMut(&str)) {
        if !std::mem::take(&mut self.partial).is_empty() {
            self.binary |= !cut_short;
            sink(REPLACEMENT);
        }
    }

    pub(super) fn binary(&self) -> bool {
        self.binary
    }

    fn decode(&mut self, bytes: &[u8], is_plain: bool, sink: &mut dyn FnMut(&str)) {
        let (whole, partial) = bytes.split_at(bytes.len() - partial_len(bytes));
        self.partial.extend_from_slice(partial);
        self.repaired.clear();
        match simdutf8::basic::from_utf8(whole) {
            Ok("") => return,
            Ok(text) if is_plain || control_scan::is_plain(whole) => return sink(text),
            Ok(text) => self.repair(text),
            Err(_) => {
                for chunk in whole.utf8_chunks() {
                    self.repair(chunk.valid());
                    if !chunk.invalid().is_empty() {
                        self.replace(1);
                    }
                }
            }
        }
        if !self.repaired.is_empty() {
            sink(&self.repaired);
        }
    }

    fn repair(&mut self, mut text: &str) {
        while let Some(at) = first_control(text) {
            self.repaired.push_str(&text[..at]);
            let nuls = leading_nuls(&text.as_bytes()[at..]);
            self.replace(nuls);
            text = &text[text.ceil_char_boundary(at + nuls.max(1))..];
        }
        self.repaired.push_str(text);
    }

    /// Adds `count` replacement characters. Binary files hold very long runs of NUL, so each step
    /// copies all that the earlier steps have added.
    fn replace(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        self.binary = true;
        let start = self.repaired.len();
        let end = start + count * REPLACEMENT.len();
        self.repaired.push_str(REPLACEMENT);
        while self.repaired.len() < end {
            let missing = end - self.repaired.len();
            self.repaired
                .extend_from_within(start..self.repaired.len().min(start + missing));
        }
    }
}

/// Where `text` first has a character that must not be passed on.
fn first_control(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    memchr3_iter(0, BELL, C1_LEAD, bytes).find(|&at| bytes[at] != C1_LEAD || bytes[at + 1] < C1_END)
}

fn leading_nuls(bytes: &[u8]) -> usize {
    let (blocks, _) = bytes.as_chunks::<16>();
    let whole = blocks.iter().take_while(|&&block| block == [0; 16]).count() * 16;
    whole + bytes[whole..].iter().take_while(|&&byte| byte == 0).count()
}

/// How many bytes at the end are the start of a character that more bytes could complete.
fn partial_len(bytes: &[u8]) -> usize {
    let is_partial = |&len: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - len..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..char::MAX_LEN_UTF8.min(bytes.len() + 1))
        .find(is_partial)
        .unwrap_or(0)
}
