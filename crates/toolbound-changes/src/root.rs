//! The workspace as a descriptor, beneath which every path is opened.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = Self(rustix::fs::open(path, flags, Mode::empty())?);
        // A kernel without `openat2` must give an error, and not an empty workspace.
        root.folder(Path::new(""))?;
        Ok(root)
    }

    /// Opens `path`, where the empty path is the workspace. No part of it may be a link, so a link
    /// that a program swaps in leads nowhere.
    pub(crate) fn open_path(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let path = if path.as_os_str().is_empty() {
            Path::new(".")
        } else {
            path
        };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(
            &self.0,
            path,
            flags | OFlags::CLOEXEC,
            Mode::empty(),
            resolve,
        )
    }

    pub(crate) fn folder(&self, path: &Path) -> Result<OwnedFd, Errno> {
        self.open_path(path, OFlags::PATH | OFlags::DIRECTORY)
    }

    /// The folder that holds `path`, and its name there.
    pub(crate) fn locate<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
        let (folder, name) = split(path);
        Ok((self.folder(folder)?, name))
    }

    pub(crate) fn stat(&self, path: &Path) -> Result<Stat, Errno> {
        let (folder, name) = self.locate(path)?;
        rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
    }
}

/// The folder of a path in the workspace, and its last part.
pub(crate) fn split(path: &Path) -> (&Path, &OsStr) {
    let folder = path.parent().unwrap_or(Path::new(""));
    (folder, path.file_name().unwrap_or_default())
}

/// Opens a regular file. Neither a link nor a FIFO in its place can lead astray or block.
pub(crate) fn open_regular(folder: impl AsFd, name: &Path) -> Result<(File, Stat), Errno> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = rustix::fs::openat(folder, name, flags, Mode::empty())?;
    let stat = rustix::fs::fstat(&file)?;
    if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile {
        return Err(Errno::INVAL);
    }
    Ok((file.into(), stat))
}

/// The names in `folder`, without `.` and `..`.
pub(crate) fn names_in(
    folder: impl AsFd,
) -> Result<impl Iterator<Item = Result<OsString, Errno>>, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let entries = Dir::new(rustix::fs::openat(folder, ".", flags, Mode::empty())?)?;
    let names =
        entries.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    Ok(names.filter(|name| !matches!(name, Ok(name) if name == "." || name == "..")))
}
