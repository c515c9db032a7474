//! Finds the other paths of a file, where a file system is mounted more than once.
//!
//! A Landlock rule holds for a folder by whichever path it is reached, but a cover lies on one path
//! only. So a second mount of the workspace would show every hidden file, even to a sandbox that
//! is not given that mount.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::private::FileId;

pub(super) struct MountTable(Vec<Mount>);

struct Mount {
    /// The same for all mounts of one file system.
    device: Vec<u8>,
    /// The part of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
}

impl MountTable {
    pub(super) fn read() -> io::Result<Self> {
        let mut mounts = Vec::new();
        for line in fs::read("/proc/self/mountinfo")?.split(|&byte| byte == b'\n') {
            let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
            if let [_, _, device, root, point, ..] = fields[..] {
                mounts.push(Mount {
                    device: device.to_vec(),
                    root: unescape(root),
                    point: unescape(point),
                });
            }
        }
        Ok(Self(mounts))
    }

    /// The other paths of what is at `path`, and of the parts of it that are mounted elsewhere.
    pub(super) fn aliases(&self, path: &Path) -> Vec<PathBuf> {
        let mut aliases = Vec::new();
        // The table does not say which mounts lie over others, so each guess is checked.
        for holder in &self.0 {
            let Ok(rest) = path.strip_prefix(&holder.point) else {
                continue;
            };
            let in_file_system = holder.root.join(rest);
            for other in self.0.iter().filter(|other| other.device == holder.device) {
                let (known, alias) = if let Ok(rest) = in_file_system.strip_prefix(&other.root) {
                    (path.to_owned(), join(&other.point, rest))
                } else if let Ok(part) = other.root.strip_prefix(&in_file_system) {
                    (join(path, part), other.point.clone())
                } else {
                    continue;
                };
                if !alias.starts_with(path)
                    && FileId::at(&alias).is_some_and(|id| FileId::at(&known) == Some(id))
                {
                    aliases.push(alias);
                }
            }
        }
        aliases
    }
}

/// `Path::join` would end the path of a file in a slash if `rest` is empty.
fn join(start: &Path, rest: &Path) -> PathBuf {
    start.components().chain(rest.components()).collect()
}

/// The table writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        path.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}
