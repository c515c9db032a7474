//! Renaming the protected paths that appear while a program runs.
//!
//! A path that does not exist cannot be masked, so a program can create one that `protect` matches.
//! A [`Writer`] therefore notes what is protected when its call begins, and gives what is new at
//! the end the name `NAME.blocked`.
//!
//! Calls overlap. One may begin while another's new path is there, take that for the user's, and
//! make it again once it has been renamed. So each renaming is told to all running [`Writers`].

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use limits_core::internal::fixed::runtime::BLOCKING_ROUNDS;
use limits_core::internal::quote;
use rustix::fs::{CWD, Mode, RenameFlags, chmod, renameat_with, stat};
use rustix::io::Errno;
use toolbound_exec::Sandbox;

use super::appeared::Appeared;
use super::folder::Folder;
use super::index::{Index, Snapshot};
use super::patterns::EntryKind;
use super::tree::is_gone;
use crate::support::ids;
use crate::support::sync::lock;

/// The running calls that can write. The lock is held while one begins and while a path is renamed.
#[derive(Default)]
pub(super) struct Writers(Mutex<Vec<Weak<Writer>>>);

/// A running call that can write somewhere.
pub(super) struct Writer {
    index: Arc<Index>,
    sandbox: Sandbox,
    /// The call's workspace, which may be a token's folder.
    workspace: PathBuf,
    /// The masks when the call began.
    pub(super) before: Arc<Snapshot>,
    /// The protected paths of `before` that the end of another call has renamed.
    vacated: Mutex<Vec<PathBuf>>,
}

/// What was done at the end of a call. The paths are relative to the workspace.
#[derive(Default)]
pub(crate) struct Blocked {
    /// Each path that appeared, and its new name.
    pub(crate) renamed: Vec<(PathBuf, OsString)>,
    /// Each path that appeared and stays, but is hidden from now on.
    pub(crate) hidden: Vec<PathBuf>,
    /// Why some path that appeared may still be there.
    pub(crate) failure: Option<String>,
}

impl Writer {
    pub(super) fn begin(
        index: &Arc<Index>,
        sandbox: &Sandbox,
        workspace: &Path,
    ) -> Result<Arc<Self>, String> {
        let mut writers = lock(&index.writers.0);
        let writer = Arc::new(Self {
            index: Arc::clone(index),
            sandbox: sandbox.clone(),
            workspace: workspace.to_owned(),
            before: index.complete_snapshot()?,
            vacated: Mutex::default(),
        });
        writers.retain(|writer| writer.strong_count() > 0);
        writers.push(Arc::downgrade(&writer));
        Ok(writer)
    }

    pub(super) fn block_new_paths(&self) -> Blocked {
        let mut blocked = Blocked::default();
        if let Err(error) = self.block_in_rounds(&mut blocked) {
            blocked.failure = Some(error.to_string());
        }
        blocked
    }

    /// Each round can bring more to light: a folder that could not be searched, or matches inside
    /// a folder that has just been renamed.
    fn block_in_rounds(&self, blocked: &mut Blocked) -> io::Result<()> {
        // The paths that could not be renamed, and the new names, which a pattern may match too.
        let mut settled = HashSet::new();
        for _ in 0..BLOCKING_ROUNDS {
            let now = self.index.snapshot()?;
            let mut appeared = Appeared::since(
                &self.before,
                &now,
                &self.index,
                &self.sandbox,
                &self.workspace,
            );
            appeared.forbidden.extend(self.new_paths(&now));
            let mut has_acted = self.reopen(&appeared.closed_folders);
            for path in appeared.forbidden {
                if settled.contains(&path) {
                    continue;
                }
                match self.rename(&path) {
                    Ok(name) => {
                        settled.insert(path.with_file_name(&name));
                        blocked.renamed.push((self.relative(&path), name));
                    }
                    // Another call has moved it or a folder above it, and the next round finds it.
                    Err(error) if is_gone(&error) => {}
                    Err(error) => {
                        let shown = self.quoted(&path);
                        blocked.failure = Some(format!("{shown} could not be renamed: {error}"));
                        settled.insert(path);
                    }
                }
                has_acted = true;
            }
            if has_acted {
                continue;
            }
            for path in &appeared.hidden {
                blocked.hidden.push(self.relative(path));
            }
            let cause = match appeared.closed_folders.first() {
                _ if now.is_incomplete => {
                    "the workspace has more than `max_scanned_entries`".into()
                }
                Some(folder) => {
                    let folder = self.quoted(folder);
                    format!("{folder} could not be searched")
                }
                None => return Ok(()),
            };
            return Err(io::Error::other(cause));
        }
        Err(io::Error::other("they lie too deep inside each other"))
    }

    fn relative(&self, path: &Path) -> PathBuf {
        let root = &self.index.rules.root;
        path.strip_prefix(root).unwrap_or(path).to_owned()
    }

    fn quoted(&self, path: &Path) -> String {
        let path = path.strip_prefix(&self.workspace).unwrap_or(path);
        quote(&path.to_string_lossy())
    }

    /// Undoes each `chmod` by which the program kept Toolbound from searching a folder, and says
    /// whether there was one.
    fn reopen(&self, folders: &BTreeSet<PathBuf>) -> bool {
        let mut has_reopened = false;
        for folder in folders {
            if give_owner_rights(folder).is_ok() {
                self.index.look_again(folder);
                has_reopened = true;
            }
        }
        has_reopened
    }

    /// The protected paths that the program may have created, outer ones first.
    pub(super) fn new_paths(&self, now: &Snapshot) -> BTreeSet<PathBuf> {
        let before = &self.before.paths;
        let mut paths =
            BTreeSet::from_iter(now.paths.reserved.difference(&before.reserved).cloned());
        let vacated = lock(&self.vacated).clone();
        for path in before.absent.iter().chain(&vacated) {
            // The folders above it were no links, and one that is now decides what the path is.
            let mut above = path.ancestors().skip(1);
            let root = &self.index.rules.root;
            match above.find(|step| step.starts_with(root) && step.is_symlink()) {
                Some(link) => paths.insert(link.to_owned()),
                None => path.symlink_metadata().is_ok() && paths.insert(path.clone()),
            };
        }
        paths.retain(|path| self.sandbox.can_write(path));
        paths
    }

    fn rename(&self, path: &Path) -> io::Result<OsString> {
        let writers = lock(&self.index.writers.0);
        // A link whose new name is hidden too would go on hiding what it leads to.
        let name = rename_to_blocked(path, |new_name| {
            let new_path = self.relative(&path.with_file_name(new_name));
            !path.is_symlink() || !self.index.matcher.hides(&new_path, EntryKind::Link)
        })?;
        for writer in writers.iter().filter_map(Weak::upgrade) {
            let mut vacated = lock(&writer.vacated);
            if writer.before.paths.protected.contains_key(path)
                && !vacated.iter().any(|known| known == path)
            {
                vacated.push(path.to_owned());
            }
        }
        Ok(name)
    }
}

/// Gives `path` the name `NAME.blocked`, or one with an id if that is taken or not suitable, and
/// returns the name.
fn rename_to_blocked(path: &Path, is_suitable: impl Fn(&OsStr) -> bool) -> io::Result<OsString> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let folder = Folder::open(parent)?;
    let rename = |new_name: &OsStr| {
        let (old, new) = (folder.path().join(name), folder.path().join(new_name));
        renameat_with(CWD, old, CWD, new, RenameFlags::NOREPLACE)
    };
    let with_ending = |ending: &str| {
        Path::new(name)
            .with_added_extension(ending)
            .into_os_string()
    };
    let with_id = format!("{}.blocked", ids::random("copy")?);
    let mut new_names = vec![with_ending("blocked"), with_ending(&with_id)];
    new_names.retain(|new_name| is_suitable(new_name));
    new_names.push(with_id.into());
    for new_name in new_names {
        let mut renamed = rename(&new_name);
        if renamed == Err(Errno::ACCESS) {
            give_owner_rights(parent)?;
            renamed = rename(&new_name);
        }
        match renamed {
            Ok(()) => return Ok(new_name),
            Err(Errno::EXIST | Errno::NAMETOOLONG) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// Fails if the owner of `folder` has all rights already, since that was then not the obstacle.
fn give_owner_rights(folder: &Path) -> io::Result<()> {
    let folder = Folder::open(folder)?;
    let mode = Mode::from_raw_mode(stat(folder.path())?.st_mode);
    if mode.contains(Mode::RWXU) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(chmod(folder.path(), mode | Mode::RWXU)?)
}
