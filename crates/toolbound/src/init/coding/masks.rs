//! What the coding profile protects: the files whose contents other programs run.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use serde_json::json;
use toolbound_allowlist::internal::fits_an_option;
use toolbound_runtime::internal::tracked_matches;

use crate::init::files::exists;
use crate::init::machine::on_path;
use crate::init::secrets::literal_pattern;

/// What hosts, editors and shells obey. An approved git command may change the tracked ones.
const OF_HOSTS: [&str; 12] = [
    "/.envrc",
    "/.mcp.json",
    "/.claude",
    "/.codex",
    "/.gemini",
    "/.cursor",
    "/.vscode",
    "/.devcontainer",
    "/.devcontainer.json",
    "/.idea",
    "/.windsurf",
    "/.zed",
];

/// What git's hooks obey. `.git` also protects the folder that its settings name for the hooks.
const OF_HOOK_MANAGERS: [&str; 14] = [
    "/.pre-commit-config.y*ml",
    "/prek.toml",
    "/.githooks",
    "/.husky",
    "/.huskyrc*",
    "/.lintstagedrc*",
    "/lint-staged.config.*",
    "/lefthook.*",
    "/lefthook-local.*",
    "/.lefthook*",
    "/.config/lefthook*",
    "/.overcommit.yml",
    "/.simple-git-hooks*",
    "/simple-git-hooks.*",
];

/// Each host's folder, which it has in a project and in the home folder, and its command.
const HOSTS: [(&str, &str); 5] = [
    (".claude", "claude"),
    (".codex", "codex"),
    (".gemini", "gemini"),
    (".cursor", "cursor"),
    (".vscode", "code"),
];

/// The lines of `toolbound.toml` that protect all these.
pub(super) fn settings() -> String {
    let protect = [&[".git"][..], &OF_HOSTS, &OF_HOOK_MANAGERS].concat();
    format!(
        "# Tools can read these but not change them, since git, hosts and editors run what they say.\n\
         protect = {}\n",
        json!(protect)
    )
}

/// Makes the folders of the installed hosts, since only what exists is protected at every moment.
pub(super) fn make_host_folders(project: &Path) -> Result<String, String> {
    let mut report = String::new();
    for (name, command) in HOSTS {
        let has_run = env::home_dir().is_some_and(|home| home.join(name).is_dir());
        let folder = project.join(name);
        if (has_run || on_path(command, project).is_some()) && !exists(&folder) {
            fs::create_dir(&folder).map_err(|error| {
                format!(
                    "cannot make {}: {error}; check the project's permissions",
                    folder.display()
                )
            })?;
            report += &format!("Made  {}\n", folder.display());
        }
    }
    Ok(report)
}

/// The row options that let git change what it tracks of the hosts' files, as a checkout must.
pub(super) fn options_for_tracked(project: &Path) -> Vec<String> {
    let tracked = tracked_matches(project, &OF_HOSTS);
    let mut options = Vec::new();
    for pattern in OF_HOSTS {
        let inside = tracked
            .iter()
            .filter_map(|file| file.strip_prefix(&pattern[1..]).ok());
        let inside = Vec::from_iter(inside);
        if inside.is_empty() {
            continue;
        }
        options.push(format!("unprotect={pattern}"));
        // The folder's other entries, such as a host's local settings, stay protected.
        let entries = inside
            .iter()
            .filter_map(|file| file.iter().next()?.to_str());
        let mut patterns = vec![format!("{pattern}/*")];
        for entry in BTreeSet::from_iter(entries.filter(|entry| fits_an_option(entry))) {
            patterns.push(format!("!{pattern}/{}", literal_pattern(entry)));
        }
        if inside != [Path::new("")] {
            options.push(format!("protect={}", patterns.join(",")));
        }
    }
    options
}
