//! Whether one path is hidden or protected, for tools that open files themselves.

use std::path::Path;
use std::sync::Arc;

use super::index::{Index, Snapshot};
use super::paths::REPOSITORY_SETTINGS;
use super::patterns::EntryKind;

/// What is hidden and protected from one row, at one moment. Asking it touches no file.
///
/// Each path must be absolute, and have no link before its last part. It need not exist: `kind` is
/// then what it is about to become.
pub(crate) struct Restrictions {
    index: Arc<Index>,
    snapshot: Arc<Snapshot>,
}

impl Restrictions {
    /// The restrictions of this moment, or why the workspace could not be searched.
    pub(crate) fn of(index: &Arc<Index>) -> Result<Self, String> {
        Ok(Self {
            snapshot: index.complete_snapshot()?,
            index: Arc::clone(index),
        })
    }

    /// Whether `path`, or a folder above it, can be neither read nor changed.
    pub(crate) fn hides(&self, path: &Path, kind: EntryKind) -> bool {
        let hidden = &self.snapshot.paths.hidden;
        path.ancestors().any(|step| hidden.contains_key(step))
            || (self.relative(path))
                .is_some_and(|path| self.index.matcher.hides_at_or_above(path, kind))
    }

    /// [`hides`](Self::hides) for an entry of a folder that is not hidden, which is quicker.
    #[cfg(feature = "files")]
    pub(crate) fn hides_entry(&self, path: &Path, kind: EntryKind) -> bool {
        let matches = |relative| self.index.matcher.hides(relative, kind);
        // A match counts only outside the unscanned folders.
        self.snapshot.paths.hidden.contains_key(path)
            || (self.relative(path).is_some_and(matches) && self.hides(path, kind))
    }

    /// Whether `path`, or a folder above it, cannot be made, changed or removed, though it may be
    /// read. Ask [`hides`](Self::hides) too.
    pub(crate) fn protects(&self, path: &Path, kind: EntryKind) -> bool {
        let paths = &self.snapshot.paths;
        let is_masked =
            |step: &Path| paths.protected.contains_key(step) || paths.absent.contains(step);
        // Such a link would decide what the absent path is.
        let leads_to_absent =
            kind == EntryKind::Link && paths.absent.iter().any(|absent| absent.starts_with(path));
        path.ancestors().any(is_masked)
            || leads_to_absent
            || self.makes_bare_repository(path, kind)
            || (self.relative(path))
                .is_some_and(|path| self.index.matcher.protects_at_or_above(path, kind))
    }

    /// Whether `path`, or a folder above it, looks like a protected one that was renamed as blocked.
    pub(crate) fn was_blocked(&self, path: &Path) -> bool {
        let is_blocked = |step: &&Path| step.extension().is_some_and(|ending| ending == "blocked");
        let mut renamed = path.ancestors().filter(is_blocked);
        renamed.any(|step| {
            let former = step.with_extension("");
            // If that name was taken, an id stands before the ending.
            let formers = [former.with_extension(""), former];
            formers
                .iter()
                .any(|former| self.protects(former, EntryKind::at(step)))
        })
    }

    /// Whether `path` is a `HEAD`, or something beside one that git would use.
    fn makes_bare_repository(&self, path: &Path, kind: EntryKind) -> bool {
        let is_head = |path| self.index.matcher.is_bare_head(path, kind);
        if self.relative(path).is_some_and(is_head) {
            return true;
        }
        for folder in &self.snapshot.paths.folders_with_head {
            let mut names = REPOSITORY_SETTINGS.iter().chain(&["objects", "refs"]);
            if names.any(|name| path.starts_with(folder.join(name))) {
                return true;
            }
        }
        false
    }

    fn relative<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.strip_prefix(&self.index.rules.root).ok()
    }
}
