//! Who is calling.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::support::clock;

/// The holder of a token, or someone whom the operator trusts without one.
#[derive(Debug, Clone)]
pub struct Caller {
    grant: Option<Arc<Grant>>,
    pub(crate) can_ask_user: bool,
}

impl Caller {
    /// The library, the command, a client on stdio, or one on a server without tokens.
    pub fn local() -> Self {
        Self {
            grant: None,
            can_ask_user: false,
        }
    }

    pub(crate) fn holding(grant: Grant) -> Self {
        Self {
            grant: Some(Arc::new(grant)),
            ..Self::local()
        }
    }

    /// The same caller, behind a host that can put a question to its user or cannot.
    #[must_use]
    pub fn able_to_ask_user(self, can_ask_user: bool) -> Self {
        Self {
            can_ask_user,
            ..self
        }
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        self.grant.as_deref()
    }

    /// The token's folder, as a path from the policy's workspace.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.grant()?.folder.as_deref()
    }

    /// `path`, which counts from the policy's workspace, as this caller would write it.
    pub(crate) fn own_path<'p>(&self, path: &'p Path) -> &'p Path {
        match self.folder().map(|folder| path.strip_prefix(folder)) {
            Some(Ok(inside)) if inside.as_os_str().is_empty() => Path::new("."),
            Some(Ok(inside)) => inside,
            _ => path,
        }
    }

    /// The token's id, or `local`. Jobs and stored output belong to this name.
    pub fn name(&self) -> &str {
        self.grant().map_or("local", Grant::id)
    }
}

/// What a valid token allows. It serializes to the token's claims.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    pub(crate) id: String,
    /// The holder, for people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// The holder's whole workspace, as a path from the policy's that had no link when it was issued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<PathBuf>,
    pub(crate) tools: BTreeSet<String>,
    pub(crate) expires_ms: i64,
    /// Identifies the key that signed the token, so that deleting the key also voids a token
    /// whose call is under way.
    #[serde(skip)]
    pub(crate) key_fingerprint: Vec<u8>,
}

impl Grant {
    /// Names the token in logs and for revoking. It grants nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// When the token stops working, in RFC 3339.
    pub fn expires(&self) -> String {
        clock::timestamp(self.expires_ms)
    }
}
