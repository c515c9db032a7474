//! Mounts a sandbox's private `/tmp` and `/dev/shm`.
//!
//! Both are folders of one `tmpfs`, so they share its bounds. Landlock lets a program do anything
//! in them, and a Landlock rule also holds for whatever is mounted below its folder. So a passage
//! that may only be read must be a read-only mount. The folders and links that lead to the
//! passages are read-only too, which leaves a program nothing to change but the private folders'
//! own entries and attributes. If it has not changed those, the next call can use the same mounts.

use std::ffi::CStr;
use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use limits_core::internal::key;
use rustix::fs::{CWD, FileType};
use rustix::io::Errno;
use rustix::mount::{self, MountAttrFlags, UnmountFlags};

use super::calls::{attach, copy_read_only, copy_tree, mount_id, new_file_system};
use crate::launch::as_path;
use crate::linux::confine::rules::{open_or_make, open_without_links, unusable};
use crate::linux::procfs::path_of;
use crate::private::{Passage, PrivatePlan};
use crate::{Error, ErrorKind};

/// Where in the store the `tmpfs` is attached. Older kernels copy only mounts that are attached.
const PLACE_IN_STORE: &str = "private";

/// The folder of the `tmpfs` in which the ways to the passages are laid out, by their full paths.
const WAYS: &str = "ways";

pub(super) struct PrivateFolders {
    plan: PrivatePlan,
    file_system: OwnedFd,
    /// The mounts that have been laid over the plan's folders, with their ids.
    mounts: Vec<(OwnedFd, u64)>,
    fresh_state: Option<State>,
}

/// What the private folders hold in memory, and the device by which their files are known.
#[derive(Clone, Copy)]
pub(in crate::linux) struct PrivateContents {
    pub(in crate::linux) device: u64,
    pub(in crate::linux) bytes: u64,
}

/// All that a program can change in the private folders.
#[derive(PartialEq)]
struct State {
    free_inodes: u64,
    /// Each folder's mode, owner, group, and times of access and of modification.
    attributes: Vec<[i128; 7]>,
}

impl PrivateFolders {
    /// Makes the file system. Nothing is covered until [`mount`](Self::mount).
    pub(super) fn new(plan: PrivatePlan, store: &OwnedFd) -> Result<Self, Error> {
        let (size, files) = (plan.max_size.to_string(), plan.max_files.to_string());
        let options = [("size", &*size), ("nr_inodes", &*files), ("mode", "700")];
        let attributes = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOATIME;
        let file_system = new_file_system("tmpfs", &options, attributes).map_err(failed)?;
        fs::create_dir_all(inside(store, PLACE_IN_STORE)).map_err(failed)?;
        attach(&file_system, store, PLACE_IN_STORE).map_err(failed)?;
        Ok(Self {
            plan,
            file_system,
            mounts: Vec::new(),
            fresh_state: None,
        })
    }

    /// Covers the machine's folders, and brings the passages through.
    pub(super) fn mount(&mut self) -> Result<(), Error> {
        // The real files must be taken hold of while their paths still lead to them.
        let mut copies = Vec::new();
        for (path, passage) in &self.plan.passages {
            let path = as_path(path);
            let copy = copy_real(path, passage).map_err(|errno| unusable(path, errno))?;
            self.lay_way(path, passage, copy.as_ref()).map_err(failed)?;
            copies.extend(copy.map(|copy| (path, copy)));
        }
        for (index, folder) in self.plan.folders.iter().enumerate() {
            let name = index.to_string();
            let entrances = self.make_folder(&name, folder).map_err(failed)?;
            let mount = copy_tree(&self.file_system, &name).map_err(failed)?;
            let id = mount_id(&mount).map_err(failed)?;
            attach(&mount, CWD, as_path(folder)).map_err(failed)?;
            self.mounts.push((mount, id));
            for entrance in entrances {
                let way = copy_read_only(CWD, self.way_to(&entrance)).map_err(failed)?;
                attach(&way, CWD, entrance).map_err(failed)?;
            }
        }
        for (path, copy) in copies {
            let place = open_without_links(path).map_err(|errno| unusable(path, errno))?;
            attach(&copy, place, "").map_err(failed)?;
        }
        self.fresh_state = Some(self.state().map_err(failed)?);
        Ok(())
    }

    /// Uncovers the machine's folders. The kernel frees what the private ones held.
    pub(super) fn unmount(self, store: &OwnedFd) -> Result<(), Errno> {
        for folder in &self.plan.folders[..self.mounts.len()] {
            mount::unmount(folder, UnmountFlags::DETACH)?;
        }
        mount::unmount(inside(store, PLACE_IN_STORE), UnmountFlags::DETACH)
    }

    pub(super) fn was_made_for(&self, plan: &PrivatePlan) -> bool {
        // A folder that was missing then and is missing now has been removed in between.
        let is_missing = |(_, passage): &(_, Passage)| *passage == Passage::Writable(None);
        self.plan == *plan && !plan.passages.iter().any(is_missing)
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.state().ok() == self.fresh_state
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        let mut folders = self.plan.folders.iter();
        folders.any(|folder| path.starts_with(as_path(folder)))
    }

    /// Whether `outer` is one of the private folders, or holds one.
    pub(super) fn is_inside(&self, outer: &Path) -> bool {
        let mut folders = self.plan.folders.iter();
        folders.any(|folder| as_path(folder).starts_with(outer))
    }

    pub(super) fn mount_ids(&self) -> Vec<u64> {
        self.mounts.iter().map(|&(_, id)| id).collect()
    }

    pub(super) fn file_system(&self) -> &OwnedFd {
        &self.file_system
    }

    pub(super) fn contents(&self) -> Result<PrivateContents, Errno> {
        let space = rustix::fs::fstatvfs(&self.file_system)?;
        Ok(PrivateContents {
            device: rustix::fs::fstat(&self.file_system)?.st_dev,
            bytes: (space.f_blocks - space.f_bfree) * space.f_frsize,
        })
    }

    fn way_to(&self, path: &Path) -> PathBuf {
        inside(&self.file_system, WAYS).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Makes the folders that lead to a passage, and the link or the mount point at its end.
    fn lay_way(&self, path: &Path, passage: &Passage, copy: Option<&OwnedFd>) -> io::Result<()> {
        let way = self.way_to(path);
        fs::create_dir_all(way.parent().unwrap_or(&way))?;
        if let Passage::Link(target) = passage {
            return symlink(as_path(target), way);
        }
        if let Some(copy) = copy
            && FileType::from_raw_mode(rustix::fs::fstat(copy)?.st_mode) != FileType::Directory
        {
            return fs::write(way, "");
        }
        fs::create_dir_all(way)
    }

    /// Makes the stand-in for `folder`, with a mount point for each way that starts in it.
    /// Returns the paths that those will have.
    fn make_folder(&self, name: &str, folder: &CStr) -> io::Result<Vec<PathBuf>> {
        let (own, folder) = (inside(&self.file_system, name), as_path(folder));
        fs::create_dir(&own)?;
        fs::set_permissions(&own, Permissions::from_mode(0o1777))?;
        fs::create_dir_all(self.way_to(folder))?;
        let mut entrances = Vec::new();
        for way in fs::read_dir(self.way_to(folder))? {
            let way = way?;
            if way.file_type()?.is_dir() {
                fs::create_dir(own.join(way.file_name()))?;
            } else {
                fs::write(own.join(way.file_name()), "")?;
            }
            entrances.push(folder.join(way.file_name()));
        }
        // The clock of a file system is coarse. Against an old time, any change shows.
        File::open(own)?.set_times(FileTimes::new().set_modified(SystemTime::UNIX_EPOCH))?;
        Ok(entrances)
    }

    fn state(&self) -> Result<State, Errno> {
        let mut attributes = Vec::new();
        for (mount, _) in &self.mounts {
            let folder = rustix::fs::fstat(mount)?;
            attributes.push([
                folder.st_mode.into(),
                folder.st_uid.into(),
                folder.st_gid.into(),
                folder.st_atime.into(),
                folder.st_atime_nsec.into(),
                folder.st_mtime.into(),
                folder.st_mtime_nsec.into(),
            ]);
        }
        Ok(State {
            free_inodes: rustix::fs::fstatvfs(&self.file_system)?.f_ffree,
            attributes,
        })
    }
}

/// A mount of the real file that `passage` shows, if it shows one.
fn copy_real(path: &Path, passage: &Passage) -> Result<Option<OwnedFd>, Errno> {
    match passage {
        Passage::Readable(_) => copy_read_only(open_without_links(path)?, "").map(Some),
        Passage::Writable(_) => copy_tree(open_or_make(path)?, "").map(Some),
        Passage::Link(_) | Passage::Empty => Ok(None),
    }
}

fn inside(folder: &OwnedFd, name: &str) -> PathBuf {
    Path::new(&path_of(folder)).join(name)
}

fn failed(cause: impl Into<io::Error>) -> Error {
    let message = format!(
        "cannot make the sandbox's private `/tmp`: {}; check `{}` and this machine's free memory",
        cause.into(),
        key::max_private_tmp_files
    );
    Error::new(ErrorKind::System, message)
}
