//! Going through a tree in the order of its names, by descriptor.
//!
//! ripgrep's own walker opens by path, so a folder that is swapped for a link would lead it
//! outside, and a pipe named `.gitignore` would stop it for good. This one takes only the matching
//! of patterns from ripgrep (`ignores` and `glob`). It follows no link.

mod glob;
mod ignores;

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use limits_core::internal::fixed::files::{FOLDER_DEPTH, SORTED_NAMES};

use crate::error::Error;
use crate::folder::{Entry, EntryKind, Folder};
use crate::host::Host;
use crate::scope::Scope;
pub(crate) use glob::Glob;
use ignores::Ignores;

/// An entry that a walk has come to.
pub(crate) struct Found<'a> {
    pub(crate) folder: &'a Arc<Folder>,
    pub(crate) name: &'a OsStr,
    pub(crate) path: &'a Path,
    pub(crate) kind: EntryKind,
    /// 1 for an entry of the folder in which the walk began.
    pub(crate) depth: u64,
}

pub(crate) trait Visitor {
    /// Takes the next entry. For a folder, returns whether to enter it.
    fn visit(&mut self, found: &Found<'_>, host: &mut dyn Host) -> Result<bool, Error>;

    /// Follows the entries of a folder that was entered.
    fn leave(&mut self, _folder: &Found<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Takes a folder that cannot be entered. Unless this fails, the walk goes on without it.
    fn cannot_enter(&mut self, path: &Path, error: io::Error) -> Result<(), Error>;
}

/// Which entries a walk comes to, and in what order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// All, by name.
    Everything,
    /// Neither `.git` nor what is ignored, in the order of their whole paths, as git lists files.
    Unignored,
}

/// Gives `visitor` the entries below `start`. Returns whether any were left out as ignored.
pub(crate) fn walk(
    scope: &Scope<'_>,
    start: &Path,
    coverage: Coverage,
    visitor: &mut dyn Visitor,
    host: &mut dyn Host,
) -> Result<bool, Error> {
    let folder = Folder::open(start)
        .and_then(|folder| folder.reopen().map(|_| folder))
        .map_err(|error| scope.failure("open", start, &error))?;
    let mut walk = Walk {
        scope,
        ignores: match coverage {
            Coverage::Everything => None,
            Coverage::Unignored => Some(Ignores::above(start, scope)),
        },
        path: start.to_owned(),
        has_ignored: false,
        is_partly_sorted: false,
        visitor,
        host,
    };
    walk.go_through(&Arc::new(folder), 1)?;
    if walk.is_partly_sorted && !walk.host.wants_bytes() {
        walk.host.note(format!(
            "a folder has over {SORTED_NAMES} entries, so they are sorted that many at a time"
        ));
    }
    Ok(walk.has_ignored)
}

struct Walk<'a, 's> {
    scope: &'a Scope<'s>,
    ignores: Option<Ignores>,
    /// The entry that is being looked at.
    path: PathBuf,
    has_ignored: bool,
    is_partly_sorted: bool,
    visitor: &'a mut dyn Visitor,
    host: &'a mut dyn Host,
}

impl Walk<'_, '_> {
    /// `depth` is that of the folder's entries.
    fn go_through(&mut self, folder: &Arc<Folder>, depth: u64) -> Result<(), Error> {
        let opened = folder
            .entries()
            .and_then(|mut entries| Ok((entries.next_part()?, entries)));
        let (mut part, mut entries) = match opened {
            Ok(opened) => opened,
            Err(error) => return self.visitor.cannot_enter(&self.path, error),
        };
        self.is_partly_sorted |= entries.has_more();
        if let Some(ignores) = &mut self.ignores {
            let may_hold = |name: &str| entries.has_more() || part.iter().any(|e| e.name == name);
            ignores.enter(folder, &self.path, &may_hold, self.scope);
        }
        while !part.is_empty() {
            self.sort(&mut part);
            for entry in part {
                self.path.push(&entry.name);
                self.take(folder, &entry, depth)?;
                self.path.pop();
            }
            part = match entries.next_part() {
                Ok(part) => part,
                Err(error) => {
                    self.visitor.cannot_enter(&self.path, error)?;
                    break;
                }
            };
        }
        if let Some(ignores) = &mut self.ignores {
            ignores.leave();
        }
        Ok(())
    }

    fn sort(&self, entries: &mut [Entry]) {
        if self.ignores.is_none() {
            return entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        }
        entries.sort_by_cached_key(|entry| {
            let slash = if entry.kind == EntryKind::Folder {
                "/"
            } else {
                ""
            };
            [entry.name.as_bytes(), slash.as_bytes()].concat()
        });
    }

    fn take(&mut self, folder: &Arc<Folder>, entry: &Entry, depth: u64) -> Result<(), Error> {
        self.host.go_on()?;
        let is_folder = entry.kind == EntryKind::Folder;
        if let Some(ignores) = &self.ignores {
            if entry.name == ".git" {
                return Ok(());
            }
            if ignores.matches(&self.path, is_folder) {
                self.has_ignored = true;
                return Ok(());
            }
        }
        let found = Found {
            folder,
            name: &entry.name,
            path: &self.path,
            kind: entry.kind,
            depth,
        };
        if !self.visitor.visit(&found, self.host)? || !is_folder {
            return Ok(());
        }
        let inner = if depth < FOLDER_DEPTH as u64 {
            folder.folder(&entry.name)
        } else {
            let cause = format!("it lies {FOLDER_DEPTH} folders deep");
            Err(io::Error::other(cause))
        };
        match inner {
            Ok(inner) => self.go_through(&Arc::new(inner), depth + 1)?,
            Err(error) => return self.visitor.cannot_enter(&self.path, error),
        }
        self.visitor.leave(&Found {
            folder,
            name: &entry.name,
            path: &self.path,
            kind: entry.kind,
            depth,
        })
    }
}
