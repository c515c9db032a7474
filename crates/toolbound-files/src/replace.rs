//! Giving a file new contents, whole or not at all.
//!
//! The contents go to a new file in the same folder, which gets the old one's owner, mode and
//! attributes, is flushed to the disk, and then takes its name.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use limits_core::internal::fixed::files::{ATTRIBUTE_BYTES, CHUNK_BYTES};
use limits_core::internal::{format_size, key};
use rustix::fs::{self, Access, AtFlags, XattrFlags};

use crate::changing::{LockedEntry, announce};
use crate::error::Error;
use crate::folder::Folder;
use crate::host::{Host, Observer};
use crate::scope::Scope;

/// A file as it was when it was opened.
pub(crate) struct Original {
    pub(crate) file: File,
    pub(crate) metadata: Metadata,
}

impl Original {
    pub(crate) fn open(entry: &LockedEntry<'_>) -> io::Result<Self> {
        let (file, metadata) = entry.folder.file(entry.name)?;
        // Replacing a file takes no right to write it, but its mode says what its owner wants.
        if fs::accessat(
            &entry.folder,
            entry.name,
            Access::WRITE_OK,
            AtFlags::empty(),
        )
        .is_err()
        {
            let cause = "it is read-only; make it writable first, if it is meant to change";
            return Err(io::Error::other(cause));
        }
        Ok(Self { file, metadata })
    }

    fn is_unchanged_at(&self, entry: &LockedEntry<'_>) -> bool {
        let stamp = |file: &Metadata| (file.ino(), file.len(), file.modified().ok());
        let now = entry.folder.file(entry.name);
        now.is_ok_and(|(_, now)| stamp(&now) == stamp(&self.metadata))
    }

    fn pass_attributes_to(&self, new: &File) -> io::Result<()> {
        // Only root can give a file away, and only a member can give it to a group.
        let _ = fchown(new, None, Some(self.metadata.gid()));
        let _ = fchown(new, Some(self.metadata.uid()), None);

        let mut names = vec![0; ATTRIBUTE_BYTES];
        let mut value = vec![0; ATTRIBUTE_BYTES];
        let length = fs::flistxattr(&self.file, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|&byte| byte == 0) {
            // As when a file is written in place, new contents do not inherit its privileges:
            // neither its capabilities nor, below, its set-user-id and set-group-id bits.
            if !name.is_empty()
                && name != b"security.capability"
                && let Ok(length) = fs::fgetxattr(&self.file, name, &mut value[..])
            {
                let _ = fs::fsetxattr(new, name, &value[..length], XattrFlags::empty());
            }
        }
        let mode = self.metadata.mode() & 0o777;
        // Some file systems, such as FAT, have one mode for all files and refuse to set it.
        if new.metadata()?.mode() & 0o777 != mode {
            new.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}

/// Refuses a file of `size` bytes if it is too large to hold or to write.
pub(crate) fn check_size(size: u64, scope: &Scope<'_>) -> Result<(), Error> {
    let most = scope.limits.max_edit_size() as u64;
    if size <= most {
        return Ok(());
    }
    let message = format!(
        "a file over {} cannot be edited or written; use a program for it, or raise `max_edit_size`",
        format_size(most)
    );
    Err(Error::OverLimit(key::max_edit_size, message))
}

/// Makes `contents` the file at `entry`, which must still be `original`, or absent if that is `None`.
pub(crate) fn replace(
    entry: &LockedEntry<'_>,
    original: Option<&Original>,
    contents: &[u8],
    scope: &Scope<'_>,
    host: &mut dyn Host,
    observer: &mut dyn Observer,
) -> Result<(), Error> {
    let failure = |error: io::Error| scope.failure("write", entry.path, &error);
    check_room(contents.len() as u64, &entry.folder, scope)?;
    announce(entry.path, scope, observer)?;

    // Until it has the old file's mode, nobody else may read the draft.
    let mode = if original.is_some() { 0o600 } else { 0o666 };
    let mut draft = Draft::new(&entry.folder, mode).map_err(failure)?;
    for chunk in contents.chunks(CHUNK_BYTES) {
        host.go_on()?;
        draft.file.write_all(chunk).map_err(failure)?;
    }
    if let Some(original) = original {
        original.pass_attributes_to(&draft.file).map_err(failure)?;
    }
    draft.file.sync_all().map_err(failure)?;
    host.go_on()?;

    let Some(original) = original else {
        let folder = &entry.folder;
        return folder
            .move_entry(&draft.name, folder, entry.name)
            .map_err(failure);
    };
    if !original.is_unchanged_at(entry) {
        let cause = "something else changed it meanwhile; read it again, and try again";
        return Err(failure(io::Error::other(cause)));
    }
    draft.take_name(entry.name).map_err(failure)?;
    if original.metadata.nlink() > 1 {
        host.note("this file had other hard links, which keep the old contents".to_owned());
    }
    Ok(())
}

/// Refuses a file of `size` bytes if the call may not write that much.
pub(crate) fn check_disk_write(size: u64, scope: &Scope<'_>) -> Result<(), Error> {
    if let Some(most) = scope.limits.max_disk_write().limit()
        && size > most
    {
        let most = format_size(most);
        let message =
            format!("the file would be over {most}; write less, or raise `max_disk_write`");
        return Err(Error::OverLimit(key::max_disk_write, message));
    }
    Ok(())
}

fn check_room(size: u64, folder: &Folder, scope: &Scope<'_>) -> Result<(), Error> {
    check_disk_write(size, scope)?;
    // Some file systems give no size at all.
    if let Ok(disk) = fs::fstatvfs(folder)
        && disk.f_blocks > 0
    {
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let to_leave = (scope.limits.min_free_disk() as u64).min(free / 2);
        if size > free - to_leave {
            let message = "the disk is nearly full; make room, or lower `min_free_disk`";
            return Err(Error::OverLimit(key::min_free_disk, message.to_owned()));
        }
    }
    Ok(())
}

/// A file under a name of its own, which is removed when this is dropped.
struct Draft<'a> {
    folder: &'a Folder,
    name: OsString,
    file: File,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a Folder, mode: u32) -> io::Result<Self> {
        let name = OsString::from(format!(".toolbound-{:016x}.tmp", fastrand::u64(..)));
        let file = folder.create_file(&name, mode)?;
        Ok(Self { folder, name, file })
    }

    fn take_name(&self, name: &OsStr) -> io::Result<()> {
        Ok(fs::renameat(self.folder, &self.name, self.folder, name)?)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // This finds nothing if the draft has been renamed.
        let _ = fs::unlinkat(self.folder, &self.name, AtFlags::empty());
    }
}
