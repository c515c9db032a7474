//! Turns a tool's output into text for a reader, and drops nothing but the CR of each CRLF.
//!
//! A program's output is cleaned as a terminal would show it. A file's contents must not be, since
//! an edit has to name them as they are.

use encoding_rs::{Decoder, UTF_8};

/// Unicode's Control Pictures start here, in the order of the characters that they stand for.
const PICTURE_OF_NUL: char = '␀';

/// Takes output in pieces, and gives the same text however it is split.
#[derive(Debug)]
pub struct Readable {
    decoder: Decoder,
    /// The last piece ended with a CR, which the next may show to be part of a CRLF.
    holds_cr: bool,
    has_invalid_bytes: bool,
    has_controls: bool,
}

impl Default for Readable {
    fn default() -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            holds_cr: false,
            has_invalid_bytes: false,
            has_controls: false,
        }
    }
}

impl Readable {
    /// The text that is certain once `bytes` have come.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.convert(bytes, false)
    }

    /// The text that was held back, and a note on each way in which the text differs from the bytes.
    pub fn finish(mut self) -> (String, Vec<String>) {
        let text = self.convert(&[], true);
        let mut notes = Vec::new();
        if self.has_invalid_bytes {
            notes.push("bytes that are not UTF-8 are shown as \u{fffd}".to_owned());
        }
        if self.has_controls {
            notes.push("control characters are shown as symbols, such as ␛ for ESC".to_owned());
        }
        (text, notes)
    }

    fn convert(&mut self, bytes: &[u8], is_last: bool) -> String {
        let mut text = String::new();
        if std::mem::take(&mut self.holds_cr) {
            text.push('\r');
        }
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        text.reserve(room.unwrap_or_default());
        let (_, _, has_replaced) = self.decoder.decode_to_string(bytes, &mut text, is_last);
        self.has_invalid_bytes |= has_replaced;
        if !is_last && text.ends_with('\r') {
            text.pop();
            self.holds_cr = true;
        }
        if !text.contains(needs_a_symbol) {
            return text;
        }

        let mut shown = String::with_capacity(text.len());
        for c in text.replace("\r\n", "\n").chars() {
            if needs_a_symbol(c) {
                self.has_controls = true;
                shown.push(symbol_for(c));
            } else {
                shown.push(c);
            }
        }
        shown
    }
}

fn needs_a_symbol(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

fn symbol_for(control: char) -> char {
    match control {
        ..' ' => char::from_u32(PICTURE_OF_NUL as u32 + control as u32).unwrap_or(PICTURE_OF_NUL),
        '\x7f' => '␡',
        _ => '␦',
    }
}
