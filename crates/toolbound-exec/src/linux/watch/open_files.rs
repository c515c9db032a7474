//! Finds the files that a call has open for writing.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use limits_core::internal::fixed::sampling::DESCRIPTORS_PER_PROCESS;

use super::census::Census;
use crate::linux::procfs::BLOCK_BYTES;

/// The time of creation is part of a file's identity, since a new file can get a removed one's inode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    pub(super) device: u64,
    inode: u64,
    pub(super) created: Option<SystemTime>,
}

pub(super) struct OpenFile {
    pub(super) path: PathBuf,
    /// The space that it takes, which for a sparse file is less than its length.
    pub(super) bytes: u64,
}

impl OpenFile {
    /// Whether it was made by `memfd_create`, and so lies in no folder.
    pub(super) fn is_anonymous(&self) -> bool {
        self.path.as_os_str().as_bytes().starts_with(b"/memfd:")
    }
}

pub(super) fn open_for_writing(census: &Census) -> HashMap<FileId, OpenFile> {
    let mut files = HashMap::new();
    for member in &census.members {
        let Ok(descriptors) = fs::read_dir(format!("{}/fd", member.folder())) else {
            continue;
        };
        for descriptor in descriptors.flatten().take(DESCRIPTORS_PER_PROCESS) {
            files.extend(describe(&descriptor.path()));
        }
    }
    files
}

fn describe(link: &Path) -> Option<(FileId, OpenFile)> {
    let path = fs::read_link(link).ok()?;
    // A pipe or a socket has no path. The link's own mode tells how the file was opened.
    if !path.is_absolute() || fs::symlink_metadata(link).ok()?.permissions().readonly() {
        return None;
    }
    let file = fs::metadata(link).ok()?;
    if !file.is_file() {
        return None;
    }
    let id = FileId {
        device: file.dev(),
        inode: file.ino(),
        created: file.created().ok(),
    };
    let bytes = file.blocks() * BLOCK_BYTES;
    Some((id, OpenFile { path, bytes }))
}
