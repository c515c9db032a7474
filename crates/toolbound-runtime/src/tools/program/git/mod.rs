//! Makes git in a sandbox agree with the user's own git.
//!
//! A sandbox hides the home folder, and with it `~/.gitconfig`. That keeps credentials from a tool,
//! but git then also forgets who the user is, what to ignore and how lines end. So each sandboxed
//! call gets a copy of the user's settings with only the harmless ones in it (`settings`), named by
//! `GIT_CONFIG_GLOBAL`. Any row gets it, since builds run git too.
//!
//! The user's files are read anew for each call, so an edit takes effect at once and no process is
//! started. The copies lie in the state folder's `git`, which a tool can read and cannot write. Each
//! is named by its digest, so it is written only once and never changes under a running tool.

pub(super) mod commit;
mod lfs;
pub(super) mod search;
mod settings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use limits_core::internal::fixed::runtime::GIT_SETTINGS_COPIES;
use limits_core::internal::{escape_controls, resolve_links};
use toolbound_allowlist::internal::git::{
    Repository, is_git, names_its_repository, searches_without_index,
};
use toolbound_allowlist::internal::narrowing_of;
use toolbound_allowlist::{Row, Workspace};
use toolbound_exec::Sandbox;

use self::settings::{SettingsCopy, UserSettings};
use crate::model::CallResult;
use crate::policy::Policy;
use crate::support::files;

/// What one sandboxed call gets for git's sake. The row's own variables take precedence.
#[derive(Default)]
pub(super) struct GitSetup {
    pub(super) variables: BTreeMap<String, OsString>,
    pub(super) reads: Vec<PathBuf>,
    /// Why git may answer differently from the user's.
    pub(super) notes: Vec<String>,
}

impl GitSetup {
    pub(super) fn new(
        row: &Row<'_>,
        workspace: &Workspace,
        policy: &Policy,
        cwd: &Path,
        sandbox: &Sandbox,
    ) -> Self {
        // Outside a token's folder, the workspace is still what some tool can write.
        let writable = policy.workspace.root();
        let mut setup = Self::default();
        if narrowing_of(workspace).is_some()
            && let Some(above) = workspace.root().parent()
        {
            // Git would otherwise fail on the repository above, which it cannot read.
            setup.set("GIT_CEILING_DIRECTORIES", above);
        }
        if let Some(home) = env::home_dir()
            && !has_own_settings(row, workspace, &home)
        {
            let settings = UserSettings::read(&home, writable);
            setup.add_user_settings(settings, &policy.state_folder.join("git"));
        }
        if !is_git(row) {
            // Most other programs never run git, and their callers would be puzzled by a note on it.
            setup.notes.clear();
        } else if !names_its_repository(row)
            && let Some(repository) = cwd.ancestors().find_map(Repository::at)
        {
            if sandbox.can_read(repository.common_dir.join("config")) {
                setup.add_repository_lfs(&repository, writable);
            } else if searches_without_index(row) {
                // Git gives up on a repository that it cannot read, although this search needs none.
                setup.set("GIT_DIR", "/dev/null");
            }
        }
        setup
    }

    fn set(&mut self, name: impl Into<String>, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    fn add_user_settings(&mut self, settings: UserSettings, folder: &Path) {
        self.notes = settings.problems;
        // This holds if there is no copy, since `~/.gitconfig` may be a link to a readable place.
        self.set("GIT_CONFIG_GLOBAL", "/dev/null");
        let Some(global) = settings.copies.last() else {
            return;
        };
        match store(&settings.copies, folder) {
            Ok(()) => {
                self.set("GIT_CONFIG_GLOBAL", folder.join(&global.name));
                self.reads = settings.reads;
                self.reads.push(folder.to_owned());
            }
            Err(error) => {
                tracing::warn!(?folder, %error, "cannot store git's settings for the sandbox");
                self.notes.push(format!(
                    "git ran without the user's settings, since `{}` cannot be written: {error}",
                    escape_controls(&folder.to_string_lossy())
                ));
            }
        }
    }

    /// A repository's own LFS commands would win over those in the copy. Variables win over both.
    fn add_repository_lfs(&mut self, repository: &Repository, workspace: &Path) {
        let mut commands = BTreeMap::new();
        repository.visit_settings(|setting| {
            if let Some(name) = lfs::command_name(&setting) {
                commands.insert(name, setting.value.unwrap_or_default().to_owned());
            }
        });
        if commands.is_empty() {
            return;
        }
        let program = lfs::find_program(workspace);
        let mut count = 0;
        for (name, value) in commands {
            if let Some(command) = lfs::sandboxed_command(&value, program.as_deref()) {
                self.set(
                    format!("GIT_CONFIG_KEY_{count}"),
                    format!("filter.lfs.{name}"),
                );
                self.set(format!("GIT_CONFIG_VALUE_{count}"), command);
                count += 1;
            }
        }
        self.set("GIT_CONFIG_COUNT", count.to_string());
        self.reads.extend(program);
    }
}

/// The note for a git that has written the repository but could not write some file. Git then moves to
/// the other branch all the same, and exits with 0.
pub(super) fn note_on_unwritten_files(result: &CallResult) -> Option<String> {
    let complaints = [
        "unable to unlink",
        "unable to create file",
        "cannot create directory",
    ];
    let text = String::from_utf8_lossy(result.stderr()) + result.output();
    if !complaints.iter().any(|complaint| text.contains(complaint)) {
        return None;
    }
    let note = "git could not change some files, which are hidden, protected or outside the workspace, so \
        this command may be half done; after a switch, `switch --force` goes back, but drops uncommitted \
        edits; ask the user to run the command";
    Some(note.to_owned())
}

/// Whether the row points git at other settings, or lets it read the user's own.
fn has_own_settings(row: &Row<'_>, workspace: &Workspace, home: &Path) -> bool {
    let points_elsewhere = |&(name, value): &(&str, Option<&str>)| {
        name == "GIT_CONFIG_GLOBAL" || (name == "HOME" && value.is_some())
    };
    if row.env().iter().any(points_elsewhere) {
        return true;
    }
    let file = resolve_links(Path::new("/"), &home.join(".gitconfig"));
    let grants = [row.read_folders(workspace), row.write_folders(workspace)];
    let mut granted = grants.iter().flatten().flatten();
    file.entry.starts_with(workspace.root()) || granted.any(|path| file.target.starts_with(path))
}

/// Writes the copies unless `folder` has them all.
fn store(copies: &[SettingsCopy], folder: &Path) -> io::Result<()> {
    let is_stored = |copy: &SettingsCopy| {
        let found = fs::metadata(folder.join(&copy.name));
        found.is_ok_and(|found| found.len() == copy.text.len() as u64)
    };
    if copies.iter().all(is_stored) {
        return Ok(());
    }
    files::make_private_folder(folder)?;
    remove_oldest(folder)?;
    for copy in copies {
        let path = folder.join(&copy.name);
        fs::rename(files::write_draft(&path, &copy.text)?, path)?;
    }
    Ok(())
}

fn remove_oldest(folder: &Path) -> io::Result<()> {
    let mut stored = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Another call may have renamed or removed it meanwhile.
        if let Ok(written) = entry.metadata().and_then(|found| found.modified()) {
            stored.push((written, entry.path()));
        }
    }
    stored.sort();
    for (_, path) in stored.iter().rev().skip(GIT_SETTINGS_COPIES) {
        files::remove_leftover(path);
    }
    Ok(())
}
