//! The output of truncated calls, kept on disk so that the dropped middle is not lost.
//!
//! A file is named `ID.OWNER`, so a caller can open only its own. While it is written it has
//! `.part` added and its writer holds a lock on it.

mod read;
mod recorder;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use limits_core::Limits;

use crate::sync::lock;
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
    sweeping: Mutex<()>,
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
            sweeping: Mutex::default(),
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
        drop(self.make_room(0));
    }

    /// A new unfinished file, with room for its first step.
    fn create(&self, owner: &str) -> io::Result<Draft> {
        files::make_private_folder(&self.folder)?;
        let _guard = self.make_room(1)?;
        let id = ids::random(ID_PREFIX)?;
        let path = self.path(&id, owner).with_added_extension(UNFINISHED);
        let file = files::private().create_new(true).open(&path)?;
        file.try_lock()?;
        Ok(Draft {
            id,
            path,
            file,
            room: self.step(),
        })
    }

    fn append(&self, draft: &mut Draft, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if draft.room == 0 {
                self.make_room(0)?;
                draft.room = self.step();
            }
            let (now, later) = bytes.split_at(bytes.len().min(draft.room as usize));
            draft.file.write_all(now)?;
            (draft.room, bytes) = (draft.room - now.len() as u64, later);
        }
        Ok(())
    }

    /// A file is given room a step at a time, since few grow to the cap that all could reach.
    fn step(&self) -> u64 {
        self.bytes_per_call.div_ceil(16)
    }

    /// Leaves room for one more step of each unfinished file and of `new_files`. The store stays
    /// locked while the answer lives.
    fn make_room(&self, new_files: usize) -> io::Result<impl Sized> {
        // This process's threads take turns first, so that only a stuck process can time them out.
        let guards = (
            lock(&self.sweeping),
            files::lock_folder(&self.folder, self.patience)?,
        );
        let (mut files, mut bytes) = (new_files, new_files as u64 * self.step());
        let mut owners = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else {
                continue;
            };
            let (size, written) = (metadata.len(), metadata.modified()?);
            let owner = path.extension().unwrap_or_default().to_owned();
            if owner == UNFINISHED && files::is_locked(&path) {
                (files, bytes) = (
                    files + 1,
                    bytes + self.bytes_per_call.min(size + self.step()),
                );
            } else if owner == UNFINISHED || self.has_expired(written) {
                drop(fs::remove_file(path));
            } else {
                (files, bytes) = (files + 1, bytes + size);
                owners
                    .entry(owner)
                    .or_default()
                    .push((Reverse(written), size, path));
            }
        }
        owners.values_mut().for_each(|held| held.sort_unstable());
        while files > self.total_files || bytes > self.total_bytes {
            let weight = |size: u64| if bytes > self.total_bytes { size } else { 1 };
            let fullest = owners.values_mut().max_by_key(|held| {
                (
                    held.iter().map(|&(_, size, _)| weight(size)).sum::<u64>(),
                    held.last().map(|oldest| oldest.0),
                )
            });
            let no_room = || io::Error::other("calls that still run have filled the store");
            let (_, size, path) = fullest.and_then(Vec::pop).ok_or_else(no_room)?;
            fs::remove_file(path)?;
            (files, bytes) = (files - 1, bytes - size);
        }
        Ok(guards)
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
    /// Bytes that it may grow before it must ask the store again.
    room: u64,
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
