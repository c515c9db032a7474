//! Points a program at the caches of its token's folder.
//!
//! Such a token's sandbox writes a folder of its own in place of each that the row has outside the
//! workspace. A program learns of that only from its variables.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use limits_core::internal::resolve_links;
use toolbound_allowlist::internal::narrowing_of;
use toolbound_allowlist::{Row, Workspace};

use crate::model::{Cause, Refusal};
use crate::policy::places::{CACHES_VARIABLE, FOLDER_VARIABLE};
use crate::support::files;

/// The variables that take precedence over those of `row`. There are none without a folder.
pub(super) fn variables(
    row: &Row<'_>,
    workspace: &Workspace,
) -> Result<Vec<(String, PathBuf)>, Refusal> {
    let Some(narrowing) = narrowing_of(workspace) else {
        return Ok(Vec::new());
    };
    let mut variables = vec![(FOLDER_VARIABLE.to_owned(), workspace.root().to_owned())];
    let mut writes = row.write_folders(workspace)?;
    writes.retain(|folder| !folder.starts_with(workspace.root()));
    let Some(caches) = narrowing.caches().filter(|_| !writes.is_empty()) else {
        return Ok(variables);
    };
    // The sandbox would make it too, but for every user to read.
    files::make_private_folder(caches).map_err(|error| {
        Cause::SpawnFailed.because(format!(
            "cannot make the caches of your token's folder in {}: {error}; tell the operator",
            caches.display()
        ))
    })?;
    variables.push((CACHES_VARIABLE.to_owned(), caches.to_owned()));

    // A row with `write=~/.npm` relies on `HOME`. So does one with `read=~/.rustup`, which wins.
    if let Some(home) = env::home_dir().map(|home| resolve_links(Path::new("/"), &home).target)
        && let Some(own_home) = narrowing.cache_for(&home)
        && writes.iter().any(|folder| folder.starts_with(&own_home))
        && !row
            .env()
            .iter()
            .any(|&(name, value)| name == "HOME" && value.is_some())
    {
        let is_in_home =
            |path: &PathBuf| path.starts_with(&home) && !path.starts_with(workspace.root());
        if !row.read_folders(workspace)?.iter().any(is_in_home) {
            variables.push(("HOME".to_owned(), own_home));
        }
    }
    for &(name, value) in row.env() {
        let value = value.map(OsString::from).or_else(|| env::var_os(name));
        if let Some(own) = value.and_then(|value| narrowing.redirect(value.as_ref(), &writes)) {
            variables.push((name.to_owned(), own));
        }
    }
    Ok(variables)
}
