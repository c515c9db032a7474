//! Which paths a call may read and change.
//!
//! A caller's path is resolved into a [`Resolved`]: the entry that it names, and the target that
//! the entry leads to. Both are absolute and free of links above their last name, and all checks
//! are made on them.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use limits_core::Limits;
use limits_core::internal::fixed::files::PATH_BYTES;
use limits_core::internal::{Resolved, escape_controls, quote, resolve_links};

use crate::error::Error;
use crate::folder::EntryKind;
use crate::host::Host;
use crate::spelling;

/// What is hidden or protected within a tool's folders. Each path is absolute, leads through no
/// link, and need not exist.
pub trait Restrictions {
    /// Whether `path`, or a folder above it, can be neither read nor changed.
    fn hides(&self, path: &Path, kind: EntryKind) -> bool;

    /// The same for an entry of a folder that is not hidden. A walk asks this of every entry.
    fn hides_entry(&self, path: &Path, kind: EntryKind) -> bool {
        self.hides(path, kind)
    }

    /// Whether `path`, or a folder above it, cannot be made, changed or removed.
    fn protects(&self, path: &Path, kind: EntryKind) -> bool;
}

/// Restricts nothing.
impl Restrictions for () {
    fn hides(&self, _: &Path, _: EntryKind) -> bool {
        false
    }

    fn protects(&self, _: &Path, _: EntryKind) -> bool {
        false
    }
}

/// All that one call may reach. The paths are absolute and free of links.
#[expect(missing_debug_implementations, reason = "it holds a trait object")]
pub struct Scope<'a> {
    /// It can be read, and a caller's paths count from it.
    pub workspace: &'a Path,
    /// What else can be read.
    pub reads: &'a [PathBuf],
    /// What can be read and changed.
    pub writes: &'a [PathBuf],
    /// The exceptions to all three.
    pub restrictions: &'a dyn Restrictions,
    /// The call's limits.
    pub limits: &'a Limits,
}

impl Scope<'_> {
    /// Where `given` leads. A missing name stands for the one on disk that looks the same.
    pub(crate) fn resolve(&self, given: &str, host: &mut dyn Host) -> Result<Resolved, Error> {
        let mut resolved = self.resolve_exactly(given)?;
        // Each round respells one name, so there are no more rounds than names.
        for _ in 0..given.split('/').count() {
            host.go_on()?;
            let Some(respelled) = spelling::respell(self, &resolved.entry) else {
                break;
            };
            resolved = self.follow(&respelled, given)?;
        }
        Ok(resolved)
    }

    pub(crate) fn resolve_exactly(&self, given: &str) -> Result<Resolved, Error> {
        if given.len() > PATH_BYTES || given.contains('\0') {
            let given = quote(given);
            return Err(Error::Invalid(format!(
                "{given} is longer than any path, or holds a NUL; give a file's path"
            )));
        }
        self.follow(Path::new(given), given)
    }

    fn follow(&self, path: &Path, given: &str) -> Result<Resolved, Error> {
        let resolved = resolve_links(self.workspace, path);
        match &resolved.obstacle {
            None => Ok(resolved),
            // An error met elsewhere is not passed on, since it would tell what is there.
            Some(obstacle) if !self.can_read(&obstacle.at, EntryKind::Folder) => {
                Err(outside(given))
            }
            Some(obstacle) => Err(Error::Failed(format!(
                "cannot follow {}: {}; give another path",
                quote(given),
                obstacle.error
            ))),
        }
    }

    /// What `given` leads to, provided that it may be read.
    pub(crate) fn readable(&self, given: &str, host: &mut dyn Host) -> Result<PathBuf, Error> {
        let Resolved { entry, target, .. } = self.resolve(given, host)?;
        if !self.covers(&target) {
            return Err(outside(given));
        }
        if entry != target {
            self.check_visible(&entry, EntryKind::Link, given)?;
        }
        self.check_visible(&target, kind_at(&target), given)?;
        Ok(target)
    }

    /// What `given` leads to, provided that it may be made or replaced as a file.
    pub(crate) fn writable(&self, given: &str, host: &mut dyn Host) -> Result<PathBuf, Error> {
        let Resolved { entry, target, .. } = self.resolve(given, host)?;
        if entry != target {
            self.check_unrestricted(&entry, EntryKind::Link, given)?;
        }
        self.check_writable(&target, EntryKind::File, given)?;
        Ok(target)
    }

    /// The entry that `given` names, provided that it may be taken out of its folder. A link
    /// stands for itself.
    pub(crate) fn removable(&self, given: &str, host: &mut dyn Host) -> Result<PathBuf, Error> {
        let entry = self.resolve(given, host)?.entry;
        self.check_writable(&entry, kind_at(&entry), given)?;
        if self.workspace.starts_with(&entry) || !entry.parent().is_some_and(|p| self.grants(p)) {
            return Err(Error::Forbidden(format!(
                "{} is a folder that this tool works in, so it must stay; name what is inside it",
                quote(given)
            )));
        }
        Ok(entry)
    }

    pub(crate) fn check_writable(
        &self,
        path: &Path,
        kind: EntryKind,
        given: &str,
    ) -> Result<(), Error> {
        if !self.covers(path) {
            return Err(outside(given));
        }
        self.check_unrestricted(path, kind, given)?;
        if self.grants(path) {
            return Ok(());
        }
        let folders = Vec::from_iter(self.writes.iter().map(|folder| self.quoted(folder)));
        let remedy = if folders.is_empty() {
            "its row has no `write=`, so ask the user to add one".to_owned()
        } else {
            format!("it writes only in {}", folders.join(", "))
        };
        Err(Error::Forbidden(format!(
            "this tool cannot change {}; {remedy}",
            quote(given)
        )))
    }

    fn check_unrestricted(&self, path: &Path, kind: EntryKind, given: &str) -> Result<(), Error> {
        self.check_visible(path, kind, given)?;
        if self.restrictions.protects(path, kind) {
            return Err(Error::Forbidden(format!(
                "{} is protected: it can be read, but not made or changed; ask the user to do that",
                quote(given)
            )));
        }
        Ok(())
    }

    fn check_visible(&self, path: &Path, kind: EntryKind, given: &str) -> Result<(), Error> {
        if self.restrictions.hides(path, kind) {
            return Err(Error::Forbidden(format!(
                "{} is hidden: it cannot be read or changed; go on without it, or ask the user",
                quote(given)
            )));
        }
        Ok(())
    }

    pub(crate) fn can_read(&self, path: &Path, kind: EntryKind) -> bool {
        self.covers(path) && !self.restrictions.hides(path, kind)
    }

    fn covers(&self, path: &Path) -> bool {
        let is_granted = path.starts_with(self.workspace)
            || self.reads.iter().any(|folder| path.starts_with(folder))
            || self.grants(path);
        // The tools run inside Toolbound, so `/proc` would show them its memory and its variables.
        is_granted && !path.starts_with("/proc")
    }

    fn grants(&self, path: &Path) -> bool {
        self.writes.iter().any(|folder| path.starts_with(folder))
    }

    /// `path` as a caller would give it, on one line.
    pub(crate) fn shown<'p>(&self, path: &'p Path) -> Cow<'p, str> {
        let text = path
            .strip_prefix(self.workspace)
            .unwrap_or(path)
            .to_string_lossy();
        if text.is_empty() {
            return ".".into();
        }
        on_one_line(text)
    }

    pub(crate) fn quoted(&self, path: &Path) -> String {
        format!("`{}`", self.shown(path))
    }

    /// The error for a failure to `verb` the file or folder at `path`.
    pub(crate) fn failure(&self, verb: &str, path: &Path, error: &io::Error) -> Error {
        let cause = match error.kind() {
            ErrorKind::NotFound => match spelling::nearest_path(self, path) {
                Some(near) => format!("it does not exist; did you mean {}?", self.quoted(&near)),
                None => "it does not exist; list its folder to see what does".to_owned(),
            },
            ErrorKind::IsADirectory => "it is a folder; name a file in it".to_owned(),
            ErrorKind::NotADirectory => "a name in this path is not a folder".to_owned(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                "the disk is full; make room, and try again".to_owned()
            }
            _ => error.to_string(),
        };
        Error::Failed(format!("cannot {verb} {}: {cause}", self.quoted(path)))
    }
}

/// A name with a line break in it must not pass for two.
pub(crate) fn on_one_line(name: Cow<'_, str>) -> Cow<'_, str> {
    if name.contains(char::is_control) {
        return escape_controls(&name).into_owned().into();
    }
    name
}

/// Only a pattern for folders depends on this, so what is missing counts as a file.
fn kind_at(path: &Path) -> EntryKind {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => EntryKind::Folder,
        Ok(metadata) if metadata.is_symlink() => EntryKind::Link,
        _ => EntryKind::File,
    }
}

fn outside(given: &str) -> Error {
    Error::Forbidden(format!(
        "{} leads outside the workspace; give a path inside it",
        quote(given)
    ))
}
