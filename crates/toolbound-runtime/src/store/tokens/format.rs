//! The text of a token: `tbk1.CLAIMS.TAG`, which is JSON and its HMAC-SHA-256 in URL-safe base64.

use std::borrow::Cow;
use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};

use crate::model::Grant;
use crate::support::ids;

pub(super) const ID_PREFIX: &str = "tok";
const PREFIX: &str = "tbk1.";
const TAG_CHARS: usize = 43;

/// The part of a token that its tag covers.
pub(super) fn signed_part(grant: &Grant) -> io::Result<String> {
    let claims = BASE64.encode(serde_json::to_vec(grant)?);
    Ok(format!("{PREFIX}{claims}"))
}

/// What a token claims to allow, whether or not its tag is right.
pub(super) fn claims(token: &str) -> Option<Grant> {
    let (claims, _) = token.strip_prefix(PREFIX)?.split_once('.')?;
    serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()
}

pub(super) fn id_of(token_or_id: &str) -> Option<String> {
    let id = match claims(token_or_id) {
        Some(grant) => grant.id,
        None => token_or_id.to_owned(),
    };
    if ids::is_id(ID_PREFIX, &id) {
        Some(id)
    } else {
        None
    }
}

/// `text` with `[token]` in place of any token that a caller put in it.
pub(crate) fn scrub(text: &str) -> Cow<'_, str> {
    if !text.contains(PREFIX) {
        return Cow::Borrowed(text);
    }
    let mut scrubbed = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(PREFIX) {
        scrubbed.push_str(&rest[..start]);
        rest = &rest[start..];
        let (shown, length) = match token_length(rest) {
            Some(length) => ("[token]", length),
            None => (PREFIX, PREFIX.len()),
        };
        scrubbed.push_str(shown);
        rest = &rest[length..];
    }
    Cow::Owned(scrubbed + rest)
}

/// The length of the token at the start of `text`. A word counts as a token only if its claims
/// parse, or a caller could hide any word from the log by giving it the prefix.
fn token_length(text: &str) -> Option<usize> {
    // Stopping at the next prefix keeps the work linear in a text of nothing but prefixes.
    let end = text[1..].find(PREFIX).map_or(text.len(), |next| next + 1);
    let is_token_char = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let word = text[..end].split(|c| !is_token_char(c)).next()?;
    claims(word)?;
    let (second_dot, _) = word.match_indices('.').nth(1)?;
    Some(word.len().min(second_dot + 1 + TAG_CHARS))
}
