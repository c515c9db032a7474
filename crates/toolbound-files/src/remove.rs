//! `builtin:delete`.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{self, AtFlags};

use crate::changing::{LockedEntry, TreeCheck, announce, check_tree};
use crate::error::Error;
use crate::folder::{EntryKind, Folder};
use crate::host::{Host, Observer};
use crate::scope::Scope;
use crate::walk::{Coverage, Found, Visitor, walk};

/// Deletes a file, a link or a folder.
#[derive(Debug)]
pub struct Delete<'a> {
    /// What to delete. A link is deleted itself.
    pub path: &'a str,
    /// Whether a folder that is not empty may be deleted.
    pub recursive: bool,
}

impl Delete<'_> {
    /// Nothing is deleted of a folder that holds a hidden or protected path.
    pub fn run(
        &self,
        scope: &Scope<'_>,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let path = scope.removable(self.path, host)?;
        let failure = |error: io::Error| scope.failure("delete", &path, &error);
        let entry = LockedEntry::new(&path, "delete", scope, host)?;
        let kind = entry.folder.kind_of(entry.name).map_err(failure)?;
        let has_entries = kind == EntryKind::Folder && !is_empty(&entry).map_err(failure)?;
        if has_entries {
            check_tree(&path, None, scope, host)?;
            if !self.recursive {
                let cause = "this folder is not empty; set `recursive` to delete all that it holds";
                return Err(failure(io::Error::other(cause)));
            }
        }

        announce(&path, scope, observer)?;
        host.go_on()?;
        let mut remover = Remover {
            check: TreeCheck {
                scope,
                folder: &path,
                new_place: None,
            },
            count: 0,
        };
        if has_entries
            && let Err(error) = walk(scope, &path, Coverage::Everything, &mut remover, host)
        {
            let count = remover.count;
            host.note(format!("entries deleted before that: {count}"));
            return Err(error);
        }
        remove(&entry.folder, entry.name, kind).map_err(failure)?;
        let inside = match remover.count {
            0 => String::new(),
            1 => " and the entry in it".to_owned(),
            count => format!(" and the {count} entries in it"),
        };
        host.print(format!("Deleted {}{inside}.\n", scope.quoted(&path)).as_bytes())
    }
}

fn is_empty(entry: &LockedEntry<'_>) -> io::Result<bool> {
    let folder = entry.folder.folder(entry.name)?;
    Ok(folder.entries()?.next_part()?.is_empty())
}

fn remove(folder: &Folder, name: &OsStr, kind: EntryKind) -> io::Result<()> {
    let flags = match kind {
        EntryKind::Folder => AtFlags::REMOVEDIR,
        _ => AtFlags::empty(),
    };
    Ok(fs::unlinkat(folder, name, flags)?)
}

struct Remover<'a> {
    /// Each entry is checked again, since one may have come after the check of the whole tree.
    check: TreeCheck<'a>,
    count: u64,
}

impl Remover<'_> {
    fn remove(&mut self, found: &Found<'_>) -> Result<(), Error> {
        match remove(found.folder, found.name, found.kind) {
            Ok(()) => self.count += 1,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(self.check.scope.failure("delete", found.path, &error)),
        }
        Ok(())
    }
}

impl Visitor for Remover<'_> {
    fn visit(&mut self, found: &Found<'_>, host: &mut dyn Host) -> Result<bool, Error> {
        self.check.visit(found, host)?;
        if found.kind != EntryKind::Folder {
            self.remove(found)?;
        }
        Ok(true)
    }

    fn leave(&mut self, folder: &Found<'_>) -> Result<(), Error> {
        self.remove(folder)
    }

    fn cannot_enter(&mut self, path: &Path, error: io::Error) -> Result<(), Error> {
        self.check.cannot_enter(path, error)
    }
}
