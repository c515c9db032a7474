//! Recording what a call changes in the workspace, for programs and file tools alike.
//!
//! A call is never held up by a store that fails. It runs, and its result says that it cannot be
//! undone. It is refused only if its time ends before the workspace has been copied, since trying
//! again mends that.

#[cfg(feature = "files")]
mod own_paths;
#[cfg(feature = "files")]
mod recording;
#[cfg(feature = "files")]
pub(crate) mod report;
#[cfg(not(feature = "files"))]
mod unavailable;
#[cfg(feature = "files")]
pub(crate) mod undo;

use std::path::PathBuf;

use toolbound_allowlist::Row;
use toolbound_allowlist::internal::undo_option;

use crate::model::Refusal;
#[cfg(feature = "files")]
use crate::policy::masks::UnstoredRules;
use crate::policy::{CurrentPolicy, Policy, blocked};
#[cfg(feature = "files")]
pub(crate) use recording::{join_script, record_file_tool, record_program};
#[cfg(not(feature = "files"))]
pub(crate) use unavailable::{join_script, record_program};

/// How the changes of a prepared call are to be recorded.
#[cfg_attr(not(feature = "files"), expect(dead_code))]
pub(crate) struct Plan {
    /// Where in the workspace the call can write.
    folders: Vec<PathBuf>,
    #[cfg(feature = "files")]
    unstored: UnstoredRules,
}

impl Plan {
    /// `None` if undo is off for `row`, or if it can change nothing in the workspace.
    pub(crate) fn of(
        row: &Row<'_>,
        version: &CurrentPolicy,
        policy: &Policy,
    ) -> Result<Option<Self>, Refusal> {
        if !undo_option(row).unwrap_or(version.config.undo) {
            return Ok(None);
        }
        // The store has one history for the whole workspace, whatever folder a token has.
        let (workspace, root) = (&version.workspace, policy.workspace.root());
        let mut writable = vec![workspace.root().to_owned()];
        if row.is_sandboxed(workspace) {
            writable = row.write_folders(workspace)?;
        }
        let mut folders = Vec::new();
        for folder in writable {
            if let Ok(inside) = folder.strip_prefix(root) {
                folders.push(inside.to_owned());
            } else if root.starts_with(folder) {
                folders.push(PathBuf::new());
            }
        }
        if folders.is_empty() {
            return Ok(None);
        }
        if cfg!(not(feature = "files")) {
            let cause = "`undo` is on, but this program was built without it; turn on the feature `files` of toolbound-runtime";
            return Err(blocked(row.name(), row.line(), cause));
        }
        Ok(Some(Self {
            folders,
            #[cfg(feature = "files")]
            unstored: UnstoredRules::of(Some(row), version, policy),
        }))
    }
}
