//! The matches in the workspace, found by one search and then kept up to date by inotify.
//!
//! The kernel queues an event before the call that caused it returns. So once the queue has been
//! read, the matches are those of that moment. An event only says which name to look at again, so
//! it does not matter how late it is read. Where inotify cannot be relied on, every update is a
//! whole search.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use limits_core::internal::fixed::runtime::SCANNED_PATH_BYTES;

use super::folder::Folder;
use super::patterns::{EntryKind, Matcher};
use super::watches::{Change, Watches, keys_below};

/// Why a path is kept in the tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    Hidden,
    Protected,
    /// It is hidden, and may not be created either.
    HiddenAndProtected,
    /// A folder that could not be searched. It is hidden whole, or a program could take away a
    /// folder's permissions in one call, and read what the search then missed in the next.
    Unsearchable,
    /// A link inside a protected folder. What it leads to is protected too.
    LinkInProtected,
    /// A `.git` that is neither hidden nor protected.
    UnprotectedGit,
    /// A file named `HEAD`, which may make git take its folder for a repository.
    GitHead,
}

impl Finding {
    pub(super) fn is_hidden_match(self) -> bool {
        matches!(self, Self::Hidden | Self::HiddenAndProtected)
    }
}

/// Every path in here but `root` is relative to the workspace.
pub(super) struct Tree {
    root: PathBuf,
    /// The device and inode of `root` at the last whole search, if that could list it.
    root_id: Option<(u64, u64)>,
    matcher: Arc<Matcher>,
    pub(super) findings: BTreeMap<PathBuf, Finding>,
    /// Grows whenever a finding comes, goes or is replaced.
    pub(super) version: u64,
    /// Whether a search stopped at `max_scanned_entries`.
    pub(super) is_incomplete: bool,
    max_entries: usize,
    watches: Option<Watches>,
    has_lost_changes: bool,
}

impl Tree {
    /// A tree that has not been searched yet.
    pub(super) fn new(
        root: &Path,
        matcher: Arc<Matcher>,
        max_entries: usize,
        watches: Option<Watches>,
    ) -> Self {
        Self {
            root: root.to_owned(),
            root_id: None,
            matcher,
            findings: BTreeMap::new(),
            version: 0,
            is_incomplete: false,
            max_entries,
            watches,
            has_lost_changes: false,
        }
    }

    /// Whether an update costs only as much as has changed.
    pub(super) fn is_watched(&self) -> bool {
        self.watches.is_some()
    }

    /// Brings the findings up to date.
    pub(super) fn update(&mut self) {
        self.follow_changes();
        let root_id = fs::metadata(&self.root).map(|root| (root.dev(), root.ino()));
        let root_id = root_id.ok();
        if !self.needs_search() && root_id == self.root_id {
            return;
        }
        self.has_lost_changes = false;
        self.is_incomplete = false;
        let before = std::mem::take(&mut self.findings);
        self.forget(Path::new(""));
        self.search(PathBuf::new());
        let root_id = root_id.filter(|_| !self.findings.contains_key(Path::new("")));
        // A watched tree is searched again only when a change, such as a replacement, may be lost.
        if self.is_watched() || self.findings != before || root_id != self.root_id {
            self.version += 1;
        }
        self.root_id = root_id;
    }

    /// Takes the queued changes, and leaves any whole search to the next update.
    pub(super) fn follow_changes(&mut self) {
        let Some(watches) = &self.watches else {
            return;
        };
        let Some(changes) = watches.changes(self.max_entries) else {
            self.has_lost_changes = true;
            return;
        };
        for change in changes {
            if !self.needs_search() && self.matters(&change) {
                self.look_again(&change.path);
            }
        }
    }

    fn needs_search(&self) -> bool {
        self.root_id.is_none() || self.has_lost_changes || self.is_incomplete || !self.is_watched()
    }

    fn matters(&self, change: &Change) -> bool {
        let finding = self.findings.get(&change.path);
        if change.is_of_attributes {
            return finding == Some(&Finding::Unsearchable);
        }
        change.is_folder
            || finding.is_some()
            || self.finding_for(&change.path, EntryKind::Link).is_some()
            || self.finding_for(&change.path, EntryKind::File).is_some()
    }

    pub(super) fn look_again(&mut self, path: &Path) {
        let mut has_changed = self.forget(path);
        let count = self.findings.len();
        match self.root.join(path).symlink_metadata() {
            Ok(metadata) => {
                if self.note(path, metadata.file_type().into()) {
                    self.search(path.to_owned());
                }
            }
            Err(error) if is_gone(&error) => {}
            Err(_) => {
                self.note_closed_folder_above(path);
                has_changed = true;
            }
        }
        if has_changed || self.findings.len() != count {
            self.version += 1;
        }
    }

    /// Finds the folder whose permissions keep `path` from being examined.
    fn note_closed_folder_above(&mut self, path: &Path) {
        let can_examine = |folder: &&Path| self.root.join(folder).symlink_metadata().is_ok();
        match path.ancestors().skip(1).find(can_examine) {
            Some(folder) if !folder.as_os_str().is_empty() => {
                self.note_unsearchable(folder.to_owned());
            }
            _ => self.has_lost_changes = true,
        }
    }

    fn note_unsearchable(&mut self, folder: PathBuf) {
        self.forget(&folder);
        self.findings.insert(folder, Finding::Unsearchable);
    }

    /// Drops the findings and watches at and below `path`, and says whether it had findings.
    fn forget(&mut self, path: &Path) -> bool {
        if let Some(watches) = &mut self.watches {
            watches.remove(path);
        }
        let paths = keys_below(&self.findings, path);
        for path in &paths {
            self.findings.remove(path);
        }
        !paths.is_empty()
    }

    fn search(&mut self, top: PathBuf) {
        let mut room = self.max_entries;
        let mut folders = vec![top];
        while let Some(folder) = folders.pop() {
            if let Err(error) = self.search_folder(&folder, &mut folders, &mut room)
                && !is_gone(&error)
            {
                self.note_unsearchable(folder);
            }
            if self.is_incomplete {
                return;
            }
        }
    }

    fn search_folder(
        &mut self,
        folder: &Path,
        folders: &mut Vec<PathBuf>,
        room: &mut usize,
    ) -> io::Result<()> {
        let full_path = self.root.join(folder);
        if full_path.as_os_str().len() > SCANNED_PATH_BYTES {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let opened = Folder::open(&full_path)?;
        // The watch comes first, so that no name can slip in between it and the listing.
        self.watch(folder, &opened)?;
        // Opening `.` in the folder also fails if it can be listed but not entered. The folder is
        // open, so a listing that finds nothing there must not pass for a folder that is gone.
        let entries = fs::read_dir(opened.path().join(".")).map_err(io::Error::other)?;
        for entry in entries {
            if *room == 0 {
                self.is_incomplete = true;
                break;
            }
            *room -= 1;
            let entry = entry?;
            let path = folder.join(entry.file_name());
            match entry.file_type() {
                Ok(file_type) => {
                    if self.note(&path, file_type.into()) {
                        folders.push(path);
                    }
                }
                Err(error) if is_gone(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Keeps the finding for one entry, and says whether it is a folder to search.
    fn note(&mut self, path: &Path, kind: EntryKind) -> bool {
        let finding = self.finding_for(path, kind);
        if let Some(finding) = finding {
            self.findings.insert(path.to_owned(), finding);
        }
        let is_hidden = finding.is_some_and(Finding::is_hidden_match);
        kind == EntryKind::Folder && !is_hidden && self.matcher.enters(path)
    }

    fn finding_for(&self, path: &Path, kind: EntryKind) -> Option<Finding> {
        let is_protected = self.matcher.protects(path, kind);
        if self.matcher.hides(path, kind) {
            return Some(if is_protected {
                Finding::HiddenAndProtected
            } else {
                Finding::Hidden
            });
        }
        let finding = if is_protected {
            Some(Finding::Protected)
        } else if path.ends_with(".git") {
            Some(Finding::UnprotectedGit)
        } else if self.matcher.is_bare_head(path, kind) {
            Some(Finding::GitHead)
        } else {
            None
        };
        let is_link = kind == EntryKind::Link;
        // What lies in a protected folder is covered by that folder's mask.
        if (finding.is_some() || is_link) && self.is_in_protected_folder(path) {
            return is_link.then_some(Finding::LinkInProtected);
        }
        finding
    }

    pub(super) fn is_in_protected_folder(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1);
        folders.any(|folder| self.findings.get(folder) == Some(&Finding::Protected))
    }

    fn watch(&mut self, path: &Path, folder: &Folder) -> io::Result<()> {
        let Some(watches) = &mut self.watches else {
            return Ok(());
        };
        match watches.add(path, folder) {
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => {
                tracing::info!(
                    %error,
                    "cannot watch the workspace, so each call searches it; name its large folders \
                     in `unscanned`, or raise fs.inotify.max_user_watches"
                );
                watches.remove(Path::new(""));
                self.watches = None;
                Ok(())
            }
            added => added,
        }
    }
}

pub(super) fn is_gone(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::policy::masks::PatternLists;

    fn tree(root: &Path, is_watched: bool) -> Tree {
        let list = |patterns: &[&str]| patterns.iter().map(|&text| text.to_owned()).collect();
        let matcher = Matcher::new(&PatternLists {
            hide: list(&[".env", "/a/b/key", "private/"]),
            protect: list(&[".git", "!/b/.git"]),
            unscanned: list(&["target"]),
        });
        let watches = is_watched.then(|| Watches::new().unwrap());
        let mut tree = Tree::new(root, matcher.into(), 100_000, watches);
        tree.update();
        tree
    }

    #[test]
    fn following_changes_finds_what_a_fresh_search_finds() {
        const NAMES: [&str; 9] = [
            "a", "b", "a", ".env", ".git", "key", "private", "target", "HEAD",
        ];
        let mut random = fastrand::Rng::with_seed(12);
        let folder = tempfile::tempdir().unwrap();
        let root = &folder.path().canonicalize().unwrap();
        let mut followed = tree(root, true);
        let mut most_findings = 0;
        for step in 0..400 {
            for _ in 0..random.usize(1..8) {
                let [path, other] = [(); 2].map(|()| {
                    let names = (0..random.usize(1..4)).map(|_| NAMES[random.usize(..NAMES.len())]);
                    root.join(PathBuf::from_iter(names))
                });
                // Many of these fail, as when a folder is missing, and then change nothing.
                drop(match random.u8(..8) {
                    0..=2 => fs::create_dir_all(path),
                    3 => fs::write(path, ""),
                    4 => symlink("/nowhere/at/all", path),
                    5 => fs::remove_dir_all(path),
                    _ => fs::rename(path, other),
                });
            }
            let (old_findings, old_version) = (followed.findings.clone(), followed.version);
            followed.update();
            assert!(followed.is_watched());
            assert!(
                followed.findings == tree(root, false).findings,
                "step {step}"
            );
            assert!(followed.findings == old_findings || followed.version > old_version);
            most_findings = most_findings.max(followed.findings.len());
        }
        assert!(most_findings > 10);
    }
}
