//! The end of a file of stored output that has a gap.
//!
//! It is six little-endian 64-bit numbers, then [`MAGIC`], then one byte for the form's version.
//! The magic has a byte that UTF-8 never uses, so no output can imitate it. A file without it is
//! plain text with no gap.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Gap, Position};

const MAGIC: &[u8] = b"\xFFtb-gap";
const VERSION: u8 = 1;
const TRAILER_NUMBERS: usize = 6;
pub(super) const TRAILER_BYTES: usize =
    TRAILER_NUMBERS * size_of::<u64>() + MAGIC.len() + size_of::<u8>();

pub(super) fn encode(gap: Gap) -> Vec<u8> {
    let numbers: [u64; TRAILER_NUMBERS] = [
        gap.bytes_before,
        gap.start.offset,
        gap.start.line,
        gap.end.offset,
        gap.end.line,
        gap.ends_within_line.into(),
    ];
    let numbers = numbers.map(u64::to_le_bytes);
    [numbers.as_flattened(), MAGIC, &[VERSION]].concat()
}

/// The bytes of text in `file`, and the gap in that text.
pub(super) fn read(file: &File) -> io::Result<(u64, Option<Gap>)> {
    let size = file.metadata()?.len();
    let Some(text_bytes) = size.checked_sub(TRAILER_BYTES as u64) else {
        return Ok((size, None));
    };
    let mut trailer = [0; TRAILER_BYTES];
    file.read_exact_at(&mut trailer, text_bytes)?;
    let [rest @ .., version] = trailer;
    let Some(numbers) = rest.strip_suffix(MAGIC) else {
        return Ok((size, None));
    };
    if version != VERSION {
        let message = format!("a newer Toolbound stored it (version {version}); upgrade this one");
        return Err(io::Error::other(message));
    }

    let (numbers, _) = numbers.as_chunks();
    let number = |index: usize| u64::from_le_bytes(numbers[index]);
    let position = |index| Position {
        offset: number(index),
        line: number(index + 1),
    };
    let gap = Gap {
        bytes_before: number(0),
        start: position(1),
        end: position(3),
        ends_within_line: number(5) != 0,
    };
    let is_sound = gap.bytes_before <= text_bytes
        && (gap.start.offset.saturating_add(1)..u64::MAX / 2).contains(&gap.end.offset)
        && (gap.start.line.max(1)..u64::MAX / 2).contains(&gap.end.line);
    if !is_sound {
        return Err(io::Error::other("its file is damaged"));
    }
    Ok((text_bytes, Some(gap)))
}
