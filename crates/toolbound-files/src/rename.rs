//! `builtin:move`.

use std::io::{self, ErrorKind};

use crate::changing::{LockedEntry, announce, check_tree, make_folders_for};
use crate::error::Error;
use crate::folder::EntryKind;
use crate::host::{Host, Observer};
use crate::scope::Scope;

/// Moves a file, a link or a folder, and overwrites nothing.
#[derive(Debug)]
pub struct Move<'a> {
    /// What to move.
    pub path: &'a str,
    /// Its whole new path. The folders are made if they are missing.
    pub to: &'a str,
}

impl Move<'_> {
    /// The move is one step: it happens whole or not at all.
    pub fn run(
        &self,
        scope: &Scope<'_>,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let from = scope.removable(self.path, host)?;
        let mut to = scope.resolve(self.to, host)?.entry;
        if to == from {
            // The move is to change only how the name is spelled.
            to = scope.resolve_exactly(self.to)?.entry;
        }
        let failure = |error: io::Error| scope.failure("move", &from, &error);
        let cannot = |cause: &str| {
            let (from, to) = (scope.quoted(&from), scope.quoted(&to));
            Error::Failed(format!("cannot move {from} to {to}: {cause}"))
        };
        let entry = LockedEntry::new(&from, "move", scope, host)?;
        let kind = entry.folder.kind_of(entry.name).map_err(failure)?;
        scope.check_writable(&to, kind, self.to)?;

        let is_taken = "that exists, and nothing is overwritten; delete it, or choose another name";
        let names_folder = self.to.ends_with('/') && kind != EntryKind::Folder;
        if names_folder || to.is_dir() {
            return Err(cannot(
                "that is a folder; give the whole new path, with the name at its end",
            ));
        } else if to.symlink_metadata().is_ok() {
            return Err(cannot(is_taken));
        } else if to.starts_with(&from) {
            return Err(cannot("that lies inside it; choose another place"));
        }
        if kind == EntryKind::Folder {
            check_tree(&from, Some(&to), scope, host)?;
        }

        let new_folder = make_folders_for(&to, scope, observer)?;
        announce(&from, scope, observer)?;
        announce(&to, scope, observer)?;
        host.go_on()?;
        // A folder that has taken a file's place has not been checked.
        if entry.folder.kind_of(entry.name).map_err(failure)? != kind {
            return Err(cannot("something else changed it meanwhile; try again"));
        }
        let new_name = to.file_name().unwrap_or_default();
        let moved = entry.folder.move_entry(entry.name, &new_folder, new_name);
        moved.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => cannot(is_taken),
            ErrorKind::CrossesDevices => cannot("they are on different disks; use a program"),
            _ => cannot(&error.to_string()),
        })?;
        let (from, to) = (scope.quoted(&from), scope.quoted(&to));
        host.print(format!("Moved {from} to {to}.\n").as_bytes())
    }
}
