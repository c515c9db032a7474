//! Drops terminal escape sequences (ECMA-48).
//!
//! No sequence outlasts its line, so one that is never terminated cannot hide what follows. One
//! that moves the cursor to the first column becomes a carriage return.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

use super::control_scan::{BELL, ESC};

/// Bytes handled at a time, with one bit for each in a `u64`.
const BLOCK: usize = 64;

/// Ends the sequence that moves the cursor to a column.
const TO_COLUMN: u8 = b'G';

/// For each choice among eight bytes, the positions of the chosen ones.
static POSITIONS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut choice = 0;
    while choice < table.len() {
        let mut rest = choice;
        let mut count = 0;
        while rest != 0 {
            table[choice][count] = rest.trailing_zeros() as u8;
            rest &= rest - 1;
            count += 1;
        }
        choice += 1;
    }
    table
};

#[derive(Debug, Default)]
pub(super) struct EscapeStripper {
    state: State,
    /// The last two bytes of the stream.
    recent: [u8; 2],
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
    pub(super) fn is_in_sequence(&self) -> bool {
        self.state != State::Text
    }

    pub(super) fn strip<'a>(&'a mut self, bytes: &'a [u8]) -> &'a [u8] {
        if !self.is_in_sequence() && memchr::memchr(ESC, bytes).is_none() {
            return bytes;
        }
        // The slack lets `copy_chosen` write whole groups past the end of what it keeps.
        if self.kept.len() < bytes.len() + BLOCK {
            self.kept.resize(bytes.len() + BLOCK, 0);
        }
        let (state, recent, kept) = (&mut self.state, &mut self.recent, &mut self.kept[..]);
        let count = dispatch!(Level::new(), simd => strip_blocks(simd, state, recent, bytes, kept));
        &self.kept[..count]
    }
}

/// Copies the text in `bytes` to `kept`, and returns its length.
#[inline(always)]
fn strip_blocks<S: Simd>(
    simd: S,
    state: &mut State,
    recent: &mut [u8; 2],
    bytes: &[u8],
    kept: &mut [u8],
) -> usize {
    let (blocks, rest) = bytes.as_chunks::<BLOCK>();
    let mut count = 0;
    for block in blocks {
        count += match state.after_block(u8x64::from_slice(simd, block)) {
            Some(text) => copy_chosen(simd, block, text, &mut kept[count..]),
            None => strip_bytes(state, recent, block, &mut kept[count..]),
        };
        *recent = [block[BLOCK - 2], block[BLOCK - 1]];
    }
    count + strip_bytes(state, recent, rest, &mut kept[count..])
}

fn strip_bytes(state: &mut State, recent: &mut [u8; 2], bytes: &[u8], kept: &mut [u8]) -> usize {
    let mut count = 0;
    for &byte in bytes {
        let is_return = (*state, byte) == (State::Control, TO_COLUMN)
            && matches!(recent, [_, b'['] | [b'[', b'0' | b'1']);
        let (next, is_text) = state.after(byte);
        *state = next;
        *recent = [recent[1], byte];
        kept[count] = if is_return { b'\r' } else { byte };
        count += usize::from(is_text || is_return);
    }
    count
}

/// Packs the bytes whose bits are set in `chosen` into the start of `kept`, and counts them.
#[inline(always)]
fn copy_chosen<S: Simd>(simd: S, block: &[u8; BLOCK], chosen: u64, kept: &mut [u8]) -> usize {
    let kept = &mut kept[..BLOCK + 8];
    let widen = |eight: &[u8; 8]| u128::from(u64::from_le_bytes(*eight)).to_le_bytes();
    let mut count = 0;
    for (group, choice) in block.as_chunks().0.iter().zip(chosen.to_le_bytes()) {
        let positions = u8x16::load_array(simd, widen(&POSITIONS[usize::from(choice)]));
        let packed = u8x16::load_array(simd, widen(group)).swizzle_dyn_within_blocks(positions);
        kept[count..count + 8].copy_from_slice(&packed.as_slice()[..8]);
        count += choice.count_ones() as usize;
    }
    count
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

    /// Moves past a whole block without a branch for each sequence, and returns which bytes are
    /// text. Returns `None`, and stays as it is, unless every sequence in the block is a well-formed
    /// `ESC [` one that is simply dropped, as colours are.
    #[inline(always)]
    fn after_block<S: Simd>(&mut self, block: u8x64<S>) -> Option<u64> {
        let escapes = block.simd_eq(ESC).to_bitmask();
        let brackets = block.simd_eq(b'[').to_bitmask();
        let parameters = (block - 0x20).simd_le(0x3F - 0x20).to_bitmask();
        let finals = (block - 0x40).simd_le(0x7E - 0x40).to_bitmask();
        let finals = finals & !block.simd_eq(TO_COLUMN).to_bitmask();

        let seconds = escapes << 1 | u64::from(*self == Self::Escape);
        let thirds = seconds << 1 | u64::from(*self == Self::Control);
        // Adding a bit to the start of a run of parameters carries it to the byte after the run.
        let (carried, runs_on) = parameters.overflowing_add(thirds);
        let lasts = carried & !parameters;
        let is_irregular = (seconds & !brackets) | (lasts & !finals) != 0;
        if is_irregular || matches!(self, Self::Intermediate | Self::Payload) {
            return None;
        }
        // Colours cross the end of a block too often for a branch to be predicted.
        let next = select_unpredictable(escapes >> 63 == 1, Self::Escape, Self::Text);
        *self = select_unpredictable(runs_on | (seconds >> 63 == 1), Self::Control, next);
        Some(!(escapes | seconds | (carried ^ parameters)))
    }
}
