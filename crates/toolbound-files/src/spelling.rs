//! Finding the name on disk that a caller meant.

use std::path::{Path, PathBuf};

use limits_core::internal::nearest;
use unicode_normalization::UnicodeNormalization;

use crate::folder::{EntryKind, Folder};
use crate::scope::Scope;

/// The first name of a path that does not exist.
struct Missing<'a> {
    folder: &'a Path,
    name: &'a str,
    below: &'a Path,
}

/// `path` with its first missing name spelled as on disk, if exactly one name there looks the
/// same. A model cannot see whether an accent is a character of its own, nor which space is used.
pub(crate) fn respell(scope: &Scope<'_>, path: &Path) -> Option<PathBuf> {
    let missing = Missing::of(path)?;
    if missing.name.is_ascii() && !missing.name.contains(' ') {
        return None;
    }
    let wanted = appearance(missing.name);
    let mut names = missing.neighbours(scope)?;
    names.retain(|name| appearance(name) == wanted);
    match &names[..] {
        [name] => Some(missing.with_name(name)),
        _ => None,
    }
}

/// What `path` is most likely a misspelling of.
pub(crate) fn nearest_path(scope: &Scope<'_>, path: &Path) -> Option<PathBuf> {
    let missing = Missing::of(path)?;
    let names = missing.neighbours(scope)?;
    let near = nearest(missing.name, names.iter().map(String::as_str))?;
    Some(missing.with_name(near))
}

fn appearance(name: &str) -> String {
    let composed = name.nfc();
    composed
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .collect()
}

impl<'a> Missing<'a> {
    fn of(path: &'a Path) -> Option<Self> {
        let first = path
            .ancestors()
            .take_while(|step| step.symlink_metadata().is_err())
            .last()?;
        Some(Self {
            folder: first.parent()?,
            name: first.file_name()?.to_str()?,
            below: path.strip_prefix(first).ok()?,
        })
    }

    fn neighbours(&self, scope: &Scope<'_>) -> Option<Vec<String>> {
        if !scope.can_read(self.folder, EntryKind::Folder) {
            return None;
        }
        let folder = Folder::open(self.folder).ok()?;
        let entries = folder.entries().ok()?.next_part().ok()?.into_iter();
        Some(Vec::from_iter(
            entries.filter_map(|entry| entry.name.into_string().ok()),
        ))
    }

    fn with_name(&self, name: &str) -> PathBuf {
        let mut path = self.folder.join(name);
        path.extend(self.below);
        path
    }
}
