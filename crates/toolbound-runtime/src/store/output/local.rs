//! Stored output as files in the folder `output` of the state folder.
//!
//! A file is named `ID.OWNER`, so a caller can open only its own. While it is written it has
//! `.part` added and its writer holds a lock on it, which tells it from one that a crash left.
//! A file is given room in the store a step at a time, since few grow as large as they may.
//! It holds plain text, and then a `trailer` if that text has a gap.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use limits_core::Limits;
use limits_core::internal::fixed::runtime::OUTPUT_GROWTH_STEPS;

use super::{Gap, OutputDraft, OutputStore, StoredOutput, bytes_per_call, trailer};
use crate::support::files::SizeLimit;
use crate::support::sync::lock;
use crate::support::{files, ids};

const ID_PREFIX: &str = "out";
const UNFINISHED: &str = "part";

pub(crate) struct LocalOutput {
    folder: PathBuf,
    bytes_per_call: u64,
    total_bytes: u64,
    total_files: usize,
    retention: Duration,
    lock_timeout: Duration,
    thread_lock: Mutex<()>,
}

/// Keeps other threads and processes from changing the store, until it is dropped.
struct StoreGuard<'a> {
    _processes: File,
    _threads: MutexGuard<'a, ()>,
}

/// What the store holds, with the room that unfinished files may take next.
#[derive(Default)]
struct Contents {
    files: usize,
    bytes: u64,
    /// The files that may be removed, with each owner's oldest last.
    by_owner: HashMap<OsString, Vec<StoredFile>>,
}

struct StoredFile {
    path: PathBuf,
    size: u64,
    written: SystemTime,
}

impl LocalOutput {
    pub(crate) fn new(state_folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: state_folder.join("output"),
            bytes_per_call: bytes_per_call(limits) as u64,
            total_bytes: limits.max_output_store() as u64,
            total_files: limits.max_stored_outputs(),
            retention: limits.output_retention(),
            lock_timeout: limits.state_lock_timeout(),
            thread_lock: Mutex::default(),
        }
    }

    fn step(&self) -> u64 {
        self.bytes_per_call.div_ceil(OUTPUT_GROWTH_STEPS)
    }

    /// Leaves room for one more step of each unfinished file, and for `new_files`. The store
    /// stays locked until the returned guard is dropped.
    fn make_room(&self, new_files: usize) -> io::Result<StoreGuard<'_>> {
        // This process's threads take turns first, so that only a stuck process can time them out.
        let threads = lock(&self.thread_lock);
        let guard = StoreGuard {
            _processes: files::lock_folder(&self.folder, self.lock_timeout)?,
            _threads: threads,
        };
        let mut contents = self.remove_expired_and_list()?;
        contents.files += new_files;
        contents.bytes += new_files as u64 * self.step();
        while contents.files > self.total_files || contents.bytes > self.total_bytes {
            let by_size = contents.bytes > self.total_bytes;
            let file = contents
                .take_oldest_of_fullest_owner(by_size)
                .ok_or_else(|| io::Error::other("calls that still run have filled the store"))?;
            fs::remove_file(file.path)?;
        }
        Ok(guard)
    }

    fn remove_expired_and_list(&self) -> io::Result<Contents> {
        let mut contents = Contents::default();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            // A file that has just been published or removed has no metadata under this name.
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            let file = StoredFile {
                path: entry.path(),
                size: metadata.len(),
                written: metadata.modified()?,
            };
            let owner = file.path.extension().unwrap_or_default().to_owned();
            if owner == UNFINISHED && files::is_locked(&file.path) {
                contents.files += 1;
                contents.bytes += self.bytes_per_call.min(file.size + self.step());
            } else if owner == UNFINISHED || self.has_expired(file.written) {
                files::remove_leftover(&file.path);
            } else {
                contents.files += 1;
                contents.bytes += file.size;
                contents.by_owner.entry(owner).or_default().push(file);
            }
        }
        for held in contents.by_owner.values_mut() {
            held.sort_unstable_by_key(|file| Reverse(file.written));
        }
        Ok(contents)
    }

    fn has_expired(&self, written: SystemTime) -> bool {
        written.elapsed().is_ok_and(|age| age > self.retention)
    }

    fn path(&self, id: &str, owner: &str) -> PathBuf {
        self.folder.join(format!("{id}.{owner}"))
    }
}

impl Contents {
    fn take_oldest_of_fullest_owner(&mut self, by_size: bool) -> Option<StoredFile> {
        let fullest = self.by_owner.values_mut().max_by_key(|held| {
            let amount = if by_size {
                held.iter().map(|file| file.size).sum()
            } else {
                held.len() as u64
            };
            (amount, held.last().map(|oldest| Reverse(oldest.written)))
        });
        let file = fullest?.pop()?;
        self.files -= 1;
        self.bytes -= file.size;
        Some(file)
    }
}

impl OutputStore for LocalOutput {
    fn create(&self, owner: &str) -> io::Result<Box<dyn OutputDraft + '_>> {
        files::make_private_folder(&self.folder)?;
        let _guard = self.make_room(1)?;
        let id = ids::random(ID_PREFIX)?;
        let path = self.path(&id, owner).with_added_extension(UNFINISHED);
        let file = files::private().create_new(true).open(&path)?;
        file.try_lock()?;
        Ok(Box::new(Draft {
            store: self,
            id,
            path,
            file,
            room: self.step(),
            size: 0,
            size_limit: SizeLimit::of_process(),
        }))
    }

    fn open(&self, id: &str, owner: &str) -> io::Result<Option<StoredOutput>> {
        if !ids::is_id(ID_PREFIX, id) {
            return Ok(None);
        }
        match files::open_regular(&self.path(id, owner)) {
            Ok(file) if self.has_expired(file.metadata()?.modified()?) => Ok(None),
            Ok(file) => {
                let (text_bytes, gap) = trailer::read(&file)?;
                let text = Box::new(file.take(text_bytes));
                Ok(Some(StoredOutput { text, gap }))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn sweep(&self) -> io::Result<()> {
        if !files::is_absent(&self.folder) {
            self.make_room(0)?;
        }
        Ok(())
    }
}

struct Draft<'a> {
    store: &'a LocalOutput,
    id: String,
    path: PathBuf,
    file: File,
    /// Bytes that the file may grow before it must ask the store again.
    room: u64,
    size: u64,
    size_limit: SizeLimit,
}

impl OutputDraft for Draft<'_> {
    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        self.size_limit.check(self.size)?;
        while !bytes.is_empty() {
            if self.room == 0 {
                self.store.make_room(0)?;
                self.room = self.store.step();
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.room as usize));
            self.file.write_all(now)?;
            self.room -= now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    fn publish(mut self: Box<Self>, gap: Option<Gap>) -> io::Result<String> {
        if let Some(gap) = gap {
            self.append(&trailer::encode(gap))?;
        }
        fs::rename(&self.path, self.path.with_extension(""))?;
        Ok(self.id.clone())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        files::remove_leftover(&self.path);
    }
}
