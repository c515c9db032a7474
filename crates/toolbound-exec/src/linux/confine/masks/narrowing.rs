//! Enforces masks by Landlock alone, where there are no namespaces.
//!
//! A Landlock rule gives rights to a folder and to everything in it, and no rule takes a right
//! away. So a folder that holds a masked path gets only the rights that the masked path may have,
//! and each of its other entries gets a rule of its own. Adding and removing entries are rights of
//! the folder, so a program loses those there. That also keeps the masked path, and each folder
//! above it, from being renamed, linked or removed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use landlock::{AccessFs, BitFlags, make_bitflags};
use limits_core::internal::fixed::exec::MOST_ENTRIES_BESIDE_MASKS;
use rustix::fs::{self, Dir, FileType, Mode, OFlags};

use super::MaskSet;
use crate::Error;
use crate::error::show;
use crate::launch::as_path;
use crate::linux::procfs::path_of;
use crate::masks::Mask;
use crate::private::FileId;

type Rights = BitFlags<AccessFs>;

/// Adds one rule to a ruleset.
type AddRule<'a> = dyn FnMut(BorrowedFd<'_>, Rights) -> Result<(), Error> + 'a;

const READING: Rights = make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute});

/// The masks that one call's rules are made for.
pub(in crate::linux::confine) struct Narrowing {
    masks: Arc<MaskSet>,
    /// A rule for another name of a masked file would hold for the masked name too.
    files: HashMap<FileId, Mask>,
    entries_seen: usize,
    has_withheld_rights: bool,
}

impl Narrowing {
    pub(super) fn new(masks: Arc<MaskSet>) -> Self {
        let mut files = HashMap::new();
        for (path, mask) in masks.iter() {
            if let Some(id) = FileId::at(path) {
                let kept = files.entry(id).or_insert(mask);
                *kept = mask.max(*kept);
            }
        }
        Self {
            masks,
            files,
            entries_seen: 0,
            has_withheld_rights: false,
        }
    }

    /// Gives `rights` to as much of `file` as the masks allow.
    pub(in crate::linux::confine) fn grant(
        &mut self,
        file: BorrowedFd<'_>,
        rights: Rights,
        add_rule: &mut AddRule<'_>,
    ) -> Result<(), Error> {
        let path = fs::readlink(path_of(file), Vec::new())
            .map_err(|errno| Error::system("find a sandbox's folder", errno))?;
        self.grant_at(file, as_path(&path), rights, add_rule)
    }

    /// The paths among `masks` that the rules were not made for.
    pub(super) fn unknown_among(&self, masks: &MaskSet) -> Vec<PathBuf> {
        let mut unknown = Vec::new();
        for (path, mask) in masks.iter() {
            if let Some(id) = FileId::at(path)
                && (self.masks.on(path) < Some(mask) || self.files.get(&id) < Some(&mask))
            {
                unknown.push(path.to_owned());
            }
        }
        unknown
    }

    pub(super) fn remark(&self) -> Option<&'static str> {
        if !self.has_withheld_rights {
            return None;
        }
        Some(
            "this machine gives Toolbound no namespaces, so a hidden file cannot be opened, and \
             programs cannot add or remove entries in a folder that holds a hidden or protected \
             path; `toolbound doctor` says how to change that",
        )
    }

    fn grant_at(
        &mut self,
        file: BorrowedFd<'_>,
        path: &Path,
        wanted: Rights,
        add_rule: &mut AddRule<'_>,
    ) -> Result<(), Error> {
        let status = fs::fstat(file).map_err(|errno| Error::system("examine a file", errno))?;
        if FileType::from_raw_mode(status.st_mode) == FileType::Symlink {
            return Ok(());
        }
        let id = FileId {
            device: status.st_dev,
            inode: status.st_ino,
        };
        let rights = match self.masks.on(path).max(self.files.get(&id).copied()) {
            Some(Mask::Hidden) => Rights::empty(),
            Some(Mask::Protected) => wanted & READING,
            None => wanted,
        };
        let for_all_inside = match self.masks.below(path) {
            // Few programs could work in a folder that they cannot list.
            Some(Mask::Hidden) => rights & AccessFs::ReadDir,
            Some(Mask::Protected) => rights & READING,
            None => rights,
        };
        self.has_withheld_rights |= for_all_inside != wanted;
        if !for_all_inside.is_empty() {
            add_rule(file, for_all_inside)?;
        }
        if for_all_inside != rights {
            self.grant_entries(file, path, rights, add_rule)?;
        }
        Ok(())
    }

    /// An entry that cannot be listed or opened gets no rule, and so stays out of reach.
    fn grant_entries(
        &mut self,
        folder: BorrowedFd<'_>,
        path: &Path,
        rights: Rights,
        add_rule: &mut AddRule<'_>,
    ) -> Result<(), Error> {
        let to_list = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let to_name = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(entries) = fs::openat(folder, c".", to_list, Mode::empty()).and_then(Dir::new)
        else {
            return Ok(());
        };
        for entry in entries.map_while(Result::ok) {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            self.entries_seen += 1;
            if self.entries_seen > MOST_ENTRIES_BESIDE_MASKS {
                return Err(Error::no_sandbox(format!(
                    "without namespaces, the folders that hold masked paths may have \
                     {MOST_ENTRIES_BESIDE_MASKS} entries in all, and {} has too many; move the \
                     masked paths out of it",
                    show(path)
                )));
            }
            if let Ok(file) = fs::openat(folder, name, to_name, Mode::empty()) {
                let path = path.join(OsStr::from_bytes(name.to_bytes()));
                self.grant_at(file.as_fd(), &path, rights, add_rule)?;
            }
        }
        Ok(())
    }
}
