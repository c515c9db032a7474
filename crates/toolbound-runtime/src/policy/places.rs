//! Where the policy and the state are kept.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::internal::resolve_links;
use sha2::{Digest, Sha256};

use crate::support::files;

/// The name of the file that says what may run.
pub const ALLOWLIST_FILE: &str = "tool_allowlist.conf";
/// The name of the optional settings file beside the allowlist.
pub const CONFIG_FILE: &str = "toolbound.toml";

/// The variable that tells a program the folder of its caller's token.
pub const FOLDER_VARIABLE: &str = "TOOLBOUND_FOLDER";
/// The variable that holds what such a program must put before a writable path outside the workspace.
pub const CACHES_VARIABLE: &str = "TOOLBOUND_CACHES";

/// The folder, out of an agent's reach, for the policy of the project in `folder`.
pub fn policy_folder(folder: &Path) -> Option<PathBuf> {
    Some(config_folder()?.join(project_name(folder)?))
}

/// The folder for what the tools of the project in `folder` keep from one call to the next.
pub fn project_data_folder(folder: &Path) -> Option<PathBuf> {
    let data = user_folder("XDG_DATA_HOME", ".local/share")?;
    Some(data.join("projects").join(project_name(folder)?))
}

/// Where the tools of a token's `folder` write in place of their folders outside `workspace`. It has
/// no link before its last part.
pub(super) fn folder_caches(workspace: &Path, folder: &Path) -> Option<PathBuf> {
    let all = project_data_folder(workspace)?.join("folders");
    let all = resolve_links(Path::new("/"), &all).target;
    Some(all.join(project_name(folder)?))
}

fn project_name(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name
        .chars()
        .filter(|&c| c.is_ascii_alphanumeric() || c == '-')
        .take(40)
        .collect();
    let digest = Sha256::digest(folder.as_os_str().as_bytes());
    Some(format!("{name}-{}", hex::encode(&digest[..8])))
}

/// The allowlist for a run from `folder`, which need not exist: the one that `init` made for this
/// folder, else one in this folder, else the one that `init` made for the nearest folder above.
pub(crate) fn allowlist_for(folder: &Path) -> PathBuf {
    // A policy folder is used even if its allowlist is missing. Otherwise deleting that file
    // would hand the choice to one that the agent could have written in the workspace.
    let made_by_init = |folder: &Path| {
        let kept = policy_folder(folder).filter(|kept| !files::is_absent(kept))?;
        Some(kept.join(ALLOWLIST_FILE))
    };
    if let Some(allowlist) = made_by_init(folder) {
        return allowlist;
    }
    let in_folder = folder.join(ALLOWLIST_FILE);
    if !files::is_absent(&in_folder) {
        return in_folder;
    }
    folder
        .ancestors()
        .skip(1)
        .find_map(made_by_init)
        .unwrap_or(in_folder)
}

pub(crate) fn config_folder() -> Option<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

pub(crate) fn state_folder() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// Toolbound's part of an XDG base folder. The specification says to ignore a relative one.
fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        named
            .or_else(|| Some(env::home_dir()?.join(under_home)))?
            .join("toolbound"),
    )
}

/// `path` as an operator means it: `~` is the home folder, and a relative path starts at `base`.
pub(crate) fn expand(path: &str, base: &Path) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}
