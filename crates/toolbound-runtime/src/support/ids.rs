//! Names that cannot be guessed.

use std::io;

const RANDOM_BYTES: usize = 12;

/// A new id such as `job_5f0c…`.
pub(crate) fn random(prefix: &str) -> io::Result<String> {
    let mut bytes = [0; RANDOM_BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{prefix}_{}", hex::encode(bytes)))
}

/// Whether [`random`] could have made `text`, which makes it safe as part of a file name.
pub(crate) fn is_id(prefix: &str, text: &str) -> bool {
    let Some((start, digits)) = text.split_once('_') else {
        return false;
    };
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    start == prefix && digits.len() == 2 * RANDOM_BYTES && digits.bytes().all(is_digit)
}
