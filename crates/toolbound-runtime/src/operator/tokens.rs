//! The operator's work on tokens.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use limits_core::internal::fixed::runtime::HOLDER_NAME_BYTES;
use limits_core::internal::{is_hidden, quote};

use super::Operator;
use crate::model::Grant;
use crate::store::tokens::TokenOrder;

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
        let revoked = self.services.stores.tokens.revoke(token_or_id);
        revoked.map_err(|error| self.failed_in_state("nothing was revoked in", &error))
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
