//! The latest bytes of a stream of text, in a fixed amount of memory.

use std::collections::VecDeque;

use limits_core::internal::fixed::runtime::TAIL_COPY_BYTES;

pub(super) struct Tail {
    bytes: VecDeque<u8>,
    capacity: usize,
    has_overflowed: bool,
    /// Line ends in the whole stream.
    lines: u64,
}

/// What is left of the stream.
pub(super) struct Ending {
    pub(super) text: String,
    pub(super) dropped: Option<Dropped>,
}

/// The part of the stream that came before its [`Ending`].
pub(super) struct Dropped {
    pub(super) lines: u64,
    pub(super) ends_within_line: bool,
}

impl Tail {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            bytes: VecDeque::new(),
            capacity,
            has_overflowed: false,
            lines: 0,
        }
    }

    pub(super) fn push(&mut self, text: &str) {
        let text = text.as_bytes();
        self.lines += count_lines(text);
        self.has_overflowed |= self.bytes.len() + text.len() > self.capacity;
        let kept = &text[text.len().saturating_sub(self.capacity)..];
        let excess = (self.bytes.len() + kept.len()).saturating_sub(self.capacity);
        self.bytes.drain(..excess);
        for piece in kept.chunks(TAIL_COPY_BYTES) {
            self.bytes.extend(piece);
        }
    }

    /// The whole stream if it has fitted. If not, its end, which leaves `spare` bytes of the capacity free.
    pub(super) fn finish(mut self, spare: usize) -> Ending {
        let bytes = &*self.bytes.make_contiguous();
        if !self.has_overflowed {
            return Ending {
                text: String::from_utf8_lossy(bytes).into_owned(),
                dropped: None,
            };
        }
        let mut start = spare.min(bytes.len());
        while bytes.get(start).is_some_and(|byte| byte & 0xC0 == 0x80) {
            start += 1;
        }
        let (before, kept) = bytes.split_at(start);
        Ending {
            text: String::from_utf8_lossy(kept).into_owned(),
            dropped: Some(Dropped {
                lines: self.lines - count_lines(kept),
                ends_within_line: !before.ends_with(b"\n"),
            }),
        }
    }
}

pub(super) fn count_lines(text: &[u8]) -> u64 {
    bytecount::count(text, b'\n') as u64
}
