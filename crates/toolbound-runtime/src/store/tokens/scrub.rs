//! Taking tokens out of a caller's text before it is logged.
//!
//! Whatever is taken out is hidden from the log, so a word must not vanish merely for being
//! written in a token's shape. A token that this key signed is replaced whole. Of any other, the
//! claims stay, and the tag is replaced only if it looks like 32 random bytes.

use std::cell::LazyCell;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};
use hmac::{Hmac, Mac};
use limits_core::internal::fixed::runtime::TELLING_TAG_CHARS;
use sha2::Sha256;

use super::Tokens;
use super::format::{self, PREFIX};

const MARK: &str = "[token]";
const TAG_CHARS: usize = 43;

impl Tokens {
    /// `text` with `[token]` in place of any token that a caller put in it.
    pub(crate) fn scrub(&self, text: &str) -> String {
        let key = LazyCell::new(|| self.mac().ok());
        let mut scrubbed = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(PREFIX) {
            scrubbed.push_str(&rest[..start]);
            rest = &rest[start..];
            let mut length = PREFIX.len();
            match Candidate::starting(rest) {
                None => scrubbed.push_str(PREFIX),
                Some(candidate) => {
                    let own_chars = key.as_ref().and_then(|key| candidate.chars_signed_by(key));
                    let tag_start = candidate.signed_part.len() + ".".len();
                    if let Some(chars) = own_chars {
                        scrubbed.push_str(MARK);
                        length = tag_start + chars;
                    } else if candidate.has_random_tag() {
                        scrubbed.push_str(&rest[..tag_start]);
                        scrubbed.push_str(MARK);
                        length = tag_start + TAG_CHARS;
                    } else {
                        scrubbed.push_str(PREFIX);
                    }
                }
            }
            rest = &rest[length..];
        }
        scrubbed + rest
    }
}

/// At most `bytes` from the start of `text`, and not ending in what may be part of a tag.
pub(crate) fn cut_outside_tag(text: &str, bytes: usize) -> &str {
    let kept = &text[..text.floor_char_boundary(bytes)];
    match kept.rsplit_once('.') {
        Some((before, after)) if kept.len() < text.len() && after.len() < TAG_CHARS => before,
        _ => kept,
    }
}

/// Text in the shape of a token.
struct Candidate<'a> {
    signed_part: &'a str,
    /// All the base64 that follows, which may be more or less than a tag.
    tag: &'a str,
}

impl<'a> Candidate<'a> {
    /// Each part ends at the next dot at the latest, which keeps the work on a long text linear.
    fn starting(text: &'a str) -> Option<Self> {
        let after_prefix = format::after_prefix(text)?;
        let prefix_length = text.len() - after_prefix.len();
        let (signed_part, rest) = text.split_at(prefix_length + leading_base64(after_prefix).len());
        let tag = leading_base64(rest.strip_prefix('.')?);
        format::claims(text)?;
        Some(Self { signed_part, tag })
    }

    /// How many characters of the tag to hide, if it begins as the one that `key` gives.
    fn chars_signed_by(&self, key: &Hmac<Sha256>) -> Option<usize> {
        let mac = key.clone().chain_update(self.signed_part);
        let start = BASE64.decode(self.tag.get(..TELLING_TAG_CHARS)?).ok()?;
        mac.clone().verify_truncated_left(&start).ok()?;
        if self.has_random_tag() {
            return Some(TAG_CHARS);
        }
        let true_tag = BASE64.encode(mac.finalize().into_bytes());
        let pairs = true_tag.bytes().zip(self.tag.bytes());
        Some(pairs.take_while(|(right, given)| right == given).count())
    }

    /// Fewer than one real tag in a billion lacks letters of either case.
    fn has_random_tag(&self) -> bool {
        self.tag.len() == TAG_CHARS
            && BASE64.decode(self.tag).is_ok()
            && self.tag.contains(char::is_uppercase)
            && self.tag.contains(char::is_lowercase)
    }
}

fn leading_base64(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    &text[..end.unwrap_or(text.len())]
}
