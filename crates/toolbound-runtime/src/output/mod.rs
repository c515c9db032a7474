//! The output of truncated calls, kept on disk so that the dropped middle is not lost.
//!
//! A file is named `ID.OWNER`, so a caller can open only its own. While it is written it has
//! `.part` added and its writer holds a lock on it.

mod read;
mod recorder;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use limits_core::Limits;

use crate::{files, ids};

pub(crate) use read::{Query, read};
pub(crate) use recorder::Recorder;

const ID_PREFIX: &str = "out";
const UNFINISHED: &str = "part";

pub(crate) struct OutputStore {
    folder: PathBuf,
    bytes_per_call: u64,
    total_bytes: u64,
    total_files: usize,
    retention: Duration,
    patience: Duration,
}

impl OutputStore {
    pub(crate) fn new(state_folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: state_folder.join("output"),
            bytes_per_call: limits.max_stored_output().min(limits.max_output_store()) as u64,
            total_bytes: limits.max_output_store() as u64,
            total_files: limits.max_stored_outputs(),
            retention: limits.output_retention(),
            patience: limits.state_lock_timeout(),
        }
    }

    /// The output that `owner` stored as `id`, unless it has expired.
    pub(crate) fn open(&self, id: &str, owner: &str) -> Option<File> {
        let path = ids::is_id(ID_PREFIX, id).then(|| self.path(id, owner))?;
        let file = files::open_regular(&path).ok()?;
        (!self.has_expired(file.metadata().ok()?.modified().ok()?)).then_some(file)
    }

    /// Removes what has expired or was abandoned.
    pub(crate) fn sweep(&self) {
        if let Ok(_guard) = files::lock_folder(&self.folder, self.patience) {
            drop(self.make_room(0, 0));
        }
    }

    /// A new unfinished file, for which the store has room at its largest.
    fn create(&self, owner: &str) -> io::Result<Draft> {
        files::make_private_folder(&self.folder)?;
        let _guard = files::lock_folder(&self.folder, self.patience)?;
        self.make_room(1, self.bytes_per_call)?;
        let id = ids::random(ID_PREFIX)?;
        let path = self.path(&id, owner).with_added_extension(UNFINISHED);
        let file = files::private().create_new(true).open(&path)?;
        file.try_lock()?;
        Ok(Draft { id, path, file })
    }

    fn make_room(&self, mut files: usize, mut bytes: u64) -> io::Result<()> {
        let mut finished = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else {
                continue;
            };
            let is_unfinished = path
                .extension()
                .is_some_and(|extension| extension == UNFINISHED);
            if is_unfinished && files::is_locked(&path) {
                (files, bytes) = (files + 1, bytes + self.bytes_per_call);
            } else if is_unfinished || self.has_expired(metadata.modified()?) {
                drop(fs::remove_file(path));
            } else {
                finished.push((metadata.modified()?, metadata.len(), path));
            }
        }
        let fits = |files, bytes| files <= self.total_files && bytes <= self.total_bytes;
        if !fits(files, bytes) {
            return Err(io::Error::other(
                "calls still running have reserved all of the store",
            ));
        }
        finished.sort_unstable();
        for (_, size, path) in finished.into_iter().rev() {
            (files, bytes) = (files + 1, bytes + size);
            if !fits(files, bytes) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn has_expired(&self, written: SystemTime) -> bool {
        written.elapsed().is_ok_and(|age| age > self.retention)
    }

    fn path(&self, id: &str, owner: &str) -> PathBuf {
        self.folder.join(format!("{id}.{owner}"))
    }
}

/// A file that is being written. It is removed unless it is published.
struct Draft {
    id: String,
    path: PathBuf,
    file: File,
}

impl Draft {
    fn publish(self) -> io::Result<String> {
        fs::rename(&self.path, self.path.with_extension("")).map(|()| self.id.clone())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.path));
    }
}
