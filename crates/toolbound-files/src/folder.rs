//! An open folder, and what can be opened through it. Nothing here follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use limits_core::internal::fixed::files::SORTED_NAMES;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::Errno;

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(NO_LINK);

/// What a name in a folder stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link, whatever it leads to.
    Link,
    /// A pipe, a socket or a device.
    Special,
}

impl EntryKind {
    fn of(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            _ => Self::Special,
        }
    }
}

pub(crate) struct Entry {
    pub(crate) name: OsString,
    pub(crate) kind: EntryKind,
}

/// Holding one takes no right to list the folder.
pub(crate) struct Folder(OwnedFd);

impl Folder {
    /// `path` is absolute, and holds neither a link nor `..`.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let no_links = ResolveFlags::NO_SYMLINKS;
        if let Ok(folder) = fs::openat2(fs::CWD, path, FOLDER, Mode::empty(), no_links) {
            return Ok(Self(folder));
        }
        // A sandbox may refuse `openat2`. Opening name by name is slower, and is always allowed.
        let mut folder = Self::open_in(fs::CWD, OsStr::new("/"))?;
        for name in path.iter().skip(1) {
            folder = folder.folder(name)?;
        }
        Ok(folder)
    }

    /// The folder that holds `path`, and the name that it has there.
    pub(crate) fn holding(path: &Path) -> io::Result<(Self, &OsStr)> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok((Self::open(parent)?, name)),
            _ => Err(Errno::ISDIR.into()),
        }
    }

    fn open_in(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(parent, name, FOLDER, Mode::empty())?))
    }

    pub(crate) fn folder(&self, name: &OsStr) -> io::Result<Self> {
        Self::open_in(self.as_fd(), name)
    }

    /// A descriptor of its own, through which the folder can be listed or locked.
    pub(crate) fn reopen(&self) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | NO_LINK;
        Ok(fs::openat(self, ".", flags, Mode::empty())?)
    }

    pub(crate) fn kind_of(&self, name: &OsStr) -> io::Result<EntryKind> {
        let status = fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(EntryKind::of(FileType::from_raw_mode(status.st_mode)))
    }

    /// Opens a regular file for reading. Anything else is left alone, since merely opening a pipe
    /// or a device can have an effect.
    pub(crate) fn file(&self, name: &OsStr) -> io::Result<(File, Metadata)> {
        match self.kind_of(name)? {
            EntryKind::File => self.listed_file(name),
            EntryKind::Folder => Err(Errno::ISDIR.into()),
            EntryKind::Link | EntryKind::Special => Err(not_a_file()),
        }
    }

    /// The same for a name that was a regular file a moment ago.
    pub(crate) fn listed_file(&self, name: &OsStr) -> io::Result<(File, Metadata)> {
        // A pipe that has taken the file's place must not make this wait.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINK;
        let file = File::from(fs::openat(self, name, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(not_a_file());
        }
        Ok((file, metadata))
    }

    pub(crate) fn create_file(&self, name: &OsStr, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINK;
        Ok(fs::openat(self, name, flags, Mode::from_raw_mode(mode))?.into())
    }

    /// Moves an entry to a name that is not taken.
    pub(crate) fn move_entry(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        match fs::renameat_with(self, name, to, new_name, RenameFlags::NOREPLACE) {
            // Some file systems, such as NFS, lack the flag.
            Err(Errno::INVAL) if to.kind_of(new_name).is_ok() => Err(Errno::EXIST.into()),
            Err(Errno::INVAL) => Ok(fs::renameat(self, name, to, new_name)?),
            result => Ok(result?),
        }
    }

    pub(crate) fn entries(&self) -> io::Result<Entries<'_>> {
        Ok(Entries {
            folder: self,
            unread: Some(Dir::new(self.reopen()?)?),
        })
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn not_a_file() -> io::Error {
    io::Error::other("it is a pipe, a socket or a device, not a file")
}

/// A folder's entries, a bounded number at a time.
pub(crate) struct Entries<'a> {
    folder: &'a Folder,
    unread: Option<Dir>,
}

impl Entries<'_> {
    pub(crate) fn has_more(&self) -> bool {
        self.unread.is_some()
    }

    /// The next entries, in no order.
    pub(crate) fn next_part(&mut self) -> io::Result<Vec<Entry>> {
        let mut part = Vec::new();
        while part.len() < SORTED_NAMES {
            let Some(entry) = self.unread.as_mut().and_then(Dir::read).transpose()? else {
                self.unread = None;
                break;
            };
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => self.folder.kind_of(name).unwrap_or(EntryKind::Special),
                known => EntryKind::of(known),
            };
            let name = name.to_owned();
            part.push(Entry { name, kind });
        }
        Ok(part)
    }
}
