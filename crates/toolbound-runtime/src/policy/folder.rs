//! The policy as it holds for a token that has a folder.
//!
//! Only the workspace of a [`CurrentPolicy`] changes. Patterns, stored changes and what counts as
//! within a tool's reach still go by the workspace of the [`Policy`].

use std::path::Path;
use std::sync::Arc;

use limits_core::internal::{escape_controls, quote};
use toolbound_allowlist::internal::{narrowed, narrowing_of};
use toolbound_allowlist::{Row, Workspace};
use toolbound_exec::Sandbox;
use toolbound_exec::internal::readable_paths;

use super::{CurrentPolicy, Policy, places};
use crate::model::{Cause, Refusal};

impl Policy {
    /// [`current`](Self::current), with `folder` as the workspace if there is one. The folder is
    /// looked at for each call, since a tool that writes above it can remove or replace it.
    pub(crate) fn current_in(&self, folder: Option<&Path>) -> Result<CurrentPolicy, Refusal> {
        let mut version = self.current()?;
        let Some(folder) = folder else {
            return Ok(version);
        };
        let whole = self.workspace.root();
        let named = whole.join(folder);
        let root = named.canonicalize().ok();
        let Some(root) = root.filter(|it| *it == named && it.starts_with(whole) && it.is_dir())
        else {
            return Err(Cause::OutOfScope.because(format!(
                "your token's folder {} is gone, or now leads through a link; ask the operator to restore it, or for a new token",
                quote(&folder.to_string_lossy())
            )));
        };
        let caches = places::folder_caches(whole, &root);
        version.workspace = Arc::new(narrowed(&self.workspace, root, caches));
        Ok(version)
    }
}

/// Refuses a row that nothing would keep in a token's folder.
pub(crate) fn check_row(row: &Row<'_>, workspace: &Workspace) -> Result<(), Refusal> {
    if narrowing_of(workspace).is_none() || row.is_sandboxed(workspace) {
        return Ok(());
    }
    Err(Cause::OutOfScope.because(format!(
        "your token is bound to a folder, and {} has no sandbox to keep it there; use a listed tool, or ask the operator to give its row `sandbox=on`",
        quote(row.name())
    )))
}

/// Refuses a sandbox that reaches a neighbour's files. A row's folders never do. The system's
/// folders do if the workspace lies in one.
pub(crate) fn check_sandbox(sandbox: &Sandbox, workspace: &Workspace) -> Result<(), Refusal> {
    let Some(narrowing) = narrowing_of(workspace) else {
        return Ok(());
    };
    match readable_paths(sandbox).find(|path| narrowing.closes(path)) {
        None => Ok(()),
        Some(path) => Err(Cause::OutOfScope.because(format!(
            "your token is bound to a folder, and this tool's sandbox would reach others through `{}`; \
             ask the operator to keep the workspace outside the system's folders",
            escape_controls(&path.to_string_lossy())
        ))),
    }
}
