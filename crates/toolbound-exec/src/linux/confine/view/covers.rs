//! Enforces masks by mounting over them.
//!
//! A hidden path is covered by a stand-in, and a protected one by a read-only mount of itself. The
//! kernel does not let a program remove, rename or replace a mount point, nor link across one.
//!
//! The folders above a masked path must keep their names too, or a later call would not know the
//! path for what it is. Mounting each on itself would do that, but files could then no longer be
//! renamed or linked from one folder to another. The kernel refuses to rename a folder that is a
//! mount point anywhere in the namespace, by whichever mount it is reached. So each folder is
//! pinned: it is mounted in the store, and there it is covered.
//!
//! A program outside the namespace can still replace a masked file, and the cover then goes with
//! the old file. That is why every call checks every cover.

use std::collections::{HashMap, HashSet};
use std::fs::Permissions;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags,
};
use rustix::io::Errno;

use super::calls::{attach, copy_read_only, copy_top};
use super::private::PrivateFolders;
use crate::Error;
use crate::error::show;
use crate::linux::confine::masks::MaskSet;
use crate::linux::files::file_id;
use crate::linux::procfs::path_of;
use crate::masks::Mask;
use crate::private::FileId;

/// What a hidden file reads as. To the libraries that load a `.env` file, it is a comment.
const HIDDEN_TEXT: &str = "# hidden by Toolbound\n";

/// The stand-ins' names in the store.
const HIDDEN_FILE: &str = "hidden";
const EMPTY_FOLDER: &str = "empty";
const CLOSED_FOLDER: &str = "closed";

/// What a masked path led to once it had been covered. `None` if nothing was there.
type Stamps = HashMap<PathBuf, Option<Stamp>>;

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    mount: u64,
    inode: u64,
}

pub(super) struct Covers {
    lasting: Stamps,
    /// The covers inside the private folders, which are unmounted along with those.
    private: Stamps,
    pinned: HashSet<FileId>,
    has_strays: bool,
}

impl Covers {
    pub(super) fn new(store: &OwnedFd) -> io::Result<Self> {
        let store = PathBuf::from(path_of(store));
        std::fs::write(store.join(HIDDEN_FILE), HIDDEN_TEXT)?;
        std::fs::set_permissions(store.join(HIDDEN_FILE), Permissions::from_mode(0o444))?;
        std::fs::create_dir(store.join(EMPTY_FOLDER))?;
        fs::mkdir(store.join(CLOSED_FOLDER), Mode::empty())?;
        Ok(Self {
            lasting: Stamps::new(),
            private: Stamps::new(),
            pinned: HashSet::new(),
            has_strays: false,
        })
    }

    /// Whether a cover may lie on a path that is not masked. One follows its file when that is renamed.
    pub(super) fn has_strays(&self) -> bool {
        self.has_strays
    }

    pub(super) fn forget_private(&mut self) {
        self.private.clear();
    }

    /// Whether every one of `masks` is covered now.
    pub(super) fn hold(&self, masks: &MaskSet, private: Option<&PrivateFolders>) -> bool {
        masks.iter().all(|(path, _)| self.holds(path, private))
    }

    /// Covers each of `masks` that is not covered now, and returns the folders among those.
    pub(super) fn add(
        &mut self,
        masks: &MaskSet,
        store: &OwnedFd,
        private: Option<&PrivateFolders>,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut new_folders = Vec::new();
        let mut seen_folders = HashSet::new();
        for (path, mask) in masks.iter() {
            if self.holds(path, private) {
                continue;
            }
            if private.is_some_and(|private| private.is_inside(path)) {
                return Err(Error::no_sandbox(format!(
                    "cannot mask {}, since every sandbox needs it; remove the link that leads there",
                    show(path)
                )));
            }
            let failed = |errno| cannot_mask(path, errno);
            if let Some(file) = open(path).map_err(failed)? {
                for folder in path.ancestors().skip(1) {
                    if seen_folders.insert(folder) {
                        self.pin(folder, store, private).map_err(failed)?;
                    }
                }
                let kind = FileType::from_raw_mode(fs::fstat(&file).map_err(failed)?.st_mode);
                let cover = match (mask, kind) {
                    (Mask::Protected, _) | (_, FileType::Symlink) => copy_read_only(&file, ""),
                    // Git would take the files of an empty folder for deleted.
                    (Mask::Hidden, FileType::Directory) if masks.refuses_to_open => {
                        copy_read_only(store, CLOSED_FOLDER)
                    }
                    (Mask::Hidden, FileType::Directory) => copy_read_only(store, EMPTY_FOLDER),
                    // No mode stops root, but nobody can open a device on a mount that forbids it.
                    (Mask::Hidden, _) if masks.refuses_to_open => copy_read_only(CWD, "/dev/null"),
                    (Mask::Hidden, _) => copy_read_only(store, HIDDEN_FILE),
                };
                let cover = cover.map_err(failed)?;
                attach(&cover, &file, "").map_err(failed)?;
                self.note(path, stamp(&cover, "").map_err(failed)?, private);
                if kind == FileType::Directory {
                    new_folders.push(path.to_owned());
                }
            } else {
                self.note(path, None, private);
            }
        }
        Ok(new_folders)
    }

    fn holds(&self, path: &Path, private: Option<&PrivateFolders>) -> bool {
        let stamps = if private.is_some_and(|private| private.covers(path)) {
            &self.private
        } else {
            &self.lasting
        };
        let noted = stamps.get(path);
        noted.is_some_and(|&noted| stamp(CWD, path) == Ok(noted))
    }

    fn note(&mut self, path: &Path, stamp: Option<Stamp>, private: Option<&PrivateFolders>) {
        let stamps = if private.is_some_and(|private| private.covers(path)) {
            &mut self.private
        } else {
            &mut self.lasting
        };
        if let Some(Some(_)) = stamps.insert(path.to_owned(), stamp) {
            self.has_strays = true;
        }
    }

    /// Keeps `folder` from being renamed or removed.
    fn pin(
        &mut self,
        folder: &Path,
        store: &OwnedFd,
        private: Option<&PrivateFolders>,
    ) -> Result<(), Errno> {
        let folder = open(folder)?.ok_or(Errno::NOENT)?;
        let id = file_id(&folder)?;
        let status = fs::statx(&folder, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        let is_mount = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        // The ways to the passages are read-only, and a pin would keep their file system in memory.
        let is_way = match private {
            Some(private) => file_id(private.file_system())?.device == id.device,
            None => false,
        };
        if is_mount || is_way || self.pinned.contains(&id) {
            return Ok(());
        }
        let name = format!("pin-{}-{}", id.device, id.inode);
        match fs::mkdirat(store, &name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno),
        }
        let copy = copy_top(&folder)?;
        attach(&copy, store, name)?;
        attach(&copy_read_only(store, EMPTY_FOLDER)?, &copy, "")?;
        self.pinned.insert(id);
        Ok(())
    }
}

/// Opens the entry at `path` in order to name it, if there is one. No link is followed.
fn open(path: &Path) -> Result<Option<OwnedFd>, Errno> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        opened => opened.map(Some),
    }
}

fn stamp(folder: impl AsFd, name: impl AsRef<Path>) -> Result<Option<Stamp>, Errno> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
    match fs::statx(folder, name.as_ref(), flags, wanted) {
        Ok(status) => Ok(Some(Stamp {
            mount: status.stx_mnt_id,
            inode: status.stx_ino,
        })),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(errno) => Err(errno),
    }
}

fn cannot_mask(path: &Path, errno: Errno) -> Error {
    let remedy = match errno {
        Errno::ACCESS => "let this user enter the folders above it",
        Errno::NOSPC => "mask fewer paths, or raise the kernel's `fs.mount-max`",
        _ => "it may have just been changed, so try again",
    };
    let cause = io::Error::from(errno);
    Error::no_sandbox(format!("cannot mask {}: {cause}; {remedy}", show(path)))
}
