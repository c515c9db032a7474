//! What stays protected inside a repository that a row may write, as `git=write` allows.
//!
//! That is every file through which the user's git would later run a program, and every file that
//! would send git elsewhere to look for those.

use std::fs;
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::allowlist::PROJECT_FILE_BYTES;
use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::read_start;

use super::git::trusted_paths;
use super::paths::REPOSITORY_SETTINGS;
use super::sources::Sources;

const REBASE_STEPS: &str = "rebase-merge/git-rebase-todo";

/// The paths that say what git runs. They need not exist.
pub(super) fn settings(repository: &Repository) -> Vec<PathBuf> {
    let Repository {
        common_dir,
        git_dir,
        ..
    } = repository;
    let mut paths = trusted_paths(repository, &mut Sources::default());
    for folder in [common_dir, git_dir] {
        paths.extend(REPOSITORY_SETTINGS.map(|name| folder.join(name)));
        // Submodules and other work trees have settings of their own.
        paths.push(folder.join("modules"));
    }
    let work_trees = common_dir.join("worktrees");
    if git_dir == common_dir {
        paths.push(work_trees);
    } else {
        paths.push(git_dir.join("gitdir"));
        let others = fs::read_dir(work_trees).into_iter().flatten().flatten();
        paths.extend(others.map(|entry| entry.path()));
    }
    paths.retain(|path| path != common_dir && path != git_dir);
    paths
}

/// The files of an unfinished rebase or cherry-pick that would make `--continue` run a program.
pub(super) fn planned_commands(repository: &Repository) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for folder in [&repository.common_dir, &repository.git_dir] {
        for name in [REBASE_STEPS, "rebase-merge/strategy", "sequencer/opts"] {
            let file = folder.join(name);
            // What a link leads to could be changed by another row.
            let mut steps = file.ancestors().take(2);
            if let Some(link) = steps.find(|step| step.is_symlink()) {
                paths.push(link.to_owned());
            } else if names_a_program(&file) {
                paths.push(file);
            }
        }
    }
    paths
}

fn names_a_program(file: &Path) -> bool {
    let bytes = read_start(file).unwrap_or_default();
    // A file that is too long to read could name one further on.
    if bytes.len() == PROJECT_FILE_BYTES {
        return true;
    }
    let text = String::from_utf8_lossy(&bytes);
    if file.ends_with(REBASE_STEPS) {
        let mut steps = text.lines().map(|line| line.split_whitespace().next());
        return steps.any(|step| matches!(step, Some("exec" | "x")));
    }
    // A strategy is a program's name, and one with a slash is looked for in the work tree.
    text.contains('/')
}
