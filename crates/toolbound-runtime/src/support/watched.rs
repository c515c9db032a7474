//! A file whose edits take effect at once.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use limits_core::Key;

use super::saved::{PartialRead, read_saved};
use super::stamp::Stamp;
use super::sync::lock;

/// A file that is parsed again only when it has changed. Asking costs one `stat`.
pub(crate) struct Watched<T> {
    path: PathBuf,
    size_limit: (Key, usize),
    partial: PartialRead,
    /// The last version that was parsed, if its stamp was settled.
    cached: Mutex<Option<(Stamp, Arc<T>)>>,
}

impl<T> Watched<T> {
    /// `size_limit` is the most bytes that the file may have, and the key that says so.
    pub(crate) fn new(path: PathBuf, size_limit: (Key, usize), partial: PartialRead) -> Self {
        Self {
            path,
            size_limit,
            partial,
            cached: Mutex::new(None),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What the file says now.
    pub(crate) fn get(&self, parse: impl FnOnce(Vec<u8>) -> io::Result<T>) -> io::Result<Arc<T>> {
        let stamp = Stamp::of(&self.path.metadata()?);
        if let Some(value) = value_at(&lock(&self.cached), stamp) {
            return Ok(value);
        }
        // The read can wait for a save, so it is made without the lock. The parse is made with
        // it, so that callers who come together share one.
        let was_settled = stamp.is_settled();
        let (bytes, read_stamp) = read_saved(&self.path, self.size_limit, self.partial)?;
        let mut cached = lock(&self.cached);
        if let Some(value) = value_at(&cached, read_stamp) {
            return Ok(value);
        }
        *cached = None;
        let value = Arc::new(parse(bytes)?);
        if was_settled && read_stamp == stamp {
            *cached = Some((stamp, Arc::clone(&value)));
        }
        Ok(value)
    }
}

fn value_at<T>(cached: &Option<(Stamp, Arc<T>)>, stamp: Stamp) -> Option<Arc<T>> {
    match cached {
        Some((known, value)) if *known == stamp => Some(Arc::clone(value)),
        _ => None,
    }
}
