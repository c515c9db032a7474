//! The operator's work on tokens.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use limits_core::internal::fixed::runtime::HOLDER_NAME_BYTES;
use limits_core::internal::{is_hidden, quote};
use serde::Serialize;

use super::Operator;
use crate::model::Grant;
use crate::store::tokens::{TokenError, TokenOrder};

/// An issued token, as `toolbound token list` shows it.
#[derive(Debug, Serialize)]
pub struct TokenSummary {
    id: String,
    name: Option<String>,
    tools: BTreeSet<String>,
    folder: Option<PathBuf>,
    expires: String,
    state: &'static str,
}

impl Operator<'_> {
    /// A new token for `tools`, and what it grants.
    pub fn issue_token<'n>(
        self,
        tools: impl Iterator<Item = &'n str>,
        ttl: Duration,
    ) -> io::Result<(String, Grant)> {
        self.issue_token_as(TokenOrder {
            tools: tools.map(str::to_owned).collect(),
            ttl,
            ..TokenOrder::default()
        })
    }

    /// A new token as `order` says. A relative folder counts from the workspace.
    pub fn issue_token_as(self, mut order: TokenOrder) -> io::Result<(String, Grant)> {
        if let Some(name) = &order.name
            && (name.trim().is_empty()
                || name.len() > HOLDER_NAME_BYTES
                || name.contains(|c: char| c.is_control() || is_hidden(c)))
        {
            return Err(io::Error::other(format!(
                "{} cannot be a name; give visible text of up to {HOLDER_NAME_BYTES} bytes",
                quote(name)
            )));
        }
        if let Some(folder) = &mut order.folder {
            *folder = inside(self.services.policy.workspace.root(), folder)?;
        }
        let issued = self.services.stores.tokens.issue(order);
        issued.map_err(|error| self.failed_in_state("cannot issue a token from", &error))
    }

    /// Revokes a token, given whole or by its id, and returns the id.
    pub fn revoke_token(self, token_or_id: &str) -> io::Result<String> {
        self.revoke(token_or_id, false)
    }

    /// The same, and it also ends the token's running calls and its jobs.
    pub fn revoke_token_now(self, token_or_id: &str) -> io::Result<String> {
        let id = self.revoke(token_or_id, true)?;
        let unfinished = self.services.stores.jobs.unfinished_of(&id);
        match unfinished.and_then(|jobs| self.end_jobs(jobs)) {
            Ok(_) => Ok(id),
            Err(error) => Err(io::Error::other(format!("{id} is revoked, but {error}"))),
        }
    }

    fn revoke(self, token_or_id: &str, ends_calls: bool) -> io::Result<String> {
        let revoked = self.services.stores.tokens.revoke(token_or_id, ends_calls);
        revoked.map_err(|error| self.failed_in_state("nothing was revoked in", &error))
    }

    /// The issued tokens, oldest first.
    pub fn tokens(self) -> io::Result<Vec<TokenSummary>> {
        let tokens = &self.services.stores.tokens;
        let issued = tokens.store.issued();
        let mut summaries = Vec::new();
        for grant in
            issued.map_err(|error| self.failed_in_state("cannot list the tokens in", &error))?
        {
            summaries.push(TokenSummary {
                state: match tokens.confirm_claims(&grant) {
                    Ok(()) => "active",
                    Err(TokenError::Expired) => "expired",
                    Err(TokenError::Revoked) => "revoked",
                    Err(error) => return Err(io::Error::other(error)),
                },
                expires: grant.expires(),
                id: grant.id,
                name: grant.name,
                tools: grant.tools,
                folder: grant.folder,
            });
        }
        Ok(summaries)
    }
}

/// The path of `folder` from `workspace`, with its links resolved.
fn inside(workspace: &Path, folder: &Path) -> io::Result<PathBuf> {
    let refuse = |cause: &str| {
        io::Error::other(format!(
            "{} cannot be a token's folder: {cause}; name an existing folder inside the workspace {}",
            quote(&folder.to_string_lossy()),
            workspace.display()
        ))
    };
    let resolved = workspace.join(folder).canonicalize();
    let resolved = resolved.map_err(|error| refuse(&error.to_string()))?;
    match resolved.strip_prefix(workspace) {
        _ if !resolved.is_dir() => Err(refuse("it is not a folder")),
        Ok(relative) if relative.to_str().is_some() => Ok(relative.to_owned()),
        Ok(_) => Err(refuse("its name is not UTF-8")),
        Err(_) => Err(refuse("it is outside the workspace")),
    }
}
