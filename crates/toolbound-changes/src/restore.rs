//! Putting paths back as they were, all of them or none.
//!
//! First every file and link is written under a temporary name, which is the only part that needs
//! room on the disk. Then names are swapped, and what is replaced gets a temporary name in turn.
//! Each such [`Action`] is noted, so that a failure can take them all back. Only when every path is
//! in place are the temporary names removed.
//!
//! A file that is too large for the store, and was only moved, gets a second link in place of a
//! copy. For a moment that link is its only name, so the clean-up after a kill leaves such links.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use crate::error::Error;
use crate::index::Entry;
use crate::moves::moves;
use crate::root::{Root, names_in};
use crate::session::Session;
use crate::stamp::Stamp;
use crate::state::{Access, State, Transition, Transitions};

const OWNER_RIGHTS: u32 = 0o700;
const SET_ID_BITS: u32 = 0o6000;

/// Something that was done to the workspace, with what it takes to reverse it.
enum Action {
    Renamed { from: PathBuf, to: PathBuf },
    Exchanged(PathBuf, PathBuf),
    MadeFolder(PathBuf),
    RemovedFolder(PathBuf, Access),
    ChangedMode { path: PathBuf, earlier: u32 },
}

struct Restore<'a> {
    session: &'a Session<'a>,
    root: &'a Root,
    /// Each goes from its `before`, which is how the index has the path, to its `after`.
    steps: &'a Transitions,
    prefix: String,
    /// The prefix for the links to moved files.
    moved_prefix: String,
    temporary_names: usize,
    /// The temporary name of each path's new file or link.
    drafts: BTreeMap<&'a Path, PathBuf>,
    /// The mode that each folder gets last, when nothing more needs writing in it.
    final_modes: BTreeMap<PathBuf, u32>,
    done: Vec<Action>,
}

/// Takes `steps`, as part of undoing the change `id`. A folder that holds something else stays.
pub(crate) fn restore(session: &Session<'_>, steps: &Transitions, id: &str) -> Result<(), Error> {
    let moved_id = format!("moved_{id}");
    let mut restore = Restore {
        session,
        root: &session.root,
        steps,
        prefix: temporary_prefix(id),
        moved_prefix: temporary_prefix(&moved_id),
        temporary_names: 0,
        drafts: BTreeMap::new(),
        final_modes: BTreeMap::new(),
        done: Vec::new(),
    };
    let opened = restore.open_folders();
    let outcome = restore.write_drafts().and_then(|()| restore.swap_names());
    if outcome.is_err() {
        restore.take_back()?;
    }
    remove_temporary_files(&session.root, steps, &moved_id);
    remove_temporary_files(&session.root, steps, id);
    let mut modes = opened;
    if outcome.is_ok() {
        modes.retain(|path, _| {
            steps
                .get(path)
                .is_none_or(|step| step.after == State::Absent)
        });
        modes.append(&mut restore.final_modes);
    }
    for (path, mode) in modes.iter().rev() {
        // The folder may be gone. Otherwise its mode has been set once, and so can be again.
        let _ = session
            .root
            .folder(path)
            .and_then(|folder| set_mode(&folder, *mode));
    }
    outcome
}

fn temporary_prefix(id: &str) -> String {
    format!(".toolbound-undo-{id}-")
}

/// Removes the temporary names that an undo of the change `id` has made near `paths`.
pub(crate) fn remove_temporary_files(root: &Root, paths: &Transitions, id: &str) {
    let prefix = temporary_prefix(id);
    for path in folders_above(paths) {
        let Ok(folder) = root.folder(path) else {
            continue;
        };
        for name in names_in(&folder)
            .into_iter()
            .flatten()
            .map_while(Result::ok)
        {
            if name.as_bytes().starts_with(prefix.as_bytes()) {
                // One that stays is only litter.
                let _ = rustix::fs::unlinkat(&folder, name, AtFlags::empty());
            }
        }
    }
}

fn folders_above(paths: &Transitions) -> BTreeSet<&Path> {
    paths
        .keys()
        .flat_map(|path| path.ancestors().skip(1))
        .collect()
}

fn needs_draft(step: &Transition) -> bool {
    match step.after {
        State::File(..) => step.before.content() != step.after.content(),
        State::Link(_) => true,
        State::Absent | State::Folder(_) => false,
    }
}

impl Restore<'_> {
    /// Lets the owner write the folders in which names will change. Returns their earlier modes.
    fn open_folders(&self) -> BTreeMap<PathBuf, u32> {
        let mut folders = BTreeSet::new();
        for path in self.steps.keys() {
            folders.extend(path.parent());
            folders.insert(self.lasting_folder_above(path));
        }
        let mut modes = BTreeMap::new();
        for path in folders {
            if let Ok(folder) = self.root.folder(path)
                && let Ok(stat) = rustix::fs::fstat(&folder)
                && stat.st_mode & OWNER_RIGHTS != OWNER_RIGHTS
                && set_mode(&folder, stat.st_mode | OWNER_RIGHTS).is_ok()
            {
                modes.insert(path.to_owned(), stat.st_mode);
            }
        }
        modes
    }

    /// The nearest folder above `path` that is there both before and after.
    fn lasting_folder_above<'p>(&self, path: &'p Path) -> &'p Path {
        let lasts = |step: &Transition| step.before.is_folder() && step.after.is_folder();
        let mut above = path.ancestors().skip(1);
        above
            .find(|folder| self.steps.get(*folder).is_none_or(lasts))
            .unwrap_or(path)
    }

    fn temporary_name_near(&mut self, path: &Path) -> PathBuf {
        self.temporary_names += 1;
        let name = format!("{}{}", self.prefix, self.temporary_names);
        self.lasting_folder_above(path).join(name)
    }

    fn write_drafts(&mut self) -> Result<(), Error> {
        for (from, to) in moves(self.steps) {
            let name = format!("{}{}", self.moved_prefix, self.drafts.len());
            let draft = self.lasting_folder_above(to).join(name);
            link(self.root, from, &draft)
                .map_err(|error| Error::Restore(to.into(), error.into()))?;
            self.drafts.insert(to, draft);
        }
        for (path, step) in self.steps {
            if !needs_draft(step) || self.drafts.contains_key(path.as_path()) {
                continue;
            }
            self.session.patience.check()?;
            let mut bytes = Vec::new();
            if let Some(digest) = step.after.digest() {
                let stored = self.session.contents.read(digest)?;
                bytes = stored.ok_or_else(|| Error::NotKept(vec![path.clone()]))?;
            }
            let draft = self.temporary_name_near(path);
            let written = self.write_draft(&draft, &step.after, &bytes);
            written.map_err(|error| Error::Restore(path.clone(), error))?;
            self.drafts.insert(path, draft);
        }
        Ok(())
    }

    fn write_draft(&self, draft: &Path, state: &State, bytes: &[u8]) -> io::Result<()> {
        let (folder, name) = self.root.locate(draft)?;
        if let State::Link(target) = state {
            rustix::fs::symlinkat(target, &folder, name)?;
        } else if let State::File(access, _) = state {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(&folder, name, flags, Mode::RUSR)?);
            file.write_all(bytes)?;
            let file = OwnedFd::from(file);
            let mut mode = access.mode;
            if set_owner(&file, access).is_err() {
                // These bits would now give the rights of whoever runs the undo.
                mode &= !SET_ID_BITS;
            }
            rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        }
        Ok(())
    }

    /// This is not interrupted, since it is as quick to finish as to take back.
    fn swap_names(&mut self) -> Result<(), Error> {
        let failure = |path: &PathBuf, error| match error {
            Errno::NOENT
            | Errno::EXIST
            | Errno::NOTEMPTY
            | Errno::NOTDIR
            | Errno::LOOP
            | Errno::STALE => Error::Conflict(vec![path.clone()]),
            _ => Error::Restore(path.clone(), error.into()),
        };
        for (path, step) in self.steps.iter().rev() {
            self.clear(path, step)
                .map_err(|error| failure(path, error))?;
        }
        for (path, step) in self.steps {
            self.put(path, step).map_err(|error| failure(path, error))?;
        }
        Ok(())
    }

    /// Takes away what is at `path`, unless it can be replaced in one step.
    fn clear(&mut self, path: &Path, step: &Transition) -> Result<(), Errno> {
        match (&step.before, &step.after) {
            (State::File(..) | State::Link(_), State::Absent | State::Folder(_)) => {
                self.check_unchanged(path)?;
                let aside = self.temporary_name_near(path);
                self.rename(path, &aside)
            }
            (State::Folder(access), after) if !after.is_folder() => {
                match remove_folder(self.root, path) {
                    Ok(()) => self.done.push(Action::RemovedFolder(path.into(), *access)),
                    Err(Errno::NOTEMPTY) if *after == State::Absent => {}
                    Err(error) => return Err(error),
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn put(&mut self, path: &Path, step: &Transition) -> Result<(), Errno> {
        if let Some(draft) = self.drafts.remove(path) {
            return match step.before {
                State::File(..) | State::Link(_) => self.replace(path, &draft),
                State::Absent | State::Folder(_) => self.rename(&draft, path),
            };
        }
        match &step.after {
            State::File(access, _) => self.change_mode(path, access.mode),
            State::Folder(access) => {
                self.final_modes.insert(path.into(), access.mode);
                if step.before.is_folder() {
                    return self.change_mode(path, access.mode | OWNER_RIGHTS);
                }
                make_folder(self.root, path, access)?;
                self.done.push(Action::MadeFolder(path.into()));
                Ok(())
            }
            State::Absent | State::Link(_) => Ok(()),
        }
    }

    /// Writing the drafts takes time, in which a person may have saved the file.
    fn check_unchanged(&self, path: &Path) -> Result<(), Errno> {
        if let Some(Entry::File(known)) = self.session.index.entry(path)
            && !Stamp::of(&self.root.stat(path)?).shows_no_write_since(&known.stamp)
        {
            return Err(Errno::STALE);
        }
        Ok(())
    }

    fn replace(&mut self, path: &Path, draft: &Path) -> Result<(), Errno> {
        self.check_unchanged(path)?;
        match rename(self.root, draft, path, RenameFlags::EXCHANGE) {
            Ok(()) => {
                self.done.push(Action::Exchanged(draft.into(), path.into()));
                Ok(())
            }
            // Network file systems cannot exchange two names.
            Err(Errno::INVAL) => {
                let aside = self.temporary_name_near(path);
                self.rename(path, &aside)?;
                self.rename(draft, path)
            }
            Err(error) => Err(error),
        }
    }

    fn rename(&mut self, from: &Path, to: &Path) -> Result<(), Errno> {
        rename_to_free_name(self.root, from, to)?;
        let (from, to) = (from.into(), to.into());
        self.done.push(Action::Renamed { from, to });
        Ok(())
    }

    fn change_mode(&mut self, path: &Path, mode: u32) -> Result<(), Errno> {
        let opened = self.root.open_path(path, OFlags::PATH)?;
        let earlier = rustix::fs::fstat(&opened)?.st_mode;
        set_mode(&opened, mode)?;
        let path = path.into();
        self.done.push(Action::ChangedMode { path, earlier });
        Ok(())
    }

    fn take_back(&mut self) -> Result<(), Error> {
        let root = self.root;
        while let Some(action) = self.done.pop() {
            let (outcome, path) = match action {
                Action::Renamed { from, to } => (rename_to_free_name(root, &to, &from), from),
                Action::Exchanged(draft, path) => {
                    (rename(root, &draft, &path, RenameFlags::EXCHANGE), path)
                }
                Action::MadeFolder(path) => (remove_folder(root, &path), path),
                Action::RemovedFolder(path, access) => {
                    let made = make_folder(root, &path, &access);
                    // Its own mode may keep out the files that are about to be put back in it.
                    (
                        made.and_then(|folder| set_mode(&folder, access.mode | OWNER_RIGHTS)),
                        path,
                    )
                }
                Action::ChangedMode { path, earlier } => {
                    let opened = root.open_path(&path, OFlags::PATH);
                    (opened.and_then(|opened| set_mode(&opened, earlier)), path)
                }
            };
            outcome.map_err(|error| Error::HalfDone(path, error.into()))?;
        }
        Ok(())
    }
}

fn rename(root: &Root, from: &Path, to: &Path, flags: RenameFlags) -> Result<(), Errno> {
    let ((from_folder, from), (to_folder, to)) = (root.locate(from)?, root.locate(to)?);
    rustix::fs::renameat_with(from_folder, from, to_folder, to, flags)
}

fn link(root: &Root, from: &Path, to: &Path) -> Result<(), Errno> {
    let ((from_folder, from), (to_folder, to)) = (root.locate(from)?, root.locate(to)?);
    rustix::fs::linkat(from_folder, from, to_folder, to, AtFlags::empty())
}

fn rename_to_free_name(root: &Root, from: &Path, to: &Path) -> Result<(), Errno> {
    match rename(root, from, to, RenameFlags::NOREPLACE) {
        // Network file systems do not have that flag.
        Err(Errno::INVAL) if root.stat(to).is_err() => rename(root, from, to, RenameFlags::empty()),
        other => other,
    }
}

fn make_folder(root: &Root, path: &Path, access: &Access) -> Result<OwnedFd, Errno> {
    let (parent, name) = root.locate(path)?;
    rustix::fs::mkdirat(parent, name, Mode::RWXU)?;
    let folder = root.folder(path)?;
    // Only root can give a folder away, and only root needs to.
    let _ = set_owner(&folder, access);
    Ok(folder)
}

fn remove_folder(root: &Root, path: &Path) -> Result<(), Errno> {
    let (parent, name) = root.locate(path)?;
    rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
}

fn set_owner(opened: &OwnedFd, access: &Access) -> Result<(), Errno> {
    let (user, group) = (Uid::from_raw(access.user), Gid::from_raw(access.group));
    rustix::fs::chownat(opened, "", Some(user), Some(group), AtFlags::EMPTY_PATH)
}

/// `fchmod` refuses a descriptor that only names a file, and no other can be had for mode 000.
fn set_mode(opened: &OwnedFd, mode: u32) -> Result<(), Errno> {
    let path = format!("/proc/self/fd/{}", opened.as_raw_fd());
    rustix::fs::chmod(path, Mode::from_raw_mode(mode))
}
