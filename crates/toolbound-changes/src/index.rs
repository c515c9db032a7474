//! What each path of the workspace was when it was last seen.
//!
//! The index also has the names that are *not* covered, such as `target`. That is how a file that
//! has only stopped being ignored is told from one that a call made, and which an undo may delete.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::changes::INDEX_PATCHES;
use serde::{Deserialize, Serialize};

use crate::root::split;
use crate::stamp::Stamp;
use crate::state::{Access, Content, State, Transition, Transitions, merge};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// Something that is ignored or hidden, `.git`, or a special file.
    LeftOut,
    File(FileEntry),
    Link(OsString),
    Folder(Access),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub(crate) access: Access,
    pub(crate) content: Content,
    pub(crate) stamp: Stamp,
    pub(crate) is_settled: bool,
    /// Whether the contents were read, but the store had no room for them.
    pub(crate) awaits_room: bool,
}

impl Entry {
    pub(crate) fn state(&self) -> State {
        match self {
            Self::LeftOut => State::Absent,
            Self::File(file) => State::File(file.access, file.content),
            Self::Link(target) => State::Link(target.clone()),
            Self::Folder(access) => State::Folder(*access),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Folder {
    pub(crate) listing: Listing,
    pub(crate) entries: BTreeMap<OsString, Entry>,
}

/// How much is known of the names in a folder.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Listing {
    /// A name that the index lacks may have been there all along.
    #[default]
    Partial,
    /// A name that the index lacks is new.
    Whole,
    /// The same, and there is no such name while the folder has this stamp.
    Settled(Stamp),
}

/// One edit of the index. Paths are `OsString`, since serde refuses a `Path` that is not UTF-8.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Patch {
    /// The path has changed, or is new.
    Change(OsString, Entry),
    /// The path starts or stops being covered, which is no change in the workspace.
    Learn(OsString, Entry),
    Remove(OsString),
    List(OsString, Listing),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// By path. The workspace itself has the empty path.
    folders: BTreeMap<OsString, Folder>,
    /// Entries in all the folders.
    count: usize,
    /// The patches that the store does not have. It stops growing once there are too many to
    /// store one by one.
    #[serde(skip)]
    pub(crate) unsaved: Vec<Patch>,
}

impl Index {
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn folder(&self, path: &Path) -> Option<&Folder> {
        self.folders.get(path.as_os_str())
    }

    pub(crate) fn entry(&self, path: &Path) -> Option<&Entry> {
        let (folder, name) = split(path);
        self.folder(folder)?.entries.get(name)
    }

    pub(crate) fn state(&self, path: &Path) -> State {
        self.entry(path).map_or(State::Absent, Entry::state)
    }

    /// Every entry, with its folder and its name.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Path, &OsStr, &Entry)> {
        self.folders.iter().flat_map(|(path, folder)| {
            let entries = folder.entries.iter();
            entries.map(move |(name, entry)| (Path::new(path), name.as_os_str(), entry))
        })
    }

    /// Makes an edit, and adds to `differences` what it means for the workspace.
    pub(crate) fn apply(&mut self, patch: Patch, differences: &mut Transitions) {
        if self.unsaved.len() <= INDEX_PATCHES {
            self.unsaved.push(patch.clone());
        }
        match patch {
            Patch::Change(path, entry) => {
                self.set(path.into(), Some(entry), Listing::Whole, differences)
            }
            Patch::Learn(path, entry) => {
                self.set(
                    path.into(),
                    Some(entry),
                    Listing::Partial,
                    &mut Transitions::new(),
                );
            }
            Patch::Remove(path) => self.set(path.into(), None, Listing::Whole, differences),
            Patch::List(path, listing) => self.folders.entry(path).or_default().listing = listing,
        }
    }

    /// `listing` is for a path that becomes a folder.
    fn set(
        &mut self,
        path: PathBuf,
        entry: Option<Entry>,
        listing: Listing,
        differences: &mut Transitions,
    ) {
        let before = self.state(&path);
        let after = entry.as_ref().map_or(State::Absent, Entry::state);
        if before.is_folder() && !after.is_folder() {
            self.remove_inside(&path, differences);
        } else if after.is_folder() && !before.is_folder() {
            let entries = BTreeMap::new();
            self.folders
                .insert(path.clone().into(), Folder { listing, entries });
        }

        let (folder, name) = split(&path);
        let entries = &mut self.folders.entry(folder.into()).or_default().entries;
        self.count -= entries.len();
        match entry {
            Some(entry) => entries.insert(name.to_owned(), entry),
            None => entries.remove(name),
        };
        self.count += entries.len();
        merge(differences, path, Transition { before, after });
    }

    fn remove_inside(&mut self, top: &Path, differences: &mut Transitions) {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            let removed = self.folders.remove(folder.as_os_str()).unwrap_or_default();
            self.count -= removed.entries.len();
            for (name, entry) in removed.entries {
                let (before, after) = (entry.state(), State::Absent);
                if before.is_folder() {
                    folders.push(folder.join(&name));
                }
                merge(differences, folder.join(name), Transition { before, after });
            }
        }
    }
}
