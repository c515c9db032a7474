//! A file as text: its encoding, its line endings, and whether it is text at all.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use limits_core::internal::fixed::files::{
    BYTES_PER_STRAY_CONTROL, CHUNK_BYTES, SAMPLE_BYTES, SHOWN_LINE_BYTES,
};
use limits_core::internal::is_utf16;
use memchr::{memchr, memmem};

const CUT_MARK: &[u8] = "…".as_bytes();

/// The first bytes of `source`, which are all of it if they are fewer than [`CHUNK_BYTES`].
pub(crate) fn read_start(source: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(CHUNK_BYTES);
    source.take(CHUNK_BYTES as u64).read_to_end(&mut start)?;
    start.shrink_to_fit();
    Ok(start)
}

/// Whether a file that starts so is no text. One stray NUL does not make it binary, since source
/// files have those.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    let sample = &start[..start.len().min(SAMPLE_BYTES)];
    if memchr(0, sample).is_none() {
        return false;
    }
    let is_stray = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let allowed = 1 + sample.len() / BYTES_PER_STRAY_CONTROL;
    !starts_as_utf8(sample) || sample.iter().filter(is_stray).count() > allowed
}

/// Why a binary file that starts so is not taken for text, and the next step.
pub(crate) fn why_binary(start: &[u8]) -> &'static str {
    if is_utf16(start) {
        "it looks like UTF-32, or UTF-16 without a byte-order mark; convert it to UTF-8 first"
    } else {
        "it is not text; use a program that knows its format"
    }
}

/// `start` may end within a character.
pub(crate) fn starts_as_utf8(start: &[u8]) -> bool {
    match str::from_utf8(start) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none(),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LineEnding {
    Lf,
    CrLf,
    /// Only in a file that has no LF.
    Cr,
}

impl LineEnding {
    /// What most lines of `text` end with.
    pub(crate) fn usual_in(text: &[u8]) -> Self {
        if memchr(b'\r', text).is_none() {
            return Self::Lf;
        }
        let line_feeds = bytecount::count(text, b'\n');
        if line_feeds == 0 {
            Self::Cr
        } else if memmem::find_iter(text, b"\r\n").count() > line_feeds / 2 {
            Self::CrLf
        } else {
            Self::Lf
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Lf => "\n",
            Self::CrLf => "\r\n",
            Self::Cr => "\r",
        }
    }
}

/// The byte-order mark that a file starts with, if any, and the encoding that it stands for.
#[derive(Clone, Copy)]
pub(crate) struct Mark(Option<(&'static Encoding, usize)>);

impl Mark {
    pub(crate) const NONE: Self = Self(None);

    pub(crate) fn of(start: &[u8]) -> Self {
        Self(Encoding::for_bom(start))
    }

    pub(crate) fn is_present(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn is_utf16(self) -> bool {
        self.0.is_some_and(|(encoding, _)| encoding != UTF_8)
    }

    /// The text of a whole file, unless [`encode`](Self::encode) could not give its bytes back.
    pub(crate) fn decode(self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        if let Some((encoding, length)) = self.0 {
            bytes.drain(..length);
            if encoding != UTF_8 {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes)?;
                return Some(text.into_owned().into_bytes());
            }
        }
        Some(bytes)
    }

    /// The bytes of a file that has this mark and holds `text`.
    pub(crate) fn encode(self, mut text: Vec<u8>) -> Vec<u8> {
        let Some((encoding, _)) = self.0 else {
            return text;
        };
        text.splice(..0, "\u{feff}".bytes());
        if encoding == UTF_8 {
            return text;
        }
        let to_bytes = if encoding == UTF_16BE {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        };
        let text = String::from_utf8_lossy(&text);
        text.encode_utf16().flat_map(to_bytes).collect()
    }
}

/// A file's text as a stream of lines that end with LF or CRLF. UTF-16 comes as UTF-8, a
/// byte-order mark is left out, and every other byte is passed on as it is.
pub(crate) struct TextStream<'a> {
    pub(crate) is_binary: bool,
    pub(crate) starts_as_utf8: bool,
    pub(crate) line_ending: LineEnding,
    bytes: Box<dyn Read + 'a>,
}

impl<'a> TextStream<'a> {
    /// `start` is what [`read_start`] has taken from `rest`.
    pub(crate) fn new(start: &'a [u8], rest: impl Read + 'a) -> io::Result<Self> {
        let mut decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(start.chain(rest));
        let start = read_start(&mut decoded)?;
        Ok(Self {
            is_binary: is_binary(&start),
            starts_as_utf8: starts_as_utf8(&start),
            line_ending: LineEnding::usual_in(&start),
            bytes: Box::new(Cursor::new(start).chain(decoded)),
        })
    }
}

impl Read for TextStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        if self.line_ending == LineEnding::Cr {
            end_lines_with_lf(&mut buffer[..count]);
        }
        Ok(count)
    }
}

/// For a text whose lines end with CR alone.
pub(crate) fn end_lines_with_lf(text: &mut [u8]) {
    for byte in text.iter_mut().filter(|byte| **byte == b'\r') {
        *byte = b'\n';
    }
}

/// Appends `line` to `output`, or of a long one the part around the byte at `focus`.
pub(crate) fn push_short_line(output: &mut Vec<u8>, line: &[u8], focus: usize) {
    let Some(last_start @ 1..) = line.len().checked_sub(SHOWN_LINE_BYTES) else {
        return output.extend_from_slice(line);
    };
    let start = focus.saturating_sub(SHOWN_LINE_BYTES / 4).min(last_start);
    let end = character_start(line, start + SHOWN_LINE_BYTES);
    let start = character_start(line, start);
    if start > 0 {
        output.extend_from_slice(CUT_MARK);
    }
    output.extend_from_slice(&line[start..end]);
    if end < line.len() {
        output.extend_from_slice(CUT_MARK);
    }
}

/// Where the UTF-8 character that holds the byte at `position` starts.
fn character_start(text: &[u8], position: usize) -> usize {
    let earliest = position.saturating_sub(char::MAX_LEN_UTF8 - 1);
    let starts_one = |at: &usize| text.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);
    (earliest..=position).rfind(starts_one).unwrap_or(position)
}
