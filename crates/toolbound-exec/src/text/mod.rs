//! Turns a stream of bytes into text that is fit to read.
//!
//! Each stage holds a bounded amount between pieces, gives the same result however the stream is
//! split, and passes on a piece that needs no change without copying it.

mod control_scan;
mod decode;
mod escapes;
mod mask;
mod overwrites;
mod streams;

use limits_core::Limits;

use self::control_scan::is_plain;
use self::decode::Decoder;
use self::escapes::EscapeStripper;
pub(crate) use self::mask::Masker;
pub use self::mask::mask;
use self::overwrites::LineFolder;
pub(crate) use self::streams::StreamMaskers;

/// The byte-order marks of UTF-16.
const UTF16_MARKS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];

/// Drops escape sequences, folds overwritten lines, decodes, and masks secrets.
#[derive(Debug)]
pub struct Cleaner {
    /// The first two bytes of the stream.
    start: Vec<u8>,
    escapes: EscapeStripper,
    lines: LineFolder,
    decoder: Decoder,
    masker: Masker,
}

impl Cleaner {
    /// A cleaner at the start of a stream.
    pub fn new(limits: &Limits, secrets: &[&[u8]]) -> Self {
        // Masking comes last, so it must look for what the other stages leave of each secret.
        let cleaned = secrets.iter().map(|secret| {
            let mut text = String::new();
            let mut cleaner = Self::new(limits, &[]);
            cleaner.push(secret, &mut |piece| text.push_str(piece));
            cleaner.finish(false, &mut |piece| text.push_str(piece));
            text
        });
        Self {
            start: Vec::new(),
            escapes: EscapeStripper::default(),
            lines: LineFolder::new(limits.max_progress_line()),
            decoder: Decoder::default(),
            masker: Masker::new(&cleaned.collect::<Vec<_>>()),
        }
    }

    /// Takes the next bytes, and gives `sink` the text that is now certain.
    pub fn push(&mut self, bytes: &[u8], sink: &mut dyn FnMut(&str)) {
        self.start.extend(bytes.iter().take(2 - self.start.len()));
        let (bytes, is_plain) = if !self.escapes.is_in_sequence() && is_plain(bytes) {
            (bytes, true)
        } else {
            let stripped = self.escapes.strip(bytes);
            (stripped, is_plain(stripped))
        };
        self.lines.push(bytes, is_plain, &mut |bytes, is_plain| {
            self.decoder.push(bytes, is_plain, &mut |text| {
                self.masker.push_text(text, sink)
            });
        });
    }

    pub(crate) fn is_redrawing(&self) -> bool {
        self.lines.is_redrawing()
    }

    /// Gives `sink` the line that is being written. Nothing can overwrite that line afterwards.
    pub(crate) fn release_unfinished_line(&mut self, sink: &mut dyn FnMut(&str)) {
        self.lines.release_unfinished_line(&mut |bytes, is_plain| {
            self.decoder.push(bytes, is_plain, &mut |text| {
                self.masker.push_text(text, sink)
            });
        });
    }

    /// Gives `sink` what was held back. A stream that was `cut_short` may end inside a secret.
    pub fn finish(&mut self, cut_short: bool, sink: &mut dyn FnMut(&str)) {
        let mut mask = |text: &str| self.masker.push_text(text, sink);
        self.lines
            .finish(&mut |bytes, is_plain| self.decoder.push(bytes, is_plain, &mut mask));
        self.decoder.finish(cut_short, &mut mask);
        self.masker.finish(cut_short, &mut |bytes| {
            sink(&String::from_utf8_lossy(bytes))
        });
    }

    /// Whether NUL, or bytes that are not UTF-8, were replaced.
    pub fn binary(&self) -> bool {
        self.decoder.binary()
    }

    /// How many lines lost text to a carriage return or a backspace.
    pub fn overwritten_lines(&self) -> u64 {
        self.lines.overwritten_lines()
    }

    /// Whether the stream starts with the byte-order mark of UTF-16, or has its line ends.
    pub fn utf16(&self) -> bool {
        UTF16_MARKS.contains(&&self.start[..]) || self.lines.has_utf16_line_end()
    }

    /// Whether a secret was masked.
    pub fn masked(&self) -> bool {
        self.masker.masked()
    }
}
