//! The text of a token: `tbk1.CLAIMS.TAG`, which is JSON and its HMAC-SHA-256 in URL-safe base64.
//!
//! A token with a folder begins `tbk2.`, so that a release which would ignore the folder refuses it.

use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};

use crate::model::Grant;
use crate::support::ids;

pub(super) const ID_PREFIX: &str = "tok";
/// What both versions begin with.
pub(super) const PREFIX: &str = "tbk";

fn prefix_for(grant: &Grant) -> &'static str {
    match grant.folder {
        None => "tbk1.",
        Some(_) => "tbk2.",
    }
}

/// The part of a token that its tag covers.
pub(super) fn signed_part(grant: &Grant) -> io::Result<String> {
    let claims = BASE64.encode(serde_json::to_vec(grant)?);
    Ok(format!("{}{claims}", prefix_for(grant)))
}

/// What a token claims to allow, whether or not its tag is right.
pub(super) fn claims(token: &str) -> Option<Grant> {
    let (claims, _) = after_prefix(token)?.split_once('.')?;
    let grant = serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()?;
    token.starts_with(prefix_for(&grant)).then_some(grant)
}

pub(super) fn after_prefix(token: &str) -> Option<&str> {
    let rest = token.strip_prefix(PREFIX)?.strip_prefix(['1', '2'])?;
    rest.strip_prefix('.')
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
