//! Comparing the workspace with the index.
//!
//! An unchanged file costs one `stat`, and an unchanged folder is not even listed. Folders are
//! taken one level at a time. Several threads look at the folders of a level, and only read the
//! index; their patches are applied before the next level starts. So a scan can stop anywhere, and
//! what it has learnt is still true.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;
use std::{panic, thread};

use limits_core::Limits;
use limits_core::internal::fixed::changes::{FOLDERS_PER_THREAD, SCAN_THREADS};
use rustix::fs::{AtFlags, FileType, Stat};
use rustix::io::Errno;

use crate::contents::{Contents, content_of};
use crate::error::Error;
use crate::ignore::Ignores;
use crate::index::{Entry, FileEntry, Folder, Index, Listing, Patch};
use crate::ledger::Gap;
use crate::root::{Root, names_in, open_regular};
use crate::stamp::Stamp;
use crate::state::{Access, Content, Transitions};
use crate::terms::{Hiding, Patience};

/// When a scan is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Before a call. What was left out may become covered now.
    Before,
    /// After a call, whose targets have all been scanned before it.
    After,
}

/// What a scan takes in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Reach {
    /// The targets and what they hold, but nothing new that git would ignore.
    Unignored,
    /// The targets and all that they hold.
    Everything,
    /// The targets alone.
    TargetsOnly,
}

pub(crate) struct Scan<'a> {
    pub(crate) root: &'a Root,
    pub(crate) contents: &'a Contents<'a>,
    pub(crate) hiding: &'a dyn Hiding,
    pub(crate) ignores: Ignores<'a>,
    pub(crate) limits: &'a Limits,
    pub(crate) patience: &'a Patience,
    pub(crate) moment: Moment,
    pub(crate) reach: Reach,
    /// A time before any file was read.
    pub(crate) started: SystemTime,
    /// How many more names the index may take.
    pub(crate) room: AtomicUsize,
    pub(crate) gap: OnceLock<Gap>,
}

/// One name in an open folder.
struct Place<'a> {
    folder: &'a OwnedFd,
    folder_path: &'a Path,
    name: &'a OsStr,
    known: Option<&'a Entry>,
    /// Whether it must be new if it is not `known`.
    is_new_if_unknown: bool,
}

impl Scan<'_> {
    /// Brings the index up to date for `target` and the folders above it.
    pub(crate) fn run(
        &self,
        index: &mut Index,
        target: &Path,
        differences: &mut Transitions,
    ) -> Result<(), Error> {
        let mut path = PathBuf::new();
        for name in target {
            self.patience.check()?;
            let Some(folder) = self.open(&path) else {
                return Ok(());
            };
            let known = index.folder(&path);
            let place = Place {
                folder: &folder,
                folder_path: &path,
                name,
                known: known.and_then(|known| known.entries.get(name)),
                is_new_if_unknown: self.moment == Moment::After
                    || known.is_some_and(|known| known.listing != Listing::Partial),
            };
            if let Some(patch) = self.look_at(&place) {
                index.apply(patch, differences);
            }
            path.push(name);
            if index.folder(&path).is_none() {
                return Ok(());
            }
        }
        if self.reach == Reach::TargetsOnly {
            return Ok(());
        }

        let mut level = vec![path];
        while !level.is_empty() {
            for patch in self.look_in_all(index, &level) {
                index.apply(patch, differences);
            }
            self.patience.check()?;
            level = subfolders(index, &level);
        }
        Ok(())
    }

    fn look_in_all(&self, index: &Index, folders: &[PathBuf]) -> Vec<Patch> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut patches = Vec::new();
            while let Some(path) = folders.get(next.fetch_add(1, Ordering::Relaxed))
                && !self.patience.is_over()
            {
                let unknown = Folder::default();
                self.look_in(path, index.folder(path).unwrap_or(&unknown), &mut patches);
            }
            patches
        };
        let threads = (folders.len() / FOLDERS_PER_THREAD).min(scan_threads());
        thread::scope(|scope| {
            // If no thread can be started, this one does all the work.
            let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let helpers = Vec::from_iter((1..threads).filter_map(start));
            let mut patches = work();
            for helper in helpers {
                patches.extend(
                    helper
                        .join()
                        .unwrap_or_else(|cause| panic::resume_unwind(cause)),
                );
            }
            patches
        })
    }

    fn look_in(&self, path: &Path, known: &Folder, patches: &mut Vec<Patch>) {
        let Some(folder) = self.open(path) else {
            return;
        };
        let (new_names, listing) = self.list(&folder, path, known);
        let known_names = known
            .entries
            .iter()
            .map(|(name, entry)| (name, Some(entry)));
        for (name, entry) in known_names.chain(new_names.iter().map(|name| (name, None))) {
            let place = Place {
                folder: &folder,
                folder_path: path,
                name,
                known: entry,
                is_new_if_unknown: known.listing != Listing::Partial,
            };
            if let Some(patch) = self.look_at(&place) {
                patches.push(patch);
                if self.patience.is_over() {
                    return;
                }
            }
        }
        if listing != known.listing {
            patches.push(Patch::List(path.into(), listing));
        }
    }

    fn open(&self, path: &Path) -> Option<OwnedFd> {
        let opened = self.root.folder(path);
        opened.map_err(|error| self.cannot_see(path, error)).ok()
    }

    fn cannot_see(&self, path: &Path, error: Errno) {
        // What has just gone or been replaced is found by the next scan of its folder.
        if ![Errno::NOENT, Errno::NOTDIR, Errno::LOOP].contains(&error)
            && !self.hiding.hides(path, true)
        {
            let path = path.to_string_lossy();
            drop(self.gap.set(Gap::Unreadable(path.into_owned())));
        }
    }

    /// The names in a folder that the index lacks, and how much it will know once it has them.
    fn list(&self, folder: &OwnedFd, path: &Path, known: &Folder) -> (BTreeSet<OsString>, Listing) {
        let mut new_names = BTreeSet::new();
        let mut read = || {
            let stamp = Stamp::of(&rustix::fs::fstat(folder)?);
            if known.listing == Listing::Settled(stamp) {
                return Ok(known.listing);
            }
            for name in names_in(folder)? {
                let name = name?;
                if known.entries.contains_key(&name) {
                    continue;
                }
                let take_one = |room: usize| room.checked_sub(1);
                if self
                    .room
                    .try_update(Ordering::Relaxed, Ordering::Relaxed, take_one)
                    .is_err()
                {
                    drop(self.gap.set(Gap::TooManyPaths));
                    return Ok(Listing::Partial);
                }
                new_names.insert(name);
            }
            if stamp.is_settled_at(self.started) {
                Ok(Listing::Settled(stamp))
            } else {
                Ok(Listing::Whole)
            }
        };
        let listing = read().unwrap_or_else(|error| {
            self.cannot_see(path, error);
            Listing::Partial
        });
        (new_names, listing)
    }

    /// The patch that `place` needs, if any.
    fn look_at(&self, place: &Place<'_>) -> Option<Patch> {
        let path = || place.folder_path.join(place.name);
        let stat = match rustix::fs::statat(place.folder, place.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => stat,
            Err(Errno::NOENT) => return place.known.map(|_| Patch::Remove(path().into())),
            Err(error) => return self.unseen(place, error),
        };
        if place
            .known
            .is_some_and(|known| self.is_current(known, &stat))
        {
            return None;
        }

        let path = path();
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        let is_covered = place.known.is_some_and(|known| *known != Entry::LeftOut);
        let may_be_ignored = !is_covered && self.reach == Reach::Unignored;
        if place.name == ".git"
            || (may_be_ignored && self.ignores.ignores(&path, is_folder))
            || self.hiding.hides(&path, is_folder)
        {
            return place
                .known
                .is_none()
                .then(|| Patch::Learn(path.into(), Entry::LeftOut));
        }
        let entry = match self.read_entry(place, &stat) {
            Ok(entry) => entry,
            Err(error) => return self.unseen(place, error),
        };
        if place.known == Some(&entry) {
            None
        } else if is_covered || (place.known.is_none() && place.is_new_if_unknown) {
            Some(Patch::Change(path.into(), entry))
        } else {
            Some(Patch::Learn(path.into(), entry))
        }
    }

    /// The patch for a name that cannot be looked at. It must not pass for new once it can be.
    fn unseen(&self, place: &Place<'_>, error: Errno) -> Option<Patch> {
        self.cannot_see(place.folder_path, error);
        let path = place.folder_path.join(place.name);
        place
            .known
            .is_none()
            .then(|| Patch::Learn(path.into(), Entry::LeftOut))
    }

    fn is_current(&self, known: &Entry, stat: &Stat) -> bool {
        match (known, FileType::from_raw_mode(stat.st_mode)) {
            (Entry::LeftOut, _) => self.moment == Moment::After,
            (Entry::Folder(access), FileType::Directory) => *access == Access::of(stat),
            (Entry::File(file), FileType::RegularFile) => {
                file.is_settled && file.stamp == Stamp::of(stat) && !self.should_try_again(file)
            }
            _ => false,
        }
    }

    /// Whether a file that is not in the store could be put there now.
    fn should_try_again(&self, file: &FileEntry) -> bool {
        let size = file.stamp.size;
        match file.content {
            _ if self.moment == Moment::After => false,
            Content::Read { .. } => file.awaits_room && self.contents.has_room_for(size),
            Content::Unread { .. } => size <= self.limits.max_undo_file_size() as u64,
        }
    }

    fn read_entry(&self, place: &Place<'_>, stat: &Stat) -> Result<Entry, Errno> {
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Entry::Folder(Access::of(stat)),
            FileType::RegularFile => Entry::File(self.read_file(place, stat)),
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(place.folder, place.name, Vec::new())?;
                Entry::Link(OsString::from_vec(target.into_bytes()))
            }
            _ => Entry::LeftOut,
        })
    }

    fn read_file(&self, place: &Place<'_>, stat: &Stat) -> FileEntry {
        let entry = |stat: &Stat, content, awaits_room| {
            let stamp = Stamp::of(stat);
            FileEntry {
                access: Access::of(stat),
                content,
                stamp,
                is_settled: stamp.is_settled_at(self.started),
                awaits_room,
            }
        };
        if let Some((bytes, stat)) = self.read_bytes(place) {
            let content = content_of(&bytes);
            return entry(&stat, content, !self.contents.keep(content, &bytes));
        }
        let stamp = Stamp::of(stat);
        // After `chmod 000` a file cannot be read, but it still holds what it did.
        if let Some(Entry::File(known)) = place.known
            && stamp.shows_no_write_since(&known.stamp)
        {
            return entry(stat, known.content, known.awaits_room);
        }
        let Stamp {
            size, modified_ns, ..
        } = stamp;
        entry(stat, Content::Unread { size, modified_ns }, false)
    }

    /// A file's contents and its `stat` from before they were read, unless it is too large or
    /// cannot be read.
    fn read_bytes(&self, place: &Place<'_>) -> Option<(Vec<u8>, Stat)> {
        let most = self.limits.max_undo_file_size();
        let (file, stat) = open_regular(place.folder, Path::new(place.name)).ok()?;
        let size = usize::try_from(stat.st_size)
            .ok()
            .filter(|&size| size <= most)?;
        let mut bytes = Vec::with_capacity(size + 1);
        file.take(most as u64 + 1).read_to_end(&mut bytes).ok()?;
        (bytes.len() <= most).then_some((bytes, stat))
    }
}

fn subfolders(index: &Index, folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut subfolders = Vec::new();
    for path in folders {
        for (name, entry) in index.folder(path).iter().flat_map(|folder| &folder.entries) {
            if let Entry::Folder(_) = entry {
                subfolders.push(path.join(name));
            }
        }
    }
    subfolders
}

fn scan_threads() -> usize {
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| {
        thread::available_parallelism().map_or(1, |cores| cores.get().min(SCAN_THREADS))
    })
}
