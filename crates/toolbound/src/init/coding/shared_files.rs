//! Installed packages whose files are hard links into the user's caches.
//!
//! A shell that writes such a file changes the cache too, and no sandbox can tell the two names apart.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use limits_core::internal::fixed::command::SAMPLED_PACKAGE_ENTRIES;

use crate::terminal;

/// Where a manager puts such files, and the command that replaces them with copies.
const INSTALLATIONS: [(&str, &str); 3] = [
    (".venv/lib", "uv sync --reinstall"),
    ("venv/lib", "uv sync --reinstall"),
    ("node_modules/.pnpm", "pnpm install --force"),
];

pub(super) fn warn_of(project: &Path) {
    for (folder, command) in INSTALLATIONS {
        if has_hard_link(&project.join(folder)) {
            terminal::warning(format!(
                "files in {folder} are hard links into your package cache, so an agent could change that cache \
                 through them; have it run `{command}` with `install` first"
            ));
        }
    }
}

fn has_hard_link(top: &Path) -> bool {
    let mut folders = vec![top.to_owned()];
    let mut room = SAMPLED_PACKAGE_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                Ok(found) if found.nlink() > 1 => return true,
                _ => {}
            }
        }
    }
    false
}
