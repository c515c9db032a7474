//! Something that a sandbox kept from a tool.

use std::fmt;

use limits_core::internal::escape_controls;
use serde::{Deserialize, Serialize};

/// One entry of a result's `denied`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Denial {
    pub(crate) kind: DenialKind,
    /// The host or the path, as the program gave it.
    pub(crate) name: String,
    /// The row option that would permit it, unless none should.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) allow: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DenialKind {
    Host,
    Read,
    Write,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            DenialKind::Host => "reach",
            DenialKind::Read => "read",
            DenialKind::Write => "write",
        };
        let name = escape_controls(&self.name);
        write!(f, "denied: this tool cannot {verb} `{name}`")?;
        match &self.allow {
            Some(option) => write!(
                f,
                "; the operator can add `{}` to its row",
                escape_controls(option)
            ),
            None => Ok(()),
        }
    }
}
