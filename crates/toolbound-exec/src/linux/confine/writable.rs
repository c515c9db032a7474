//! The files that the broker may change for the current call.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs;
use rustix::io::Errno;

use super::masks::MaskSet;
use super::view::mount_id;
use crate::launch::as_path;
use crate::linux::procfs::path_of;

#[derive(Default)]
pub(super) struct Writable {
    pub(super) folders: Vec<PathBuf>,
    /// The private folders go by their mounts, since the files that they cover have the same paths.
    pub(super) private_mounts: Vec<u64>,
    /// The broker can reach a covered file, by a descriptor from outside the namespace.
    pub(super) masks: Arc<MaskSet>,
}

impl Writable {
    pub(super) fn contains(&self, file: &OwnedFd) -> Result<bool, Errno> {
        let place = fs::readlink(path_of(file), Vec::new())?;
        let place = as_path(&place);
        if self.masks.on(place).is_some() {
            return Ok(false);
        }
        Ok(self.folders.iter().any(|folder| place.starts_with(folder))
            || self.private_mounts.contains(&mount_id(file)?))
    }

    pub(super) fn holds_masked_path(&self, folder: &OwnedFd) -> Result<bool, Errno> {
        let place = fs::readlink(path_of(folder), Vec::new())?;
        Ok(self.masks.below(as_path(&place)).is_some())
    }
}
