//! The repository that a row may write.

use std::env;

use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::narrowing_of;
use toolbound_allowlist::{Row, Workspace};

/// The workspace's repository, provided that `row` can read it.
///
/// Whoever wrote `.git` chose where it points, so it gives no right to a folder that the row lacks.
pub(crate) fn within_reach(row: &Row<'_>, workspace: &Workspace) -> Option<Repository> {
    let repository = Repository::find(workspace.root(), env::home_dir().as_deref())?;
    // A repository above a token's folder holds the neighbours' files too.
    if narrowing_of(workspace).is_some()
        && (repository.work_tree != workspace.root()
            || !repository.common_dir.starts_with(workspace.root()))
    {
        return None;
    }
    let mut granted = row.read_folders(workspace).ok()?;
    granted.extend(row.write_folders(workspace).ok()?);
    granted.push(workspace.root().to_owned());
    let holds_it = |folder| repository.common_dir.starts_with(folder);
    if !granted.iter().any(holds_it) || !repository.git_dir.starts_with(&repository.common_dir) {
        return None;
    }
    Some(repository)
}
