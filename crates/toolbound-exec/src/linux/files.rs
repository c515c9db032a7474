//! Questions about files and file systems.

use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, Access, StatVfsMountFlags};
use rustix::io::Errno;

use crate::private::FileId;

pub(crate) fn file_id(file: impl AsFd) -> Result<FileId, Errno> {
    let status = fs::fstat(file)?;
    Ok(FileId {
        device: status.st_dev,
        inode: status.st_ino,
    })
}

/// Whether `folder` can be written, is on a file system as large as `other`'s, and can run programs.
pub(crate) fn can_stand_in_for(folder: &Path, other: &Path) -> bool {
    let (Ok(own), Ok(other)) = (fs::statvfs(folder), fs::statvfs(other)) else {
        return false;
    };
    fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
        && !own.f_flag.contains(StatVfsMountFlags::NOEXEC)
        && own.f_blocks.saturating_mul(own.f_frsize)
            >= other.f_blocks.saturating_mul(other.f_frsize)
}
