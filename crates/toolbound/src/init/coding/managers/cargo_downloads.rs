//! The crates that the user's Cargo has downloaded.
//!
//! Cargo has one home, which it must be able to write. So the project gets a home of its own, with a
//! link to each of the user's downloads. The sandbox can read what those lead to, and cannot change it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use limits_core::internal::fixed::command::LINKED_CARGO_ENTRIES;
use toolbound_allowlist::internal::text_in;

use crate::init::coding::environment::Environment;
use crate::init::files::make_private_folder;

/// Where the index at `host` keeps its crates, if the user's Cargo has ever asked it.
pub(super) fn download_settings(host: &str, users_home: &Path) -> String {
    let prefix = format!("{}-", host.split(':').next().unwrap_or_default());
    let mut urls = String::new();
    for folder in entries_of(&users_home.join("registry/index")) {
        if folder
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
            && let Some(text) = text_in(&folder.join("config.json"))
            && let Ok(settings) = serde_json::from_str::<serde_json::Value>(&text)
        {
            urls = urls + settings["dl"].as_str().unwrap_or_default() + "\n";
        }
    }
    urls
}

pub(super) fn uses_cargo(project: &Path) -> bool {
    let mut folders = entries_of(project).into_iter().chain([project.to_owned()]);
    folders.any(|folder| folder.join("Cargo.toml").is_file())
}

/// Links the user's crates and git dependencies. The index is copied, since Cargo rewrites its files.
pub(super) fn share_downloads(
    users_home: &Path,
    draft: &Path,
    environment: &mut Environment,
) -> io::Result<()> {
    let mut pending = Vec::from(["registry/cache", "git/db", "registry/index"].map(PathBuf::from));
    let mut room = LINKED_CARGO_ENTRIES;
    while let Some(folder) = pending.pop() {
        make_private_folder(&draft.join(&folder))?;
        for source in entries_of(&users_home.join(&folder)).into_iter().take(room) {
            room -= 1;
            let name = folder.join(source.file_name().unwrap_or_default());
            if name.ends_with(".git") {
                // An index in git is hundreds of megabytes, and Cargo has not used one by default for years.
                continue;
            } else if source.is_dir() && folder != Path::new("git/db") {
                pending.push(name);
            } else if name.starts_with("registry/index") {
                fs::copy(source, draft.join(name))?;
            } else {
                symlink(source, draft.join(name))?;
            }
        }
    }
    environment.allow_reading(users_home.join("registry/cache"));
    environment.allow_reading(users_home.join("git/db"));
    Ok(())
}

fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .take(LINKED_CARGO_ENTRIES)
        .map(|entry| entry.path())
        .collect()
}
