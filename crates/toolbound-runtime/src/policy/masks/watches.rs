//! Learning from inotify which entries of the workspace have changed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Bound;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use limits_core::internal::fixed::runtime::INOTIFY_READ_BYTES;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use toolbound_exec::internal::is_on_local_disk;

use super::folder::Folder;

/// An entry that came, went or changed.
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) is_folder: bool,
    /// Whether only its permissions, owner or times changed.
    pub(super) is_of_attributes: bool,
}

/// The watched folders. Their paths are relative to the workspace.
pub(super) struct Watches {
    inotify: Arc<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    ids: BTreeMap<PathBuf, i32>,
}

impl Watches {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?.into(),
            folders: HashMap::new(),
            ids: BTreeMap::new(),
        })
    }

    /// What becomes readable when there are changes.
    pub(super) fn descriptor(&self) -> Arc<OwnedFd> {
        Arc::clone(&self.inotify)
    }

    pub(super) fn add(&mut self, path: &Path, folder: &Folder) -> io::Result<()> {
        if !is_on_local_disk(&folder.path()) {
            return Err(io::Error::other("another machine may change its disk"));
        }
        let changes =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ATTRIB;
        let id = inotify::add_watch(&*self.inotify, folder.path(), changes)?;
        // A folder that has moved keeps its watch.
        if let Some(old_path) = self.folders.insert(id, path.to_owned()) {
            self.ids.remove(&old_path);
        }
        self.ids.insert(path.to_owned(), id);
        Ok(())
    }

    /// Stops watching `path` and the folders in it.
    pub(super) fn remove(&mut self, path: &Path) {
        for folder in keys_below(&self.ids, path) {
            if let Some(id) = self.ids.remove(&folder) {
                self.folders.remove(&id);
                // This fails if the folder is gone, which has removed the watch already.
                let _ = inotify::remove_watch(&*self.inotify, id);
            }
        }
    }

    /// The changes since the last call, or `None` if some were lost or there are over `most`.
    pub(super) fn changes(&self, most: usize) -> Option<Vec<Change>> {
        let mut changes = Vec::new();
        let mut buffer = [MaybeUninit::uninit(); INOTIFY_READ_BYTES];
        let mut events = inotify::Reader::new(&*self.inotify, &mut buffer);
        for _ in 0..most {
            let event = match events.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return Some(changes),
                Err(_) => return None,
            };
            let flags = event.events();
            let folder = self.folders.get(&event.wd());
            let is_root = folder.is_some_and(|folder| folder.as_os_str().is_empty());
            if flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT)
                || (is_root && flags.contains(ReadFlags::IGNORED))
            {
                return None;
            }
            if let (Some(folder), Some(name)) = (folder, event.file_name()) {
                changes.push(Change {
                    path: folder.join(OsStr::from_bytes(name.to_bytes())),
                    is_folder: flags.contains(ReadFlags::ISDIR),
                    is_of_attributes: flags.contains(ReadFlags::ATTRIB),
                });
            }
        }
        None
    }
}

/// The keys of `map` that are `path` or lie in it.
pub(super) fn keys_below<T>(map: &BTreeMap<PathBuf, T>, path: &Path) -> Vec<PathBuf> {
    let from_path = map.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
    let keys = from_path.map(|(key, _)| key);
    keys.take_while(|key| key.starts_with(path))
        .cloned()
        .collect()
}
