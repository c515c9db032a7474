//! Stored output as a run of lines, each with its place in the whole output.

use std::io::{self, BufRead, BufReader, Read, Take};

use limits_core::internal::fixed::runtime::SEARCH_PIECE_BYTES;

use crate::store::output::{Gap, StoredOutput};

/// A line with its end, or part of a long one. It never spans a gap.
pub(super) struct Piece {
    pub(super) offset: u64,
    pub(super) line: u64,
    pub(super) text: String,
    /// Whether the next piece continues this one.
    pub(super) line_goes_on: bool,
    pub(super) precedes_gap: bool,
    /// Whether this follows a gap that holds the start of its line.
    pub(super) lacks_line_start: bool,
}

pub(super) struct Pieces {
    /// It seems to end at `gap_ahead`.
    reader: Take<BufReader<Box<dyn Read>>>,
    gap_ahead: Option<Gap>,
    /// Of the next piece.
    pub(super) offset: u64,
    line: u64,
    lacks_line_start: bool,
    bytes: Vec<u8>,
    pub(super) has_split_a_line: bool,
}

impl Pieces {
    pub(super) fn new(stored: StoredOutput) -> Self {
        let bytes_before_gap = stored.gap.map_or(u64::MAX, |gap| gap.bytes_before);
        Self {
            reader: BufReader::new(stored.text).take(bytes_before_gap),
            gap_ahead: stored.gap,
            offset: 0,
            line: 1,
            lacks_line_start: false,
            bytes: Vec::new(),
            has_split_a_line: false,
        }
    }

    /// Moves to the first stored character at or after `offset`.
    pub(super) fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        loop {
            self.cross_gap_if_reached();
            let buffer = self.reader.fill_buf()?;
            let wanted = usize::try_from(offset.saturating_sub(self.offset)).unwrap_or(usize::MAX);
            let starts = || {
                buffer
                    .iter()
                    .enumerate()
                    .filter(|&(_, &byte)| !is_continuation(byte))
            };
            let available = starts().count();
            let mut length = buffer.len();
            if wanted < available
                && let Some((index, _)) = starts().nth(wanted)
            {
                length = index;
            }
            if length == 0 {
                return Ok(());
            }
            self.offset += available.min(wanted) as u64;
            self.line += memchr::memchr_iter(b'\n', &buffer[..length]).count() as u64;
            self.lacks_line_start = false;
            self.reader.consume(length);
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Piece>> {
        self.bytes.clear();
        self.reader
            .by_ref()
            .take(SEARCH_PIECE_BYTES as u64)
            .read_until(b'\n', &mut self.bytes)?;
        for _ in 1..char::MAX_LEN_UTF8 {
            match self.reader.fill_buf()?.first() {
                Some(&byte) if is_continuation(byte) => self.bytes.push(byte),
                _ => break,
            }
            self.reader.consume(1);
        }
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let text = String::from_utf8_lossy(&self.bytes).into_owned();
        let piece = Piece {
            offset: self.offset,
            line: self.line,
            line_goes_on: !text.ends_with('\n') && !self.reader.fill_buf()?.is_empty(),
            precedes_gap: self.reader.limit() == 0,
            lacks_line_start: self.lacks_line_start,
            text,
        };
        self.has_split_a_line |= piece.line_goes_on;
        self.offset += piece.text.chars().count() as u64;
        self.line += u64::from(piece.text.ends_with('\n'));
        self.lacks_line_start = false;
        self.cross_gap_if_reached();
        Ok(Some(piece))
    }

    fn cross_gap_if_reached(&mut self) {
        if self.reader.limit() == 0
            && let Some(gap) = self.gap_ahead.take()
        {
            self.reader.set_limit(u64::MAX);
            self.offset = gap.end.offset;
            self.line = gap.end.line;
            self.lacks_line_start = gap.ends_within_line;
        }
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}
