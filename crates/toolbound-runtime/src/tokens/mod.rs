//! Capability tokens: signed, scoped to tool names, expiring and revocable.
//!
//! A token is `tbk1.CLAIMS.TAG`: JSON claims and their HMAC-SHA-256, both in URL-safe base64.

mod revoked;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use limits_core::Limits;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::files::{self, Watched};
use crate::ids;
use revoked::RevokedList;

const FORMAT: &str = "tbk1.";
const ID_PREFIX: &str = "tok";
const KEY_BYTES: usize = 32;
const TAG_CHARS: usize = 43;

/// What a valid token allows.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    id: String,
    tools: BTreeSet<String>,
    expires_ms: i64,
    /// Tells which key signed it, so that deleting the key voids it even while it is in use.
    #[serde(skip)]
    key_mark: Vec<u8>,
}

impl Grant {
    /// Names the token in logs and for revoking. It grants nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// When the token stops working, in RFC 3339.
    pub fn expires(&self) -> String {
        ids::timestamp(self.expires_ms)
    }

    pub(crate) fn covers(&self, tool: &str) -> bool {
        self.tools.contains(tool)
    }

    /// The claims of a token, whether or not its tag is right.
    fn claimed_by(token: &str) -> Option<Self> {
        let (claims, _) = token.strip_prefix(FORMAT)?.split_once('.')?;
        serde_json::from_slice(&BASE64.decode(claims).ok()?).ok()
    }
}

/// Why a token gets nothing. The message is for its holder.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// None was sent.
    #[error("a token is needed; send `Authorization: Bearer TOKEN`, from `toolbound token issue`")]
    Missing,
    /// It is malformed, altered, or signed with another key.
    #[error("the token is not one that this server issued; ask the operator for a new one")]
    Invalid,
    /// Its time is over.
    #[error("the token has expired; ask the operator for a new one")]
    Expired,
    /// The operator revoked it.
    #[error("the token has been revoked; ask the operator for a new one")]
    Revoked,
    /// The key or the list of revocations cannot be read.
    #[error(
        "no token can be accepted until the operator mends `{file}` in the state folder: {cause}"
    )]
    Unverifiable {
        /// The file's name.
        file: &'static str,
        /// What is wrong with it.
        cause: io::Error,
    },
}

/// The signing key and the revocations in one state folder.
pub(crate) struct Tokens {
    folder: PathBuf,
    key: Watched<Hmac<Sha256>>,
    revoked: RevokedList,
    size_limit: usize,
}

impl Tokens {
    const KEY_FILE: &str = "cap.key";

    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: folder.to_owned(),
            key: Watched::new(
                folder.join(Self::KEY_FILE),
                "max_token_size",
                limits.max_token_size(),
            ),
            revoked: RevokedList::new(folder, limits),
            size_limit: limits.max_token_size(),
        }
    }

    pub(crate) fn issue(
        &self,
        tools: BTreeSet<String>,
        ttl: Duration,
    ) -> io::Result<(String, Grant)> {
        let expires_ms = SystemTime::now()
            .checked_add(ttl)
            .map_or(i64::MAX, ids::unix_millis);
        let grant = Grant {
            id: ids::random(ID_PREFIX)?,
            key_mark: Vec::new(),
            tools,
            expires_ms,
        };
        let signed = format!("{FORMAT}{}", BASE64.encode(serde_json::to_vec(&grant)?));
        if files::is_absent(self.key.path()) {
            self.make_key()?;
        }
        let tag = self.mac()?.chain_update(&signed).finalize().into_bytes();
        let token = format!("{signed}.{}", BASE64.encode(tag));
        if token.len() > self.size_limit {
            return Err(io::Error::other(
                "the token would be over `max_token_size`; name fewer tools",
            ));
        }
        Ok((token, grant))
    }

    pub(crate) fn verify(&self, token: &str) -> Result<Arc<Grant>, TokenError> {
        let grant = self.signed(token)?;
        self.confirm(&grant).map(|()| Arc::new(grant))
    }

    /// The id of a token that this key signed, even if it has lapsed.
    pub(crate) fn signed_id(&self, token: &str) -> Option<String> {
        self.signed(token).ok().map(|grant| grant.id)
    }

    fn signed(&self, token: &str) -> Result<Grant, TokenError> {
        let parts = token
            .rsplit_once('.')
            .filter(|_| token.len() <= self.size_limit);
        let (signed, tag) = parts.ok_or(TokenError::Invalid)?;
        let tag = BASE64.decode(tag).map_err(|_| TokenError::Invalid)?;
        let mac = self.verifier()?;
        mac.clone()
            .chain_update(signed)
            .verify_slice(&tag)
            .map_err(|_| TokenError::Invalid)?;
        let grant = Grant::claimed_by(token).ok_or(TokenError::Invalid)?;
        Ok(Grant {
            key_mark: mac.finalize().into_bytes().to_vec(),
            ..grant
        })
    }

    fn verifier(&self) -> Result<Hmac<Sha256>, TokenError> {
        self.mac().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => TokenError::Invalid,
            _ => TokenError::Unverifiable {
                file: Self::KEY_FILE,
                cause,
            },
        })
    }

    /// Whether a token that was valid still is.
    pub(crate) fn confirm(&self, grant: &Grant) -> Result<(), TokenError> {
        self.verifier()?
            .verify_slice(&grant.key_mark)
            .map_err(|_| TokenError::Invalid)?;
        let unverifiable = |cause| TokenError::Unverifiable {
            file: RevokedList::FILE,
            cause,
        };
        if self.revoked.contains(&grant.id).map_err(unverifiable)? {
            Err(TokenError::Revoked)
        } else if ids::unix_millis(SystemTime::now()) >= grant.expires_ms {
            Err(TokenError::Expired)
        } else {
            Ok(())
        }
    }

    /// Revokes a token, given whole or by id, and returns the id.
    pub(crate) fn revoke(&self, token_or_id: &str) -> io::Result<String> {
        let id = id_of(token_or_id.trim()).ok_or_else(|| {
            io::Error::other("that is neither a token (`tbk1.…`) nor the id of one (`tok_…`)")
        })?;
        // A revocation in the wrong folder would look like success and stop nothing.
        if files::is_absent(self.key.path())
            || (id != token_or_id.trim() && self.signed(token_or_id.trim()).is_err())
        {
            let cause = "that token was not issued from this state folder; name the server's with `--state-dir`";
            return Err(io::Error::other(cause));
        }
        self.revoked.add(&id).map(|()| id)
    }

    fn mac(&self) -> io::Result<Hmac<Sha256>> {
        let damaged = || io::Error::other("the key is damaged; delete it and issue new tokens");
        let key = self.key.get(|bytes| {
            let mac = Hmac::new_from_slice(&bytes).ok();
            mac.filter(|_| bytes.len() == KEY_BYTES).ok_or_else(damaged)
        })?;
        Ok(Hmac::clone(&key))
    }

    fn make_key(&self) -> io::Result<()> {
        let mut key = [0; KEY_BYTES];
        getrandom::fill(&mut key)?;
        files::make_private_folder(&self.folder)?;
        // A link appears whole or not at all, and of two racing processes one wins.
        let draft = files::write_draft(self.key.path(), &key)?;
        let linked = fs::hard_link(&draft, self.key.path());
        fs::remove_file(draft)?;
        linked.or_else(|error| {
            if files::is_absent(self.key.path()) {
                Err(error)
            } else {
                Ok(())
            }
        })
    }
}

fn id_of(token_or_id: &str) -> Option<String> {
    let id =
        Grant::claimed_by(token_or_id).map_or_else(|| token_or_id.to_owned(), |grant| grant.id);
    ids::is_id(ID_PREFIX, &id).then_some(id)
}

/// `text` without any token that a caller put in it.
pub(crate) fn scrub(text: &str) -> Cow<'_, str> {
    if !text.contains(FORMAT) {
        return Cow::Borrowed(text);
    }
    let is_token_char = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (mut scrubbed, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(FORMAT) {
        let (before, found) = rest.split_at(start);
        // A token holds its prefix once, which keeps a text of nothing but prefixes linear.
        let end = found[1..].find(FORMAT).map_or(found.len(), |next| next + 1);
        let word = found[..end]
            .split(|c| !is_token_char(c))
            .next()
            .unwrap_or_default();
        // Only what has a token's claims, or a caller could hide any word from the log.
        let (shown, length) = match Grant::claimed_by(word) {
            Some(_) => (
                "[token]",
                word.match_indices('.')
                    .nth(1)
                    .map_or(0, |(dot, _)| dot + 1 + TAG_CHARS)
                    .min(word.len()),
            ),
            None => (FORMAT, FORMAT.len()),
        };
        scrubbed.extend([before, shown]);
        rest = &found[length..];
    }
    Cow::Owned(scrubbed + rest)
}
