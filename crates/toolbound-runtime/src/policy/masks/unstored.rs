//! What must stay out of the store for undo, and out of a call's changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use limits_core::internal::resolve_links;
use toolbound_allowlist::Row;
use toolbound_changes::internal::Hiding;

use super::patterns::{EntryKind, Matcher};
use super::{Index, PatternLists, Restrictions};
use crate::policy::{CurrentPolicy, Policy};

/// The rules for one call. Making them touches no file.
pub(crate) struct UnstoredRules {
    shared: PatternLists,
    row_index: Option<Arc<Index>>,
    /// Whether `protect` keeps the call from changing a path.
    is_confined: bool,
}

/// The same rules, applied to the workspace as it is at one moment.
pub(crate) struct Unstored {
    root: PathBuf,
    /// From the workspace, if it lies inside.
    state_folder: Option<PathBuf>,
    shared: Matcher,
    shared_text: String,
    row_restrictions: Option<Restrictions>,
    is_confined: bool,
}

impl UnstoredRules {
    /// The rules for a call of `row`, or for the operator.
    pub(crate) fn of(row: Option<&Row<'_>>, version: &CurrentPolicy, policy: &Policy) -> Self {
        Self {
            shared: version.config.masks.clone(),
            row_index: row.and_then(|row| Index::for_row(row, version, policy)),
            is_confined: row.is_some_and(|row| row.is_sandboxed(&policy.workspace)),
        }
    }

    /// Fails if the workspace cannot be searched for what is hidden.
    pub(crate) fn now(&self, policy: &Policy) -> Result<Unstored, String> {
        let root = policy.workspace.root();
        let state_folder = resolve_links(Path::new("/"), &policy.state_folder).target;
        Ok(Unstored {
            root: root.to_owned(),
            state_folder: state_folder.strip_prefix(root).ok().map(Path::to_owned),
            shared: Matcher::new(&self.shared),
            shared_text: format!("{:?} {:?}", self.shared.hide, self.shared.unscanned),
            row_restrictions: self.row_index.as_ref().map(Restrictions::of).transpose()?,
            is_confined: self.is_confined,
        })
    }
}

impl Hiding for Unstored {
    fn hides(&self, path: &Path, is_folder: bool) -> bool {
        if self.hides_from_all(path, is_folder) {
            return true;
        }
        let Some(restrictions) = &self.row_restrictions else {
            return false;
        };
        let (path, kind) = (self.root.join(path), kind_of(is_folder));
        // A protected path that changes during the call is a person's edit, or is about to be
        // renamed as blocked. Either way, no undo of the call may write it.
        restrictions.hides(&path, kind) || (self.is_confined && restrictions.protects(&path, kind))
    }

    fn hides_from_all(&self, path: &Path, is_folder: bool) -> bool {
        let state_folder = self.state_folder.as_ref();
        state_folder.is_some_and(|folder| path.starts_with(folder))
            || self.shared.hides_at_or_above(path, kind_of(is_folder))
    }

    fn shared_rules(&self) -> &str {
        &self.shared_text
    }
}

impl fmt::Debug for Unstored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unstored").field(&self.shared_text).finish()
    }
}

fn kind_of(is_folder: bool) -> EntryKind {
    if is_folder {
        EntryKind::Folder
    } else {
        EntryKind::File
    }
}
