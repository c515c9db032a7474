//! What the writing tools share: a turn in a folder, making folders, and the check of a tree.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::files::{FOLDER_LOCK_WAIT, WAIT_STEP};
use rustix::fs::{self, FlockOperation, Mode};
use rustix::io::Errno;

use crate::error::Error;
use crate::folder::{EntryKind, Folder};
use crate::host::{Host, Observer};
use crate::scope::Scope;
use crate::walk::{Coverage, Found, Visitor, walk};

/// An entry that is about to be changed. While this lasts, no other file tool changes an entry of
/// the same folder, in this process or in another.
pub(crate) struct LockedEntry<'a> {
    pub(crate) path: &'a Path,
    pub(crate) folder: Folder,
    pub(crate) name: &'a OsStr,
    _lock: Option<OwnedFd>,
}

impl<'a> LockedEntry<'a> {
    /// Waits for its turn. `verb` says what is to be done to `path`.
    pub(crate) fn new(
        path: &'a Path,
        verb: &str,
        scope: &Scope<'_>,
        host: &mut dyn Host,
    ) -> Result<Self, Error> {
        let (folder, name) =
            Folder::holding(path).map_err(|error| scope.failure(verb, path, &error))?;
        // The lock is on the folder, since replacing a file gives it another inode. Where a folder
        // cannot be locked, as on NFS, or stays locked, `replace` still looks whether its file has
        // changed.
        let lock = folder.reopen().ok();
        if let Some(lock) = &lock {
            let started = Instant::now();
            while fs::flock(lock, FlockOperation::NonBlockingLockExclusive) == Err(Errno::AGAIN)
                && started.elapsed() < FOLDER_LOCK_WAIT
            {
                host.go_on()?;
                thread::sleep(WAIT_STEP);
            }
        }
        Ok(Self {
            path,
            folder,
            name,
            _lock: lock,
        })
    }
}

/// Tells `observer` of `path`, if that lies in the workspace.
pub(crate) fn announce(
    path: &Path,
    scope: &Scope<'_>,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    match path.strip_prefix(scope.workspace) {
        Ok(relative) => observer.before_change(relative),
        Err(_) => Ok(()),
    }
}

/// Opens the folder that is to hold `path`, and makes what is missing of it.
pub(crate) fn make_folders_for(
    path: &Path,
    scope: &Scope<'_>,
    observer: &mut dyn Observer,
) -> Result<Folder, Error> {
    let failure = |error: io::Error| scope.failure("make the folder of", path, &error);
    let mut at = PathBuf::from("/");
    let mut folder = Folder::open(&at).map_err(failure)?;
    for name in path.parent().unwrap_or(path).iter().skip(1) {
        at.push(name);
        folder = match folder.folder(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                announce(&at, scope, observer)?;
                match fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => folder.folder(name),
                    Err(error) => Err(error.into()),
                }
            }
            opened => opened,
        }
        .map_err(failure)?;
    }
    Ok(folder)
}

/// Refuses if `folder` holds anything hidden or protected, or would once it is at `new_place`.
pub(crate) fn check_tree(
    folder: &Path,
    new_place: Option<&Path>,
    scope: &Scope<'_>,
    host: &mut dyn Host,
) -> Result<(), Error> {
    let mut check = TreeCheck {
        scope,
        folder,
        new_place,
    };
    walk(scope, folder, Coverage::Everything, &mut check, host).map(drop)
}

pub(crate) struct TreeCheck<'a> {
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) folder: &'a Path,
    pub(crate) new_place: Option<&'a Path>,
}

impl TreeCheck<'_> {
    fn restriction(&self, path: &Path, kind: EntryKind) -> Option<&'static str> {
        if self.scope.restrictions.hides_entry(path, kind) {
            Some("hidden")
        } else if self.scope.restrictions.protects(path, kind) {
            Some("protected")
        } else {
            None
        }
    }
}

impl Visitor for TreeCheck<'_> {
    fn visit(&mut self, found: &Found<'_>, _: &mut dyn Host) -> Result<bool, Error> {
        let scope = self.scope;
        if let Some(restriction) = self.restriction(found.path, found.kind) {
            return Err(Error::Forbidden(format!(
                "{} holds {}, which is {restriction}; name its other entries one by one, or ask the user",
                scope.quoted(self.folder),
                scope.quoted(found.path)
            )));
        }
        if let Some(new_place) = self.new_place
            && let Ok(inside) = found.path.strip_prefix(self.folder)
            && let new_path = new_place.join(inside)
            && let Some(restriction) = self.restriction(&new_path, found.kind)
        {
            return Err(Error::Forbidden(format!(
                "the move would make {}, which is {restriction}; choose another place",
                scope.quoted(&new_path)
            )));
        }
        Ok(true)
    }

    fn cannot_enter(&mut self, path: &Path, error: io::Error) -> Result<(), Error> {
        Err(self.scope.failure("look into", path, &error))
    }
}
