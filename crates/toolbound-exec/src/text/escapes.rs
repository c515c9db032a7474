//! Drops terminal escape sequences (ECMA-48).
//!
//! No sequence outlasts its line, so one that is never terminated cannot hide what follows.

const ESC: u8 = 0x1B;
const BELL: u8 = 0x07;

/// Bytes copied at a time. Between colour codes, runs are too short to repay a call to `memchr`.
const WORD: usize = size_of::<u64>();

#[derive(Debug, Default)]
pub(super) struct EscapeStripper {
    state: State,
    kept: Vec<u8>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Text,
    /// Just after ESC.
    Escape,
    /// After ESC and a byte such as `(`, waiting for the final byte.
    Intermediate,
    /// After `ESC [`: colours and cursor movement.
    Control,
    /// After `ESC ]` and the like: titles, links and images.
    Payload,
}

impl EscapeStripper {
    pub(super) fn strip<'a>(&'a mut self, bytes: &'a [u8]) -> &'a [u8] {
        if self.state == State::Text && memchr::memchr(ESC, bytes).is_none() {
            return bytes;
        }
        if self.kept.len() < bytes.len() {
            self.kept.resize(bytes.len(), 0);
        }
        let kept = &mut self.kept[..bytes.len()];
        let (mut read, mut written) = (0, 0);
        loop {
            if self.state == State::Text {
                (read, written) = copy_without_colours(bytes, kept, read, written);
            }
            let Some(&byte) = bytes.get(read) else {
                return &kept[..written];
            };
            let is_text;
            (self.state, is_text) = self.state.after(byte);
            kept[written] = byte;
            written += usize::from(is_text);
            read += 1;
        }
    }
}

impl State {
    /// The next state, and whether `byte` is text.
    fn after(self, byte: u8) -> (Self, bool) {
        let next = match (self, byte) {
            (_, ESC) => Self::Escape,
            (Self::Text, _) | (_, b'\n') => return (Self::Text, true),
            (Self::Payload, BELL) => Self::Text,
            (Self::Payload, _) | (Self::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Self::Payload,
            (Self::Escape, b'[') | (Self::Control, 0x20..=0x3F) => Self::Control,
            (_, 0x20..=0x2F) => Self::Intermediate,
            (_, 0x30..=0x7E) => Self::Text,
            _ => return (Self::Text, true),
        };
        (next, false)
    }
}

/// The fast path: copies text and skips whole `ESC [` sequences, and stops at anything else.
fn copy_without_colours(
    bytes: &[u8],
    kept: &mut [u8],
    mut read: usize,
    mut written: usize,
) -> (usize, usize) {
    const ONES: u64 = u64::from_le_bytes([1; WORD]);
    while let Some(word) = bytes[read..].first_chunk::<WORD>() {
        kept[written..written + WORD].copy_from_slice(word);
        // The lowest bit set here belongs to the first byte that is ESC.
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(ESC));
        let escapes = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if escapes == 0 {
            (read, written) = (read + WORD, written + WORD);
            continue;
        }
        let text = escapes.trailing_zeros() as usize / 8;
        (read, written) = (read + text, written + text);
        let [ESC, b'[', rest @ ..] = &bytes[read..] else {
            break;
        };
        match rest.iter().position(|byte| !matches!(byte, 0x20..=0x3F)) {
            Some(last) if matches!(rest[last], 0x40..=0x7E) => read += last + 3,
            _ => break,
        }
    }
    (read, written)
}
