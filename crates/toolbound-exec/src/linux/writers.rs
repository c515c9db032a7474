//! What the kernel can tell of changes to a file, which is more on a local disk.

use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::{fstatfs, statfs};
use rustix::io::Errno;

use super::sys;

/// The magic numbers of ext2 to ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs. A network file
/// system refuses a lease for reasons of its own, which would look like a writer.
const LOCAL_FILE_SYSTEMS: [u32; 7] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0x0102_1994,
    0x794C_7630,
];

/// Whether only this kernel can change `path`, so that inotify sees every change.
pub fn is_on_local_disk(path: &Path) -> bool {
    statfs(path).is_ok_and(|found| LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32)))
}

/// `None` if the kernel will not say, as for another user's file. `file` must be open for reading only.
pub fn is_open_for_writing(file: BorrowedFd<'_>) -> Option<bool> {
    if !LOCAL_FILE_SYSTEMS.contains(&(fstatfs(file).ok()?.f_type as u32)) {
        return None;
    }
    match sys::try_read_lease(file) {
        Ok(()) => Some(false),
        Err(Errno::AGAIN) => Some(true),
        Err(_) => None,
    }
}
