//! The files from which the user's git takes commands, which need not lie in `.git`.
//!
//! A repository's settings can put its hooks in the work tree, include a file from there, or name a
//! script there as a filter. Protecting `.git` would mean little if a tool could change those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use limits_core::internal::fixed::runtime::GIT_SETTINGS_FILES;
use toolbound_allowlist::internal::git::{Repository, Setting, expand_path, read_settings};
use toolbound_allowlist::internal::read_start;

use super::sources::Sources;

/// The last parts of the keys whose value is a command, such as `filter.NAME.clean`.
const COMMAND_KEYS: [&str; 13] = [
    "clean",
    "command",
    "driver",
    "editor",
    "external",
    "fsmonitor",
    "helper",
    "pager",
    "process",
    "program",
    "smudge",
    "sshcommand",
    "textconv",
];

/// The paths that decide what git runs in `repository`. They need not exist. Each file and folder
/// that was read to find them is added to `sources`.
pub(super) fn trusted_paths(repository: &Repository, sources: &mut Sources) -> Vec<PathBuf> {
    let home = env::home_dir();
    let home = home.as_deref();
    let mut paths = vec![repository.common_dir.clone(), repository.git_dir.clone()];
    let mut hook_folders = vec![repository.common_dir.join("hooks")];
    let files = read_all_settings(repository, sources, |setting| {
        let Some(value) = setting.value.filter(|value| !value.is_empty()) else {
            return;
        };
        if setting.is("core.hookspath") {
            hook_folders.extend(expand_path(value, &repository.work_tree, home));
        } else if COMMAND_KEYS.contains(&setting.name) {
            paths.extend(scripts_in(value, &repository.work_tree, home));
        }
    });
    paths.extend(files);

    for folder in hook_folders {
        sources.add(&folder);
        for hook in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if hook.file_type().is_ok_and(|kind| kind.is_symlink()) {
                paths.push(hook.path());
            }
        }
        // Husky's hooks there only start the files of the same names in the folder above.
        if folder.ends_with(".husky/_") {
            paths.extend(folder.parent().map(Path::to_owned));
        }
        paths.push(folder);
    }
    paths
}

/// Calls `visit` with each setting that the user's git could have in `repository`. The repository's own
/// come first.
pub(crate) fn visit_git_settings(repository: &Repository, visit: impl FnMut(&Setting<'_>)) {
    read_all_settings(repository, &mut Sources::default(), visit);
}

/// [`visit_git_settings`], which also returns the files and adds them to `sources`.
fn read_all_settings(
    repository: &Repository,
    sources: &mut Sources,
    mut visit: impl FnMut(&Setting<'_>),
) -> HashSet<PathBuf> {
    let home = env::home_dir();
    let mut files = user_settings_files(home.as_deref());
    files.push(repository.common_dir.join("config"));
    files.push(repository.git_dir.join("config.worktree"));

    let mut seen = HashSet::new();
    while let Some(file) = files.pop()
        && seen.len() < GIT_SETTINGS_FILES
    {
        if !seen.insert(file.clone()) {
            continue;
        }
        sources.add(&file);
        let folder = file.parent().unwrap_or(&file);
        // Git refuses to run at all past a faulty line.
        let _ = read_settings(
            &read_start(&file).unwrap_or_default(),
            |setting| match setting.value {
                Some(value) if is_include(&setting) && !value.is_empty() => {
                    files.extend(expand_path(value, folder, home.as_deref()));
                }
                _ => visit(&setting),
            },
        );
    }
    seen
}

fn user_settings_files(home: Option<&Path>) -> Vec<PathBuf> {
    let mut files = vec![PathBuf::from("/etc/gitconfig")];
    files.extend(env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    match env::var_os("XDG_CONFIG_HOME") {
        Some(folder) => files.push(Path::new(&folder).join("git/config")),
        None => files.extend(home.map(|home| home.join(".config/git/config"))),
    }
    files.extend(home.map(|home| home.join(".gitconfig")));
    files.retain(|file| file.is_absolute());
    files
}

/// The condition of an `includeIf` is not looked at, since it may hold later.
fn is_include(setting: &Setting<'_>) -> bool {
    matches!(setting.section, "include" | "includeif") && setting.name == "path"
}

/// The files that the words of a shell command name. Git runs it in the work tree.
fn scripts_in(command: &[u8], work_tree: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let mut scripts = Vec::new();
    for word in command.split(|byte| b" \t\"'!;&|".contains(byte)) {
        if let Some(path) = expand_path(word, work_tree, home)
            && path.is_file()
        {
            scripts.push(path);
        }
    }
    scripts
}
