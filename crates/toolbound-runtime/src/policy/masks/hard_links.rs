//! The other names that hidden files have in the workspace.
//!
//! Few hidden files have any. Only when one does is the workspace searched for them, its unscanned
//! folders included.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Hidden files that have several names: the number of those, by inode.
pub(super) type LinkCounts = BTreeMap<u64, u64>;

#[derive(Default)]
pub(super) struct HardLinks {
    counts: LinkCounts,
    /// Every name in the workspace of the files in `counts`, with its inode.
    pub(super) names: HashMap<PathBuf, u64>,
}

impl HardLinks {
    /// Searches again, through at most `max_entries`, if a name has come, gone or moved.
    pub(super) fn update(&mut self, counts: &LinkCounts, root: &Path, max_entries: usize) {
        let is_in_place = |(name, inode): (&PathBuf, &u64)| {
            name.symlink_metadata()
                .is_ok_and(|file| file.ino() == *inode)
        };
        if *counts == self.counts && self.names.iter().all(is_in_place) {
            return;
        }
        self.counts = counts.clone();
        self.names.clear();
        let name_count: u64 = counts.values().sum();
        let mut room = max_entries;
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop()
            && room > 0
            && (self.names.len() as u64) < name_count
        {
            let Ok(entries) = fs::read_dir(folder) else {
                continue;
            };
            for entry in entries.flatten().take(room) {
                room -= 1;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                } else if counts.contains_key(&entry.ino()) {
                    self.names.insert(entry.path(), entry.ino());
                }
            }
        }
    }
}
