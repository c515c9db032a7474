//! Telling whether the files that an answer was read from are still the same.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::stamp::Stamp;

/// Files and folders, each as it was just before it was read.
#[derive(Default)]
pub(super) struct Sources {
    stamps: HashMap<PathBuf, Option<Stamp>>,
    /// Whether one had changed so lately that another change might leave the same stamp.
    has_unsettled: bool,
}

impl Sources {
    pub(super) fn add(&mut self, path: &Path) {
        let stamp = stamp_of(path);
        self.has_unsettled |= stamp.is_some_and(|stamp| !stamp.is_settled());
        self.stamps.entry(path.to_owned()).or_insert(stamp);
    }

    pub(super) fn may_have_changed(&self) -> bool {
        let has_changed = |(path, stamp): (&PathBuf, &Option<Stamp>)| stamp_of(path) != *stamp;
        self.has_unsettled || self.stamps.iter().any(has_changed)
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().as_ref().map(Stamp::of)
}
