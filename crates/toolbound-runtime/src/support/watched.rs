//! Noticing that a file has changed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use limits_core::Key;
use limits_core::internal::fixed::runtime::{COARSE_FILE_CLOCK_TICK, FILE_CLOCK_TICK};

use super::files::{open_regular, read_whole};
use super::sync::lock;

/// What changes whenever a file is replaced, written or given other permissions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    pub(crate) fn of(metadata: &fs::Metadata) -> Self {
        let changed = Duration::new(
            metadata.ctime().try_into().unwrap_or_default(),
            metadata.ctime_nsec().try_into().unwrap_or_default(),
        );
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            changed: UNIX_EPOCH + changed,
        }
    }

    /// Whether any later change is sure to give another stamp. Two changes within one tick of
    /// the file system's clock share a time; a time without a fraction suggests the slowest clocks.
    pub(crate) fn is_settled(&self) -> bool {
        let is_coarse = self
            .changed
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = if is_coarse {
            COARSE_FILE_CLOCK_TICK
        } else {
            FILE_CLOCK_TICK
        };
        self.changed.elapsed().is_ok_and(|age| age > tick)
    }
}

/// A file that is parsed again only when it has changed. Asking costs one `stat`.
pub(crate) struct Watched<T> {
    path: PathBuf,
    size_key: Key,
    size_limit: usize,
    /// The last version that was parsed, if its stamp was settled.
    cached: Mutex<Option<(Stamp, Arc<T>)>>,
}

impl<T> Watched<T> {
    /// A file of at most `size_limit` bytes, which is the value of `size_key`.
    pub(crate) fn new(path: PathBuf, size_key: Key, size_limit: usize) -> Self {
        Self {
            path,
            size_key,
            size_limit,
            cached: Mutex::new(None),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What the file says now.
    pub(crate) fn get(&self, parse: impl FnOnce(Vec<u8>) -> io::Result<T>) -> io::Result<Arc<T>> {
        let stamp = Stamp::of(&self.path.metadata()?);
        let mut cached = lock(&self.cached);
        if let Some((known, value)) = &*cached
            && *known == stamp
        {
            return Ok(Arc::clone(value));
        }
        *cached = None;
        let is_settled = stamp.is_settled();
        let bytes = read_whole(open_regular(&self.path)?, self.size_key, self.size_limit)?;
        let value = Arc::new(parse(bytes)?);
        if is_settled {
            *cached = Some((stamp, Arc::clone(&value)));
        }
        Ok(value)
    }
}
