//! The kernel's calls for mounts. An empty name stands for the descriptor that comes before it.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

use crate::linux::sys;

/// A new file system, which is not attached anywhere yet.
pub(super) fn new_file_system(
    kind: &str,
    options: &[(&str, &str)],
    attributes: MountAttrFlags,
) -> Result<OwnedFd, Errno> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "source", kind)?;
    for &(name, value) in options {
        mount::fsconfig_set_string(&context, name, value)?;
    }
    mount::fsconfig_create(&context)?;
    let attributes = attributes | MountAttrFlags::MOUNT_ATTR_NOSUID;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

const COPY: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_EMPTY_PATH)
    .union(OpenTreeFlags::AT_SYMLINK_NOFOLLOW);

/// A second mount of a file or folder and of the mounts below it, not attached anywhere yet.
pub(super) fn copy_tree(folder: impl AsFd, name: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    mount::open_tree(folder, name.as_ref(), COPY | OpenTreeFlags::AT_RECURSIVE)
}

/// Like [`copy_tree`], but without the mounts below wherever the kernel allows that.
pub(super) fn copy_top(folder: impl AsFd) -> Result<OwnedFd, Errno> {
    mount::open_tree(&folder, "", COPY).or_else(|_| copy_tree(&folder, ""))
}

/// Like [`copy_tree`], but nothing can be changed through the copy, and no device opened.
pub(super) fn copy_read_only(folder: impl AsFd, name: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    let copy = copy_tree(folder, name)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV;
    sys::add_mount_attributes(copy.as_fd(), attributes.bits().into())?;
    Ok(copy)
}

/// Lays `mount` over a file or folder. A link there is covered, and not followed.
pub(super) fn attach(
    mount: &OwnedFd,
    folder: impl AsFd,
    name: impl AsRef<Path>,
) -> Result<(), Errno> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(mount, "", folder, name.as_ref(), flags)
}

/// The mount through which `file` was opened.
pub(in crate::linux::confine) fn mount_id(file: impl AsFd) -> Result<u64, Errno> {
    Ok(fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}
