//! Names that cannot be guessed, and the time as records give it.

use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const RANDOM_BYTES: usize = 12;

/// A new id such as `job_5f0c…`.
pub(crate) fn random(prefix: &str) -> io::Result<String> {
    let mut bytes = [0; RANDOM_BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{prefix}_{}", hex(&bytes)))
}

/// Whether [`random`] could have made `text`, which makes it safe as part of a file name.
pub(crate) fn is_id(prefix: &str, text: &str) -> bool {
    let digits = text
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_prefix('_'));
    digits.is_some_and(|digits| {
        digits.len() == 2 * RANDOM_BYTES && digits.bytes().all(|digit| HEX_DIGITS.contains(&digit))
    })
}

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

pub(crate) fn hex(bytes: &[u8]) -> String {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    nibbles
        .map(|nibble| char::from(HEX_DIGITS[usize::from(nibble)]))
        .collect()
}

pub(crate) fn unix_millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

/// RFC 3339, in UTC.
pub(crate) fn timestamp(unix_millis: i64) -> String {
    const END_OF_YEAR_9999: i64 = 253_402_300_799_999;
    let since = Duration::from_millis(unix_millis.clamp(0, END_OF_YEAR_9999).cast_unsigned());
    humantime::format_rfc3339_millis(UNIX_EPOCH + since).to_string()
}
