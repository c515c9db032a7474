//! Capability tokens: signed, scoped to tool names, expiring and revocable.
//!
//! A token holds its own grant, so checking one needs only the signing key and the revocations. The
//! list of issued tokens is for the operator to read. The key is always a file in the state folder,
//! wherever the lists are.

mod format;
mod local;
mod scrub;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use limits_core::Limits;
use limits_core::internal::key;
use sha2::Sha256;

use crate::model::Grant;
use crate::support::saved::PartialRead;
use crate::support::watched::Watched;
use crate::support::{clock, files, ids};
pub(super) use local::LocalTokens;
pub(super) use scrub::cut_outside_tag;

const KEY_FILE: &str = "cap.key";
const KEY_BYTES: usize = 32;

/// Where the issued and the revoked tokens are listed.
pub(crate) trait TokenStore: Send + Sync {
    /// An error means that nobody can tell, and the token is then refused.
    fn standing(&self, token_id: &str) -> Result<Standing, TokenError>;

    /// Durable on return.
    fn revoke(&self, token_id: &str, ends_calls: bool) -> io::Result<()>;

    fn add_issued(&self, grant: &Grant) -> io::Result<()>;

    /// Oldest first.
    fn issued(&self) -> io::Result<Vec<Grant>>;
}

/// Whether a token has been revoked, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Good,
    Revoked,
    /// Its running calls are to end too.
    Ended,
}

impl Standing {
    pub(super) fn revoked(ends_calls: bool) -> Self {
        if ends_calls {
            Self::Ended
        } else {
            Self::Revoked
        }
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
    /// The database that has the revocations is away.
    #[error("this server cannot reach its store, so it takes no call; try again in a few seconds")]
    StoreUnavailable(#[source] io::Error),
}

/// What a new token is to grant.
#[derive(Debug, Default)]
pub struct TokenOrder {
    /// The tools that it covers.
    pub tools: BTreeSet<String>,
    /// How long it works.
    pub ttl: Duration,
    /// Its holder.
    pub name: Option<String>,
    /// The folder in the workspace that is its whole workspace.
    pub folder: Option<PathBuf>,
}

/// Issues, checks and revokes the tokens of one signing key.
pub(crate) struct Tokens {
    folder: PathBuf,
    key: Watched<Hmac<Sha256>>,
    pub(crate) store: Box<dyn TokenStore>,
    size_limit: usize,
}

impl Tokens {
    pub(super) fn new(folder: &Path, store: Box<dyn TokenStore>, limits: &Limits) -> Self {
        let size_limit = limits.max_token_size();
        Self {
            folder: folder.to_owned(),
            key: Watched::new(
                folder.join(KEY_FILE),
                (key::max_token_size, size_limit),
                PartialRead::IsDetected,
            ),
            store,
            size_limit,
        }
    }

    pub(crate) fn issue(&self, order: TokenOrder) -> io::Result<(String, Grant)> {
        let expires = SystemTime::now().checked_add(order.ttl);
        let grant = Grant {
            id: ids::random(format::ID_PREFIX)?,
            name: order.name,
            folder: order.folder,
            tools: order.tools,
            expires_ms: expires.map_or(i64::MAX, clock::unix_millis),
            key_fingerprint: Vec::new(),
        };
        if files::is_absent(self.key.path()) {
            self.make_key()?;
        }
        let signed_part = format::signed_part(&grant)?;
        let tag = self.mac()?.chain_update(&signed_part).finalize();
        let token = format!("{signed_part}.{}", BASE64.encode(tag.into_bytes()));
        if token.len() > self.size_limit {
            return Err(io::Error::other(
                "the token would be over `max_token_size`; name fewer tools",
            ));
        }
        if let Err(error) = self.store.add_issued(&grant) {
            tracing::warn!(%error, "the token works, but `token list` will not show it");
        }
        Ok((token, grant))
    }

    /// The grant of a token that this key signed, even if it has expired or been revoked.
    pub(crate) fn check_signature(&self, token: &str) -> Result<Grant, TokenError> {
        if token.len() > self.size_limit {
            return Err(TokenError::Invalid);
        }
        let (signed_part, tag) = token.rsplit_once('.').ok_or(TokenError::Invalid)?;
        let tag = BASE64.decode(tag).map_err(|_| TokenError::Invalid)?;
        let mac = self.verifier()?;
        mac.clone()
            .chain_update(signed_part)
            .verify_slice(&tag)
            .map_err(|_| TokenError::Invalid)?;
        let grant = format::claims(token).ok_or(TokenError::Invalid)?;
        Ok(Grant {
            key_fingerprint: mac.finalize().into_bytes().to_vec(),
            ..grant
        })
    }

    /// Whether a token whose signature was checked is in force now.
    pub(crate) fn confirm(&self, grant: &Grant) -> Result<(), TokenError> {
        self.verifier()?
            .verify_slice(&grant.key_fingerprint)
            .map_err(|_| TokenError::Invalid)?;
        self.confirm_claims(grant)
    }

    /// The same, whichever key has signed it.
    pub(crate) fn confirm_claims(&self, grant: &Grant) -> Result<(), TokenError> {
        match self.store.standing(&grant.id)? {
            Standing::Good if clock::now_millis() >= grant.expires_ms => Err(TokenError::Expired),
            Standing::Good => Ok(()),
            Standing::Revoked | Standing::Ended => Err(TokenError::Revoked),
        }
    }

    /// Tells this key from others. It is empty if there is none.
    pub(crate) fn key_fingerprint(&self) -> String {
        let fingerprint = self.mac().map(|mac| mac.finalize().into_bytes());
        fingerprint.map(hex::encode).unwrap_or_default()
    }

    pub(crate) fn must_end_calls(&self, token_id: &str) -> bool {
        matches!(self.store.standing(token_id), Ok(Standing::Ended))
    }

    /// The holder of a token that is not at hand, if the list of issued ones has a name.
    pub(crate) fn holder_of(&self, token_id: &str) -> Option<String> {
        let mut issued = self.store.issued().ok()?.into_iter();
        issued.find(|grant| grant.id == token_id)?.name
    }

    /// Revokes a token, given whole or by id, and returns the id.
    pub(crate) fn revoke(&self, token_or_id: &str, ends_calls: bool) -> io::Result<String> {
        let token_or_id = token_or_id.trim();
        let id = format::id_of(token_or_id).ok_or_else(|| {
            io::Error::other("that is neither a token (`tbk1.…`) nor the id of one (`tok_…`)")
        })?;
        // A revocation in the wrong folder would look like success and stop nothing.
        let is_foreign = id != token_or_id && self.check_signature(token_or_id).is_err();
        if is_foreign || files::is_absent(self.key.path()) {
            let cause = "that token was not issued from this state folder; name the server's with `--state-dir`";
            return Err(io::Error::other(cause));
        }
        self.store.revoke(&id, ends_calls)?;
        Ok(id)
    }

    fn verifier(&self) -> Result<Hmac<Sha256>, TokenError> {
        self.mac().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => TokenError::Invalid,
            _ => unverifiable(KEY_FILE, cause),
        })
    }

    fn mac(&self) -> io::Result<Hmac<Sha256>> {
        let mac = self.key.get(|bytes| match Hmac::new_from_slice(&bytes) {
            Ok(mac) if bytes.len() == KEY_BYTES => Ok(mac),
            _ => Err(io::Error::other(
                "the key is damaged; delete it and issue new tokens",
            )),
        })?;
        Ok(Hmac::clone(&mac))
    }

    fn make_key(&self) -> io::Result<()> {
        let mut key = [0; KEY_BYTES];
        getrandom::fill(&mut key)?;
        files::make_private_folder(&self.folder)?;
        // A link appears whole or not at all. Of two processes that race, both use the winner's key.
        let draft = files::write_draft(self.key.path(), &key)?;
        let linked = fs::hard_link(&draft, self.key.path());
        fs::remove_file(draft)?;
        match linked {
            Err(error) if files::is_absent(self.key.path()) => Err(error),
            _ => Ok(()),
        }
    }
}

fn unverifiable(file: &'static str, cause: io::Error) -> TokenError {
    tracing::error!(file, error = %cause, "every token is refused until this file is mended");
    TokenError::Unverifiable { file, cause }
}
