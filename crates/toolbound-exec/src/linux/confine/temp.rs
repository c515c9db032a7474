//! A sandbox's private temporary folder.

use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use rustix::fs::{self, AtFlags, CWD, Dir, Mode, OFlags};
use rustix::io::Errno;

use crate::error::show;
use crate::launch::as_path;
use crate::linux::procfs::path_of;
use crate::linux::wait::is_past;
use crate::{Error, ErrorKind};

pub(super) fn make_temp(path: &CStr) -> Result<(), Error> {
    fs::mkdir(path, Mode::RWXU).map_err(|errno| {
        let path = show(as_path(path));
        let cause = io::Error::from(errno);
        let message = format!(
            "cannot make the temporary folder {path}: {cause}; set `TMPDIR` to a writable folder"
        );
        Error::new(ErrorKind::Folder, message)
    })
}

/// Removes the folder, whatever modes and depth the program left in it. No link is followed.
///
/// Returns false if `deadline` came first.
pub(in crate::linux) fn remove_temp(path: &CStr, deadline: Option<Instant>) -> bool {
    while matches!(fs::rmdir(path), Err(Errno::NOTEMPTY | Errno::EXIST)) {
        if open_with_all_rights(CWD, path).and_then(|top| remove_one_level(&top, deadline))
            != Ok(true)
        {
            return !is_past(deadline);
        }
    }
    true
}

/// Removes one level and lifts the folders below it into `top`, so depth costs neither stack nor
/// descriptors. Says whether anything was removed.
fn remove_one_level(top: &OwnedFd, deadline: Option<Instant>) -> Result<bool, Errno> {
    remove_files(top, deadline, |name| {
        let folder = open_with_all_rights(top, name)?;
        remove_files(&folder, deadline, |inner| {
            // Moving a folder rewrites its `..`, so it must be writable.
            open_with_all_rights(&folder, inner)?;
            fs::renameat(
                &folder,
                inner,
                top,
                RandomState::new().hash_one(()).to_string(),
            )
        })?;
        fs::unlinkat(top, name, AtFlags::REMOVEDIR)
    })
}

/// Removes each file in `folder` and passes each folder in it to `remove_folder`. Says whether any
/// of that worked.
fn remove_files(
    folder: &OwnedFd,
    deadline: Option<Instant>,
    remove_folder: impl Fn(&CStr) -> Result<(), Errno>,
) -> Result<bool, Errno> {
    let mut removed_any = false;
    for entry in Dir::read_from(folder)? {
        if is_past(deadline) {
            break;
        }
        let entry = entry?;
        let name = entry.file_name();
        if name != c"." && name != c".." {
            removed_any |= match fs::unlinkat(folder, name, AtFlags::empty()) {
                Err(Errno::ISDIR) => remove_folder(name).is_ok(),
                removed => removed.is_ok(),
            };
        }
    }
    Ok(removed_any)
}

/// Opens a folder after giving its owner every right to it.
fn open_with_all_rights(parent: impl AsFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = fs::openat(
        parent,
        name,
        flags | OFlags::PATH | OFlags::NOFOLLOW,
        Mode::empty(),
    )?;
    if !Mode::from_raw_mode(fs::fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        fs::chmod(path_of(&folder), Mode::RWXU)?;
    }
    fs::openat(&folder, c".", flags, Mode::empty())
}
